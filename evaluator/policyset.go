package evaluator

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// MaxFileSize is the largest data file, in bytes. Other files may have 1 MiB.
const MaxFileSize = link.MaxFileSize

// Source is a named set of policy, settings and data files. Its fields are:
//
//	Name  string // prefixes file names in errors
//	Files []File
type Source = link.Source

// File is one file of a Source, as it was saved. Its name tells its role; see IsPolicyFile. Its fields are:
//
//	Name string // a slash-separated path within the source
//	Data []byte
//	Root string // if set, it stands in for the source's name in errors
type File = link.File

// Bundle is one compiled Source. It is read-only and safe for concurrent use. Its methods are:
//
//	// Defines lists, sorted, the source's policies and its top-level data keys.
//	Defines() (policies, dataKeys []string)
//	// Test runs the source's Rego tests and table cases, on its own policies and data.
//	Test(ctx context.Context) []TestResult
//	// ValuesFor returns a bundle with only the source's data at the keys of another's feeds.
//	ValuesFor(fed *Bundle) *Bundle
type Bundle = link.Bundle

// SourceError blames one source for a set that cannot be put together. Its fields are:
//
//	Source string // the source's name
//	Err    error  // the cause, which Unwrap returns
type SourceError = link.SourceError

// Builtin returns the shipped policies. The caller must not change them.
func Builtin() Source { return link.Builtin() }

// IsPolicyFile reports whether Load reads a file of this name.
func IsPolicyFile(name string) bool { return link.IsPolicyFile(name) }

// Load compiles one source. What has not changed since previous, which may be nil, is not
// compiled again. Errors name the file, line and column.
func Load(ctx context.Context, source Source, previous *Bundle) (*Bundle, error) {
	return link.Load(ctx, source, previous)
}

// PolicySet is all that is in force at one revision. It is read-only and safe for concurrent use.
type PolicySet struct{ set *link.Set }

// Link layers bundles, later ones replacing earlier ones' policies by name. With no
// profiles, every policy serves every pod. An error is a *SourceError.
func Link(bundles []*Bundle, profiles []Profile) (*PolicySet, error) {
	set, err := link.Link(bundles, profiles)
	if err != nil {
		return nil, err
	}
	return &PolicySet{set}, nil
}

// Compile is Load and Link in one step.
func Compile(ctx context.Context, profiles []Profile, sources ...Source) (*PolicySet, error) {
	bundles := make([]*Bundle, len(sources))
	for i, source := range sources {
		bundle, err := Load(ctx, source, nil)
		if err != nil {
			return nil, err
		}
		bundles[i] = bundle
	}
	return Link(bundles, profiles)
}

// Without returns a set in which one policy lacks some rules, for measuring those that they keep pods from.
// Without applies, it also has no namespace_selector and no percent.
func (s *PolicySet) Without(policy string, rules []string) *PolicySet {
	return &PolicySet{s.set.Without(policy, rules)}
}

// Revision is a short digest of the sources' content and the profiles' settings.
func (s *PolicySet) Revision() string { return s.set.Revision }

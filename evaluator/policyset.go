package evaluator

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// MaxFileSize is the largest data file, in bytes. Other files may have 1 MiB.
const MaxFileSize = link.MaxFileSize

type (
	// File is one file of a source, as it was saved.
	File = link.File
	// Source is a named set of policy, settings and data files.
	Source = link.Source
	// Bundle is one compiled Source. It is read-only.
	Bundle = link.Bundle
	// Settings tune a policy without changing its rules. A zero field is unset.
	Settings = policy.Settings
	// Profile is a scheduler name with settings, by policy name, that every source's settings override.
	Profile = link.ProfileSettings
	// PreemptionSettings say how widely a Profile searches for victims.
	PreemptionSettings = link.Preemption
	// SourceError blames one source for a set that cannot be put together.
	SourceError = link.SourceError
)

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
		var err error
		if bundles[i], err = Load(ctx, source, nil); err != nil {
			return nil, err
		}
	}
	return Link(bundles, profiles)
}

// Revision is a short digest of the sources' content and the profiles' settings.
func (s *PolicySet) Revision() string { return s.set.Revision }

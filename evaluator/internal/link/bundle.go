// Package link compiles a source's files into a bundle, and layers bundles into
// the set of policies that is in force.
package link

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cases"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lint"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
	"github.com/policyscheduler/policy-scheduler/policies"
)

// Limits on one file.
const (
	MaxFileSize = 8 << 20 // data
	MaxCodeSize = 1 << 20 // anything else, as much as a ConfigMap holds
)

// File is one file of a source, as it was saved.
type File struct {
	Name string // a slash-separated path within the source
	Data []byte
	Root string // if set, it stands in for the source's name in errors
}

// Source is a folder, a ConfigMap or the embedded policies.
type Source struct {
	Name  string // prefixes file names in errors
	Files []File
}

// role is what a file is for, as told by its name.
type role int

const (
	ignored role = iota
	regoFile
	celFile
	casesFile
	settingsFile
	dataFile
)

func roleOf(name string) role {
	base := path.Base(name)
	stem := strings.TrimSuffix(base, path.Ext(base))
	extension := strings.ToLower(path.Ext(base))
	second := strings.ToLower(path.Ext(stem))
	isTest := strings.HasSuffix(strings.TrimSuffix(stem, path.Ext(stem)), "_test")
	switch {
	case extension == ".rego":
		return regoFile
	case extension != ".yaml" && extension != ".yml" && extension != ".json":
		return ignored
	case isTest && second == ".cluster": // whole-cluster cases need a simulator, and no decision depends on them
		return ignored
	case isTest && second == ".cel":
		return casesFile
	case second == ".cel":
		return celFile
	case stem == "settings":
		return settingsFile
	}
	return dataFile
}

// IsPolicyFile reports whether Load would read a file of this name.
func IsPolicyFile(name string) bool { return roleOf(name) != ignored }

// IsDataFile reports whether Load would read a file of this name as data.
func IsDataFile(name string) bool { return roleOf(name) == dataFile }

// Builtin returns the embedded policies.
var Builtin = sync.OnceValue(func() Source {
	source := Source{Name: "builtin"}
	entries, _ := fs.ReadDir(policies.Files, ".") // an embedded file system cannot fail
	for _, entry := range entries {
		data, _ := fs.ReadFile(policies.Files, entry.Name())
		source.Files = append(source.Files, File{Name: entry.Name(), Data: data})
	}
	return source
})

func builtinLibraries() (libraries []policy.File) {
	for _, file := range Builtin().Files {
		if strings.HasPrefix(file.Name, "lib_") {
			libraries = append(libraries, policy.File{Name: path.Join(Builtin().Name, file.Name), Text: file.Data})
		}
	}
	return libraries
}

type digest = [sha256.Size]byte

func digestOf(files ...policy.File) digest {
	hash := sha256.New()
	for _, file := range files {
		hash.Write(facts.AppendText(nil, file.Name))
		sum := sha256.Sum256(file.Text)
		hash.Write(sum[:])
	}
	return digest(hash.Sum(nil))
}

// Bundle is one compiled source. It is read-only.
type Bundle struct {
	name      string
	source    *Source // nil unless Load made it
	files     []policy.File
	content   digest // of the files under their names within the source
	policies  []*policy.Policy
	overrides []override
	data      data
	cases     []cases.Case
	warnings  []*policy.Error // those that no other source can change
	misfiled  []lint.Misfiled

	rego       *rego.Bundle
	regoDigest digest
	cel        map[digest][]*policy.Policy
}

// Load compiles a source. What has not changed since previous, which may be nil, is not compiled again.
func Load(ctx context.Context, source Source, previous *Bundle) (*Bundle, error) {
	if previous == nil {
		previous = &Bundle{}
	}
	b := &Bundle{name: source.Name, source: &source, cel: map[digest][]*policy.Policy{}, data: newData()}
	var (
		errs              []error
		modules, relative []policy.File
	)
	for _, raw := range slices.SortedStableFunc(slices.Values(source.Files), func(a, b File) int { return strings.Compare(a.Name, b.Name) }) {
		role := roleOf(raw.Name)
		if role == ignored {
			b.noteSkipped(path.Join(cmp.Or(raw.Root, source.Name), raw.Name), raw.Data)
			continue
		}
		file, err := decode(source.Name, raw, role)
		if err == nil {
			b.files, relative = append(b.files, file), append(relative, policy.File{Name: raw.Name, Text: file.Text})
			switch role {
			case regoFile:
				modules = append(modules, file)
			case celFile:
				err = b.addCEL(file, previous)
			case casesFile:
				err = b.addCases(file)
			case settingsFile:
				err = b.addSettings(file)
			case dataFile:
				err = b.addData(file, path.Dir(raw.Name))
			}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		errs = append(errs, err)
	}
	b.content = digestOf(relative...)
	if err := errors.Join(append(errs, b.addRego(modules, previous), b.checkPolicies())...); err != nil {
		return nil, err
	}
	return b, nil
}

// Defines lists, sorted, the source's policies and its top-level data keys.
func (b *Bundle) Defines() (policies, dataKeys []string) {
	for _, p := range b.policies {
		policies = append(policies, p.Name)
	}
	slices.Sort(policies)
	return policies, slices.Sorted(maps.Keys(b.data.root))
}

func decode(sourceName string, raw File, role role) (policy.File, error) {
	file := policy.File{Name: path.Join(cmp.Or(raw.Root, sourceName), raw.Name)}
	limit := MaxCodeSize
	if role == dataFile {
		limit = MaxFileSize
	}
	if len(raw.Data) > limit {
		return file, policy.Pos{File: file.Name}.Errorf("the file has %d bytes; the limit is %d MiB", len(raw.Data), limit>>20)
	}
	var err error
	if file.Text, err = textfile.Decode(raw.Data); err != nil {
		return file, policy.Pos{File: file.Name}.Errorf("%v", err)
	}
	return file, nil
}

func (b *Bundle) addCEL(file policy.File, previous *Bundle) (err error) {
	sum := digestOf(file)
	compiled, known := previous.cel[sum]
	if !known {
		if compiled, err = cel.Compile(file); err != nil {
			return err
		}
	}
	b.cel[sum], b.policies = compiled, append(b.policies, compiled...)
	return nil
}

func (b *Bundle) addRego(modules []policy.File, previous *Bundle) (err error) {
	if len(modules) == 0 {
		return nil
	}
	if b.rego, b.regoDigest = previous.rego, digestOf(modules...); b.regoDigest != previous.regoDigest {
		if b.rego, err = rego.Compile(modules, builtinLibraries()); err != nil {
			return err
		}
	}
	b.policies = append(b.policies, b.rego.Policies...)
	b.warnings = append(b.warnings, b.rego.Findings.Warnings...)
	return nil
}

func (b *Bundle) checkPolicies() error {
	var errs []error
	seen := map[string]policy.Pos{}
	for _, p := range b.policies {
		if first, ok := seen[p.Name]; ok {
			errs = append(errs, p.Pos.Errorf("policy %s is already defined at %s", p.Name, first))
		}
		seen[p.Name] = p.Pos
		errs = slices.Concat(errs, checkReads(p), settingsAmongParams(p))
		b.warnings = append(b.warnings, p.Warnings...)
	}
	return errors.Join(errs...)
}

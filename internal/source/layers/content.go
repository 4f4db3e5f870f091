package layers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// testLimit is the CPU time that all of one source's tests may take.
const testLimit = 10 * time.Second

// Content is one version of a source, compiled. It is read-only once offered.
type Content struct {
	Files  []evaluator.File // sorted by name
	Bundle *evaluator.Bundle
	// Version is the Kind's own name for it, such as a ConfigMap's resourceVersion.
	Version string
}

// Loaded is the outcome of loading a source's files: Content, or else Err.
type Loaded struct {
	Content *Content
	Err     error
	data    dataKeys
}

// dataKeys are the top-level data keys of a source, as far as they can be told.
type dataKeys struct {
	keys       []string
	unreadable bool // there may be others
}

// Load compiles a source, reusing what it can of previous, and runs its tests. previous may be nil.
func Load(ctx context.Context, src evaluator.Source, previous *Content) Loaded {
	next, err := Compile(ctx, src, previous)
	if err == nil {
		err = next.test(ctx, src.Name)
	}
	if err != nil {
		return Loaded{Err: err, data: salvageDataKeys(ctx, src)}
	}
	return Passed(next)
}

// Passed is the outcome for content whose tests are known to pass.
func Passed(c *Content) Loaded {
	_, keys := c.Bundle.Defines()
	return Loaded{Content: c, data: dataKeys{keys: keys}}
}

// Unreadable is the outcome for a source whose files cannot be listed.
func Unreadable(err error) Loaded { return Loaded{Err: err, data: dataKeys{unreadable: true}} }

// Compile is Load without the tests.
func Compile(ctx context.Context, src evaluator.Source, previous *Content) (*Content, error) {
	var known *evaluator.Bundle
	if previous != nil {
		known = previous.Bundle
	}
	bundle, err := evaluator.Load(ctx, src, known)
	if err != nil {
		return nil, err
	}
	return &Content{Files: src.Files, Bundle: bundle}, nil
}

// salvageDataKeys reads the data files of a broken source one by one.
func salvageDataKeys(ctx context.Context, src evaluator.Source) dataKeys {
	var found dataKeys
	for _, file := range src.Files {
		if !isData(file) {
			continue
		}
		bundle, err := evaluator.Load(ctx, evaluator.Source{Name: src.Name, Files: []evaluator.File{file}}, nil)
		if err != nil {
			found.unreadable = true
			continue
		}
		_, keys := bundle.Defines()
		found.keys = append(found.keys, keys...)
	}
	return found
}

// test gives the tests only their own source's data, so that every replica
// reaches the same verdict whatever the other sources hold at the time.
func (c *Content) test(parent context.Context, source string) error {
	ctx := cputime.Limit(parent, testLimit)
	defer ctx.Stop()
	var errs []error
	for _, result := range c.Bundle.Test(ctx) {
		switch {
		case result.Err == nil:
		case strings.Contains(result.Err.Error(), result.Name):
			errs = append(errs, result.Err)
		default:
			cause := strings.TrimPrefix(result.Err.Error(), result.Pos+": ")
			errs = append(errs, fmt.Errorf("%s: test %s failed: %s", result.Pos, result.Name, cause))
		}
	}
	if ctx.Err() != nil {
		errs = slices.Insert(errs, 0, fmt.Errorf("%s: its tests did not end within %s", source, testLimit))
	}
	return errors.Join(errs...)
}

// SameFiles reports whether two sorted lists of files are equal.
func SameFiles(a, b []evaluator.File) bool {
	return slices.EqualFunc(a, b, func(x, y evaluator.File) bool { return x.Name == y.Name && bytes.Equal(x.Data, y.Data) })
}

// SameRules reports whether two sorted lists of files differ in nothing but data files.
func SameRules(a, b []evaluator.File) bool {
	return SameFiles(slices.DeleteFunc(slices.Clone(a), isData), slices.DeleteFunc(slices.Clone(b), isData))
}

func isData(file evaluator.File) bool { return evaluator.IsDataFile(file.Name) }

// maxNamedFiles keeps a description of changes short enough for an event.
const maxNamedFiles = 8

// DescribeChanges names the files that differ, as in "changed a.rego; removed b.rego, c.yaml".
// It returns "" if none does. before may be nil.
func DescribeChanges(before, after *Content) string {
	old := map[string][]byte{}
	if before != nil {
		for _, file := range before.Files {
			old[file.Name] = file.Data
		}
	}
	var changed, added []string
	for _, file := range after.Files {
		data, existed := old[file.Name]
		delete(old, file.Name)
		if !existed {
			added = append(added, file.Name)
		} else if !bytes.Equal(data, file.Data) {
			changed = append(changed, file.Name)
		}
	}
	var groups []string
	describe := func(verb string, names []string) {
		if len(names) == 0 {
			return
		}
		text := verb + " " + strings.Join(names[:min(len(names), maxNamedFiles)], ", ")
		if len(names) > maxNamedFiles {
			text += fmt.Sprintf(" and %d more", len(names)-maxNamedFiles)
		}
		groups = append(groups, text)
	}
	describe("changed", changed)
	describe("added", added)
	describe("removed", slices.Sorted(maps.Keys(old)))
	return strings.Join(groups, "; ")
}

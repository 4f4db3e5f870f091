package rego

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
)

// Coverage notes the lines that OPA's interpreter runs. It is safe for concurrent use.
type Coverage struct{ tracer *cover.Cover }

// FileCoverage sorts the lines of one file on which a rule's head or an expression stands.
type FileCoverage struct {
	File               string
	Covered, Uncovered []int
}

type coverageKey struct{}

// WithCoverage returns a context under which the interpreter's work counts towards the Coverage.
func WithCoverage(ctx context.Context) (context.Context, *Coverage) {
	coverage := &Coverage{cover.New()}
	return context.WithValue(ctx, coverageKey{}, coverage), coverage
}

// Of reports on the source's own files, by name, but for those of tests. A line that ran only in part is uncovered.
func (c *Coverage) Of(b *Bundle) (files []FileCoverage) {
	modules := maps.Clone(b.parsed)
	maps.DeleteFunc(modules, func(name string, module *ast.Module) bool {
		own := slices.ContainsFunc(b.Findings.own, func(path ast.Ref) bool { return path.Equal(module.Package.Path) })
		return !own || isTestPackage(module.Package.Path) || strings.HasSuffix(name, "_test.rego")
	})
	report := c.tracer.Report(modules)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		file := FileCoverage{File: name, Uncovered: linesOf(report.Files[name].NotCovered)}
		file.Covered = slices.DeleteFunc(linesOf(report.Files[name].Covered), func(line int) bool {
			_, uncovered := slices.BinarySearch(file.Uncovered, line)
			return uncovered
		})
		files = append(files, file)
	}
	return files
}

func linesOf(ranges []cover.Range) []int {
	lines := []int{}
	for _, r := range ranges {
		for line := r.Start.Row; line <= r.End.Row; line++ {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

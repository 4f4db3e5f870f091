package link

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cases"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// TestResult is the outcome of one Rego test or one table case.
type TestResult struct {
	Name   string   // data.scheduler.taints_test.test_tolerated, or resources_test/<case>
	Pos    string   // file:line:column
	Err    error    // nil if the test passed; it names its own place
	Output []string // the lines that it printed
}

func (b *Bundle) addCases(file policy.File) error {
	parsed, err := cases.Parse(file)
	b.cases = append(b.cases, parsed...)
	return err
}

// Test runs the source's Rego tests and table cases, on its own policies and data.
func (b *Bundle) Test(ctx context.Context) []TestResult { return Test(ctx, b, nil) }

// Test runs b's tests. If set is not nil they see its data,
// and a case may name any policy in it; b's own policy of that name comes first.
func Test(ctx context.Context, b *Bundle, set *Set) (results []TestResult) {
	TestEach(ctx, b, set, func(string) bool { return true }, func(result TestResult) { results = append(results, result) })
	return results
}

// TestEach is Test for the tests whose names pick accepts. It reports each as it ends.
func TestEach(ctx context.Context, b *Bundle, set *Set, pick func(name string) bool, report func(TestResult)) {
	data, policies := &policy.Data{Root: b.data.root}, map[string]*policy.Policy{}
	if set != nil {
		data = set.Data
		for _, p := range set.Profiles[0].Policies {
			policies[p.Name] = p.Compiled
		}
	}
	for _, p := range b.policies {
		policies[p.Name] = p
	}
	if b.rego != nil {
		b.rego.TestEach(ctx, data, pick, func(r rego.TestResult) {
			report(TestResult{Name: r.Name, Pos: r.Pos.String(), Err: r.Err, Output: r.Output})
		})
	}
	for _, c := range b.cases {
		name := c.Policy + "_test/" + c.Name
		if !pick(name) {
			continue
		}
		result := runCase(ctx, c, policies, data)
		result.Name = name
		result.Pos = c.Pos.String()
		report(result)
	}
}

// Covered reports on b's own Rego files.
func Covered(b *Bundle, coverage *rego.Coverage) []rego.FileCoverage {
	if b.rego == nil {
		return nil
	}
	return coverage.Of(b.rego)
}

func runCase(parent context.Context, c cases.Case, policies map[string]*policy.Policy, data *policy.Data) (result TestResult) {
	p := policies[c.Policy]
	if p == nil {
		hint := policy.Suggest(c.Policy, slices.Sorted(maps.Keys(policies)))
		return TestResult{Err: c.Pos.Errorf("there is no policy %s%s", c.Policy, hint)}
	}
	ctx := cputime.Limit(parent, rego.TestTimeout)
	defer ctx.Stop()
	c.Print = func(line string) {
		if len(result.Output) < rego.MaxPrintedLines {
			result.Output = append(result.Output, policy.Tidy(line, 1000))
		}
	}
	result.Err = c.Run(ctx, p, data)
	if result.Err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && parent.Err() == nil {
		result.Err = c.Pos.Errorf("the case took longer than %v", rego.TestTimeout)
	}
	return result
}

package evaluator

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
)

// TestResult is the outcome of one Rego test or one table case. Its fields are:
//
//	Name   string   // data.scheduler.taints_test.test_tolerated, or resources_test/<case>
//	Pos    string   // file:line:column
//	Err    error    // nil if the test passed; it names its own place
//	Output []string // the lines that it printed
type TestResult = link.TestResult

// TestWith is like Bundle.Test, but the tests see the data of all of set's sources,
// and a table case may name any policy in set.
func TestWith(ctx context.Context, bundle *Bundle, set *PolicySet) []TestResult {
	return link.Test(ctx, bundle, set.set)
}

// TestEach is like TestWith, but runs only the tests whose names pick accepts, and reports each as it ends.
// The rules that a test calls also run as compiled code, and the test fails if that disagrees with the interpreter.
func TestEach(ctx context.Context, bundle *Bundle, set *PolicySet, pick func(name string) bool, report func(TestResult)) {
	link.TestEach(policy.WithAgreement(ctx), bundle, set.set, pick, report)
}

// Coverage notes the lines of Rego that have run. It is safe for concurrent use.
type Coverage struct{ lines *rego.Coverage }

// FileCoverage sorts the lines of one file on which a rule's head or an expression stands. Its fields are:
//
//	File               string
//	Covered, Uncovered []int // ascending; a line that ran only in part is uncovered
type FileCoverage = rego.FileCoverage

// WithCoverage returns a context under which tests, and an Evaluator with Options.Plain, count towards the Coverage.
func WithCoverage(ctx context.Context) (context.Context, *Coverage) {
	ctx, lines := rego.WithCoverage(ctx)
	return ctx, &Coverage{lines}
}

// Of reports on the bundle's own Rego files, but for those of tests.
func (c *Coverage) Of(bundle *Bundle) []FileCoverage { return link.Covered(bundle, c.lines) }

package evaluator

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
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

package evaluator

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// TestResult is the outcome of one Rego test or one table case. See Bundle.Test.
type TestResult = link.TestResult

// TestWith is like Bundle.Test, but the tests see the data of all of set's sources,
// and a table case may name any policy in set.
func TestWith(ctx context.Context, bundle *Bundle, set *PolicySet) []TestResult {
	return link.Test(ctx, bundle, set.set)
}

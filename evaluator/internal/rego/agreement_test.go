package rego

import (
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func bundleOf(t *testing.T, text string) *Bundle {
	t.Helper()
	b, err := Compile([]policy.File{{Name: "p.rego", Text: []byte("package scheduler.p\n" + text)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The compiled code of another rule stands in for a fault of the compiler.
func TestATestFailsIfCompiledCodeDisagrees(t *testing.T) {
	const (
		right = `deny contains "no" if data.pools.closed[input.node.metadata.name] > input.params.most`
		wrong = `deny contains "no" if data.pools.closed[input.node.metadata.name] >= input.params.most`
		fails = `deny contains "no" if data.pools.closed[input.node.metadata.name] / 0 > input.params.most`
		tests = `
_given := {"node": {"metadata": {"name": "a"}}, "params": {"most": 2}}
test_above if deny == {"no"} with input as _given with data.pools.closed as {"a": 3}
test_at_the_limit if { closed := {"a": 2}; not deny["no"] with input as _given with data.pools.closed as closed }
test_without_input if count(deny) == 0`
	)
	for _, c := range []struct{ compiledFrom, failing string }{{right, ""}, {wrong, "test_at_the_limit"}, {fails, ""}} {
		b, other := bundleOf(t, right+tests), bundleOf(t, c.compiledFrom)
		denyOf := func(b *Bundle) *program { return b.Policies[0].Rules[policy.Deny].Program.(*program) }
		denyOf(b).compile = denyOf(other).compile
		failing := ""
		b.TestEach(policy.WithAgreement(t.Context()), nil, func(string) bool { return true }, func(result TestResult) {
			if result.Err == nil {
				return
			}
			failing += strings.TrimPrefix(result.Name, "data.scheduler.p.")
			const want = "p.rego:2:1: the compiled rule gives [no], but the interpreter gives []"
			if !strings.HasPrefix(result.Err.Error(), want) {
				t.Errorf("got %v, want %s", result.Err, want)
			}
		})
		if failing != c.failing {
			t.Errorf("with the code of %s, the failing tests are %q, want %q", c.compiledFrom, failing, c.failing)
		}
	}
}

package link

import (
	"context"
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// failingProgram stands in for a rule that must not give a verdict. A filter that fails refuses
// the node, and unlike a denial it never leads to an eviction.
type failingProgram struct{ reason string }

func (p failingProgram) Eval(context.Context, *policy.Call) (any, error) {
	return nil, p
}

func (p failingProgram) Error() string { return p.reason }

func failing(pos policy.Pos, reason string) *policy.Rule {
	return &policy.Rule{Program: failingProgram{reason}, Pos: pos, Identity: reason}
}

// Failing returns a rule of the same kind that always fails. It keeps what stands for the policy's scope: see limit.
func (r *Rule) Failing(reason string) *Rule {
	rule := failing(r.Pos, reason)
	rule.Identity += string(r.ID[:])
	failed := newRule(r.Kind, rule, nil, new(newDataDigests()))
	failed.Pod = r.Pod
	return failed
}

// FailingPolicy returns a filter of no source that fails on every node.
func FailingPolicy(name, reason string) *Policy {
	compiled := &policy.Policy{Name: name, Description: "Places no pod: " + reason, Pos: policy.Pos{File: name}}
	compiled.Rules[policy.Deny] = failing(compiled.Pos, reason)
	set, err := Link([]*Bundle{{data: newData(), policies: []*policy.Policy{compiled}}}, nil)
	if err != nil {
		panic(fmt.Sprintf("link a rule that always fails: %v", err)) // it has no settings and reads nothing
	}
	return set.Profiles[0].Policies[0]
}

package move

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Rehearse asks each rule about moves of one policy once, about a running pod or its node, and returns their errors.
// The pod is its own victim. It is for measuring, and clears Failures.
func (p *Planner) Rehearse(ctx context.Context, name string, pod *cluster.Pod) (errs []result.PolicyError) {
	victim := p.describe(pod)
	h, runs := p.hear(ctx, pod, func(one *link.Policy) bool { return one.Name == name })
	for _, r := range runs {
		for _, kind := range []policy.Kind{policy.Move, policy.AllowMove, policy.DenyMove} {
			if rule := r.Rules[kind]; rule != nil && r.Broken == nil {
				input := h.input(r, rule)
				input.Victim = victim
				judge(h.Session, r, rule, input, pod.Slot())
			}
		}
	}
	p.end(h.Session, pod.Object)
	p.vacateCauses(ctx, pod.Slot())
	for _, failure := range p.Failures {
		errs = append(errs, failure.Error)
	}
	p.Failures = nil
	return errs
}

package supply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Review returns what the filters have against a pod on a new node like the example, bought for that pod.
func Review(ctx context.Context, decider *attempt.Decider, pod *corev1.Pod, e *Example) (denials []result.Remark) {
	a := decider.Begin(ctx, cluster.NewSubject(pod))
	terms := termsOf(pod, a.Session.View.Input.Claims)
	a.End()
	for _, variant := range (exampleSet{}).tailor([]*Example{e}, terms) {
		if denials = reviewAsItIs(ctx, decider, pod, variant); len(denials) == 0 {
			break
		}
	}
	return denials
}

func reviewAsItIs(ctx context.Context, decider *attempt.Decider, pod *corev1.Pod, e *Example) []result.Remark {
	state := decider.Cache.State
	w := whatif.Open(state)
	defer w.Close()
	review, _ := decider.Review(ctx, pod, state.Name(e.add(w, state, 0, pod)))
	for i := range review.Denials {
		review.Denials[i].Message = unnamed(review.Denials[i].Message)
	}
	return review.Denials
}

// ReviewForGang returns why a gang has no use for a new node like e for the first of its pending members, or "".
// The members that differ from that one may get nodes like any of all.
func ReviewForGang(ctx context.Context, decider *attempt.Decider, pods []*corev1.Pod, e *Example, all []*Example) string {
	defer decider.OnlyLasting()()
	p := newPacker(ctx, decider, Demand{Waiting: []Waiting{{Pods: pods, Gang: true}}, Examples: all, Limit: len(pods)})
	members := p.classify()[0]
	own := members[0].class
	variants := exampleSet{}
	variants.tailor([]*Example{e}, own.terms)
	own.candidates = slices.DeleteFunc(own.candidates, func(c candidate) bool { return variants[c.Name] == nil })
	p.whatIf = whatif.Open(p.state)
	defer p.whatIf.Close()
	switch newGangPacker(p, members).pack(); {
	case len(p.placed) == 0:
		return "the gang would not start with such a node"
	case !slices.ContainsFunc(p.opened, func(n *newNode) bool { return variants[n.example.Name] != nil }):
		return "the gang needs no such node"
	}
	return ""
}

package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// Review is the engine's side of evaluator.Review, which documents the fields.
type Review struct {
	Denials      []Remark
	Audits       []Remark
	Gang         *Gang
	SwayedByPods bool
	TimedOut     bool
	Errors       []PolicyError
}

// Review asks every policy's filters about one node. exists is false if there is no such node.
func (e *Engine) Review(ctx context.Context, pod *corev1.Pod, node string) (review Review, exists bool) {
	slot, exists := e.state.Slot(node)
	if !exists {
		return Review{}, false
	}
	a := e.begin(ctx, cluster.NewSubject(pod))
	defer a.end()
	for _, r := range a.runs {
		var messages []string
		if !r.admits(node) {
			messages = append(messages, r.outsideReason())
		}
		a.deny(r, []int32{slot}, func(_ int32, n *note) {
			messages = append(messages, n.messages(r)...)
			review.SwayedByPods = review.SwayedByPods || r.swayedByPods()
			review.TimedOut = review.TimedOut || n.timedOut
		})
		if r.enforced() {
			review.Denials = appendRemarks(review.Denials, r, messages)
		} else {
			review.Audits = appendRemarks(review.Audits, r, messages)
		}
	}
	if a.ownGang != nil {
		review.Gang = &a.ownGang.Gang
	}
	review.Errors = a.errors
	return review, true
}

package evaluator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// Review is what the filters say of one pod on one node.
type Review struct {
	// Denials are the reasons of enforced policies against the node. A filter that fails gives its error as a reason.
	Denials []Remark
	// Audits are those of policies in audit mode.
	Audits []Remark
	// Gang is the pod's gang, if it has one.
	Gang *Gang
	// SwayedByPods tells that one of the reasons is from a filter that reads something about other pods.
	SwayedByPods bool
	// TimedOut tells that one of the reasons came of a time-out.
	TimedOut bool
	// Errors has the first error of each rule that failed.
	Errors []PolicyError
}

// Review judges a placement that was chosen elsewhere, for a pod that is not on the node yet. Slow rules meet their
// breakers, as in Decide. No room is held for nominated pods. exists is false if there is no such node.
func (e *Evaluator) Review(ctx context.Context, pod *corev1.Pod, node string) (review Review, exists bool) {
	r, exists := e.engine.Review(ctx, pod, node)
	return Review{
		Denials:      remarksOf(r.Denials),
		Audits:       remarksOf(r.Audits),
		Gang:         (*Gang)(r.Gang),
		SwayedByPods: r.SwayedByPods,
		TimedOut:     r.TimedOut,
		Errors:       errorsOf(r.Errors),
	}, exists
}

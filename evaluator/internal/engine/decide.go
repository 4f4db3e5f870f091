package engine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/cluster"
)

// Decision says where a pod goes, or why it cannot go anywhere.
type Decision struct {
	Revision string
	// Node is empty if no node passed.
	Node string
	// Message then gives the reasons, in kube-scheduler's words.
	Message string
	// Failed tells that every refusal was a policy's error.
	Failed bool
	// TimedOut tells that a refusal came of a time-out. Nothing need change for a retry to succeed.
	TimedOut bool
	// Wait is for Recheck. It is set if no node passed and nothing timed out.
	Wait *Wait

	Errors []PolicyError
	Audits []Audit
}

// Decide places a pod as the profile named by its schedulerName would, or else the first profile.
// It changes neither the pod nor the cluster.
func (e *Engine) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return e.Prefer(ctx, pod, "")
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Engine) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	a := e.begin(ctx, cluster.NewSubject(pod))
	d := Decision{Revision: e.set.Revision}
	if feasible := a.filter(e.state.Live()); len(feasible) > 0 {
		totals := a.total(feasible, nil)
		best := a.pick(totals)
		if slot, exists := e.state.Slot(node); exists {
			if i := slices.Index(feasible, slot); i >= 0 && totals[i] == totals[best] {
				best = i
			}
		}
		chosen := feasible[best]
		d.Node, d.Audits = e.state.Name(chosen), a.audit(feasible, chosen)
	} else {
		d.Message, d.Failed = a.summary()
		if d.TimedOut = a.timedOut; !d.TimedOut {
			d.Wait = a.newWait(d.Message, d.Failed)
		}
	}
	d.Errors = a.errors
	return d
}

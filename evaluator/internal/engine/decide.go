package engine

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Decision says where a pod goes, or why it cannot go anywhere.
type Decision struct {
	Revision string
	// Node is empty if no node passed.
	Node string
	// Reservation, if not nil, is the volumes and devices that the pod gets there.
	Reservation *cluster.Reservation
	Audits      []Audit

	// Message gives the reasons why no node passed, in kube-scheduler's words.
	Message string
	// Failed tells that every refusal was a policy's error.
	Failed bool
	// TimedOut tells that a refusal came of a time-out. Nothing need change for a retry to succeed.
	TimedOut bool
	// Wait is for Recheck. It is set if no node passed and nothing timed out.
	Wait *Wait

	// At most one of these says what could be done for a pod that no node passed.
	// Gang is the pod's gang, which is short of members: see DecideGang. No node was looked at.
	Gang *Gang
	// Deallocate is a claim whose devices keep the pod from a node, and that no other pod uses.
	Deallocate *resourcev1.ResourceClaim
	// Preemption would make room.
	Preemption *Preemption
	// AwaitsVictims tells that an earlier preemption is still under way.
	AwaitsVictims bool

	Errors []PolicyError
}

// Decide places a pod as the profile named by its schedulerName would, or else the first profile.
// It changes neither the pod nor the cluster.
func (e *Engine) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return e.Prefer(ctx, pod, "")
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Engine) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	subject := cluster.NewSubject(pod)
	a := e.begin(ctx, subject)
	if gang := a.gang(); gang != nil {
		if gang.Placed = e.placedMembers(ctx, gang); gang.Placed+1 < gang.Min {
			return Decision{Revision: e.set.Revision, Gang: gang, Message: gang.lacks(1)}
		}
		a = e.begin(ctx, subject) // counting the members has used the attempt
	}
	return a.decide(node)
}

func (a *attempt) decide(preferred string) Decision {
	d := Decision{Revision: a.set.Revision}
	began := time.Now()
	feasible := a.feasible()
	if began = a.stageEnded("Filter", true, began); len(feasible) > 0 {
		totals := a.total(feasible, nil)
		a.stageEnded("Score", true, began)
		best := a.pick(totals)
		if slot, exists := a.state.Slot(preferred); exists {
			if i := slices.Index(feasible, slot); i >= 0 && totals[i] == totals[best] {
				best = i
			}
		}
		chosen := feasible[best]
		d.Node, d.Reservation, d.Audits = a.state.Name(chosen), a.view.Reservation(chosen), a.audit(feasible, chosen)
	} else {
		if a.explainRefusal(&d, false); a.mayPreempt() {
			a.stageEnded("PostFilter", d.Preemption != nil, began)
		}
		if d.TimedOut = a.timedOut || a.view.TimedOut(); !d.TimedOut {
			d.Wait = a.newWait(&d)
		}
	}
	d.Errors = a.errors
	a.observe()
	return d
}

// feasible returns the pod's nominated node if that passes, and otherwise all that do.
func (a *attempt) feasible() []int32 {
	if slot, nominated := a.state.Slot(a.state.Nomination(a.subject.Pod().UID)); nominated {
		if rows := a.filter([]int32{slot}); len(rows) > 0 {
			return rows
		}
		a.excluded, a.refused = a.excluded[:0], a.refused[:0]
	}
	return a.filter(a.state.Live())
}

// explainRefusal follows a filter that passed no node.
func (a *attempt) explainRefusal(d *Decision, anyWay bool) {
	d.Message, d.Failed = a.summary()
	if d.Deallocate = a.stuckClaim(); d.Deallocate != nil {
		d.Message += " deallocation of ResourceClaim completed"
		return
	}
	if d.Failed {
		return
	}
	best, message, awaiting := a.preempt(anyWay)
	if d.Message, d.AwaitsVictims = d.Message+message, awaiting; best != nil {
		d.Preemption = a.preemption(best)
	}
}

// stuckClaim looks at the nodes that were refused by a policy about devices.
func (a *attempt) stuckClaim() *resourcev1.ResourceClaim {
	if len(a.view.Input.DeviceClaims) == 0 {
		return nil
	}
	var slots []int32
	for _, r := range a.refused {
		if r.note.err == "" && r.run.Rules[policy.Deny].Wants.Has("device_fit") {
			slots = append(slots, r.slot)
		}
	}
	return a.view.StuckClaim(slots)
}

// Rank sums the queue_rank of the enforced policies. One that fails adds nothing.
func (e *Engine) Rank(ctx context.Context, pod *corev1.Pod) (rank int64, errs []PolicyError) {
	var a *attempt
	for _, p := range e.set.Profile(pod.Spec.SchedulerName).Policies {
		if p.Rules[policy.QueueRank] == nil || p.Mode != policy.Enforce {
			continue
		}
		if a == nil {
			a = e.start(ctx, cluster.NewSubject(pod))
		}
		if r := (&run{Policy: p}); a.applies(r) {
			rank = min(max(rank+a.ask(r, policy.QueueRank).Number, -policy.MaxNumber), policy.MaxNumber)
		}
		errs = a.errors
	}
	return rank, errs
}

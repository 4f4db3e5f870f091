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

// Decision is the engine's side of evaluator.Decision, which documents the fields.
type Decision struct {
	Revision      string
	Node          string
	Reservation   *cluster.Reservation
	Audits        []Audit
	Choice        *Choice
	Message       string
	Failed        bool
	TimedOut      bool
	Wait          *Wait
	Gang          *Gang
	GangKey       string
	Deallocate    *resourcev1.ResourceClaim
	Preemption    *Preemption
	AwaitsVictims bool
	Spared        []Spared
	Errors        []PolicyError
}

// Decide places a pod as the profile named by its schedulerName would, or else the first profile.
// It changes neither the pod nor the cluster.
func (e *Engine) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return e.Prefer(ctx, pod, "")
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Engine) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	a := e.begin(ctx, cluster.NewSubject(pod))
	defer a.end()
	if a.ownGang == nil {
		return a.decide(node)
	}
	gang := &a.ownGang.Gang
	if gang.Together {
		return Decision{Revision: e.set.Revision, Gang: gang, Message: gang.lacks(1)}
	}
	d := a.decide(node)
	d.GangKey = gang.Key()
	return d
}

// decide filters the nodes. Then it scores those that passed or, if none did, looks for a remedy.
func (a *attempt) decide(preferred string) Decision {
	d := Decision{Revision: a.set.Revision}
	began := time.Now()
	feasible := a.nearGang(a.feasible())
	began = a.stageEnded(stageFilter, began)

	if len(feasible) > 0 {
		totals := a.total(feasible, nil)
		a.stageEnded(stageScore, began)
		chosen := a.choose(feasible, totals, preferred)
		d.Node = a.state.Name(chosen)
		d.Choice = a.choice(feasible, chosen)
		d.Reservation = a.reservation(chosen)
		d.Audits = a.audit(feasible, chosen)
	} else {
		a.explainRefusal(&d, leastHarmfulCandidate)
		if a.mayPreempt() {
			a.postFilterEnded(d.Preemption, began)
		}
		d.TimedOut = a.timedOut || a.view.TimedOut()
		if !d.TimedOut {
			d.Wait = a.newWait(&d)
		}
	}
	d.Errors = a.errors
	a.observe()
	return d
}

// choose returns a node with the highest total: the preferred one if it is among them.
func (a *attempt) choose(feasible []int32, totals []int64, preferred string) int32 {
	best := a.pick(totals)
	if slot, exists := a.state.Slot(preferred); exists {
		i := slices.Index(feasible, slot)
		if i >= 0 && totals[i] == totals[best] {
			return slot
		}
	}
	return feasible[best]
}

// nominatedSlot returns the node that the pod is nominated to, if there is one and it exists.
func (a *attempt) nominatedSlot() (int32, bool) {
	return a.state.Slot(a.state.Nomination(a.subject.Pod().UID))
}

// feasible returns the pod's nominated node if that passes, and otherwise all that do.
func (a *attempt) feasible() []int32 {
	if slot, nominated := a.nominatedSlot(); nominated {
		passed := a.filter([]int32{slot})
		if len(passed) > 0 {
			return passed
		}
		a.forgetRefusals()
	}
	return a.filter(a.state.Live())
}

// explainRefusal follows a filter that passed no node. It sets the decision's message and its remedy, if there is one.
func (a *attempt) explainRefusal(d *Decision, goal searchGoal) {
	d.Message, d.Failed = a.summary()
	d.Deallocate = a.stuckClaim()
	if d.Deallocate != nil {
		d.Message += " deallocation of ResourceClaim completed"
		return
	}
	if d.Failed {
		return
	}
	outcome := a.preempt(goal)
	d.Preemption = outcome.preemption
	d.AwaitsVictims = outcome.awaitsVictims
	d.Spared = outcome.spared
	d.Audits = outcome.audits
	if outcome.whyNot != "" {
		d.Message += " preemption: " + outcome.whyNot
	}
}

// stuckClaim returns an allocated claim that keeps the pod off the nodes that a policy about devices refused, or nil.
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

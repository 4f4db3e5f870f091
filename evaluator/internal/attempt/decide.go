package attempt

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// The stages of a decision, named after kube-scheduler's extension points.
const (
	stageFilter     = "Filter"
	stageScore      = "Score"
	stagePostFilter = "PostFilter"
)

// Decide places a pod as the profile named by its schedulerName would, or else the first profile. It settles a tie
// in favour of the preferred node. It changes neither the pod nor the cluster.
func (d *Decider) Decide(ctx context.Context, pod *corev1.Pod, preferred string) result.Decision {
	a := d.Begin(ctx, cluster.NewSubject(pod))
	defer a.End()
	if a.Gang != nil && a.Gang.Together() {
		return result.Decision{
			Revision: d.Cache.Set.Revision, Gang: a.Gang.Result(), Message: a.Gang.Short(1), Errors: a.Session.Errors,
		}
	}
	decision, _ := a.Decide(preferred)
	if decision.Node == "" && !decision.TimedOut {
		decision.Wait = &result.Wait{Refusal: a.remember(&decision)}
	}
	return decision
}

// Decide filters the nodes. Then it scores those that passed or, if none did, looks for a remedy.
// It also returns the plan of the decision's preemption, if it has one.
func (a *Attempt) Decide(preferred string) (d result.Decision, plan *preempt.Plan) {
	began := time.Now()
	feasible := a.nearGang(a.feasibleSparingMoves())
	began = a.stageEnded(stageFilter, true, began)
	if len(feasible) > 0 {
		chosen := a.Best(feasible, preferred)
		a.stageEnded(stageScore, true, began)
		return a.Take(feasible, chosen), nil
	}

	d.Revision = a.Session.Set.Revision
	plan = a.Remedy(&d, preempt.LeastHarm)
	if a.preemptor.Eligible() {
		a.stageEnded(stagePostFilter, plan != nil, began)
	}
	d.TimedOut = a.TimedOut()
	d.GangKey, d.Errors = a.Filter.promises.Gang, a.Session.Errors
	a.Observe()
	return d, plan
}

// feasible returns the pod's nominated node if that passes, and otherwise all that do.
func (a *Attempt) feasible() []int32 {
	state := a.Session.State
	if slot, nominated := state.Slot(a.nominated); nominated {
		if passed := a.Filter.Pass([]int32{slot}); len(passed) > 0 || a.awaitsMovedPod() {
			return passed
		}
	}
	return a.Filter.Pass(state.Live())
}

// nearGang narrows the feasible nodes of a gang's later member to the narrowest preferred domain that has one.
func (a *Attempt) nearGang(feasible []int32) []int32 {
	if a.Gang == nil {
		return feasible
	}
	state := a.Session.State
	for _, label := range a.Gang.PreferWithin {
		near := roster.Near(state, label, a.Gang.Nodes)
		inside := func(slot int32) bool { return near.Admits(state, slot) }
		if near.Pinned && slices.ContainsFunc(feasible, inside) {
			return slices.DeleteFunc(feasible, func(slot int32) bool { return !inside(slot) })
		}
	}
	return feasible
}

// Best returns a node with the highest total: the preferred one if it is among them.
func (a *Attempt) Best(feasible []int32, preferred string) int32 {
	totals := a.scorer.leadingTotals(feasible, nil)
	best := a.scorer.pick(totals, a.decider.random)
	if slot, exists := a.Session.State.Slot(preferred); exists {
		if i := slices.Index(feasible, slot); i >= 0 && totals[i] == totals[best] {
			return slot
		}
	}
	return feasible[best]
}

// Take returns the decision that puts the pod on one of the feasible nodes.
func (a *Attempt) Take(feasible []int32, chosen int32) result.Decision {
	s := a.Session
	d := result.Decision{Revision: s.Set.Revision, Node: s.State.Name(chosen), GangKey: a.Filter.promises.Gang}
	d.Choice = a.choice(feasible, chosen)
	d.Reservation = a.reservation(feasible, chosen)
	d.Audits = a.audit(feasible, chosen)
	d.Errors = s.Errors
	a.Observe()
	return d
}

// stageEnded reports a stage, and returns when the next begins. Only the search for victims can fail to help.
func (a *Attempt) stageEnded(stage string, helped bool, began time.Time) time.Time {
	s := a.Session
	if s.Options.ObserveStage == nil {
		return began
	}
	now := time.Now()
	s.Options.ObserveStage(s.Profile.Name, stage, helped, now.Sub(began))
	return now
}

// Observe reports every policy that was asked about the pod.
func (a *Attempt) Observe() {
	s := a.Session
	if s.Options.Observe == nil {
		return
	}
	for _, r := range a.Filter.refused {
		r.Run.Stats.Refusals++
	}
	for _, e := range a.Filter.excluded {
		e.run.Stats.Refusals += e.nodes
	}
	observe := func(r *verdict.Run) {
		r.Stats.Profile, r.Stats.Policy = s.Profile.Name, r.Name
		s.Options.Observe(r.Stats)
	}
	for i := range a.asked {
		observe(&a.asked[i].Run)
	}
	for _, r := range a.preemptor.Asked() {
		observe(r)
	}
}

package attempt

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Remedy follows a Pass that left no node. It sets the decision's message, and a claim to free or
// a preemption if either would help. It returns the plan of that preemption, or nil.
func (a *Attempt) Remedy(d *result.Decision, goal preempt.Goal) *preempt.Plan {
	d.Message, d.Failed = a.Filter.summary()
	if d.Deallocate = a.stuckClaim(); d.Deallocate != nil {
		d.Message += " deallocation of ResourceClaim completed"
		return nil
	}
	s := a.Session
	if d.Failed || s.Profile.Preemption.Disabled || len(s.State.Live()) == 0 {
		return nil
	}

	whyNot := a.notEligible(d)
	if whyNot == "" {
		found := a.searchSparingMoves(goal)
		switch {
		case found.Plan == nil:
			d.Spared, d.Audits = found.Spared, found.Audits
			whyNot = unavailable(len(s.State.Live()), found.Rejected)
		case found.KeptProtector != nil:
			whyNot = waitsForKept(found.KeptProtector.Name)
		default:
			d.Spared, d.Audits = found.Spared, found.Audits
			d.Preemption = preempt.Preemption(s.State.Name(found.Plan.Slot), found.Plan.Victims, found.Plan.Harm.Violations)
			return found.Plan
		}
	}
	d.Message += " preemption: " + whyNot
	return nil
}

// notEligible says why the pod may not preempt now, or returns "".
func (a *Attempt) notEligible(d *result.Decision) string {
	if !a.preemptor.Eligible() {
		return "not eligible due to preemptionPolicy=Never."
	}
	if awaited := a.awaited(); awaited != "" {
		d.AwaitsVictims = true
		return awaited
	}
	if name := a.keptObjector(); name != "" {
		return waitsForKept(name)
	}
	return ""
}

// awaited says what is left of an earlier preemption for the pod, or returns "" if none is under way.
func (a *Attempt) awaited() string {
	s := a.Session
	own := s.State.Ledger.Of(s.Subject.Pod().UID)
	if own == nil || own.Hold {
		return ""
	}
	slot, exists := s.State.Slot(own.Node)
	possible := func() bool { return len(evicting{&a.Filter}.Possible([]int32{slot}, func(verdict.Refusal) {})) > 0 }
	switch {
	case !exists:
	case a.awaitsMovedPod():
		return "not eligible until the pod that it replaces has stopped."
	case s.View.Settling(slot) && !a.Filter.Judge(s.View.Trial(slot, nil, volumes.DetachUnused)).Refuses() && possible():
		if len(s.State.Devices.Departed(own.Node)) > 0 {
			return "not eligible until a device is freed on the nominated node."
		}
		return "not eligible until a volume is detached from the nominated node."
	case a.preemptor.HasVictimsOn(slot) && possible():
		return "not eligible due to a terminating pod on the nominated node."
	case a.sharedDeviceFrees(slot) && possible():
		return "not eligible until a device is freed on the nominated node."
	}
	return ""
}

// sharedDeviceFrees reports whether a pod that is leaving any node has a device which the pod could get on this one.
func (a *Attempt) sharedDeviceFrees(slot int32) bool {
	s := a.Session
	sharers, departed := s.State.Sharers(s.View.SharedOn(slot))
	return len(departed) > 0 || slices.ContainsFunc(sharers, func(pod *cluster.Pod) bool {
		return pod.Preempted && pod.Priority <= s.Subject.Pod().Priority
	})
}

// resolvableNodes returns the nodes that were refused for something that eviction can change.
// A node where a policy failed is not one of them, and nor is one that only a hold keeps the pod from.
func (a *Attempt) resolvableNodes() (slots []int32) {
	for _, r := range a.Filter.refused {
		if r.Note.Err == "" && r.Note != roomIsHeld && r.Note != placeIsHeld && evictable(r.Run) {
			slots = append(slots, r.slot)
		}
	}
	return slots
}

// stuckClaim returns an allocated claim that keeps the pod off the nodes that a policy about devices refused, or nil.
func (a *Attempt) stuckClaim() *resourcev1.ResourceClaim {
	view := &a.Session.View
	if len(view.Input.DeviceClaims) == 0 {
		return nil
	}
	var slots []int32
	for _, r := range a.Filter.refused {
		if r.Note.Err == "" && r.Run.Rules[policy.Deny].Wants.Has("device_fit") {
			slots = append(slots, r.slot)
		}
	}
	return view.Devices.StuckClaim(slots)
}

// evicting is a Filter for the nodes where its pod would evict. It implements preempt.Filter.
type evicting struct{ filter *Filter }

func (e evicting) Possible(slots []int32, refuse func(verdict.Refusal)) []int32 {
	f := e.filter
	slots = f.passOnly(slots, func(r *verdict.Run) bool { return !evictable(r) }, func(r refusal) { refuse(r.Refusal) })
	slots = f.promises.withoutHeldPlaces(slots, refuse)

	// A filter that must cause no eviction must also pass beside the pods that are promised room.
	neverEvicts := func(r *verdict.Run) bool { return swayedByPods(r) && !evictable(r) }
	if f.session.State.Ledger.Len() == 0 || !slices.ContainsFunc(f.runs, func(r *run) bool { return neverEvicts(&r.Run) }) {
		return slots
	}
	return slices.DeleteFunc(slots, func(slot int32) bool {
		entries := f.promises.binding(slot, true)
		if len(entries) == 0 {
			return false
		}
		r := f.promises.judgeWith(f.session.View.Trial(slot, nil, volumes.DetachNone), entries, neverEvicts)
		if r.Refuses() {
			refuse(r)
		}
		return r.Refuses()
	})
}

func (e evicting) Trial(slot int32, gone func(*cluster.Pod) bool) *cluster.Trial {
	detach := volumes.DetachVictims
	if len(e.filter.promises.binding(slot, true)) > 0 { // those count in place of their victims' volumes
		detach = volumes.DetachUnused
	}
	return e.filter.session.View.Trial(slot, gone, detach)
}

func (e evicting) NeedsSharers(slot int32, gone func(*cluster.Pod) bool) bool {
	view := &e.filter.session.View
	if !view.LacksDevices(slot, nil) && !view.LacksDevices(slot, e.filter.promises.kept(slot)) {
		return false
	}
	seesOnlyItsNode := func(r *verdict.Run) bool {
		return swayedByPods(r) && !seesDomains(r) && !r.Rules[policy.Deny].Wants.Has("device_fit")
	}
	return !e.filter.judgeOnly(e.Trial(slot, gone), seesOnlyItsNode).Refuses()
}

func (e evicting) Judge(trial *cluster.Trial) verdict.Refusal { return e.filter.judgeAs(trial, true) }

// MayEvict reports whether the pod may preempt, and some pod's priority is within its reach.
func (a *Attempt) MayEvict() bool { return a.preemptor.Eligible() && a.preemptor.AnyInReach() }

// StillOffered reports whether an allow_eviction holds for a victim of the pod's, in the cluster as it now is.
func (a *Attempt) StillOffered(v preempt.Victim) bool { return a.preemptor.StillOffered(v) }

// Clearable returns up to most of some nodes where the pod would pass, once all pods that it may evict there had gone.
func (a *Attempt) Clearable(slots []int32, most int) []*preempt.Plan {
	return a.preemptor.Clearable(evicting{&a.Filter}, slices.Clone(slots), most)
}

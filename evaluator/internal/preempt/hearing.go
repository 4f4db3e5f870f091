package preempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Reasons for which the scheduler itself spares a pod.
const (
	reclaimBarred  = "node(s) had a pod of the same owner, or of one that evicted this pod's in the last 10 minutes"
	reclaimsUsedUp = "node(s) had a pod of equal priority, but too many such pods were evicted in this minute"
	gangUnknown    = "node(s) had a pod whose gang is unknown, because a gang rule failed"
	roomRetaken    = "node(s) had a pod of another scheduler, which would take the room back"
)

// hearing asks the rules of eviction about the pods that stand in the way on one node.
type hearing struct {
	*rules
	slot  int32
	guest *cluster.Pod   // a pending pod that is taken to be on the node, or nil
	gone  []*cluster.Pod // the pods that have been found evictable so far
	trial *cluster.Trial // the node without them; nil until a rule needs it
}

// candidates lists the victims among some pods that priorities allow, the dearest first. The pod's own gang has none.
// The victims refer to the list.
func (h *hearing) candidates(pods []*cluster.Pod) []Victim {
	victims := make([]Victim, 0, len(pods))
	var last *roster.Gang // that of the latest member
	for i, pod := range pods {
		if !h.reaches(pod) {
			continue
		}
		v := Victim{Pods: pods[i : i+1 : i+1]}
		switch m := h.placed.Of(pod).Gang; {
		case m == nil:
		case m.Key == h.gang:
			continue
		case pod.Preempted || pod.Terminating:
			v.surplus = true
		default:
			if last == nil || last.Key != m.Key {
				last = h.placed.GangOf(pod)
			}
			v.member, v.from, v.surplus = m, last, isSurplus(last, m, nil)
		}
		if v.Breaks() == nil || !v.from.EvictWhole {
			v.cost = h.costOf(pod, v.surplus)
		}
		victims = append(victims, v)
	}
	slices.SortStableFunc(victims, compareWorth)
	if last != nil {
		victims = h.limitSurplus(victims)
	}
	return victims
}

// costOf sums eviction_cost. A pod that has been evicted already costs nothing more.
func (h *hearing) costOf(pod *cluster.Pod, surplus bool) (cost float64) {
	if pod.Preempted {
		return 0
	}
	for _, e := range h.cost {
		cost = addCosts(cost, h.verdictOn(e, pod, surplus).Number)
	}
	return cost
}

// finding is what the rules say of a node's candidates.
type finding struct {
	evictable []Victim // the dearest first
	spared    []result.Spared
	// shielded were refused once others were gone, and might not be otherwise. The cheapest comes first.
	shielded []Victim
}

// judge asks about each candidate with the earlier evictable ones gone. It takes first, and then the cheapest.
func (h *hearing) judge(candidates, first []Victim) (f finding) {
	h.gone, h.trial = nil, nil
	order := slices.Clone(first)
	for _, v := range slices.Backward(candidates) {
		if !slices.ContainsFunc(first, v.same) {
			order = append(order, v)
		}
	}
	for _, v := range order {
		evictable, objections := h.hear(&v)
		f.spared = append(f.spared, objections...)
		if !evictable {
			if len(h.gone) > 0 {
				f.shielded = append(f.shielded, v)
			}
			continue
		}
		f.evictable = append(f.evictable, v)
		for _, pod := range v.Pods {
			if v.gang != "" && slices.Contains(h.gone, pod) {
				continue
			}
			h.gone = append(h.gone, pod)
			if h.trial != nil {
				h.trial.Remove(pod)
			}
		}
	}
	slices.Reverse(f.evictable)
	slices.SortStableFunc(f.evictable, compareWorth)
	return f
}

func (v Victim) same(other Victim) bool { return v.Pods[0] == other.Pods[0] && v.gang == other.gang }

// hear reports whether a victim may be evicted. Of its pods that have the preemptor's priority, a rule must offer one,
// and the rest go with that. Any one pod's protection spares them all.
func (h *hearing) hear(v *Victim) (evictable bool, objections []result.Spared) {
	counts := func(pod *cluster.Pod) bool { return !pod.Preempted && (v.gang == "" || !slices.Contains(h.gone, pod)) }
	v.allowedBy = nil
	reclaims := false
	for _, pod := range v.Pods {
		if v.allowedBy == nil && counts(pod) && pod.Priority == h.priority {
			v.allowedBy, reclaims = h.allower(pod, v.surplus), true
		}
	}
	if reclaims && v.allowedBy == nil {
		return false, nil
	}
	for _, pod := range v.Pods {
		if !counts(pod) {
			continue
		}
		if objections := h.objections(pod, v.surplus); len(objections) > 0 {
			return false, objections
		}
	}
	return true, nil
}

// allower returns the first policy whose allow_eviction holds for a pod, or nil.
func (h *hearing) allower(pod *cluster.Pod, surplus bool) *verdict.Run {
	for _, e := range h.allow {
		if h.verdictOn(e, pod, surplus).Defined {
			return e.run
		}
	}
	return nil
}

// protector returns the refusal of the first policy whose deny_eviction spares a pod, if there is one.
func (h *hearing) protector(pod *cluster.Pod, surplus bool) verdict.Refusal {
	for _, e := range h.deny {
		if n := h.verdictOn(e, pod, surplus).Note; n.Refuses() {
			return verdict.Refusal{Run: e.run, Note: n}
		}
	}
	return verdict.Refusal{}
}

// objections returns the reasons of the first policy that spares a pod, or else the limit that does.
func (h *hearing) objections(pod *cluster.Pod, surplus bool) (objections []result.Spared) {
	s := h.session
	spare := func(policyName string, messages ...string) []result.Spared {
		for _, message := range messages {
			objections = append(objections, result.Spared{
				Namespace: pod.Namespace, Name: pod.Name, Node: s.State.Name(pod.Slot()), Policy: policyName, Message: message,
			})
		}
		return objections
	}
	if failure := h.placed.Of(pod).Failure; failure != nil { // its gang may protect it, or have to go with it
		s.TimedOut = failure.Report(s).TimedOut || s.TimedOut
		return spare(failure.Run.Name, gangUnknown)
	}
	if r := h.protector(pod, surplus); r.Refuses() {
		if r.Run.Kept {
			h.keptProtector = r.Run
		}
		return spare(r.Run.Name, r.Messages()...)
	}
	if slices.Contains(h.barredFrom(), pod.Object.Spec.SchedulerName) {
		return spare("", roomRetaken)
	}
	if pod.Priority != h.priority {
		return nil
	}

	minute := s.View.Input.Now
	if h.barred == nil {
		h.barred = s.State.Reclaims.Barred(s.State.Owners.TopOwner(s.Subject.Pod()), minute)
	}
	switch {
	case h.barred[s.State.Owners.TopOwner(pod)]:
		return spare("", reclaimBarred)
	case s.State.Reclaims.UsedUp(minute):
		return spare("", reclaimsUsedUp)
	}
	return nil
}

// verdictOn runs one rule on one pod. A failure gives an undefined verdict, with the error in its note.
func (h *hearing) verdictOn(e *rule, pod *cluster.Pod, surplus bool) verdict.Verdict {
	if !h.session.VictimInScope(e.victims, pod) {
		return verdict.Verdict{}
	}
	if e.run.Broken != nil {
		h.noteTimeout(e, e.run.Broken)
		return verdict.Verdict{Note: e.run.Broken}
	}
	h.victim = facts.Neighbor{}
	if e.readsPod {
		h.victim = h.session.State.Neighbor(pod)
	}
	h.victim.Surplus = surplus
	if e.readsGang {
		if gang := h.placed.Of(pod).Gang; gang != nil {
			h.victim.Gang = gang.Name
		}
	}
	if e.readsHeld && pod == h.guest {
		h.victim.Held = h.heldBeside(pod)
	}
	if e.readsEnds {
		h.victim.EndsBy = h.placed.EndsBy(pod)
	}
	if e.known == nil || h.guest != nil {
		return h.evaluateOn(e, pod)
	}

	key := h.victimKey(e)
	v, known := e.known[string(key)]
	if !known {
		v = h.evaluateOn(e, pod)
		e.known[string(key)] = v
	}
	return v
}

// victimKey encodes what a rule that cannot tell nodes apart reads of the victim and of the pods that are gone.
func (h *hearing) victimKey(e *rule) []byte {
	h.key = h.key[:0]
	if reads := e.Pair.Member("victim"); reads != nil {
		h.key = reads.AppendKey(h.key, facts.Of(&h.victim))
	}
	if e.CountsPods && len(h.gone) > 0 {
		h.session.EachCount(e.run, e.Rule, func(c *cluster.Count) {
			for _, pod := range h.gone {
				h.key = c.AppendShare(h.key, pod)
			}
		})
	}
	return h.key
}

// trialFor returns a victim's own node, without the pods that are gone.
func (h *hearing) trialFor(pod *cluster.Pod) *cluster.Trial {
	slot := h.slot
	if pod != h.guest {
		slot = pod.Slot()
	}
	if slot == h.slot && h.trial != nil {
		return h.trial
	}
	trial := h.session.View.Trial(slot, nil, volumes.DetachNone)
	for _, gone := range h.gone {
		trial.Remove(gone)
	}
	if h.guest != nil {
		trial.Add(h.guest)
	}
	if slot == h.slot {
		h.trial = trial
	}
	return trial
}

func (h *hearing) evaluateOn(e *rule, pod *cluster.Pod) verdict.Verdict {
	s := h.session
	input := s.TrialInput(e.run, e.Rule, h.trialFor(pod))
	input.Victim = &h.victim
	if e.readsGangRequests {
		input.GangRequests = h.gangRequests()
	}
	v := s.JudgeInput(e.run, e.Rule, input)
	input.Victim = nil
	if v.Note == nil {
		return v
	}
	if len(e.run.Prints) < verdict.MaxPrints {
		e.run.Prints = append(e.run.Prints, v.Note.Prints...)
	}
	if v.Note.Err != "" {
		s.Report(e.run, e.Kind, s.State.Name(h.slot), v.Note)
		h.noteTimeout(e, v.Note)
	}
	return v
}

// noteTimeout has the pod tried again if a time-out may have kept it from a victim.
func (h *hearing) noteTimeout(e *rule, n *verdict.Note) {
	if n.TimedOut && e.run.Enforced() && e.Kind != policy.EvictionCost {
		h.session.TimedOut = true
	}
}

package attempt

import (
	"math"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

const (
	// vacatingPenalty outweighs any sum of scores.
	vacatingPenalty = 1 << 50
	// stopPatience is how long after its grace period a moved pod is still waited for.
	stopPatience = time.Minute
)

// placeIsHeld stands in for the reasons of a filter that refuses a node only because of a pod that is yet to
// come to its zone.
var placeIsHeld = &verdict.Note{Reasons: []string{"node(s) would conflict with a pod that is on its way"}}

// shunVacating puts the nodes that are being emptied behind all others.
func (s *scorer) shunVacating(feasible []int32) {
	state := s.session.State
	if len(state.Vacating) == 0 {
		return
	}
	for i, slot := range feasible {
		if state.Vacating[state.Name(slot)] {
			s.totals[i] -= vacatingPenalty
		}
	}
}

// Yield has every entry of the ledger bind the pod, whatever its priority. It is for planning moves.
func (a *Attempt) Yield() {
	a.Filter.promises.Claimant = Claimant{Rank: ledger.Rank{Priority: math.MinInt32}, Later: true, Yields: true}
}

// Summary words the refusals of the latest Pass.
func (f *Filter) Summary() string {
	message, _ := f.summary()
	return message
}

// NarrowedByKept reports whether a kept policy narrows the pod's choice, so that nobody may be evicted for it.
func (a *Attempt) NarrowedByKept() bool { return a.keptObjector() != "" }

// OutranksAMove reports whether the pod may take the room of some move. It should first look for other room.
func (c Claimant) OutranksAMove(state *cluster.State) bool {
	for e := range state.Ledger.Moves() {
		if e.Compare(c.Rank) > 0 {
			return true
		}
	}
	return false
}

// binds reports whether an entry's room is kept from the pod at a rank. A moved pod is as safe as it was while it ran,
// so one that a policy protects also keeps its room from a higher priority.
func (p *promises) binds(e *cluster.Entry, slot int32, rank ledger.Rank) bool {
	return e.Binds(rank, p.Gang) ||
		e.Replaces != "" && (p.Gang == "" || p.Gang != e.Holder) && (p.SparesMoves || p.preemptor.Spares(slot, e.Pod))
}

// bindingInDomains returns the entries that count for their whole zone, and not only on their node. Room on a node
// would not secure a replacement's place. And a pod is not moved to where a preemptor will shut it out.
func (p *promises) bindingInDomains() (entries []*cluster.Entry) {
	s := p.filter.session
	uid := s.Subject.Pod().UID
	if own := s.State.Ledger.Of(uid); own != nil && own.Replaces != "" {
		return nil // or two replacements could wait for each other
	}
	candidates := s.State.Ledger.Moves()
	if p.Yields {
		candidates = s.State.Ledger.All()
	}
	for e := range candidates {
		if slot, exists := s.State.Slot(e.Node); exists && !e.Hold && e.UID != uid && p.binds(e, slot, p.Rank) {
			entries = append(entries, e)
		}
	}
	return entries
}

// passInDomains removes from rows, in place, the nodes that a filter refuses once the entries' pods have come.
func (p *promises) passInDomains(entries []*cluster.Entry, rows []int32, refuse func(refusal)) []int32 {
	if len(entries) == 0 {
		return rows
	}
	held := func(r refusal) {
		if r.Note.Err == "" {
			r.Note = placeIsHeld
		}
		refuse(r)
	}
	p.filter.session.View.Expecting(entries, func() {
		for _, r := range p.filter.runs {
			if r.Enforced() && seesDomains(&r.Run) {
				r.Afresh(func() { rows = p.filter.deny(r, rows, held) })
			}
		}
	})
	return rows
}

// withoutHeldPlaces removes from slots, in place, the nodes that the filters on domains accept now but not once the
// moves have ended. An eviction there would be in vain.
func (p *promises) withoutHeldPlaces(slots []int32, refuse func(verdict.Refusal)) []int32 {
	entries := p.bindingInDomains()
	if len(entries) == 0 {
		return slots
	}
	held := map[int32]bool{}
	accepted := p.filter.passOnly(slices.Clone(slots), seesDomains, func(refusal) {})
	p.passInDomains(entries, accepted, func(r refusal) {
		held[r.slot] = true
		refuse(r.Refusal)
	})
	return slices.DeleteFunc(slots, func(slot int32) bool { return held[slot] })
}

// seesDomains reports whether a policy's verdict on a node can depend on the pods of other nodes.
func seesDomains(r *verdict.Run) bool {
	if !swayedByPods(r) {
		return false
	}
	rule := r.Rules[policy.Deny]
	return r.CountsPods(rule) || rule.Wants.Has("selected_by")
}

// feasibleSparingMoves is feasible, without the nodes where the pod would take a move's place, if that leaves any.
func (a *Attempt) feasibleSparingMoves() []int32 {
	p := &a.Filter.promises
	if p.SparesMoves = p.OutranksAMove(a.Session.State); p.SparesMoves {
		if feasible := a.feasible(); len(feasible) > 0 {
			return feasible
		}
		p.SparesMoves = false
	}
	return a.feasible()
}

// searchSparingMoves looks for victims first on the nodes where the pod would take no move's place.
func (a *Attempt) searchSparingMoves(goal preempt.Goal) preempt.Outcome {
	state, p := a.Session.State, &a.Filter.promises
	if goal == preempt.LeastHarm && p.OutranksAMove(state) {
		slots := slices.DeleteFunc(a.resolvableNodes(), func(slot int32) bool {
			return slices.ContainsFunc(state.Ledger.On(state.Name(slot)), func(e *cluster.Entry) bool { return e.Replaces != "" })
		})
		p.SparesMoves = true
		found := a.preemptor.Search(evicting{&a.Filter}, slots, goal, a.decider.random)
		if p.SparesMoves = false; found.Plan != nil {
			return found
		}
	}
	return a.preemptor.Search(evicting{&a.Filter}, a.resolvableNodes(), goal, a.decider.random)
}

// awaitsMovedPod reports whether the pod is a replacement that only the pod which it replaces keeps off its node,
// as by anti-affinity.
func (a *Attempt) awaitsMovedPod() bool {
	s := a.Session
	own := s.State.Ledger.Of(s.Subject.Pod().UID)
	if own == nil || own.Replaces == "" {
		return false
	}
	moved := s.State.Placed(own.Replaces)
	slot, exists := s.State.Slot(own.Node)
	if !exists || moved == nil || !moved.Terminating || s.View.Now.Sub(moved.Object.DeletionTimestamp.Time) > stopPatience {
		return false
	}
	trial := s.View.Trial(slot, nil, volumes.DetachNone)
	trial.Remove(moved)
	return len(a.Filter.Suitable([]int32{slot})) > 0 && !a.Filter.Judge(trial).Refuses()
}

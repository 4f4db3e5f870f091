package attempt

import (
	"math"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

const (
	// vacatingPenalty outweighs any sum of scores.
	vacatingPenalty = 1 << 50
	// stopPatience is how long after its grace period a moved pod is still waited for.
	stopPatience = time.Minute
)

// placeIsHeld stands in for the reasons of a filter that refuses a node only because of a move.
var placeIsHeld = &verdict.Note{Reasons: []string{"node(s) would conflict with a pod that is being moved"}}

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
	a.Filter.promises.Claimant = Claimant{Rank: ledger.Rank{Priority: math.MinInt32}, Later: true}
}

// Summary words the refusals of the latest Pass.
func (f *Filter) Summary() string {
	message, _ := f.summary()
	return message
}

// NarrowedByKept reports whether a kept policy narrows the pod's choice, so that nobody may be evicted for it.
func (a *Attempt) NarrowedByKept() bool { return a.keptObjector() != "" }

// moveBinds reports whether a move's room is kept from the pod. The moved pod is as safe as it was while it ran, so
// one that a policy protects also keeps its room from a higher priority.
func (p *promises) moveBinds(e *cluster.Entry, slot int32, rank ledger.Rank) bool {
	return e.Binds(rank, p.Gang) || e.Replaces != "" && (p.Gang == "" || p.Gang != e.Holder) && p.preemptor.Spares(slot, e.Pod)
}

// passAfterMoves removes from rows, in place, the nodes that a filter refuses once the moves under way have ended.
// A replacement counts for its whole zone, so room on its node alone would not secure its place.
func (p *promises) passAfterMoves(rows []int32, refuse func(refusal)) []int32 {
	s := p.filter.session
	if own := s.State.Ledger.Of(s.Subject.Pod().UID); own != nil && own.Replaces != "" {
		return rows // or two replacements could wait for each other
	}
	var moves []*cluster.Entry
	for e := range s.State.Ledger.Moves() {
		if slot, exists := s.State.Slot(e.Node); exists && p.moveBinds(e, slot, p.Rank) {
			moves = append(moves, e)
		}
	}
	if len(moves) == 0 {
		return rows
	}
	held := func(r refusal) {
		if r.Note.Err == "" {
			r.Note = placeIsHeld
		}
		refuse(r)
	}
	s.View.AfterMoves(moves, func() {
		for _, r := range p.filter.runs {
			if r.Enforced() && seesDomains(&r.Run) {
				r.Afresh(func() { rows = p.filter.deny(r, rows, held) })
			}
		}
	})
	return rows
}

// seesDomains reports whether a policy's verdict on a node can depend on the pods of other nodes.
func seesDomains(r *verdict.Run) bool {
	if !swayedByPods(r) {
		return false
	}
	rule := r.Rules[policy.Deny]
	return rule.CountsPods && r.Asks(func(facts.Question) bool { return true }) || rule.Wants.Has("selected_by")
}

// spareReplacements narrows the feasible nodes of a pod that outranks some moves to those where it leaves them their
// room, if there are any.
func (a *Attempt) spareReplacements(feasible []int32) []int32 {
	s, p := a.Session, &a.Filter.promises
	var taken []int32
	for e := range s.State.Ledger.Moves() {
		slot, exists := s.State.Slot(e.Node)
		if !exists || e.Binds(p.Rank, p.Gang) || slices.Contains(taken, slot) || !slices.Contains(feasible, slot) {
			continue
		}
		entries := slices.DeleteFunc(slices.Clone(s.State.Ledger.On(e.Node)), func(other *cluster.Entry) bool {
			return other.Replaces == "" || other.UID == s.Subject.Pod().UID
		})
		if p.judgeWith(s.View.Trial(slot, nil, volumes.DetachNone), entries, swayedByPods).Refuses() {
			taken = append(taken, slot)
		}
	}
	if len(taken) == 0 || len(taken) == len(feasible) {
		return feasible
	}
	return slices.DeleteFunc(feasible, func(slot int32) bool { return slices.Contains(taken, slot) })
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

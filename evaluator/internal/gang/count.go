package gang

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// byCounting settles a try in one attempt, where a pass takes one for each member. That is possible if the members
// are alike and each node's verdict depends on its own pods alone: then it matters only how many each node takes.
//
// It leaves a gang that can start to a pass, which scores the nodes. The caller rolls the what-if back.
func (f fitting) byCounting(l layout) (found *arrangement, settled bool) {
	if !f.alike {
		return nil, false
	}
	a := f.begin(f.members[0], roster.Domain{}, len(l.Slots))
	if f.counted = a.Filter.NodeByNode(); !f.counted {
		f.end(a)
		return nil, false
	}
	feasible := slices.Clone(a.Filter.Pass(l.Slots))
	if len(feasible) >= f.goal && !f.claimant.Later {
		f.end(a)
		return nil, false
	}
	takes, total := map[int32]int{}, len(feasible)
	for _, slot := range feasible {
		takes[slot] = 1
		if total < f.goal || f.claimant.Later {
			takes[slot] = f.howMany(a, slot)
			total += takes[slot] - 1
		}
	}
	if total < f.goal {
		a.Observe()
		f.noVictims = !a.MayEvict()
	}
	f.end(a)

	switch {
	case total < f.goal:
		needsReasons := !f.decider.Terse || !f.noVictims
		if f.explains && needsReasons && (f.closest.refused == nil || total > f.closest.placed) {
			for _, slot := range feasible {
				for range takes[slot] {
					f.add(f.members[f.placed], result.Decision{Node: f.state.Name(slot)})
				}
			}
			f.recordShortfall(l, f.members[total:total+1])
		}
		return nil, true
	case !f.claimant.Later:
		return nil, false
	}
	found = f.arrangementIn(l)
	for ; f.placed < f.goal; f.placed++ {
		m := f.members[f.placed]
		slot := f.pick(nil, m, feasible)
		found.members[m.index].Node = f.state.Name(slot)
		if takes[slot]--; takes[slot] == 0 {
			feasible = slices.DeleteFunc(feasible, func(other int32) bool { return other == slot })
		}
	}
	f.placed = 0
	return found, true
}

// howMany returns how many members, up to the goal, fit together on a node that passes for one.
func (f fitting) howMany(a *attempt.Attempt, slot int32) int {
	members := 1
	if members < f.goal {
		trial := a.Session.View.Trial(slot, nil, volumes.DetachNone)
		for ; members < f.goal; members++ {
			f.budget--
			if trial.Add(f.members[members].pod()); a.Filter.Judge(trial).Refuses() {
				break
			}
		}
	}
	return members
}

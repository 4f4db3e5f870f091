package attempt

import (
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
)

// vacatingPenalty outweighs any sum of scores.
const vacatingPenalty = 1 << 50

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

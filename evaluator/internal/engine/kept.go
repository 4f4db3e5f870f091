package engine

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// A kept policy is an old version that runs beside the present ones for a grace period. Together they can leave
// a pod less choice than either would alone, and so drive it to a victim that neither would take.
// A pod therefore evicts nobody while a kept policy narrows its choice of nodes or of victims.

// keptObjector returns a kept policy that puts the pod in a gang or refuses it some node, or nil.
func (a *attempt) keptObjector() *run {
	for _, r := range a.runs {
		if !r.Kept {
			continue
		}
		nodes := a.state.Live()
		if r.limited || r.gang.Defined || len(a.deny(r, slices.Clone(nodes), func(int32, *note) {})) < len(nodes) {
			return r
		}
	}
	return nil
}

// waitsForKept is the outcome of preemption for a pod whose choice a kept policy narrows.
func waitsForKept(r *run) preemptionOutcome {
	return preemptionOutcome{whyNot: "not eligible " + link.KeptNotice + r.Name + "."}
}

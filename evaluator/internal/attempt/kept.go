package attempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// A kept policy is an old version that runs beside the present ones for a grace period. Together they can leave
// a pod less choice than either would alone, and so drive it to a victim that neither would take.
// A pod therefore evicts nobody while a kept policy narrows its choice of nodes or of victims.

// keptObjector returns a kept policy that puts the pod in a gang or refuses it some node, or nil.
func (a *Attempt) keptObjector() *verdict.Run {
	for _, r := range a.runs {
		if !r.Kept {
			continue
		}
		nodes := a.Session.State.Live()
		if r.limited || r.gives || len(a.Filter.deny(r, slices.Clone(nodes), func(refusal) {})) < len(nodes) {
			return &r.Run
		}
	}
	return nil
}

// waitsForKept is why a pod whose choice a kept policy narrows does not preempt.
func waitsForKept(r *verdict.Run) string { return "not eligible " + link.KeptNotice + r.Name + "." }

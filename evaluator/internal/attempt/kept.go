package attempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// A kept policy is an old version that runs beside the present ones for a grace period. Together they can leave
// a pod less choice than either would alone, and so drive it to a victim that neither would take.
// A pod therefore evicts nobody while a kept policy narrows its choice of nodes or of victims.

// keptObjector names a kept policy that refuses the pod some node, or puts it or any placed pod in a gang.
// A placed pod's gang decides who goes with it, what it costs, and what the rules see of it. It is "" if there is none.
func (a *Attempt) keptObjector() string {
	for _, r := range a.runs {
		if !r.Kept {
			continue
		}
		nodes := a.Session.State.Live()
		if r.limited || r.gives || len(a.Filter.deny(r, slices.Clone(nodes), func(refusal) {})) < len(nodes) {
			return r.Name
		}
	}
	return a.decider.Placed.KeptPolicy()
}

// waitsForKept is why a pod whose choice a kept policy narrows does not preempt.
func waitsForKept(name string) string { return "not eligible " + link.KeptNotice + name + "." }

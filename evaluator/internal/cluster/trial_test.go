package cluster

import (
	"reflect"
	"slices"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestATrialEqualsARealChange(t *testing.T) {
	for seed := range uint64(12) {
		state := New()
		h := ct.NewHistory(ct.NewRandom(seed, 4), state)
		for step := range 60 {
			if h.Step(); len(state.Live()) == 0 {
				continue
			}
			slot, pod := state.Live()[h.IntN(len(state.Live()))], h.Pod()
			name, changed, view := state.Name(slot), New(), viewOf(state, pod)
			for _, object := range h.Objects() {
				changed.Set(object)
			}
			var removed []*Pod
			trial := view.Trial(slot, func(p *Pod) bool {
				if h.IntN(3) > 0 {
					removed = append(removed, p)
					changed.Delete(p.Object)
				}
				return slices.Contains(removed, p)
			}, volumes.DetachNone)
			// One comes back, one arrives as a nominee does, and one comes and goes.
			arriving := h.Pod()
			arriving.Spec.ResourceClaims = nil // a trial allocates its devices, and the real change would not
			passing := newPod(h.Pod())
			trial.Add(passing)
			for _, p := range append(removed[:min(len(removed), h.IntN(2))], newPod(arriving)) {
				trial.Add(p)
				changed.Set(ct.On(name, p.Object))
			}
			trial.Remove(passing)

			got := view.Input
			trial.Fill(&got, WantsOf(everything))
			if got, want := got.Value().Plain(), inputs(changed, pod)[name]; !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, step %d:\n got %v\nwant %v", seed, step, got, want)
			}
			there, _ := changed.Slot(name)
			for range 6 {
				q := randomQuestion(h.Random)
				got, want := trial.Answer(view.Count(q)), viewOf(changed, pod).Count(q).At(there)
				if saturated := view.Count(q).At(slot).Total > 1<<62; !reflect.DeepEqual(got, want) && !saturated {
					t.Fatalf("seed %d, step %d, %+v:\n got %+v\nwant %+v", seed, step, q, got, want)
				}
			}
		}
	}
}

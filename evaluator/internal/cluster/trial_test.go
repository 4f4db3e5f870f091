package cluster

import (
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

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
				return !slices.Contains(removed, p)
			})
			// One comes back, one arrives as a nominee does, and one comes and goes.
			passing := newPod(h.Pod())
			trial.Add(passing)
			for _, p := range append(removed[:min(len(removed), h.IntN(2))], newPod(h.Pod())) {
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

func TestASharedClaimKeepsItsDeviceUntilEveryWriteHasLanded(t *testing.T) {
	state := New()
	state.Set(ct.Node("n", ""))
	state.Set(ct.DeviceClass())
	state.Set(ct.Slice("n"))
	state.Set(ct.DeviceClaim("shared", ""))
	state.Set(ct.DeviceClaim("other", ""))
	reserve := func(name string) (*corev1.Pod, *Reservation) {
		pod := ct.WithDevice("shared", ct.Pod(name, "", ""))
		r := viewOf(state, pod).Reservation(0)
		state.Reserve(pod, "n", r)
		state.KeepDevices(r)
		return pod, r
	}
	first, _ := reserve("first")
	_, late := reserve("late")

	// The first pod's write lands, its bind fails, and it gives the device back.
	written := ct.DeviceClaim("shared", "n")
	written.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{UID: first.UID}}
	state.Set(written)
	state.Set(ct.DeviceClaim("shared", ""))
	state.Forget(first.UID)

	free := func() bool {
		return viewOf(state, ct.WithDevice("other", ct.Pod("p", "", ""))).DeviceFit(0).Allocatable
	}
	if free() {
		t.Error("the device is free while a write that allocates it is under way")
	}
	if !state.ReleaseDevices(late) || !free() {
		t.Error("the device is still held")
	}
}

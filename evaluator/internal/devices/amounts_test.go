package devices_test

import (
	"fmt"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const gpus = resourcev1.ResourceDeviceClassPrefix + "gpu"

func TestASharedClaimCountsOnceAndShowsInEachVictim(t *testing.T) {
	// The rule offers a pod with a device while exactly one is counted, in the sum and among the neighbors.
	reclaim := fmt.Sprintf(`package scheduler.reclaim
counts := {"used": {"selector": {}, "sum": %[1]q}}
allow_eviction if {
	input.victim.requests[%[1]q] == 1
	input.counts.used.total == 1
	sum([n.requests[%[1]q] | some n in input.neighbors]) == 1
}`, gpus)
	for _, users := range [][]string{{"one", "two", "three"}, {"two", "one", "three"}, {"three", "two", "one"}} {
		state := rig.State(ct.Node("a", ""), ct.DeviceClass(), ct.Slice("a"), ct.DeviceClaim("wanted", ""))
		for _, name := range []string{"one", "two", "three", "other"} {
			state.Set(ct.On("a", ct.Pod(name, "", "")))
		}
		claim := ct.DeviceClaim("shared", "a")
		for _, name := range users {
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, rig.Holding(ct.Pod(name, "", "")).Status.ReservedFor...)
		}
		state.Set(claim)
		d := rig.Decider(state, rig.Set(t, reclaim)).Decide(t.Context(), ct.WithDevice("wanted", ct.Pod("p", "", "")), "")
		if got := rig.Victims(d); got != "one three two" {
			t.Errorf("with the users %v, the victims are %q: %s", users, got, d.Message)
		}
	}
}

func TestARequestForAllCountsAsTheMostThatANodeHas(t *testing.T) {
	claim := ct.DeviceClaim("all", "")
	request := claim.Spec.Devices.Requests[0].Exactly
	request.AllocationMode, request.Count = resourcev1.DeviceAllocationModeAll, 0
	large := ct.Slice("large")
	large.Spec.Devices = []resourcev1.Device{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	state := rig.State(ct.Node("large", ""), ct.Node("small", ""), ct.DeviceClass(), large, ct.Slice("small"), claim)
	expect := func(when string, want int64) {
		t.Helper()
		if got := viewOf(state, ct.WithDevice("all", ct.Pod("p", "", ""))).Input.Requests[gpus]; got != want {
			t.Errorf("%s the pod requests %d devices, want %d", when, got, want)
		}
	}
	expect("with both nodes", 3)

	smaller := large.DeepCopy()
	smaller.Spec.Devices = smaller.Spec.Devices[:2]
	state.Set(smaller)
	expect("with a device less", 2)

	allocated := claim.DeepCopy()
	allocated.Status = ct.DeviceClaim("all", "small").Status
	state.Set(allocated)
	expect("once allocated on the small node", 1)

	state.Set(claim)
	state.Delete(ct.Node("large", ""))
	expect("without the large node", 1)
}

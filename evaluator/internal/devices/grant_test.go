package devices_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestASharedClaimKeepsItsDeviceUntilEveryWriteHasLanded(t *testing.T) {
	state := cluster.New()
	state.Set(ct.Node("n", ""))
	state.Set(ct.DeviceClass())
	state.Set(ct.Slice("n"))
	state.Set(ct.DeviceClaim("shared", ""))
	state.Set(ct.DeviceClaim("other", ""))
	reserve := func(name string) (*corev1.Pod, *cluster.Reservation) {
		pod := ct.WithDevice("shared", ct.Pod(name, "", ""))
		r := viewOf(state, pod).Reservation(0, nil, nil)
		state.Reserve(pod, "n", r)
		state.Devices.Keep(&r.Grant)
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
		return viewOf(state, ct.WithDevice("other", ct.Pod("p", "", ""))).Devices.Fit(0, nil).Allocatable
	}
	if free() {
		t.Error("the device is free while a write that allocates it is under way")
	}
	if !state.Devices.Release(&late.Grant) || !free() {
		t.Error("the device is still held")
	}
}

package evaluator

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// deviceRig is an evaluator with the shipped policies, on a cluster with a node "n" and the class "gpu".
type deviceRig struct {
	*Evaluator
	t     *testing.T
	state *Cluster
}

func newDeviceRig(t *testing.T, policies Source, objects ...runtime.Object) *deviceRig {
	state := NewCluster(append([]runtime.Object{ct.Node("n", ""), ct.DeviceClass()}, objects...)...)
	rig := &deviceRig{Evaluator: New(state, patient), t: t, state: state}
	rig.Use(setOf(t, builtin(t), load(t, policies)))
	return rig
}

// sharer returns a pod whose own claim asks for a share of memory.
func (r *deviceRig) sharer(name, memory, requests string) *corev1.Pod {
	r.state.Set(ct.Share(name, memory))
	return ct.WithDevice(name, ct.Pod(name, "", requests))
}

// place reserves the pod's node, and returns its devices as "POOL/DEVICE ...", or "" if it has no node.
func (r *deviceRig) place(pod *corev1.Pod) string {
	r.t.Helper()
	d := r.Decide(r.t.Context(), pod)
	if len(d.Errors) > 0 {
		r.t.Fatal(d.Errors)
	}
	if d.Node == "" {
		return ""
	}
	r.state.Reserve(pod, d.Node, d.Reservation)
	return devicesIn(d.Reservation)
}

func devicesIn(r *Reservation) string {
	var names []string
	for _, device := range r.AllocatedDevices() {
		names = append(names, device.Pool+"/"+device.Device)
	}
	return strings.Join(names, " ")
}

func TestDeviceScoreOrdersDevicesAcrossPools(t *testing.T) {
	const tightest = "device.used.memory - device.capacity.memory"
	for language, policy := range map[string]Source{
		"rego": source("tight.rego", "package scheduler.tight\ndevice_score := "+strings.ReplaceAll(tightest, "device.", "input.device.")),
		"cel":  source("tight.cel.yaml", "tight:\n  device_score: "+tightest),
	} {
		other := ct.SharedSlice("n", "60Gi")
		other.Name = "other"
		other.Spec.Pool.Name = "other"
		rig := newDeviceRig(t, policy, ct.SharedSlice("n", "80Gi", "40Gi"), other)
		for i, want := range []string{"n/gpu-1", "other/gpu-0", "other/gpu-0", "n/gpu-0", "n/gpu-0", ""} {
			if got := rig.place(rig.sharer(fmt.Sprint("p", i), "30Gi", "")); got != want {
				t.Errorf("%s: pod %d got %q, want %q", language, i, got, want)
			}
		}
	}
}

func TestAFailedDeviceScoreIsReportedAndHasNoSay(t *testing.T) {
	policy := source("odd.rego", `package scheduler.odd
device_score := input.device.name if input.device.name == "gpu-2"
device_score := 5 if input.device.name == "gpu-1"`)
	rig := newDeviceRig(t, policy, ct.SharedSlice("n", "8Gi", "8Gi", "8Gi"))
	d := rig.Decide(t.Context(), rig.sharer("p", "1Gi", ""))
	if len(d.Errors) != 1 || d.Errors[0].Rule != "device_score" || devicesIn(d.Reservation) != "n/gpu-0" {
		t.Errorf("got %q with errors %v", devicesIn(d.Reservation), d.Errors)
	}
}

func TestARuleSeesPromisedSharesAndWakesWhenTheyEnd(t *testing.T) {
	policy := source("idle.rego", `package scheduler.idle
deny contains sprintf("%s: %d claims use %d", [device.name, device.claims, device.used.memory]) if {
	input.pod.metadata.name == "picky"
	some device in input.devices
	device.claims > 0
}`)
	rig := newDeviceRig(t, policy, ct.SharedSlice("n", "80"))
	rig.place(rig.sharer("a", "10", ""))
	rig.place(rig.sharer("b", "20", ""))
	d := rig.Decide(t.Context(), ct.Pod("picky", "", ""))
	if !strings.Contains(d.Message, "gpu-0: 2 claims use 30") {
		t.Fatal(d.Message)
	}
	rig.state.Forget("a")
	rig.state.Forget("b")
	if !rig.Recheck(t.Context(), d.Wait) {
		t.Error("the pod sleeps on")
	}
}

func TestAnAllocationTouchesOnlyItsNode(t *testing.T) {
	state := NewCluster(ct.Node("a", ""), ct.Node("b", ""), ct.Slice("a"), ct.Slice("b"))
	since := state.Stamp()
	state.Set(ct.DeviceClaim("unallocated", ""))
	state.Set(ct.DeviceClaim("allocated", "b"))
	if changed := state.ChangedNodes(nil, since); len(changed) != 1 || state.Name(changed[0]) != "b" {
		t.Errorf("the changed slots are %v", changed)
	}
}

func TestAPodWakesWhenATaintRuleGoes(t *testing.T) {
	for _, rule := range []runtime.Object{
		&resourcev1.DeviceTaintRule{Spec: resourcev1.DeviceTaintRuleSpec{
			DeviceSelector: &resourcev1.DeviceTaintSelector{},
			Taint:          resourcev1.DeviceTaint{Key: "broken", Effect: "NoExecute"},
		}},
		&resourcev1beta2.DeviceTaintRule{Spec: resourcev1beta2.DeviceTaintRuleSpec{
			DeviceSelector: &resourcev1beta2.DeviceTaintSelector{Pool: new("n")},
			Taint:          resourcev1beta2.DeviceTaint{Key: "broken", Effect: "NoSchedule"},
		}},
	} {
		rig := newDeviceRig(t, source(), rule, ct.SharedSlice("n", "8Gi"))
		d := rig.Decide(t.Context(), rig.sharer("p", "1Gi", ""))
		if d.Node != "" {
			t.Fatalf("%T: the pod got a tainted device", rule)
		}
		rig.state.Delete(rule)
		if !rig.Recheck(t.Context(), d.Wait) {
			t.Errorf("%T: the pod sleeps on", rule)
		}
	}
}

func TestTheFirstChoiceOfDeviceBeatsAnEmptierNode(t *testing.T) {
	claim := ct.DeviceClaim("c", "")
	request := &claim.Spec.Devices.Requests[0]
	request.Exactly = nil
	for _, memory := range []string{"80Gi", "16Gi"} {
		request.FirstAvailable = append(request.FirstAvailable, resourcev1.DeviceSubRequest{
			Name: strings.ToLower(memory), DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: 1,
			Capacity: ct.Share("", memory).Spec.Devices.Requests[0].Exactly.Capacity,
		})
	}
	rig := newDeviceRig(t, source(), claim, ct.SharedSlice("n", "80Gi"), ct.On("n", ct.Pod("filler", "", "cpu=300m memory=600Mi")),
		ct.Node("empty", ""), ct.SharedSlice("empty", "16Gi"))
	pod := ct.WithDevice("c", ct.Pod("p", "", "cpu=1"))
	if got := rig.Decide(t.Context(), pod).Node; got != "empty" {
		t.Errorf("on 1.34, which does not score the choice, the pod got %q", got)
	}
	rig.state.SetKubernetesVersion(1, 35)
	if got := rig.place(pod); got != "n/gpu-0" {
		t.Errorf("the pod got %q", got)
	}
}

func TestPreemptionCountsShares(t *testing.T) {
	rig := newDeviceRig(t, source(), ct.SharedSlice("n", "80Gi"), ct.On("n", ct.Pod("filler", "", "cpu=4")))
	member := func(name string) *corev1.Pod {
		return ct.InGang("g", 2, ct.WithPriority(10, rig.sharer(name, "50Gi", "cpu=1")))
	}
	if d := rig.DecideGang(t.Context(), []*corev1.Pod{member("a"), member("b")}, nil); d.Outcome == GangPreempts || d.Outcome == GangStarts {
		t.Error("a gang evicts a pod, though the device has room for one member only")
	}

	urgent := ct.WithPriority(10, rig.sharer("urgent", "50Gi", "cpu=1"))
	if rig.Decide(t.Context(), urgent).Preemption == nil {
		t.Fatal("the pod does not preempt")
	}
	rig.state.Nominate(urgent, "n")
	if rig.place(rig.sharer("large", "40Gi", "")) != "" {
		t.Error("another pod took the nominee's share")
	}
	if rig.place(rig.sharer("small", "30Gi", "")) == "" {
		t.Error("the rest of the device is held too")
	}
}

package gang_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// withPool returns the nodes a1, a2 and b1, which all reach a pool of so many devices.
func withPool(devices int) *cluster.State {
	pool := ct.Slice("pool")
	pool.Spec.NodeName, pool.Spec.AllNodes, pool.Spec.Devices = nil, new(true), nil
	for i := range devices {
		pool.Spec.Devices = append(pool.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("d", i)})
	}
	return racks("a1 a2 b1", ct.DeviceClass(), pool)
}

// use runs a pod on a node with a device of the pool.
func use(state *cluster.State, node, device string, pod *corev1.Pod) {
	pod = ct.On(node, pod)
	claim := rig.Holding(pod)
	given := &claim.Status.Allocation.Devices.Results[0]
	given.Pool, given.Device, claim.Status.Allocation.NodeSelector = "pool", device, nil
	state.Set(pod)
	state.Set(claim)
}

// wanting has a pod ask for one device, in a rack.
func wanting(state *cluster.State, rack string, pod *corev1.Pod) *corev1.Pod {
	state.Set(ct.DeviceClaim(pod.Name, ""))
	pod.Spec.NodeSelector = ct.Labels("rack=" + rack)
	return ct.WithDevice(pod.Name, pod)
}

func TestAHoldKeepsDevicesThatSeveralNodesReach(t *testing.T) {
	for _, node := range []string{"a1", "b1"} {
		state := withPool(3)
		use(state, node, "d0", rig.Runs("1h", ct.Pod("first", "", "")))
		use(state, node, "d1", rig.Runs("2h", ct.Pod("second", "", "")))
		decider, pods := rig.Decider(state, rig.Set(t)), members("m", 2, "min=2 hold-after=0s", "cpu=4")
		for _, pod := range pods {
			wanting(state, "a", pod)
		}
		d := gang.Decide(t.Context(), decider, pods, nil)
		if d.Outcome != result.GangHolds || nodesOf(d, 0, 2) != "a1 a2" {
			t.Fatalf("with the users on %s, the hold is on %q: %s", node, nodesOf(d, 0, 2), d.Message)
		}
		for i, promise := range d.Promises {
			if !slices.Equal(promise.Awaited, []types.UID{"first"}) || promise.Start != rig.Now.Add(time.Hour).Unix() {
				t.Errorf("with the users on %s, got %+v", node, promise)
			}
			state.Promise(pods[i], promise)
		}

		small := wanting(state, "b", ct.Pod("small", "", ""))
		refused := decider.Decide(t.Context(), small, "")
		if !strings.Contains(refused.Message, "1 node(s) had their room held") {
			t.Fatalf("with the users on %s, a small pod gets %q: %s", node, refused.Node, refused.Message)
		}
		if short := decider.Decide(t.Context(), rig.Runs("1h", small.DeepCopy()), ""); short.Node != "b1" {
			t.Errorf("a pod that ends in time is refused: %s", short.Message)
		}
		state.Promise(pods[0], nil)
		if !decider.Recheck(t.Context(), refused.Wait) {
			t.Error("the small pod is not woken when the hold shrinks")
		}
	}
}

func TestAPreemptorKeepsADeviceThatSeveralNodesReach(t *testing.T) {
	for devices, want := range map[int]string{1: "", 2: "b1"} {
		state := withPool(devices)
		state.Nominate(wanting(state, "a", ct.Pod("preemptor", "", "")), "a1")
		if d := rig.Decider(state, rig.Set(t)).Decide(t.Context(), wanting(state, "b", ct.Pod("rival", "", "")), ""); d.Node != want {
			t.Errorf("of %d devices a rival gets one on %q, want %q", devices, d.Node, want)
		}
	}
}

func TestAPreemptorAwaitsAVictimsDeviceOnAnotherNode(t *testing.T) {
	for _, size := range []int{1, 2} {
		state := withPool(2)
		state.Set(ct.On("a1", rig.Member("near", "old", "min=2 evict=whole", "cpu=1")))
		use(state, "b1", "d0", rig.Member("far", "old", "min=2 evict=whole", "cpu=1"))
		use(state, "a2", "d1", ct.WithPriority(10, rig.Member("dear", "dear", "min=1", "cpu=1")))
		decider, pods := rig.Decider(state, rig.Set(t)), urgent(members("m", size, fmt.Sprint("min=", size), "cpu=1"))
		wanting(state, "a", pods[0])
		decide := func() string {
			if size == 1 {
				d := decider.Decide(t.Context(), pods[0], "")
				state.Nominate(pods[0], "a1")
				return rig.Victims(d)
			}
			d := gang.Decide(t.Context(), decider, pods, nil)
			for i, pod := range pods {
				state.Promise(pod, d.Promises[i])
			}
			return rig.Victims(d.Members...)
		}
		if got := decide(); got != "far near" {
			t.Fatalf("%d pods evict %q", size, got)
		}
		state.Evict("far", pods[0], rig.Now)
		state.Delete(ct.Pod("near", "", ""))
		if got := decide(); got != "" {
			t.Errorf("while a victim leaves, %d pods evict %q", size, got)
		}
		state.Delete(ct.Pod("far", "", ""))
		if got := decide(); got != "" {
			t.Errorf("until its claim is freed, %d pods evict %q", size, got)
		}
	}
}

package devices_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// deviceHistory changes the devices of a small cluster at random, and keeps its own record of the objects.
type deviceHistory struct {
	*rand.Rand
	state  *cluster.State
	slices map[string]*resourcev1.ResourceSlice
	rules  map[string]*resourcev1.DeviceTaintRule
	claims map[string]*resourcev1.ResourceClaim // with the allocations that they have or were promised
	pods   map[string]*corev1.Pod               // by claim
}

const historyNodes = 5

func (h *deviceHistory) node() string { return fmt.Sprint("n", h.IntN(historyNodes)) }

func (h *deviceHistory) setNode(name string) {
	node := ct.Node(name, "")
	node.Labels["rack"] = fmt.Sprint(h.IntN(2))
	h.state.Set(node)
}

func (h *deviceHistory) rack() *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: "rack", Operator: corev1.NodeSelectorOpIn, Values: []string{fmt.Sprint(h.IntN(2))}},
	}}}}
}

// slice returns one of the two slices of a pool. In every third pool, one slice holds counters for the other's devices.
func (h *deviceHistory) slice(pool, part int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", pool, part)}}
	spec := &slice.Spec
	spec.Driver = ct.Driver
	spec.Pool = resourcev1.ResourcePool{Name: fmt.Sprint("p", pool), ResourceSliceCount: 2}
	switch h.IntN(8) {
	case 0:
		spec.NodeSelector = h.rack()
	case 1:
		spec.PerDeviceNodeSelection = new(true)
	default:
		spec.NodeName = new(h.node())
	}
	partitioned := pool%3 == 0
	counters := func(n string) map[string]resourcev1.Counter {
		return map[string]resourcev1.Counter{"cores": {Value: resource.MustParse(n)}}
	}
	if partitioned && part == 0 {
		spec.SharedCounters = []resourcev1.CounterSet{{Name: "chip", Counters: counters("2")}}
		return slice
	}
	for i := range 3 {
		device := resourcev1.Device{
			Name:                     fmt.Sprint("d", part, i),
			AllowMultipleAllocations: new(pool%2 == 0),
			Attributes:               map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"fast": {BoolValue: new(h.IntN(2) == 0)}},
			Capacity:                 map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("4")}},
		}
		if spec.PerDeviceNodeSelection != nil {
			device.NodeName = new(h.node())
		}
		if partitioned {
			device.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: "chip", Counters: counters("1")}}
		}
		spec.Devices = append(spec.Devices, device)
	}
	return slice
}

func (h *deviceHistory) claim(name string) *resourcev1.ResourceClaim {
	claim := ct.DeviceClaim(name, "")
	request := claim.Spec.Devices.Requests[0].Exactly
	request.Count = 1 + h.Int64N(2)
	request.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{
		"memory": *resource.NewQuantity(2+h.Int64N(2), resource.DecimalSI),
	}}
	if h.IntN(3) == 0 {
		request.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{
			Expression: `device.attributes["example.com"].fast`,
		}}}
	}
	return claim
}

func setOrDelete[T runtime.Object](h *deviceHistory, record map[string]T, name string, object T) {
	exists := h.IntN(5) > 0
	lookup.Put(record, name, object, exists)
	if exists {
		h.state.Set(object)
	} else {
		h.state.Delete(object)
	}
}

func (h *deviceHistory) step() {
	switch h.IntN(6) {
	case 0:
		h.setNode(h.node())
	case 1:
		slice := h.slice(h.IntN(6), h.IntN(2))
		setOrDelete(h, h.slices, slice.Name, slice)
	case 2:
		rule := &resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(h.IntN(2))}}
		rule.Spec.Taint = resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule}
		rule.Spec.DeviceSelector = &resourcev1.DeviceTaintSelector{Pool: new(fmt.Sprint("p", h.IntN(6)))}
		if h.IntN(2) == 0 {
			rule.Spec.DeviceSelector = &resourcev1.DeviceTaintSelector{Device: new(fmt.Sprint("d1", h.IntN(3)))}
		}
		setOrDelete(h, h.rules, rule.Name, rule)
	case 3:
		if names := slices.Sorted(maps.Keys(h.claims)); len(names) > 0 {
			h.finish(names[h.IntN(len(names))])
		}
	}
}

// finish lands the write of a claim's allocation, or takes the allocation back.
func (h *deviceHistory) finish(name string) {
	claim := h.claims[name].DeepCopy()
	switch h.IntN(3) {
	case 0:
		h.state.Set(claim) // allocated, and still promised
	case 1:
		claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{UID: h.pods[name].UID}}
		h.state.Set(claim)
	default:
		claim.Status = resourcev1.ResourceClaimStatus{}
		h.state.Forget(h.pods[name].UID)
		h.state.Set(claim)
		delete(h.claims, name)
	}
}

// upstream shows the allocator the whole cluster, as kube-scheduler does.
func (h *deviceHistory) upstream(t *testing.T) structured.Allocator {
	taken := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, claim := range h.claims {
		for _, result := range claim.Status.Allocation.Devices.Results {
			id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
			if result.ShareID != nil {
				taken.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
			} else if taken.AllocatedDevices.Has(id) {
				t.Fatalf("device %s was given twice", id)
			} else {
				taken.AllocatedDevices.Insert(id)
			}
		}
	}
	for id, used := range taken.AggregatedCapacity {
		if used["memory"].Value() > 4 {
			t.Fatalf("device %s is overfilled", id)
		}
	}
	var all []*resourcev1.ResourceSlice
	for _, slice := range h.slices {
		slice = slice.DeepCopy()
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			for _, rule := range h.rules {
				selector := rule.Spec.DeviceSelector
				if devices.UnsetOr(selector.Pool, slice.Spec.Pool.Name) && devices.UnsetOr(selector.Device, device.Name) {
					device.Taints = append(device.Taints, rule.Spec.Taint)
				}
			}
		}
		all = append(all, slice)
	}
	allocator, err := structured.NewAllocator(t.Context(), devices.Features, taken, h.state.Devices.Classes(), all, devices.Selectors())
	if err != nil {
		t.Fatal(err)
	}
	return allocator
}

func TestCachedFitsEqualTheAllocatorOnTheWholeCluster(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(10) {
		h := &deviceHistory{
			Rand: rand.New(rand.NewPCG(seed, 0)), state: cluster.New(), pods: map[string]*corev1.Pod{},
			slices: map[string]*resourcev1.ResourceSlice{}, rules: map[string]*resourcev1.DeviceTaintRule{},
			claims: map[string]*resourcev1.ResourceClaim{},
		}
		h.state.Set(ct.DeviceClass())
		for i := range historyNodes {
			h.setNode(fmt.Sprint("n", i))
		}
		for i := range 12 {
			slice := h.slice(i/2, i%2)
			setOrDelete(h, h.slices, slice.Name, slice)
		}
		for step := range 120 {
			since := h.state.Stamp()
			before := nodeFacts(h.state)
			h.step()
			name := fmt.Sprint("c", step)
			claim := h.claim(name)
			h.state.Set(claim)
			pod := ct.WithDevice(name, ct.Pod(name, "", ""))
			view := viewOf(h.state, pod)
			upstream := h.upstream(t)
			for _, slot := range h.state.Live() {
				want, err := upstream.Allocate(t.Context(), h.state.Object(slot), []*resourcev1.ResourceClaim{claim})
				got := view.Devices.Fit(slot, nil)
				if got.Allocatable != (want != nil) {
					t.Fatalf("seed %d, step %d, node %d: got %+v, want %v, %v", seed, step, slot, got, want, err)
				}
				if want != nil && !reflect.DeepEqual(deviceNames(view.Reservation(slot, nil, nil).Devices[0].Status.Allocation), deviceNames(&want[0])) {
					t.Fatalf("seed %d, step %d, node %d: the devices differ from %v", seed, step, slot, want)
				}
				outcomes[got.Allocatable]++
			}
			if step%3 == 0 {
				h.reserve(t, view, pod, h.Int32N(historyNodes))
			}
			changed := h.state.ChangedNodes(nil, since)
			for slot, key := range nodeFacts(h.state) {
				if key != before[slot] && !slices.Contains(changed, slot) {
					t.Fatalf("seed %d, step %d: node %d changed, and the log does not say so", seed, step, slot)
				}
			}
		}
	}
	if min(outcomes[true], outcomes[false]) < 500 {
		t.Errorf("the histories are one-sided: %v", outcomes)
	}
}

// reserve offers the devices in a random order, which must not keep the claim from being allocated.
func (h *deviceHistory) reserve(t *testing.T, view *cluster.View, pod *corev1.Pod, slot int32) {
	if !view.Devices.Fit(slot, nil).Allocatable {
		return
	}
	var scores []float64
	for range h.state.Devices.On(slot, nil) {
		scores = append(scores, float64(h.Int64N(5)))
	}
	if ranked, err := view.Devices.AllocateRanked(slot, scores); ranked == nil {
		t.Fatalf("ranking lost the allocation: %v", err)
	}
	r := view.Reservation(slot, scores, nil)
	h.state.Reserve(pod, h.state.Name(slot), r)
	h.claims[pod.Name] = r.Devices[0]
	h.pods[pod.Name] = pod
}

func deviceNames(allocation *resourcev1.AllocationResult) []string {
	var names []string
	for _, result := range allocation.Devices.Results {
		names = append(names, result.Pool+"/"+result.Device)
	}
	return names
}

func viewOf(state *cluster.State, pod *corev1.Pod) *cluster.View {
	view := &cluster.View{DeviceTimeout: time.Hour}
	view.Reset(context.Background(), state, cluster.NewSubject(pod), time.Unix(0, 0))
	return view
}

// nodeFacts encodes, by slot, the facts of each node that devices bear on.
func nodeFacts(state *cluster.State) map[int32]string {
	all := map[int32]string{}
	for _, slot := range state.Live() {
		var in facts.Input
		state.FillNode(&in, slot, cluster.WantsField("devices")|cluster.WantsField("requested"))
		all[slot] = fmt.Sprint(in.Devices, in.Requested)
	}
	return all
}

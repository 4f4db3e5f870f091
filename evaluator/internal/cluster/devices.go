package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// deviceFeatures cost nothing on a server that has them switched off, since it drops their fields.
var deviceFeatures = structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true}

var deviceSelectors = sync.OnceValue(func() *dracel.Cache { return dracel.NewCache(256, dracel.Features{}) })

// devices holds the objects of dynamic resource allocation, and what reservations have promised of them.
type devices struct {
	claims   map[objectName]*resourcev1.ResourceClaim
	classes  deviceClasses
	slices   map[string]*resourcev1.ResourceSlice
	sorted   []*resourcev1.ResourceSlice // nil when out of date
	inUse    map[structured.DeviceID]int
	promised promises[objectName, *resourcev1.ResourceClaim]
	version  uint64
}

func newDevices() devices {
	return devices{
		claims: map[objectName]*resourcev1.ResourceClaim{}, classes: deviceClasses{}, slices: map[string]*resourcev1.ResourceSlice{},
		inUse: map[structured.DeviceID]int{}, promised: promises[objectName, *resourcev1.ResourceClaim]{},
	}
}

type deviceClasses map[string]*resourcev1.DeviceClass

func (c deviceClasses) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c deviceClasses) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := c[name]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("device class %s does not exist", name)
}

// updateDevices reports whether the object is of a kind that it keeps.
func (s *State) updateDevices(object runtime.Object, exists bool) bool {
	switch d := &s.devices; o := object.(type) {
	case *resourcev1.DeviceClass:
		put(d.classes, o.Name, o, exists)
	case *resourcev1.ResourceSlice:
		put(d.slices, o.Name, o, exists)
		d.sorted = nil
	case *resourcev1.ResourceClaim:
		for _, id := range devicesOf(d.claims[nameOf(o)]) {
			d.inUse[id]--
			put(d.inUse, id, d.inUse[id], d.inUse[id] > 0)
		}
		put(d.claims, nameOf(o), o, exists)
		for _, id := range devicesOf(d.claims[nameOf(o)]) {
			d.inUse[id]++
		}
		// A pod that shares the claim, and whose write is yet to land, would allocate it again if the first gave it up.
		d.promised.removeFunc(nameOf(o), func(r *Reservation) bool {
			return !exists || slices.ContainsFunc(o.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return c.UID == r.pod })
		})
	default:
		return false
	}
	s.devicesChanged()
	return true
}

func (s *State) devicesChanged() {
	s.devices.version++
	s.world++
}

// devicesOf returns the devices that a claim, which may be nil, keeps from others.
func devicesOf(claim *resourcev1.ResourceClaim) (ids []structured.DeviceID) {
	if claim == nil || claim.Status.Allocation == nil {
		return nil
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.AdminAccess == nil || !*result.AdminAccess {
			ids = append(ids, structured.MakeDeviceID(result.Driver, result.Pool, result.Device))
		}
	}
	return ids
}

// claimsFor returns the facts about a pod's claims, and those of the claims that exist.
func (d *devices) claimsFor(pod *corev1.Pod) (all []facts.DeviceClaim, found []*resourcev1.ResourceClaim) {
	for i := range pod.Spec.ResourceClaims {
		name, mustOwn, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			all = append(all, facts.DeviceClaim{Name: pod.Spec.ResourceClaims[i].Name})
			continue
		}
		if name == nil || slices.ContainsFunc(found, func(c *resourcev1.ResourceClaim) bool { return c.Name == *name }) {
			continue
		}
		claim := d.claims[objectName{pod.Namespace, *name}]
		if promised, ok := d.promised.get(objectName{pod.Namespace, *name}); ok && !allocated(claim) {
			claim = promised
		}
		if claim == nil {
			all = append(all, facts.DeviceClaim{Name: *name})
			continue
		}
		found, all = append(found, claim), append(all, facts.DeviceClaim{
			Name: *name, Found: true, Foreign: mustOwn && controllerOf(claim).uid != pod.UID,
			Terminating: claim.DeletionTimestamp != nil, Allocated: claim.Status.Allocation != nil, Requests: d.requestsOf(claim),
			Full: len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !resourceclaim.IsReservedForPod(pod, claim, false),
		})
	}
	return all, found
}

func (d *devices) requestsOf(claim *resourcev1.ResourceClaim) (requests []facts.DeviceRequest) {
	add := func(name, class string) {
		requests = append(requests, facts.DeviceRequest{Name: name, Class: class, ClassFound: d.classes[class] != nil})
	}
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil {
			add(request.Name, request.Exactly.DeviceClassName)
		}
		for _, choice := range request.FirstAvailable {
			add(request.Name+"/"+choice.Name, choice.DeviceClassName)
		}
	}
	return requests
}

func (d *devices) newAllocator(ctx context.Context) (structured.Allocator, error) {
	taken := sets.KeySet(d.inUse)
	for _, all := range d.promised {
		for _, promise := range all {
			taken.Insert(devicesOf(promise.value)...)
		}
	}
	if d.sorted == nil {
		d.sorted = slices.SortedFunc(maps.Values(d.slices), func(a, b *resourcev1.ResourceSlice) int { return strings.Compare(a.Name, b.Name) })
	}
	return structured.NewAllocator(ctx, deviceFeatures, structured.AllocatedState{AllocatedDevices: taken}, d.classes, d.sorted, deviceSelectors())
}

func deviceReaches(claim *resourcev1.ResourceClaim, n *corev1.Node) bool {
	if claim.Status.Allocation == nil || claim.Status.Allocation.NodeSelector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(claim.Status.Allocation.NodeSelector).Match(n)
	return matches
}

package cluster

import (
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
)

// devices holds the objects of dynamic resource allocation, and what reservations have promised of them.
//
// A change to a slice, a taint rule or an allocation is logged as a change to the nodes that reach the devices
// concerned, and to no other node.
type devices struct {
	claims   map[objectName]*resourcev1.ResourceClaim
	promised promises[objectName, *resourcev1.ResourceClaim]
	// extendedClaims names the claims that a scheduler made for extended resources, by the pod that owns them.
	extendedClaims map[types.UID][]objectName

	classes      deviceClasses
	classVersion uint64

	slices     map[string]*deviceSlice
	pools      map[poolID]*pool
	local      map[string][]*deviceSlice // by node name
	remote     []*deviceSlice            // those that name no single node
	taintRules map[string]*resourcev1.DeviceTaintRule

	// The same holds, of stored and promised allocations, in two indexes.
	holdsByClaim  map[objectName][]hold
	holdsByDevice map[deviceID][]hold

	inventories inventories
	fits        *memo.Cache[*fitTable]
	version     uint64 // grows with any change to the objects or promises
}

type poolID struct{ driver, name string }

type deviceID struct {
	pool poolID
	name string
}

// hold is one claim's use of a whole device, or of a share of it.
type hold struct {
	claim objectName
	*resourcev1.DeviceRequestAllocationResult
}

func (h hold) device() deviceID { return deviceID{poolID{h.Driver, h.Pool}, h.Device} }

// same reports whether two holds are of the same device, or the same share of it.
func (h hold) same(other hold) bool {
	return h.device() == other.device() && ptr.Equal(h.ShareID, other.ShareID)
}

func newDevices() devices {
	return devices{
		claims:         map[objectName]*resourcev1.ResourceClaim{},
		promised:       promises[objectName, *resourcev1.ResourceClaim]{},
		extendedClaims: map[types.UID][]objectName{},
		classes:        deviceClasses{},
		slices:         map[string]*deviceSlice{},
		pools:          map[poolID]*pool{},
		local:          map[string][]*deviceSlice{},
		taintRules:     map[string]*resourcev1.DeviceTaintRule{},
		holdsByClaim:   map[objectName][]hold{},
		holdsByDevice:  map[deviceID][]hold{},
		fits:           memo.New(fitCacheBytes, (*fitTable).bytes),
	}
}

// deviceClasses is the allocator's DeviceClassLister.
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
	switch o := object.(type) {
	case *resourcev1.DeviceClass:
		put(s.devices.classes, o.Name, o, exists)
		s.devices.classVersion++
	case *resourcev1.ResourceSlice:
		s.removeSlice(o.Name)
		if exists {
			s.addSlice(o)
		}
	case *resourcev1.DeviceTaintRule:
		s.updateTaintRule(o, exists)
	case *resourcev1beta2.DeviceTaintRule:
		s.updateTaintRule(taintRuleFromBeta(o), exists)
	case *resourcev1.ResourceClaim:
		s.updateDeviceClaim(o, exists)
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

func (s *State) updateDeviceClaim(claim *resourcev1.ResourceClaim, exists bool) {
	d := &s.devices
	name := nameOf(claim)
	d.unindexExtendedClaim(d.claims[name])
	put(d.claims, name, claim, exists)
	d.indexExtendedClaim(d.claims[name])

	// A promise lasts until the claim shows that very pod. A pod that shares the claim, and whose
	// write is yet to land, would allocate it again if the first pod gave it up.
	d.promised.removeFunc(name, func(r *Reservation) bool { return !exists || reservedFor(claim, r.pod) })
	s.recountHolds(name)
}

func allocated(claim *resourcev1.ResourceClaim) bool {
	return claim != nil && claim.Status.Allocation != nil
}

func reservedFor(claim *resourcev1.ResourceClaim, pod types.UID) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return consumer.UID == pod
	})
}

// recountHolds follows a change to a claim, or to the promises about it.
// What is both stored and promised counts once.
func (s *State) recountHolds(name objectName) {
	d := &s.devices
	var holds []hold
	if stored := d.claims[name]; allocated(stored) {
		holds = appendHolds(holds, name, stored.Status.Allocation)
	}
	for _, promise := range d.promised[name] {
		holds = appendHolds(holds, name, promise.value.Status.Allocation)
	}
	before := d.holdsByClaim[name]
	for _, h := range before {
		others := slices.DeleteFunc(d.holdsByDevice[h.device()], func(other hold) bool { return other.claim == name })
		put(d.holdsByDevice, h.device(), others, len(others) > 0)
	}
	for _, h := range holds {
		d.holdsByDevice[h.device()] = append(d.holdsByDevice[h.device()], h)
	}
	put(d.holdsByClaim, name, holds, len(holds) > 0)

	if !slices.EqualFunc(before, holds, sameSize) {
		for _, h := range slices.Concat(before, holds) {
			s.useChanged(h.device())
		}
	}
}

// sameSize reports whether two holds take as much of the same device.
func sameSize(a, b hold) bool {
	return a.same(b) && maps.EqualFunc(a.ConsumedCapacity, b.ConsumedCapacity, resource.Quantity.Equal)
}

// appendHolds appends the holds of an allocation that the list lacks. Admin access keeps a device from nobody.
func appendHolds(holds []hold, claim objectName, allocation *resourcev1.AllocationResult) []hold {
	for i := range allocation.Devices.Results {
		h := hold{claim, &allocation.Devices.Results[i]}
		if !ptr.Deref(h.AdminAccess, false) && !slices.ContainsFunc(holds, h.same) {
			holds = append(holds, h)
		}
	}
	return holds
}

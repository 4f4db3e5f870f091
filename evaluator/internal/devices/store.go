// Package devices holds the objects of dynamic resource allocation, and works out what a pod's claims can get on a node.
package devices

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
)

// Cluster is what a Store needs of the nodes and pods around it. A slot is a node's number.
type Cluster interface {
	Live() []int32
	Slots() int
	Slot(name string) (slot int32, exists bool)
	Object(slot int32) *corev1.Node
	ObjectVersion(slot int32) uint64
	// ObjectsVersion grows when a Node object comes, changes or goes, and with TouchObject.
	ObjectsVersion() uint64
	// Touch tells that the use of a node's devices has changed, and TouchObject that the devices themselves have.
	Touch(slot int32)
	TouchObject(slot int32)
	// RecountDevices tells that Amounts may now give something else for a pod.
	RecountDevices(pod types.UID)
}

// Store holds the objects, and what grants have promised of them. One goroutine owns it.
//
// A change to a slice, a taint rule or an allocation touches the nodes that reach the devices concerned, and no other.
type Store struct {
	nodes    Cluster
	claims   map[lookup.Name]*resourcev1.ResourceClaim
	promised lookup.Promises[lookup.Name, *Grant, *resourcev1.ResourceClaim]
	granted  map[lookup.Name]map[*Grant]struct{} // the grants of assumed pods, by the claims that they use
	// extendedClaims names the claims that a scheduler made for extended resources, by the pod that owns them.
	extendedClaims map[types.UID][]lookup.Name

	// The pods that use each claim or are about to, in two indexes.
	users    map[lookup.Name][]types.UID
	claimsOf map[types.UID]map[lookup.Name]struct{}
	// departed has the pods that are gone and still have claims, each with the node that it was on.
	departed map[types.UID]string

	classes      deviceClasses
	classVersion uint64
	slices       map[string]*deviceSlice
	pools        map[poolID]*pool
	local        map[string][]*deviceSlice // by node name
	remote       []*deviceSlice            // those that name no single node
	taintRules   map[string]*resourcev1.DeviceTaintRule

	// The same holds, of stored and promised allocations, in two indexes.
	holdsByClaim  map[lookup.Name][]hold
	holdsByDevice map[deviceID][]hold

	// most has the results of mostOnANode, as of an ObjectsVersion. It is nil once a slice has changed.
	most        map[string]int64
	mostVersion uint64

	inventories inventories
	fits        *memo.Cache[*fitTable]
	version     uint64
}

// New returns an empty store.
func New(cluster Cluster) *Store {
	return &Store{
		nodes:          cluster,
		claims:         map[lookup.Name]*resourcev1.ResourceClaim{},
		promised:       lookup.Promises[lookup.Name, *Grant, *resourcev1.ResourceClaim]{},
		granted:        map[lookup.Name]map[*Grant]struct{}{},
		extendedClaims: map[types.UID][]lookup.Name{},
		users:          map[lookup.Name][]types.UID{},
		claimsOf:       map[types.UID]map[lookup.Name]struct{}{},
		departed:       map[types.UID]string{},
		classes:        deviceClasses{},
		slices:         map[string]*deviceSlice{},
		pools:          map[poolID]*pool{},
		local:          map[string][]*deviceSlice{},
		taintRules:     map[string]*resourcev1.DeviceTaintRule{},
		holdsByClaim:   map[lookup.Name][]hold{},
		holdsByDevice:  map[deviceID][]hold{},
		fits:           memo.New(fitCacheBytes, (*fitTable).bytes),
	}
}

// Version grows with every change to an object or a promise.
func (s *Store) Version() uint64 { return s.version }

// Update sets or deletes an object, and reports whether it is of a kind that the store keeps.
func (s *Store) Update(object runtime.Object, exists bool) bool {
	switch o := object.(type) {
	case *resourcev1.DeviceClass:
		lookup.Put(s.classes, o.Name, o, exists)
		s.classVersion++
		for _, slot := range s.nodes.Live() {
			s.nodes.TouchObject(slot)
		}
	case *resourcev1.ResourceSlice:
		s.most = nil
		s.removeSlice(o.Name)
		if exists {
			s.addSlice(o)
		}
		if slot, known := s.nodes.Slot(ptr.Deref(o.Spec.NodeName, "")); known {
			s.nodes.TouchObject(slot)
		}
	case *resourcev1.DeviceTaintRule:
		s.updateTaintRule(o, exists)
	case *resourcev1beta2.DeviceTaintRule:
		s.updateTaintRule(taintRuleFromBeta(o), exists)
	case *resourcev1.ResourceClaim:
		// A promise lasts until the claim shows that very pod. A pod that shares the claim, and whose
		// write is yet to land, would allocate it again if the first pod gave it up.
		name := lookup.NameOf(o)
		s.promised.RemoveFunc(name, func(g *Grant) bool { return !exists || reservedFor(o, g.pod) })
		if !exists {
			o = nil
		}
		s.setClaim(name, o)
	default:
		return false
	}
	s.version++
	return true
}

// setClaim stores a claim, or deletes it if it is nil.
func (s *Store) setClaim(name lookup.Name, claim *resourcev1.ResourceClaim) {
	s.unindexExtendedClaim(s.claims[name])
	lookup.Put(s.claims, name, claim, claim != nil)
	s.indexExtendedClaim(claim)
	s.recountHolds(name)
	s.recountUsers(name)
}

type poolID struct{ driver, name string }

type deviceID struct {
	pool poolID
	name string
}

// hold is one claim's use of a whole device, or of a share of it.
type hold struct {
	claim lookup.Name
	*resourcev1.DeviceRequestAllocationResult
}

func (h hold) device() deviceID { return deviceID{poolID{h.Driver, h.Pool}, h.Device} }

// same reports whether two holds are of the same device, or the same share of it.
func (h hold) same(other hold) bool {
	return h.device() == other.device() && ptr.Equal(h.ShareID, other.ShareID)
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
func (s *Store) recountHolds(name lookup.Name) {
	var holds []hold
	if stored := s.claims[name]; allocated(stored) {
		holds = appendHolds(holds, name, stored.Status.Allocation)
	}
	for _, promise := range s.promised[name] {
		holds = appendHolds(holds, name, promise.Value.Status.Allocation)
	}
	before := s.holdsByClaim[name]
	for _, h := range before {
		others := slices.DeleteFunc(s.holdsByDevice[h.device()], func(other hold) bool { return other.claim == name })
		lookup.Put(s.holdsByDevice, h.device(), others, len(others) > 0)
	}
	for _, h := range holds {
		s.holdsByDevice[h.device()] = append(s.holdsByDevice[h.device()], h)
	}
	lookup.Put(s.holdsByClaim, name, holds, len(holds) > 0)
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
func appendHolds(holds []hold, claim lookup.Name, allocation *resourcev1.AllocationResult) []hold {
	for i := range allocation.Devices.Results {
		h := hold{claim, &allocation.Devices.Results[i]}
		if !ptr.Deref(h.AdminAccess, false) && !slices.ContainsFunc(holds, h.same) {
			holds = append(holds, h)
		}
	}
	return holds
}

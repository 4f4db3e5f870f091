package devices

import (
	"context"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Devices count as amounts of a resource that is named after their class: deviceclass.resource.kubernetes.io/CLASS.
// A share of a device counts as one. A claim that several pods use counts for the first of them.

// Amounts returns the devices of a pod that is on a node, or nil. With shared, those include the claims that count for
// another of their users.
func (s *Store) Amounts(pod types.UID, shared bool) (amounts facts.Amounts) {
	for name := range s.claimsOf[pod] {
		if claim := s.expectedClaim(name); claim != nil && (shared || s.users[name][0] == pod) {
			amounts = s.addAmounts(amounts, claim)
		}
	}
	return amounts
}

// Shares reports whether a pod uses a claim that counts for another.
func (s *Store) Shares(pod types.UID) bool {
	for name := range s.claimsOf[pod] {
		if s.users[name][0] != pod {
			return true
		}
	}
	return false
}

// Wanted returns the devices that a pending pod asks for, or nil.
func (s *Store) Wanted(pod Pod) facts.Amounts {
	p := s.podDevices(pod)
	return s.wanted(&p, pod.UID)
}

func (s *Store) wanted(p *podDevices, pod types.UID) (amounts facts.Amounts) {
	for _, claim := range p.claims {
		if users := s.users[lookup.NameOf(claim)]; len(users) == 0 || users[0] == pod {
			amounts = s.addAmounts(amounts, claim)
		}
	}
	if p.extended.stored == nil && len(p.extended.names) > 0 {
		if claim, _ := p.extended.claimFor(func(string) bool { return true }); claim != nil {
			amounts = s.addAmounts(amounts, claim)
		}
	}
	return amounts
}

// addAmounts adds what a claim has been allocated, or else what it asks for: the first of several choices,
// and for a request for all, the most that it could get.
func (s *Store) addAmounts(amounts facts.Amounts, claim *resourcev1.ResourceClaim) facts.Amounts {
	add := func(request, class string, mode resourcev1.DeviceAllocationMode, count int64) {
		if allocated(claim) {
			count = 0
			for i := range claim.Status.Allocation.Devices.Results {
				if claim.Status.Allocation.Devices.Results[i].Request == request {
					count++
				}
			}
		} else if mode == resourcev1.DeviceAllocationModeAll {
			count = max(s.mostOnANode(class), 1)
		}
		if count == 0 {
			return
		}
		if amounts == nil {
			amounts = facts.Amounts{}
		}
		key := resourcev1.ResourceDeviceClassPrefix + class
		amounts[key] = facts.Plus(amounts[key], count)
	}
	for _, request := range claim.Spec.Devices.Requests {
		if exact := request.Exactly; exact != nil && !ptr.Deref(exact.AdminAccess, false) {
			add(request.Name, exact.DeviceClassName, exact.AllocationMode, max(exact.Count, 1))
		}
		for i, choice := range request.FirstAvailable {
			if i == 0 || allocated(claim) {
				add(request.Name+"/"+choice.Name, choice.DeviceClassName, choice.AllocationMode, max(choice.Count, 1))
			}
		}
	}
	return amounts
}

// Supply returns how many of a node's own devices are of the class that backs a resource, or 0 if none does.
// Devices that several nodes reach are no one node's own.
func (s *Store) Supply(node, resource string) int64 {
	if len(s.local[node]) == 0 || !strings.Contains(resource, "/") {
		return 0
	}
	return s.devicesIn(s.local[node], s.classes.classBacking(resource))
}

// mostOnANode returns the most devices of a class that the slices of any one node have.
func (s *Store) mostOnANode(class string) int64 {
	if version := s.nodes.ObjectsVersion(); s.most == nil || s.mostVersion != version {
		s.most, s.mostVersion = map[string]int64{}, version
	}
	most, known := s.most[class]
	if !known {
		for _, slot := range s.nodes.Live() {
			most = max(most, s.devicesIn(s.inventory(slot).slices, s.classes[class]))
		}
		s.most[class] = most
	}
	return most
}

// devicesIn counts the devices of a class, which may be nil, in some slices.
func (s *Store) devicesIn(some []*deviceSlice, class *resourcev1.DeviceClass) (devices int64) {
	if class == nil {
		return 0
	}
	for _, slice := range some {
		if !slice.current() {
			continue
		}
		if slice.ofClass == nil || slice.classVersion != s.classVersion {
			slice.ofClass, slice.classVersion = map[string]int64{}, s.classVersion
		}
		if _, known := slice.ofClass[class.Name]; !known {
			slice.ofClass[class.Name] = countOfClass(&slice.Spec, class)
		}
		devices += slice.ofClass[class.Name]
	}
	return devices
}

func countOfClass(slice *resourcev1.ResourceSliceSpec, class *resourcev1.DeviceClass) (count int64) {
	for i := range slice.Devices {
		device := &slice.Devices[i]
		shown := dracel.Device{
			Driver: slice.Driver, AllowMultipleAllocations: device.AllowMultipleAllocations,
			Attributes: device.Attributes, Capacity: device.Capacity,
		}
		rejects := func(selector resourcev1.DeviceSelector) bool {
			if selector.CEL == nil {
				return true
			}
			compiled := deviceSelectors().GetOrCompile(selector.CEL.Expression)
			if compiled.Error != nil {
				return true
			}
			// The API server bounds a selector's cost. A device on which it fails cannot be allocated either.
			matches, _, err := compiled.DeviceMatches(context.Background(), shown)
			return err != nil || !matches
		}
		if !slices.ContainsFunc(class.Spec.Selectors, rejects) {
			count++
		}
	}
	return count
}

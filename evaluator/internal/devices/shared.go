package devices

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Shared is some slices that name no single node. Pods on different nodes compete for their devices.
// It is valid until a slice changes.
type Shared []*deviceSlice

// SharedFor returns those that have devices of a class that a pending pod asks for.
func (s *Store) SharedFor(pod Pod) (shared Shared) {
	if len(s.remote) == 0 {
		return nil
	}
	p := s.podDevices(pod)
	var classes []*resourcev1.DeviceClass
	for _, name := range p.extended.names {
		classes = append(classes, s.classes.classBacking(name))
	}
	for _, claim := range p.claims {
		if allocated(claim) {
			continue
		}
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil {
				classes = append(classes, s.classes[request.Exactly.DeviceClassName])
			}
			for _, choice := range request.FirstAvailable {
				classes = append(classes, s.classes[choice.DeviceClassName])
			}
		}
	}
	for i, slice := range s.remote {
		if slices.ContainsFunc(classes, func(class *resourcev1.DeviceClass) bool { return s.devicesIn(s.remote[i:i+1], class) > 0 }) {
			shared = append(shared, slice)
		}
	}
	return shared
}

// SharedOn returns those of shared that matter to an existing node.
func (s *Store) SharedOn(slot int32, shared Shared) (on Shared) {
	for _, slice := range s.inventory(slot).slices {
		if slices.Contains(shared, slice) {
			on = append(on, slice)
		}
	}
	return on
}

// Overlaps reports whether two lists have a slice in common.
func (shared Shared) Overlaps(other Shared) bool {
	return slices.ContainsFunc(shared, func(slice *deviceSlice) bool { return slices.Contains(other, slice) })
}

// UsersOf returns the pods that have devices from the pools of some slices, sorted. Those that have left their nodes,
// and whose claims are yet to be freed, are listed apart.
func (s *Store) UsersOf(shared Shared) (users, departed []types.UID) {
	pools := map[*pool]bool{}
	for _, slice := range shared {
		pools[slice.pool] = true
	}
	found := map[types.UID]bool{}
	for p := range pools {
		for _, slice := range p.slices {
			for i := range slice.Spec.Devices {
				for _, h := range s.holdsByDevice[slice.deviceID(i)] {
					for _, pod := range s.users[h.claim] {
						found[pod] = true
					}
				}
			}
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(found)) {
		if _, left := s.departed[pod]; left {
			departed = append(departed, pod)
		} else {
			users = append(users, pod)
		}
	}
	return users, departed
}

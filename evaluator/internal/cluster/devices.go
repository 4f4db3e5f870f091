package cluster

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
)

// deviceHost is a State as its store of devices sees it.
type deviceHost struct{ *State }

func (s deviceHost) ObjectsVersion() uint64 { return s.objectLog.now }

func (s deviceHost) RecountDevices(uid types.UID) {
	pod := s.pods[uid]
	if pod == nil {
		return
	}
	if counted := pod.specified.with(s.Devices.Amounts(uid, false)); !slices.Equal(counted, pod.needs) {
		s.edit(pod, func() { pod.needs = counted })
	} else if s.Devices.Shares(uid) {
		s.Touch(pod.node.slot) // it has changed only as a victim
	}
}

// asking describes a pending pod to the store of devices.
func (s *State) asking(pod *Pod) devices.Pod {
	asking := devices.Pod{UID: pod.UID, Object: pod.Object}
	for _, need := range pod.specified {
		if need.of[requests] > 0 && strings.Contains(need.name, "/") {
			asking.Extended = append(asking.Extended, need.name)
		}
	}
	if len(asking.Extended) > 0 {
		asking.Minor = s.kubernetes.version().Minor
	}
	return asking
}

// SharedDevices returns the devices that several nodes reach, and that a pending pod could be given.
func (s *State) SharedDevices(pod *Pod) devices.Shared { return s.Devices.SharedFor(s.asking(pod)) }

// Room returns how much of a resource an existing node offers, and how much its pods request. What the node does
// not list, it offers through its own devices of the class that backs the resource.
func (s *State) Room(slot int32, resource string) (offered, requested int64) {
	n := s.slots[slot]
	if offered = n.allocatable[resource]; offered == 0 {
		offered = s.Devices.Supply(n.name, resource)
	}
	return offered, n.sums[requests][resource]
}

// fillDeviceClaims points the view's search at its pod, and adds the pod's devices to its requests.
func (v *View) fillDeviceClaims() {
	v.Devices = v.state.Devices.Search(v.ctx, v.state.asking(v.pod), v.DeviceTimeout)
	v.Input.DeviceClaims = v.Devices.Claims()
	v.Input.DeviceResources = v.Devices.Extended()
	if len(v.Input.DeviceClaims) == 0 {
		return
	}
	wanted := v.Devices.Wanted()
	v.Input.Requests = v.pod.specified.with(wanted).amounts(requests)
	names := slices.AppendSeq(slices.Clone(v.Input.DeviceResources), maps.Keys(wanted))
	slices.Sort(names)
	v.Input.DeviceResources = slices.Compact(names)
}

package cluster

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
)

// A sharer is a pod that has a device which several nodes reach, and which a pending pod could be given.

// Sharers returns the pods on nodes that have devices from the pools of some slices. departed have left their nodes,
// and their claims are yet to be freed.
func (s *State) Sharers(shared devices.Shared) (placed []*Pod, departed []types.UID) {
	if len(shared) == 0 {
		return nil, nil
	}
	users, departed := s.Devices.UsersOf(shared)
	for _, uid := range users {
		if pod := s.pods[uid]; pod != nil && s.Exists(pod.Slot()) {
			placed = append(placed, pod)
		}
	}
	return placed, departed
}

// sharing is what a view's pod competes for with the pods of other nodes.
type sharing struct {
	devices             devices.Shared
	placed              []*Pod
	preempted, departed []types.UID
}

func (v *View) sharing() *sharing {
	if v.sharingKnown || len(v.Input.DeviceClaims) == 0 {
		return &v.shared
	}
	v.sharingKnown, v.shared.devices = true, v.state.SharedDevices(v.pod)
	v.shared.placed, v.shared.departed = v.state.Sharers(v.shared.devices)
	for _, pod := range v.shared.placed {
		if pod.Preempted {
			v.shared.preempted = append(v.shared.preempted, pod.UID)
		}
	}
	return &v.shared
}

// Sharers returns those of the view's pod that are on nodes.
func (v *View) Sharers() []*Pod { return v.sharing().placed }

// LacksDevices reports whether the pod cannot get its devices on a node. trial may be nil.
func (v *View) LacksDevices(slot int32, trial *Trial) bool {
	return !v.Devices.Fit(slot, trial.deviceOverlay()).Allocatable
}

// SharedOn returns the devices that the pod could be given on a node, and that other nodes reach too.
func (v *View) SharedOn(slot int32) devices.Shared {
	if shared := v.sharing().devices; len(shared) > 0 {
		return v.state.Devices.SharedOn(slot, shared)
	}
	return nil
}

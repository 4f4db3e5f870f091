package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// Reservation is the volumes and devices that a pod gets on its node. They must be
// written, and take effect, before the pod is bound. It is read-only to callers.
type Reservation struct {
	volumes.Writes
	devices.Grant
}

// Reservation returns what the view's pod would get on a node, or nil if it needs nothing. It prefers the devices
// with higher scores, which are parallel to the node's, and those that the pods added to a trial would not take.
// Both may be nil.
func (v *View) Reservation(slot int32, scores []float64, trial *Trial) *Reservation {
	if len(v.Input.Claims)+len(v.Input.DeviceClaims) == 0 {
		return nil
	}
	var overlay *devices.Overlay
	if trial != nil {
		overlay = trial.deviceOverlay()
	}
	r := &Reservation{v.volumes.Writes(v.state.Object(slot), v.InGang), v.Devices.Grant(slot, scores, overlay, v.Now)}
	if !r.AwaitsVolumes() && len(r.Devices) == 0 {
		return nil
	}
	return r
}

// Waits reports whether the pod must wait, once the reservation is written, for a volume or for binding conditions.
func (r *Reservation) Waits() bool { return r.AwaitsVolumes() || r.AwaitsDevices() }

// Reserve is Assume for a pod that comes with volumes or devices. r may be nil.
func (s *State) Reserve(pod *corev1.Pod, node string, r *Reservation) {
	s.release(PodID(pod))
	if r != nil {
		s.reservations[PodID(pod)] = r
		s.Volumes.Promise(&r.Writes)
		s.Devices.Promise(&r.Grant)
	}
	s.Assume(pod, node)
}

func (s *State) release(uid types.UID) {
	if r := s.reservations[uid]; r != nil {
		delete(s.reservations, uid)
		s.Volumes.Withdraw(&r.Writes)
		s.Devices.Withdraw(&r.Grant)
	}
}

// AllocatedDevice is a device, or a share of one, that a pod gets.
type AllocatedDevice struct {
	Claim   string `json:"claim"`
	Request string `json:"request"`
	Driver  string `json:"driver"`
	Pool    string `json:"pool"`
	Device  string `json:"device"`
}

// AllocatedDevices lists the devices of all the pod's claims. r may be nil.
func (r *Reservation) AllocatedDevices() []AllocatedDevice {
	if r == nil {
		return nil
	}
	var all []AllocatedDevice
	for _, claim := range r.Devices {
		for _, result := range claim.Status.Allocation.Devices.Results {
			all = append(all, AllocatedDevice{claim.Name, result.Request, result.Driver, result.Pool, result.Device})
		}
	}
	return all
}

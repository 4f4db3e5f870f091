package cluster

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Reservation is the volumes and devices that a pod gets on its node. They must be
// written, and take effect, before the pod is bound. It is read-only to callers.
type Reservation struct {
	// Volumes and Claims are changed copies, to be stored unless the originals have changed meanwhile.
	Volumes []*corev1.PersistentVolume
	Claims  []*corev1.PersistentVolumeClaim
	// Devices are all the pod's ResourceClaims, each with the allocation that it has or is to get.
	Devices []*resourcev1.ResourceClaim
	// Allocating names those of Devices whose allocation is not stored yet.
	Allocating []string
	// Extended is set if one of Devices is to be created, for the pod's extended resources. It goes in the pod's status.
	Extended *corev1.PodExtendedResourceClaimStatus
	// BindingTimeout is how long after their allocation the devices' binding conditions must be true.
	BindingTimeout time.Duration

	pod     types.UID
	made    time.Time
	awaited []awaitedClaim
	writing bool // see KeepDevices
}

// awaitedClaim is a delayed claim, with the volume that it is to be bound to, or none if one is to be provisioned.
type awaitedClaim struct {
	name   objectName
	uid    types.UID
	volume string
	node   string // the one that it is provisioned for, which in a gang may be another member's
}

// promises holds objects as reservations want them. Pods that share a claim promise the same thing.
type promises[K comparable, V any] map[K][]promise[V]

type promise[V any] struct {
	by    *Reservation
	value V
}

func (p promises[K, V]) get(key K) (value V, ok bool) {
	if len(p[key]) > 0 {
		return p[key][0].value, true
	}
	return value, false
}

func (p promises[K, V]) madeBy(key K, by *Reservation) bool {
	return slices.ContainsFunc(p[key], func(made promise[V]) bool { return made.by == by })
}

func (p promises[K, V]) add(key K, by *Reservation, value V) {
	p[key] = append(p[key], promise[V]{by, value})
}

func (p promises[K, V]) remove(key K, by *Reservation) (found bool) {
	return p.removeFunc(key, func(r *Reservation) bool { return r == by })
}

func (p promises[K, V]) removeFunc(key K, match func(*Reservation) bool) (found bool) {
	before := len(p[key])
	rest := slices.DeleteFunc(p[key], func(e promise[V]) bool { return match(e.by) })
	put(p, key, rest, len(rest) > 0)
	return len(rest) < before
}

// Reservation returns what the view's pod would get on a node, or nil if it needs nothing.
// A claim that can get nothing there is left alone: whether that matters is for the policies to say.
func (v *View) Reservation(slot int32) *Reservation { return v.RankedReservation(slot, nil) }

// RankedReservation is like Reservation, but prefers the devices with higher scores, which are parallel to DevicesOn.
func (v *View) RankedReservation(slot int32, scores []float64) *Reservation {
	if len(v.Input.Claims)+len(v.Input.DeviceClaims) == 0 {
		return nil
	}
	r := &Reservation{pod: v.pod.UID, made: v.now}
	n := v.state.slots[slot].object
	fits, taken := v.fitClaims(n)
	for i, c := range v.Input.Claims {
		if taken[i] != nil || fits[i].Provisionable && fits[i].Reachable {
			r.addClaim(&v.state.storage, c, taken[i], provisionedFor(c, n.Name))
		}
	}
	v.addDevices(r, v.state.slots[slot], scores)
	if len(r.awaited)+len(r.Devices) == 0 {
		return nil
	}
	return r
}

func (v *View) addDevices(r *Reservation, n *node, scores []float64) {
	d := &v.state.devices
	for _, claim := range v.search.claims {
		if allocated(claim) {
			r.Devices = append(r.Devices, claim)
		}
	}
	claims := v.allocateOn(n, scores)
	extended, mappings := v.search.extended.claimOn(n)
	for i, claim := range claims {
		if extended != nil && i == len(claims)-1 {
			claim.Name = uniqueClaimName(claim.Name, r.pod, d.version)
			r.Extended = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name, RequestMappings: mappings}
		}
		if hasBindingConditions(claim) {
			claim.Status.Allocation.AllocationTimestamp = &metav1.Time{Time: r.made}
		}
		r.Devices = append(r.Devices, claim)
	}
	for _, claim := range r.Devices {
		if !allocated(d.claims[nameOf(claim)]) {
			r.Allocating = append(r.Allocating, claim.Name)
		}
	}
}

// Waits reports whether the pod must wait, once the reservation is written, for a volume or for binding conditions.
func (r *Reservation) Waits() bool { return len(r.awaited) > 0 || r.AwaitsDevices() }

// creates reports whether a claim of the reservation is yet to be made.
func (r *Reservation) creates(claim *resourcev1.ResourceClaim) bool {
	return r.Extended != nil && r.Extended.ResourceClaimName == claim.Name
}

func (r *Reservation) addClaim(st *storage, c facts.Claim, v *volume, node string) {
	awaited := awaitedClaim{name: nameOf(c.Object), uid: c.Object.UID, node: node}
	if stored := st.claims[awaited.name]; v != nil {
		awaited.volume = v.Name
		if claimed, changed, _ := volumehelpers.GetBindVolumeToClaim(v.PersistentVolume, c.Object); changed { // it fails only on unknown kinds
			r.Volumes = append(r.Volumes, claimed)
		}
	} else if stored.Annotations[volumehelpers.AnnSelectedNode] != node {
		selected := stored.DeepCopy()
		metav1.SetMetaDataAnnotation(&selected.ObjectMeta, volumehelpers.AnnSelectedNode, node)
		r.Claims = append(r.Claims, selected)
	}
	r.awaited = append(r.awaited, awaited)
}

// Reserve is Assume for a pod that comes with volumes or devices. r may be nil.
func (s *State) Reserve(pod *corev1.Pod, node string, r *Reservation) {
	s.release(PodID(pod))
	s.Assume(pod, node)
	if r == nil {
		return
	}
	s.reservations[PodID(pod)] = r
	for _, pv := range r.Volumes {
		s.storage.promisedVolumes.add(pv.Name, r, pv)
	}
	for _, claim := range r.Claims {
		s.storage.promisedClaims.add(nameOf(claim), r, claim)
	}
	for _, claim := range r.Devices {
		stored := s.devices.claims[nameOf(claim)]
		if r.creates(claim) || stored != nil && !allocated(stored) {
			s.devices.promised.add(nameOf(claim), r, claim)
			s.recountHolds(nameOf(claim))
		}
	}
	s.storageChanged()
	s.devicesChanged()
}

func (s *State) release(uid types.UID) {
	r := s.reservations[uid]
	if r == nil {
		return
	}
	delete(s.reservations, uid)
	for _, pv := range r.Volumes {
		s.storage.promisedVolumes.remove(pv.Name, r)
	}
	for _, claim := range r.Claims {
		s.storage.promisedClaims.remove(nameOf(claim), r)
	}
	s.storageChanged()
	s.devicesChanged() // even with no promise left, a claim that it was to use may now be freed
	if !r.writing {
		s.ReleaseDevices(r)
	}
}

// KeepDevices holds r's devices, even if its pod goes, until the watch shows them reserved for it
// or ReleaseDevices is called. Nothing but this memory stops a device from being allocated twice.
func (s *State) KeepDevices(r *Reservation) { r.writing = true }

// ReleaseDevices ends r's hold on devices that the watch does not show allocated, and reports whether it had any.
func (s *State) ReleaseDevices(r *Reservation) (held bool) {
	for _, claim := range r.Devices {
		if s.devices.promised.remove(nameOf(claim), r) {
			held = true
			s.recountHolds(nameOf(claim))
		}
	}
	if held {
		s.devicesChanged()
	}
	return held
}

// reservesClaim reports whether an assumed pod is about to use a claim.
func (s *State) reservesClaim(claim *resourcev1.ResourceClaim) bool {
	for _, r := range s.reservations {
		if slices.ContainsFunc(r.Devices, func(c *resourcev1.ResourceClaim) bool { return nameOf(c) == nameOf(claim) }) {
			return true
		}
	}
	return false
}

// VolumesBound reports whether every claim of a reservation, whose writes have
// succeeded, is now bound. An error says that one never will be, on this node.
func (s *State) VolumesBound(r *Reservation, node string) (bool, error) {
	slot, exists := s.Slot(node)
	if !exists {
		return false, fmt.Errorf("node %s is gone", node)
	}
	all := true
	for _, awaited := range r.awaited {
		bound, err := s.storage.progress(r, awaited, s.slots[slot].object)
		if err != nil {
			return false, fmt.Errorf("persistentvolumeclaim %q: %w", awaited.name.name, err)
		}
		all = all && bound
	}
	return all, nil
}

func (st *storage) progress(r *Reservation, awaited awaitedClaim, n *corev1.Node) (bound bool, err error) {
	claim := st.claims[awaited.name]
	if claim == nil || claim.UID != awaited.uid {
		return false, errors.New("it was deleted")
	}
	if v := st.volumes[claim.Spec.VolumeName]; v != nil && isBound(claim) {
		if !v.reaches(n) {
			return false, fmt.Errorf("the node affinity of its volume %s does not match node %s", v.Name, n.Name)
		}
		return true, nil
	}
	// While the watch still has the version that we changed, our write is yet to show.
	if awaited.volume == "" {
		lagging := slices.ContainsFunc(r.Claims, func(c *corev1.PersistentVolumeClaim) bool {
			return c.UID == claim.UID && c.ResourceVersion == claim.ResourceVersion
		})
		if !lagging && claim.Spec.VolumeName == "" && claim.Annotations[volumehelpers.AnnSelectedNode] != awaited.node {
			return false, fmt.Errorf("provisioning failed on node %s", awaited.node)
		}
		return false, nil
	}
	v := st.volumes[awaited.volume]
	if v == nil {
		return false, fmt.Errorf("its volume %s was deleted", awaited.volume)
	}
	lagging := slices.ContainsFunc(r.Volumes, func(pv *corev1.PersistentVolume) bool {
		return pv.Name == v.Name && pv.ResourceVersion == v.ResourceVersion
	})
	if !lagging && !volumehelpers.IsVolumeBoundToClaim(v.PersistentVolume, claim) {
		return false, fmt.Errorf("its volume %s was taken back", v.Name)
	}
	return false, nil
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

package shadow

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// A scheduler writes a pod's volumes and devices before it binds the pod. This file follows those writes for a shadow.

// selectionIn returns the node that an unbound PersistentVolumeClaim is being provisioned for. It is "" for any other object.
func selectionIn(object runtime.Object) (claim types.NamespacedName, node string) {
	c, isClaim := object.(*corev1.PersistentVolumeClaim)
	if !isClaim || c.Spec.VolumeName != "" {
		return types.NamespacedName{}, ""
	}
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}, c.Annotations[volumehelpers.AnnSelectedNode]
}

// beginSelection is called when a change arrives.
func (s *Shadow) beginSelection(object runtime.Object) {
	if claim, node := selectionIn(object); node != "" {
		s.selectedNodes[claim] = node
	}
}

// endSelection is called when a change is applied. By then the bind that waited for the volume has arrived.
func (s *Shadow) endSelection(before, after runtime.Object) {
	claim, was := selectionIn(before)
	_, is := selectionIn(after)
	if was != "" && is == "" {
		delete(s.selectedNodes, claim)
	}
	s.beginSelection(after)
}

// selectedNode returns the node that one of a pod's volumes is being made for, or "".
func (s *Shadow) selectedNode(pod *corev1.Pod) string {
	for i := range pod.Spec.Volumes {
		claim := types.NamespacedName{Namespace: pod.Namespace}
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claim.Name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			claim.Name = ephemeral.VolumeClaimName(pod, volume)
		}
		if node := s.selectedNodes[claim]; node != "" {
			return node
		}
	}
	return ""
}

// followAllocation keeps, for each pending pod, the ResourceClaims that were allocated for it and that it alone uses.
func (s *Shadow) followAllocation(before, after runtime.Object) {
	was, _ := before.(*resourcev1.ResourceClaim)
	is, _ := after.(*resourcev1.ResourceClaim)
	if was == nil {
		return
	}
	madeForUser := was.Status.Allocation == nil
	if user := s.onlyUser(was); user != nil && user.allocated[was.UID] != nil {
		madeForUser = true
		delete(user.allocated, was.UID)
	}
	user := s.onlyUser(is)
	if user == nil || !madeForUser {
		return
	}
	if user.allocated == nil {
		user.allocated = map[types.UID]*resourcev1.ResourceClaim{}
	}
	user.allocated[is.UID] = is
}

// onlyUser returns the pending pod that is all that an allocated claim is reserved for, or nil. claim may be nil.
func (s *Shadow) onlyUser(claim *resourcev1.ResourceClaim) *pendingPod {
	if claim == nil || claim.Status.Allocation == nil || len(claim.Status.ReservedFor) != 1 {
		return nil
	}
	return s.pending[claim.Status.ReservedFor[0].UID]
}

// withoutOwnDevices frees the devices that were allocated for a pod, until restore is called.
// Otherwise a rule that counts a node's free devices would hold the pod's own against it.
func (s *Shadow) withoutOwnDevices(pod *corev1.Pod) (restore func()) {
	p := s.pending[pod.UID]
	if p == nil {
		return func() {}
	}
	for _, claim := range p.allocated {
		if binder.IsExtendedClaim(claim, pod.UID) {
			// It was made for this bind. Left without devices, it would suit no node.
			s.state.Delete(claim)
			continue
		}
		unallocated := *claim
		unallocated.Status = resourcev1.ResourceClaimStatus{}
		s.state.Set(&unallocated)
	}
	return func() {
		for _, claim := range p.allocated {
			s.state.Set(claim)
		}
	}
}

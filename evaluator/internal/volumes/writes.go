package volumes

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Writes gives a pod its volumes. They must be stored, and take effect, before the pod is bound.
type Writes struct {
	// Volumes and Claims are changed copies, to be stored unless the originals have changed meanwhile.
	Volumes []*corev1.PersistentVolume
	Claims  []*corev1.PersistentVolumeClaim

	awaited []awaitedClaim
}

// AwaitsVolumes reports whether the pod must wait for a claim to be bound.
func (w *Writes) AwaitsVolumes() bool { return len(w.awaited) > 0 }

// Promise makes later pods see the writes as done, until Withdraw.
func (s *Store) Promise(w *Writes) {
	for _, pv := range w.Volumes {
		s.promisedVolumes.Add(pv.Name, w, pv)
	}
	for _, claim := range w.Claims {
		s.promisedClaims.Add(lookup.NameOf(claim), w, claim)
	}
	s.version++
}

// Withdraw undoes Promise.
func (s *Store) Withdraw(w *Writes) {
	for _, pv := range w.Volumes {
		s.promisedVolumes.Remove(pv.Name, w)
	}
	for _, claim := range w.Claims {
		s.promisedClaims.Remove(lookup.NameOf(claim), w)
	}
	s.version++
}

// Bound reports whether every claim of writes that have succeeded is now bound.
// An error says that one never will be, on this node.
func (s *Store) Bound(w *Writes, n *corev1.Node) (bool, error) {
	all := true
	for _, awaited := range w.awaited {
		bound, err := s.progress(w, awaited, n)
		if err != nil {
			return false, fmt.Errorf("persistentvolumeclaim %q: %w", awaited.name.Name, err)
		}
		all = all && bound
	}
	return all, nil
}

// awaitedClaim is a delayed claim, with the volume that it is to be bound to, or none if one is to be provisioned.
type awaitedClaim struct {
	name   lookup.Name
	uid    types.UID
	volume string
	node   string // the one that it is provisioned for, which in a gang may be another member's
}

func (w *Writes) addClaim(s *Store, c facts.Claim, v *volume, node string) {
	awaited := awaitedClaim{name: lookup.NameOf(c.Object), uid: c.Object.UID, node: node}
	if stored := s.claims[awaited.name]; v != nil {
		awaited.volume = v.Name
		if claimed, changed, _ := volumehelpers.GetBindVolumeToClaim(v.PersistentVolume, c.Object); changed { // it fails only on unknown kinds
			w.Volumes = append(w.Volumes, claimed)
		}
	} else if stored.Annotations[volumehelpers.AnnSelectedNode] != node {
		selected := stored.DeepCopy()
		metav1.SetMetaDataAnnotation(&selected.ObjectMeta, volumehelpers.AnnSelectedNode, node)
		w.Claims = append(w.Claims, selected)
	}
	w.awaited = append(w.awaited, awaited)
}

func (s *Store) progress(w *Writes, awaited awaitedClaim, n *corev1.Node) (bound bool, err error) {
	claim := s.claims[awaited.name]
	if claim == nil || claim.UID != awaited.uid {
		return false, errors.New("it was deleted")
	}
	if v := s.volumes[claim.Spec.VolumeName]; v != nil && isBound(claim) {
		if !v.reaches(n) {
			return false, fmt.Errorf("the node affinity of its volume %s does not match node %s", v.Name, n.Name)
		}
		return true, nil
	}
	// While the watch still has the version that we changed, our write is yet to show.
	if awaited.volume == "" {
		lagging := slices.ContainsFunc(w.Claims, func(c *corev1.PersistentVolumeClaim) bool {
			return c.UID == claim.UID && c.ResourceVersion == claim.ResourceVersion
		})
		if !lagging && claim.Spec.VolumeName == "" && claim.Annotations[volumehelpers.AnnSelectedNode] != awaited.node {
			return false, fmt.Errorf("provisioning failed on node %s", awaited.node)
		}
		return false, nil
	}
	v := s.volumes[awaited.volume]
	if v == nil {
		return false, fmt.Errorf("its volume %s was deleted", awaited.volume)
	}
	lagging := slices.ContainsFunc(w.Volumes, func(pv *corev1.PersistentVolume) bool {
		return pv.Name == v.Name && pv.ResourceVersion == v.ResourceVersion
	})
	if !lagging && !volumehelpers.IsVolumeBoundToClaim(v.PersistentVolume, claim) {
		return false, fmt.Errorf("its volume %s was taken back", v.Name)
	}
	return false, nil
}

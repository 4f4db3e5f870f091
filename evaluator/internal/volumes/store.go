// Package volumes holds the objects that bear on a pod's volumes, and works out what its claims can get on a node.
package volumes

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Store holds those objects, and what has been promised of them. One goroutine owns it.
type Store struct {
	claims      map[lookup.Name]*corev1.PersistentVolumeClaim
	volumes     map[string]*volume
	classes     map[string]*storagev1.StorageClass
	drivers     map[string]storagev1.CSIDriverSpec
	capacities  map[lookup.Name]*capacity
	installed   map[string]map[string]installedDriver // by node and driver
	attachments map[string]*storagev1.VolumeAttachment

	unclaimed      lookup.Selectors[*volume]   // by the node labels that they demand
	capacityIndex  lookup.Selectors[*capacity] // by the node labels that they demand
	claimedBy      map[lookup.Name]map[*volume]struct{}
	claimsOf       map[string]map[lookup.Name]struct{} // by the volume that they name
	users          map[lookup.Name]map[*Use]string     // with each user's node
	usedOn         map[string]map[*Use]struct{}        // by node
	attachedToNode map[string]map[*storagev1.VolumeAttachment]struct{}
	attachedVolume map[string]map[*storagev1.VolumeAttachment]struct{}

	attached map[string]handles // by node; see attachedTo
	detached map[string]int     // the nodes that a what-if has called Detach for

	promisedVolumes lookup.Promises[string, *Writes, *corev1.PersistentVolume]
	promisedClaims  lookup.Promises[lookup.Name, *Writes, *corev1.PersistentVolumeClaim]
	version         uint64
}

// New returns an empty store.
func New() *Store {
	return &Store{
		claims:      map[lookup.Name]*corev1.PersistentVolumeClaim{},
		volumes:     map[string]*volume{},
		classes:     map[string]*storagev1.StorageClass{},
		drivers:     map[string]storagev1.CSIDriverSpec{},
		capacities:  map[lookup.Name]*capacity{},
		installed:   map[string]map[string]installedDriver{},
		attachments: map[string]*storagev1.VolumeAttachment{},

		unclaimed:      lookup.Selectors[*volume]{},
		capacityIndex:  lookup.Selectors[*capacity]{},
		claimedBy:      map[lookup.Name]map[*volume]struct{}{},
		claimsOf:       map[string]map[lookup.Name]struct{}{},
		users:          map[lookup.Name]map[*Use]string{},
		usedOn:         map[string]map[*Use]struct{}{},
		attachedToNode: map[string]map[*storagev1.VolumeAttachment]struct{}{},
		attachedVolume: map[string]map[*storagev1.VolumeAttachment]struct{}{},

		attached: map[string]handles{},
		detached: map[string]int{},

		promisedVolumes: lookup.Promises[string, *Writes, *corev1.PersistentVolume]{},
		promisedClaims:  lookup.Promises[lookup.Name, *Writes, *corev1.PersistentVolumeClaim]{},
	}
}

// volume is a PersistentVolume with what is costly to derive from it.
type volume struct {
	*corev1.PersistentVolume
	affinity *nodeaffinity.LazyErrorNodeSelector // nil for anywhere
	anchors  []lookup.Label
	handle   handle // zero if no CSI driver attaches it
}

func newVolume(pv *corev1.PersistentVolume) *volume {
	typed := *pv
	typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"}
	v := &volume{PersistentVolume: &typed, handle: handleOf(pv)}
	if pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
		v.affinity = nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required)
		v.anchors = nodeAnchors(pv.Spec.NodeAffinity.Required)
	}
	return v
}

// nodeAnchors returns labels of which every matching node has one, or none if there are no such.
func nodeAnchors(selector *corev1.NodeSelector) (anchors []lookup.Label) {
	for _, term := range selector.NodeSelectorTerms {
		before := len(anchors)
		for _, r := range term.MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpIn && len(anchors) == before {
				for _, value := range r.Values {
					anchors = append(anchors, lookup.Label{Key: r.Key, Value: value})
				}
			}
		}
		if len(anchors) == before {
			return nil
		}
	}
	return anchors
}

func (v *volume) reaches(n *corev1.Node) bool {
	if v.affinity == nil {
		return true
	}
	matches, _ := v.affinity.Match(n) // a malformed term matches nothing
	return matches
}

type capacity struct {
	*storagev1.CSIStorageCapacity
	nodes labels.Selector
}

// Version grows with every change to an object or a promise.
func (s *Store) Version() uint64 { return s.version }

// Update sets or deletes an object, and reports whether it is of a kind that the store keeps.
func (s *Store) Update(object runtime.Object, exists bool) bool {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		s.updateClaim(o, exists)
	case *corev1.PersistentVolume:
		s.updateVolume(o, exists)
	case *storagev1.StorageClass:
		typed := *o
		typed.TypeMeta = metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}
		lookup.Put(s.classes, o.Name, &typed, exists)
		clear(s.attached)
	case *storagev1.CSIDriver:
		lookup.Put(s.drivers, o.Name, o.Spec, exists)
	case *storagev1.CSIStorageCapacity:
		s.updateCapacity(o, exists)
	case *storagev1.CSINode:
		lookup.Put(s.installed, o.Name, driversOf(o), exists)
	case *storagev1.VolumeAttachment:
		s.updateAttachment(o, exists)
	default:
		return false
	}
	s.version++
	return true
}

func (s *Store) updateClaim(claim *corev1.PersistentVolumeClaim, exists bool) {
	name := lookup.NameOf(claim)
	if before := s.claims[name]; before != nil {
		lookup.Remove(s.claimsOf, before.Spec.VolumeName, name)
	}
	typed := *claim
	typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	lookup.Put(s.claims, name, &typed, exists)
	if exists {
		lookup.Add(s.claimsOf, claim.Spec.VolumeName, name)
	}
	s.dropAttached(name)
}

func (s *Store) updateVolume(pv *corev1.PersistentVolume, exists bool) {
	if before := s.volumes[pv.Name]; before != nil {
		s.removeVolume(before)
	}
	if exists {
		s.addVolume(newVolume(pv))
	}
	for name := range s.claimsOf[pv.Name] {
		s.dropAttached(name)
	}
	for attachment := range s.attachedVolume[pv.Name] {
		delete(s.attached, attachment.Spec.NodeName)
	}
}

func (s *Store) addVolume(v *volume) {
	s.volumes[v.Name] = v
	if v.Spec.ClaimRef == nil {
		s.unclaimed.Add(v, v.anchors)
	} else {
		lookup.Add(s.claimedBy, claimOf(v.PersistentVolume), v)
	}
}

func (s *Store) removeVolume(v *volume) {
	delete(s.volumes, v.Name)
	if v.Spec.ClaimRef == nil {
		s.unclaimed.Remove(v, v.anchors)
	} else {
		lookup.Remove(s.claimedBy, claimOf(v.PersistentVolume), v)
	}
}

func claimOf(pv *corev1.PersistentVolume) lookup.Name {
	return lookup.In(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
}

func (s *Store) updateCapacity(object *storagev1.CSIStorageCapacity, exists bool) {
	if before := s.capacities[lookup.NameOf(object)]; before != nil {
		s.capacityIndex.Remove(before, lookup.Anchors(before.nodes))
	}
	c := &capacity{object, lookup.Compile(object.NodeTopology)}
	lookup.Put(s.capacities, lookup.NameOf(object), c, exists)
	if exists {
		s.capacityIndex.Add(c, lookup.Anchors(c.nodes))
	}
}

// claim returns a claim as it will be once the writes that are promised have landed.
func (s *Store) claim(name lookup.Name) *corev1.PersistentVolumeClaim {
	claim := s.claims[name]
	promised, ok := s.promisedClaims.Get(name)
	if ok && claim != nil && promised.ResourceVersion == claim.ResourceVersion {
		return promised
	}
	return claim
}

func (s *Store) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return s.classes[volumehelpers.GetPersistentVolumeClaimClass(claim)]
}

package cluster

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

// storage holds the objects that bear on volumes, and what reservations have promised of them.
type storage struct {
	claims      map[objectName]*corev1.PersistentVolumeClaim
	volumes     map[string]*volume
	classes     map[string]*storagev1.StorageClass
	drivers     map[string]storagev1.CSIDriverSpec
	capacities  map[objectName]*capacity
	installed   map[string]map[string]installedDriver // by node and driver
	attachments map[string]*storagev1.VolumeAttachment

	unclaimed      selectorIndex[*volume]   // by the node labels that they demand
	capacityIndex  selectorIndex[*capacity] // by the node labels that they demand
	claimedBy      map[objectName]map[*volume]struct{}
	claimsOf       map[string]map[objectName]struct{} // by the volume that they name
	users          map[objectName]map[*Pod]struct{}
	attachedToNode map[string]map[*storagev1.VolumeAttachment]struct{}
	attachedVolume map[string]map[*storagev1.VolumeAttachment]struct{}

	promisedVolumes promises[string, *corev1.PersistentVolume]
	promisedClaims  promises[objectName, *corev1.PersistentVolumeClaim]
	version         uint64 // grows with any change to the above
}

func newStorage() storage {
	return storage{
		claims:      map[objectName]*corev1.PersistentVolumeClaim{},
		volumes:     map[string]*volume{},
		classes:     map[string]*storagev1.StorageClass{},
		drivers:     map[string]storagev1.CSIDriverSpec{},
		capacities:  map[objectName]*capacity{},
		installed:   map[string]map[string]installedDriver{},
		attachments: map[string]*storagev1.VolumeAttachment{},

		unclaimed:      selectorIndex[*volume]{},
		capacityIndex:  selectorIndex[*capacity]{},
		claimedBy:      map[objectName]map[*volume]struct{}{},
		claimsOf:       map[string]map[objectName]struct{}{},
		users:          map[objectName]map[*Pod]struct{}{},
		attachedToNode: map[string]map[*storagev1.VolumeAttachment]struct{}{},
		attachedVolume: map[string]map[*storagev1.VolumeAttachment]struct{}{},

		promisedVolumes: promises[string, *corev1.PersistentVolume]{},
		promisedClaims:  promises[objectName, *corev1.PersistentVolumeClaim]{},
	}
}

// volume is a PersistentVolume with what is costly to derive from it.
type volume struct {
	*corev1.PersistentVolume
	affinity *nodeaffinity.LazyErrorNodeSelector // nil for anywhere
	anchors  []label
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
func nodeAnchors(selector *corev1.NodeSelector) (anchors []label) {
	for _, term := range selector.NodeSelectorTerms {
		before := len(anchors)
		for _, r := range term.MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpIn && len(anchors) == before {
				for _, value := range r.Values {
					anchors = append(anchors, label{r.Key, value})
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

// put stores value under key, or deletes key if the object is gone.
func put[K comparable, V any](m map[K]V, key K, value V, exists bool) {
	if exists {
		m[key] = value
	} else {
		delete(m, key)
	}
}

// updateStorage reports whether the object is of a kind that it keeps.
func (s *State) updateStorage(object runtime.Object, exists bool) bool {
	st := &s.storage
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		s.updateClaim(o, exists)
	case *corev1.PersistentVolume:
		s.updateVolume(o, exists)
	case *storagev1.StorageClass:
		typed := *o
		typed.TypeMeta = metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}
		put(st.classes, o.Name, &typed, exists)
		for _, n := range s.byName {
			n.attached = nil
		}
	case *storagev1.CSIDriver:
		put(st.drivers, o.Name, o.Spec, exists)
	case *storagev1.CSIStorageCapacity:
		st.updateCapacity(o, exists)
	case *storagev1.CSINode:
		put(st.installed, o.Name, driversOf(o), exists)
	case *storagev1.VolumeAttachment:
		s.updateAttachment(o, exists)
	default:
		return false
	}
	s.storageChanged()
	return true
}

func (s *State) storageChanged() {
	s.storage.version++
	s.world++
}

func (s *State) updateClaim(claim *corev1.PersistentVolumeClaim, exists bool) {
	st := &s.storage
	name := nameOf(claim)
	if before := st.claims[name]; before != nil {
		removeFrom(st.claimsOf, before.Spec.VolumeName, name)
	}
	typed := *claim
	typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	put(st.claims, name, &typed, exists)
	if exists {
		addTo(st.claimsOf, claim.Spec.VolumeName, name)
	}
	st.dropAttached(name)
}

func (s *State) updateVolume(pv *corev1.PersistentVolume, exists bool) {
	st := &s.storage
	if before := st.volumes[pv.Name]; before != nil {
		st.removeVolume(before)
	}
	if exists {
		st.addVolume(newVolume(pv))
	}
	for name := range st.claimsOf[pv.Name] {
		st.dropAttached(name)
	}
	for attachment := range st.attachedVolume[pv.Name] {
		s.dropAttachedOn(attachment.Spec.NodeName)
	}
}

func (st *storage) addVolume(v *volume) {
	st.volumes[v.Name] = v
	if v.Spec.ClaimRef == nil {
		st.unclaimed.add(v, v.anchors)
	} else {
		addTo(st.claimedBy, claimOf(v.PersistentVolume), v)
	}
}

func (st *storage) removeVolume(v *volume) {
	delete(st.volumes, v.Name)
	if v.Spec.ClaimRef == nil {
		st.unclaimed.remove(v, v.anchors)
	} else {
		removeFrom(st.claimedBy, claimOf(v.PersistentVolume), v)
	}
}

func claimOf(pv *corev1.PersistentVolume) objectName {
	return objectName{pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name}
}

func (st *storage) updateCapacity(object *storagev1.CSIStorageCapacity, exists bool) {
	if before := st.capacities[nameOf(object)]; before != nil {
		st.capacityIndex.remove(before, anchorsOf(before.nodes))
	}
	c := &capacity{object, compileSelector(object.NodeTopology)}
	put(st.capacities, nameOf(object), c, exists)
	if exists {
		st.capacityIndex.add(c, anchorsOf(c.nodes))
	}
}

// claim returns a claim as it will be once the writes that are promised have landed.
func (st *storage) claim(name objectName) *corev1.PersistentVolumeClaim {
	claim := st.claims[name]
	promised, ok := st.promisedClaims.get(name)
	if ok && claim != nil && promised.ResourceVersion == claim.ResourceVersion {
		return promised
	}
	return claim
}

func (st *storage) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return st.classes[volumehelpers.GetPersistentVolumeClaimClass(claim)]
}

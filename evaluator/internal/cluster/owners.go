package cluster

import (
	"cmp"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
)

// maxOwners ends a chain of owners that loops.
const maxOwners = 8

// ownerRef is a controller reference; the zero value is none.
type ownerRef struct {
	apiVersion, kind, name string
	uid                    types.UID
}

func controllerOf(object metav1.Object) ownerRef {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ownerRef{ref.APIVersion, ref.Kind, ref.Name, ref.UID}
	}
	return ownerRef{}
}

// ownerVersions gives the API version of each kind that ownerOf knows.
var ownerVersions = map[string]string{
	"ReplicaSet": "apps/v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1",
	"Job": "batch/v1", "CronJob": "batch/v1", "ReplicationController": "v1",
}

// watched reports whether ownerOf knows the kind.
func (r ownerRef) watched() bool {
	version, known := ownerVersions[r.kind]
	return known && version == r.apiVersion
}

type owner struct {
	facts.Owner // its Spec is nil until a pod's facts need it
	controller  ownerRef
	spec        any // points to the object's own spec, or is a FedOwner's as text
	lineage     lineage
	changedAt   uint64 // see Contexts.Owners
	updating    bool   // it is replacing its pods itself
}

// lineage is an owner and the controllers above it. All of its pods share it.
type lineage struct {
	owners     []facts.Owner
	kinds      []string
	generation uint64 // see Owners.generation
}

// fact returns the owner as policies see it.
func (o *owner) fact() facts.Owner {
	if o.Spec == nil {
		if text, fed := o.spec.(json.RawMessage); fed {
			o.parseSpec(text)
		} else {
			o.Spec, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(o.spec) // API types always convert
		}
		delete(o.Spec, "template")
		delete(o.Spec, "volumeClaimTemplates")
		unstructured.RemoveNestedField(o.Spec, "jobTemplate", "spec", "template")
	}
	return o.Owner
}

func ownerOf(object runtime.Object) *owner {
	var (
		kind     string
		selector *metav1.LabelSelector
		replicas *int32
		spec     any
		updating bool
	)
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		kind = "ReplicaSet"
		spec = &o.Spec
		selector = o.Spec.Selector
		replicas = o.Spec.Replicas
	case *appsv1.Deployment:
		kind = "Deployment"
		spec = &o.Spec
		selector = o.Spec.Selector
		replicas = o.Spec.Replicas
	case *appsv1.StatefulSet:
		kind, updating = "StatefulSet", isUpdating(o)
		spec = &o.Spec
		selector = o.Spec.Selector
		replicas = o.Spec.Replicas
	case *appsv1.DaemonSet:
		kind = "DaemonSet"
		spec = &o.Spec
		selector = o.Spec.Selector
	case *batchv1.Job:
		kind = "Job"
		spec = &o.Spec
		selector = o.Spec.Selector
		replicas = o.Spec.Parallelism
	case *batchv1.CronJob:
		kind = "CronJob"
		spec = &o.Spec
	case *corev1.ReplicationController:
		kind = "ReplicationController"
		spec = &o.Spec
		selector = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
		replicas = o.Spec.Replicas
	case *FedOwner:
		return o.owner()
	default:
		return nil
	}
	meta := object.(metav1.Object)
	result := &owner{controller: controllerOf(meta), spec: spec, updating: updating, Owner: facts.Owner{
		APIVersion: ownerVersions[kind], Kind: kind, Name: meta.GetName(), UID: string(meta.GetUID()),
		Labels: meta.GetLabels(), Annotations: meta.GetAnnotations(), Selector: selector, Resolved: true,
	}}
	if replicas != nil {
		result.Replicas = new(int64(*replicas))
	}
	return result
}

// Owners holds the controllers of pods, from watches, feeds and look-ups.
type Owners struct {
	watched map[types.UID]*owner
	// lookedUp bridges the time until the watch delivers an owner. nil stands for one that is gone.
	lookedUp *memo.Cache[*owner]
	// generation grows with each change to an owner, which outdates the cached lineages.
	generation uint64
	fed        *fedOwners
	replicas   map[types.UID]Replicas // by controller

	contexts uint64 // see Contexts
	version  uint64 // grows with each change that could let a waiting pod in
	// outdate is told which pods' owners have changed.
	outdate func(affected func(*Pod) bool)
}

func newOwners(outdate func(affected func(*Pod) bool)) *Owners {
	size := func(o *owner) int {
		if o == nil {
			return 0
		}
		return 1024
	}
	return &Owners{
		watched: map[types.UID]*owner{}, lookedUp: memo.New(4<<20, size), generation: 1,
		fed: newFedOwners(), replicas: map[types.UID]Replicas{}, outdate: outdate,
	}
}

// find looks up an owner. For one that is known to be gone, it returns nil and true.
func (o *Owners) find(uid types.UID) (found *owner, known bool) {
	found = o.watched[uid]
	if found != nil {
		return found, true
	}
	return o.lookedUp.Get([]byte(uid))
}

// chain lists the controllers from ref upwards. It ends at the first that is not known. The list is read-only.
func (o *Owners) chain(ref ownerRef) []facts.Owner { return o.lineage(ref).owners }

func (o *Owners) lineage(ref ownerRef) lineage {
	if ref == (ownerRef{}) {
		return lineage{}
	}
	nearest, _ := o.find(ref.uid)
	if nearest != nil && nearest.lineage.generation == o.generation {
		return nearest.lineage
	}
	above := lineage{generation: o.generation}
	for ref != (ownerRef{}) && len(above.owners) < maxOwners {
		fact := facts.Owner{APIVersion: ref.apiVersion, Kind: ref.kind, Name: ref.name, UID: string(ref.uid)}
		found, _ := o.find(ref.uid)
		if !ref.watched() {
			o.fed.met[ref.groupKind()] = true
		}
		ref = ownerRef{}
		if found != nil {
			fact = found.fact()
			ref = found.controller
		}
		above.owners = append(above.owners, fact)
		above.kinds = append(above.kinds, fact.Kind)
	}
	if nearest != nil {
		nearest.lineage = above
	}
	return above
}

func (o *Owners) set(object runtime.Object) {
	if next := ownerOf(object); next != nil {
		uid := types.UID(next.UID)
		before, _ := o.find(uid)
		o.watched[uid] = next
		o.lookedUp.Delete([]byte(uid))
		o.record(before, next)
	}
}

func (o *Owners) delete(object runtime.Object) {
	if gone := ownerOf(object); gone != nil {
		before, _ := o.find(types.UID(gone.UID))
		delete(o.watched, types.UID(gone.UID))
		o.lookedUp.Put([]byte(gone.UID), nil)
		o.record(before, nil)
	}
}

// record notes what an update means for facts. Either version is nil if the owner did not exist.
func (o *Owners) record(before, after *owner) {
	if before != nil && after != nil && before.looksLike(after) {
		after.lineage, after.changedAt = before.lineage, before.changedAt
		if before.updating != after.updating {
			o.version++
		}
		return
	}
	o.generation++
	o.contexts++
	if after != nil {
		after.changedAt = o.contexts
	}
	o.version++
	if changed := cmp.Or(after, before); changed != nil {
		o.outdate(func(pod *Pod) bool { return o.descends(pod.controller, types.UID(changed.UID)) })
	}
}

// looksLike reports whether a later version is the same to policies. A spec that none has seen is not compared.
func (o *owner) looksLike(later *owner) bool {
	if o.Spec != nil {
		later.fact()
	}
	return o.controller == later.controller && facts.Same(&o.Owner, &later.Owner)
}

// descends reports whether from is ref or one of the controllers above it.
func (o *Owners) descends(ref ownerRef, from types.UID) bool {
	for range maxOwners {
		if ref.uid == from {
			return true
		}
		found, _ := o.find(ref.uid)
		if found == nil {
			break
		}
		ref = found.controller
	}
	return false
}

// MissingOwner returns the first controller above pod that a watch or a feed should deliver but has not.
func (o *Owners) MissingOwner(pod *corev1.Pod) (metav1.OwnerReference, bool) {
	ref := controllerOf(pod)
	for i := 0; i < maxOwners && ref.uid != "" && (ref.watched() || o.fed.feeds(ref)); i++ {
		found, known := o.find(ref.uid)
		if !known {
			return metav1.OwnerReference{APIVersion: ref.apiVersion, Kind: ref.kind, Name: ref.name, UID: ref.uid}, true
		}
		if found == nil {
			break
		}
		ref = found.controller
	}
	return metav1.OwnerReference{}, false
}

// LookedUp records what a request for a missing owner found. object is nil, or
// has another UID, if the owner is gone. What the watch has said meanwhile stands.
func (o *Owners) LookedUp(uid types.UID, object runtime.Object) {
	if _, known := o.find(uid); known {
		return
	}
	found := ownerOf(object)
	if found != nil && found.UID != string(uid) {
		found = nil
	}
	o.lookedUp.Put([]byte(uid), found)
	o.record(nil, found)
}

// Workload identifies what a pod was made for: its highest controller, or "" if it has none.
// Each Job of a CronJob is a workload of its own.
func (o *Owners) Workload(pod *Pod) string {
	workload := ""
	for _, owner := range o.chain(pod.controller) {
		if owner.Kind != "CronJob" {
			workload = owner.UID
		}
	}
	return workload
}

// TopOwner names a pod's topmost known controller. A pod without one stands for itself, by name.
func (o *Owners) TopOwner(pod *Pod) string {
	owners := o.chain(pod.controller)
	if len(owners) == 0 {
		return pod.Namespace + "/" + pod.Name
	}
	return owners[len(owners)-1].UID
}

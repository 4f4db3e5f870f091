// Package inventory holds the objects that were read from manifests, each with the
// place that it came from, while the stand-ins for the control plane work on them.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Key identifies an object. The namespace is empty for cluster-wide kinds.
type Key struct {
	Kind, Namespace, Name string
}

func (k Key) String() string {
	switch {
	case k.Name == "":
		return k.Kind
	case k.Namespace == "":
		return k.Kind + " " + k.Name
	default:
		return k.Kind + " " + k.Namespace + "/" + k.Name
	}
}

// uid derives a UID in the usual format from the key alone.
func (k Key) uid() types.UID {
	sum := sha256.Sum256([]byte(k.Kind + "\x00" + k.Namespace + "\x00" + k.Name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

// OwnerKey returns the key of the object that a dependent refers to.
func OwnerKey(dependent metav1.Object, ref *metav1.OwnerReference) Key {
	if k, known := KindNamed(ref.Kind); known && !k.Namespaced {
		return Key{ref.Kind, "", ref.Name}
	}
	return Key{ref.Kind, dependent.GetNamespace(), ref.Name}
}

// Entry is an object and where it came from.
type Entry struct {
	Object   Object
	At       Place
	Exported bool   // a server stored it, so it has been through admission
	Live     bool   // it was read from a running cluster
	Unbound  bool   // it is a claim whose written status says so
	Replaces *Entry // the first earlier definition of the object, if there was one
	Held     bool   // it does not exist until a rollout creates it
	Refused  bool   // it is a pod that a server would not create
	Assumed  bool   // it is a namespace that objects are in, and that the input lacks
	// ClearsRollingUpdate tells that it is a StatefulSet that is written with rollingUpdate: null.
	ClearsRollingUpdate bool
	// After is a pod that must have started before a controller creates this one.
	After   *corev1.Pod
	created []*Entry // what controllers made for it
	// Makes tells what the pods that are made for a workload stand for.
	Makes Demand
}

// Demand is what a pod that is made from a template asks of a quota.
type Demand int

// The demands.
const (
	// Additional is that of a pod that a change adds.
	Additional Demand = iota
	// Counted is that of a pod that an export lacks, so that the quota's status may count it already.
	Counted
	// Passing is that of a CronJob's run, which has to fit, and then ends.
	Passing
	// NoDemand is that of a run that the CronJob would start without any change, at some other time.
	NoDemand
)

// Key identifies the object.
func (e *Entry) Key() Key {
	return Key{e.Object.GetObjectKind().GroupVersionKind().Kind, e.Object.GetNamespace(), e.Object.GetName()}
}

// Errorf returns an error that names the object and its place.
func (e *Entry) Errorf(format string, args ...any) error {
	return e.At.Errorf("%s: %w", e.Key(), fmt.Errorf(format, args...))
}

// Inventory holds one object for each key.
type Inventory struct {
	Entries     []*Entry // in input order, without those that controllers created
	ByKey       map[Key]*Entry
	setDefaults func(Object)
	serials     map[Key]int // names generated so far, by prefix
}

// New returns an empty inventory. It calls setDefaults on each object that is created in it.
func New(setDefaults func(Object)) *Inventory {
	return &Inventory{setDefaults: setDefaults, ByKey: map[Key]*Entry{}, serials: map[Key]int{}}
}

// Put adds an object. As with kubectl apply, a later definition of the same
// object takes the earlier one's place and keeps its UID. An exported one comes before any that is written.
func (inv *Inventory) Put(e *Entry, warn *Warnings) {
	earlier := inv.ByKey[e.Key()]
	if earlier != nil && e.Exported && !earlier.Exported {
		written := *earlier
		*earlier, e = *e, &written
	}
	if earlier != nil {
		e.Replaces = cmp.Or(earlier.Replaces, new(*earlier))
	}
	switch {
	case earlier == nil:
		inv.Entries = append(inv.Entries, e)
		if e.Object.GetName() != "" {
			inv.ByKey[e.Key()] = e
		}
	case earlier.Live:
		warn.Add("replace live "+e.Key().Kind, fmt.Sprintf("%s: %s replaces the one in the cluster", e.At, e.Key()))
		e.Object.SetUID(earlier.Object.GetUID())
		*earlier = *e
	case equality.Semantic.DeepEqual(earlier.Object, e.Object):
		warn.Add("repeat "+e.Key().Kind, fmt.Sprintf("%s: %s repeats the one at %s, and counts once", e.At, e.Key(), earlier.At))
	default:
		warn.Add("replace "+e.Key().String(), fmt.Sprintf("%s: %s replaces the one at %s", e.At, e.Key(), earlier.At))
		if e.Object.GetUID() == "" {
			e.Object.SetUID(earlier.Object.GetUID())
		}
		*earlier = *e
	}
}

// PutLive adds an object from a running cluster, unless it is there already.
func (inv *Inventory) PutLive(obj Object) {
	if k := KindOf(obj); k.GoType != nil {
		obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	}
	e := &Entry{Object: obj, Exported: true, Live: true}
	if inv.ByKey[e.Key()] == nil {
		inv.Entries = append(inv.Entries, e)
		inv.ByKey[e.Key()] = e
	}
}

// Create adds an object that a controller makes for parent.
func (inv *Inventory) Create(parent *Entry, obj Object) *Entry {
	e := inv.register(obj)
	e.At, e.Held = parent.At, parent.Held
	parent.created = append(parent.created, e)
	return e
}

// Hold is Create for a pod of a rollout. It may have the name of the pod that it replaces, but never the UID.
func (inv *Inventory) Hold(parent *Entry, pod *corev1.Pod) *Entry {
	e := inv.Create(parent, pod)
	e.Held = true
	pod.UID = Key{"NextPod", pod.Namespace, pod.Name}.uid()
	return e
}

func (inv *Inventory) register(obj Object) *Entry {
	obj.GetObjectKind().SetGroupVersionKind(KindOf(obj).GroupVersionKind)
	e := &Entry{Object: obj}
	if obj.GetName() == "" {
		obj.SetName(inv.freeName(e.Key(), obj.GetGenerateName()))
	}
	obj.SetUID(e.Key().uid())
	inv.setDefaults(obj)
	inv.ByKey[e.Key()] = e
	return e
}

// freeName returns prefix and a suffix that looks like the API server's random
// one, such that no object of id's kind and namespace has the name.
func (inv *Inventory) freeName(id Key, prefix string) string {
	const maxName, suffixLength = 63, 5
	prefix = prefix[:min(len(prefix), maxName-suffixLength)]
	counter := Key{id.Kind, id.Namespace, prefix}
	for {
		inv.serials[counter]++
		id.Name = prefix + ShortHash(prefix+strconv.Itoa(inv.serials[counter]), suffixLength)
		if inv.ByKey[id] == nil {
			return id.Name
		}
	}
}

// ShortHash returns up to 32 characters from the alphabet of generated names.
func ShortHash(text string, length int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	sum := sha256.Sum256([]byte(text))
	for i, b := range sum[:length] {
		sum[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(sum[:length])
}

// AssignIdentities gives every object a name and a UID of its own, and
// completes owner references that only name their owner.
func (inv *Inventory) AssignIdentities(warn *Warnings) {
	taken := map[types.UID]bool{}
	for _, e := range inv.Entries {
		if e.Object.GetName() == "" {
			e.Object.SetName(inv.freeName(e.Key(), e.Object.GetGenerateName()))
			inv.ByKey[e.Key()] = e
		}
		if taken[e.Object.GetUID()] {
			warn.About(e, "an earlier object has the same uid, so this one gets a new one")
			e.Object.SetUID("")
		}
		if e.Object.GetUID() == "" {
			e.Object.SetUID(e.Key().uid())
		}
		taken[e.Object.GetUID()] = true
	}
	for _, e := range inv.Entries {
		inv.resolveOwners(e.Object)
	}
}

func (inv *Inventory) resolveOwners(obj Object) {
	refs := obj.GetOwnerReferences()
	for i := range refs {
		ref := &refs[i]
		if k, known := KindNamed(ref.Kind); known && ref.APIVersion == "" {
			ref.APIVersion = k.GroupVersion().String()
		}
		id := OwnerKey(obj, ref)
		owner := inv.ByKey[id]
		if ref.UID == "" {
			ref.UID = id.uid()
			// No server wrote this reference, and a sole owner is meant as the controller.
			if len(refs) == 1 && ref.Controller == nil {
				ref.Controller = new(true)
			}
		}
		// An owner written by hand stands for the exported one of the same name.
		if owner != nil && (ref.UID == id.uid() || owner.Object.GetUID() == id.uid()) {
			ref.UID = owner.Object.GetUID()
		}
	}
}

// AddMissingNamespaces adds the namespaces that objects are in, since
// Namespace selectors match the label that each one has.
func (inv *Inventory) AddMissingNamespaces() {
	for _, e := range inv.Entries {
		if name := e.Object.GetNamespace(); name != "" && inv.ByKey[Key{"Namespace", "", name}] == nil {
			added := inv.register(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
			added.Assumed = true
			inv.Entries = append(inv.Entries, added)
		}
	}
}

// All returns every entry but the refused ones, each followed by those created for it.
func (inv *Inventory) All() []*Entry { return appendAll(nil, inv.Entries) }

// Created is like All, for what was created for one entry.
func (e *Entry) Created() []*Entry { return appendAll(nil, e.created) }

func appendAll(all, entries []*Entry) []*Entry {
	for _, e := range entries {
		if !e.Refused {
			all = appendAll(append(all, e), e.created)
		}
	}
	return all
}

// Lookup returns the named object of type T, or nil.
func Lookup[T Object](inv *Inventory, namespace, name string) T {
	var found T
	if e := inv.ByKey[Key{KindOf(found).Kind, namespace, name}]; e != nil {
		found, _ = e.Object.(T)
	}
	return found
}

// ObjectsOf returns the objects of type T that were read, in input order.
func ObjectsOf[T Object](inv *Inventory) []T {
	var found []T
	for _, e := range inv.Entries {
		if obj, ok := e.Object.(T); ok {
			found = append(found, obj)
		}
	}
	return found
}

package manifest

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// key identifies an object. The namespace is empty for cluster-wide kinds.
type key struct {
	kind, namespace, name string
}

func (k key) String() string {
	switch {
	case k.name == "":
		return k.kind
	case k.namespace == "":
		return k.kind + " " + k.name
	default:
		return k.kind + " " + k.namespace + "/" + k.name
	}
}

// uid derives a UID in the usual format from the key alone.
func (k key) uid() types.UID {
	sum := sha256.Sum256([]byte(k.kind + "\x00" + k.namespace + "\x00" + k.name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}

// ownerKey returns the key of the object that a dependent refers to.
func ownerKey(dependent metav1.Object, ref *metav1.OwnerReference) key {
	if k, known := kindNamed(ref.Kind); known && !k.namespaced {
		return key{ref.Kind, "", ref.Name}
	}
	return key{ref.Kind, dependent.GetNamespace(), ref.Name}
}

// entry is an object and where it came from.
type entry struct {
	object   object
	at       place
	exported bool     // a server stored it, so it has been through admission
	live     bool     // it was read from a running cluster
	unbound  bool     // it is a claim whose written status says so
	created  []*entry // what controllers made for it
}

func (e *entry) key() key {
	return key{e.object.GetObjectKind().GroupVersionKind().Kind, e.object.GetNamespace(), e.object.GetName()}
}

func (e *entry) errorf(format string, args ...any) error {
	return e.at.errorf("%s: %w", e.key(), fmt.Errorf(format, args...))
}

// inventory holds one object for each key.
type inventory struct {
	entries []*entry // in input order, without those that controllers created
	byKey   map[key]*entry
	serials map[key]int // names generated so far, by prefix
}

func newInventory() *inventory {
	return &inventory{byKey: map[key]*entry{}, serials: map[key]int{}}
}

// put adds an object. As with kubectl apply, a later definition of the same
// object takes the earlier one's place and keeps its UID.
func (inv *inventory) put(e *entry, warn *warnings) {
	earlier := inv.byKey[e.key()]
	switch {
	case earlier == nil:
		inv.entries = append(inv.entries, e)
		if e.object.GetName() != "" {
			inv.byKey[e.key()] = e
		}
	case earlier.live:
		warn.add("replace live "+e.key().kind, fmt.Sprintf("%s: %s replaces the one in the cluster", e.at, e.key()))
		e.object.SetUID(earlier.object.GetUID())
		*earlier = *e
	case equality.Semantic.DeepEqual(earlier.object, e.object):
		warn.add("repeat "+e.key().kind, fmt.Sprintf("%s: %s repeats the one at %s, and counts once", e.at, e.key(), earlier.at))
	default:
		warn.add("replace "+e.key().String(), fmt.Sprintf("%s: %s replaces the one at %s", e.at, e.key(), earlier.at))
		if e.object.GetUID() == "" {
			e.object.SetUID(earlier.object.GetUID())
		}
		*earlier = *e
	}
}

// putLive adds an object from a running cluster, unless it is there already.
func (inv *inventory) putLive(obj object) {
	if k := kindOf(obj); k.goType != nil {
		obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	}
	if e := (&entry{object: obj, exported: true, live: true}); inv.byKey[e.key()] == nil {
		inv.entries, inv.byKey[e.key()] = append(inv.entries, e), e
	}
}

// create adds an object that a controller makes for parent.
func (inv *inventory) create(parent *entry, obj object) *entry {
	e := inv.register(obj)
	e.at = parent.at
	parent.created = append(parent.created, e)
	return e
}

func (inv *inventory) register(obj object) *entry {
	obj.GetObjectKind().SetGroupVersionKind(kindOf(obj).GroupVersionKind)
	e := &entry{object: obj}
	if obj.GetName() == "" {
		obj.SetName(inv.freeName(e.key(), obj.GetGenerateName()))
	}
	obj.SetUID(e.key().uid())
	setDefaults(obj)
	inv.byKey[e.key()] = e
	return e
}

// freeName returns prefix and a suffix that looks like the API server's random
// one, such that no object of id's kind and namespace has the name.
func (inv *inventory) freeName(id key, prefix string) string {
	const maxName, suffixLength = 63, 5
	prefix = prefix[:min(len(prefix), maxName-suffixLength)]
	counter := key{id.kind, id.namespace, prefix}
	for {
		inv.serials[counter]++
		id.name = prefix + shortHash(prefix+strconv.Itoa(inv.serials[counter]), suffixLength)
		if inv.byKey[id] == nil {
			return id.name
		}
	}
}

// shortHash returns up to 32 characters from the alphabet of generated names.
func shortHash(text string, length int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	sum := sha256.Sum256([]byte(text))
	for i, b := range sum[:length] {
		sum[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(sum[:length])
}

// assignIdentities gives every object a name and a UID of its own, and
// completes owner references that only name their owner.
func (inv *inventory) assignIdentities(warn *warnings) {
	taken := map[types.UID]bool{}
	for _, e := range inv.entries {
		if e.object.GetName() == "" {
			e.object.SetName(inv.freeName(e.key(), e.object.GetGenerateName()))
			inv.byKey[e.key()] = e
		}
		if taken[e.object.GetUID()] {
			warn.about(e, "an earlier object has the same uid, so this one gets a new one")
			e.object.SetUID("")
		}
		if e.object.GetUID() == "" {
			e.object.SetUID(e.key().uid())
		}
		taken[e.object.GetUID()] = true
	}
	for _, e := range inv.entries {
		inv.resolveOwners(e.object)
	}
}

func (inv *inventory) resolveOwners(obj object) {
	refs := obj.GetOwnerReferences()
	for i := range refs {
		ref := &refs[i]
		if k, known := kindNamed(ref.Kind); known && ref.APIVersion == "" {
			ref.APIVersion = k.GroupVersion().String()
		}
		id := ownerKey(obj, ref)
		owner := inv.byKey[id]
		if ref.UID == "" {
			ref.UID = id.uid()
			// No server wrote this reference, and a sole owner is meant as the controller.
			if len(refs) == 1 && ref.Controller == nil {
				ref.Controller = new(true)
			}
		}
		// An owner written by hand stands for the exported one of the same name.
		if owner != nil && (ref.UID == id.uid() || owner.object.GetUID() == id.uid()) {
			ref.UID = owner.object.GetUID()
		}
	}
}

// addMissingNamespaces adds the namespaces that objects are in, since
// namespace selectors match the label that each one has.
func (inv *inventory) addMissingNamespaces() {
	for _, e := range inv.entries {
		if name := e.object.GetNamespace(); name != "" && inv.byKey[key{"Namespace", "", name}] == nil {
			inv.entries = append(inv.entries, inv.register(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
	}
}

// all returns every entry, each followed by those created for it.
func (inv *inventory) all() []*entry {
	var all []*entry
	var visit func([]*entry)
	visit = func(entries []*entry) {
		for _, e := range entries {
			all = append(all, e)
			visit(e.created)
		}
	}
	visit(inv.entries)
	return all
}

// lookup returns the named object of type T, or nil.
func lookup[T object](inv *inventory, namespace, name string) T {
	var found T
	if e := inv.byKey[key{kindOf(found).Kind, namespace, name}]; e != nil {
		found, _ = e.object.(T)
	}
	return found
}

// objectsOf returns the objects of type T that were read, in input order.
func objectsOf[T object](inv *inventory) []T {
	var found []T
	for _, e := range inv.entries {
		if obj, ok := e.object.(T); ok {
			found = append(found, obj)
		}
	}
	return found
}

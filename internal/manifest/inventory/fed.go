package inventory

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Unskip takes back one call of Skip, for an object that a feed turns out to read.
func (w *Warnings) Unskip(kind string) {
	w.skipped[kind]--
	if w.skipped[kind] <= 0 {
		delete(w.skipped, kind)
	}
}

// Skipped returns the line of Lines that counts the skipped objects, or "".
func (w *Warnings) Skipped() string {
	if len(w.skipped) == 0 {
		return ""
	}
	lines := w.Lines()
	return lines[len(lines)-1]
}

// LinkFedOwners is AssignIdentities for the objects that feeds read. It gives each of fed a UID,
// and completes the references to them, both their own and those of objects.
// Of two in fed with one name, the later counts.
func LinkFedOwners(fed []*unstructured.Unstructured, objects []runtime.Object) {
	if len(fed) == 0 {
		return
	}
	owners := fedOwners{}
	for _, object := range fed {
		id := Key{object.GetKind(), object.GetNamespace(), object.GetName()}
		written := object.GetUID() == "" && object.GetCreationTimestamp().Time.IsZero()
		if written {
			object.SetUID(Key{object.GroupVersionKind().GroupKind().String(), id.Namespace, id.Name}.uid())
		}
		owners[id] = fedOwner{object, written}
	}
	for _, object := range objects {
		owners.link(object.(metav1.Object))
	}
	for _, object := range fed {
		owners.link(object)
	}
}

type fedOwners map[Key]fedOwner

type fedOwner struct {
	object  *unstructured.Unstructured
	written bool // by hand, so it stands for any exported owner of its name
}

func (owners fedOwners) link(dependent metav1.Object) {
	refs := dependent.GetOwnerReferences()
	for i := range refs {
		ref := &refs[i]
		id := OwnerKey(dependent, ref)
		if ref.UID == "" {
			ref.UID = id.uid()
			if len(refs) == 1 && ref.Controller == nil {
				ref.Controller = new(true)
			}
		}
		owner := cmp.Or(owners[id], owners[Key{Kind: ref.Kind, Name: ref.Name}])
		if owner.object == nil || !owner.written && ref.UID != id.uid() {
			continue
		}
		ref.APIVersion = cmp.Or(ref.APIVersion, owner.object.GetAPIVersion())
		if schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group == owner.object.GroupVersionKind().Group {
			ref.UID = owner.object.GetUID()
		}
	}
	dependent.SetOwnerReferences(refs)
}

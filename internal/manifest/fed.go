package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// unused keeps the objects of kinds that scheduling does not use. Which of them a feed reads
// is known only once the policies are, and those may come from the same files.
type unused struct {
	objects    []unusedObject
	namespaced map[schema.GroupKind]bool // as the input's CustomResourceDefinitions say
	namespace  string                    // for objects that name none
	warnings   *inventory.Warnings
}

type unusedObject struct {
	at    inventory.Place
	kind  schema.GroupVersionKind
	label string // under which it is counted as skipped
	text  []byte
}

// skipUnused counts an object as skipped, under a label, and holds on to it in case a feed reads it.
func (r *reader) skipUnused(at inventory.Place, t objectType, label string, text []byte) {
	r.warnings.Skip(label)
	kind := schema.FromAPIVersionAndKind(t.apiVersion, t.kind)
	if kind.Group == "" && kind.Kind == "Secret" {
		return
	}
	if kind.Kind == "CustomResourceDefinition" {
		r.unused.noteScope(text)
	}
	r.unused.keep(at, kind, label, text)
}

func (u *unused) keep(at inventory.Place, kind schema.GroupVersionKind, label string, text []byte) {
	u.objects = append(u.objects, unusedObject{at: at, kind: kind, label: label, text: bytes.Clone(text)})
}

func (u *unused) noteScope(definition []byte) {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        struct{ Kind string }
		}
	}
	if json.Unmarshal(definition, &crd) != nil {
		return
	}
	if u.namespaced == nil {
		u.namespaced = map[schema.GroupKind]bool{}
	}
	u.namespaced[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd.Spec.Scope == "Namespaced"
}

// Skipped returns the one of Warnings that counts the objects of unused kinds, or "".
func (r *Result) Skipped() string { return r.unused.warnings.Skipped() }

// UnusedKinds returns the kinds of the objects that Take has left.
func (r *Result) UnusedKinds() []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, object := range r.unused.objects {
		if !slices.Contains(kinds, object.kind) {
			kinds = append(kinds, object.kind)
		}
	}
	return kinds
}

// DefinedKinds returns the kinds whose CustomResourceDefinitions were read.
func (r *Result) DefinedKinds() map[schema.GroupKind]bool {
	defined := map[schema.GroupKind]bool{}
	for kind := range r.unused.namespaced {
		defined[kind] = true
	}
	return defined
}

// Take returns the objects of a kind that scheduling does not use, for a feed, and takes them out of Warnings.
// A second call returns none. namespaced tells that the caller knows the kind to be so.
func (r *Result) Take(kind schema.GroupVersionKind, namespaced bool) ([]*unstructured.Unstructured, error) {
	u := &r.unused
	var taken []*unstructured.Unstructured
	var left []unusedObject
	for _, raw := range u.objects {
		if raw.kind != kind && raw.kind != (schema.GroupVersionKind{Kind: kind.Kind}) { // the apiVersion may be left out
			left = append(left, raw)
			continue
		}
		raw.kind = kind
		object, err := raw.decode()
		if err != nil {
			return nil, errors.New(textfile.Printable(err.Error()))
		}
		u.warnings.Unskip(raw.label)
		namespaced = namespaced || object.GetNamespace() != ""
		taken = append(taken, object)
	}
	u.objects = left
	r.Warnings = u.warnings.Lines()

	// Without its definition, a kind is taken to have the scope of a built-in one of its name, as PodGroup does.
	builtin, _ := inventory.KindNamed(kind.Kind)
	namespaced = namespaced || builtin.Namespaced || inventory.CustomKinds[kind.Kind].Group == kind.Group && kind.Group != ""
	if defined, known := u.namespaced[kind.GroupKind()]; known {
		namespaced = defined
	}
	for _, object := range taken {
		namespace := metav1.NamespaceNone
		if namespaced {
			namespace = cmp.Or(object.GetNamespace(), u.namespace, metav1.NamespaceDefault)
		}
		object.SetNamespace(namespace)
	}
	return taken, nil
}

func (o unusedObject) decode() (*unstructured.Unstructured, error) {
	var checked metav1.PartialObjectMetadata
	object := &unstructured.Unstructured{}
	err := cmp.Or(utiljson.Unmarshal(o.text, &checked), utiljson.Unmarshal(o.text, &object.Object))
	if err != nil {
		return nil, o.at.Errorf("%s: %w", o.kind.Kind, err)
	}
	if checked.Name == "" {
		return nil, o.at.Errorf("the %s has no metadata.name", o.kind.Kind)
	}
	object.SetGroupVersionKind(o.kind)
	return object, nil
}

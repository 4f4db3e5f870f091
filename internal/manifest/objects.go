package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var kindSyntax = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)

// typeHint is the type that a list such as PodList gives to its items.
type typeHint struct {
	apiVersion, kind string
}

func looksLikeObject(v *value) bool {
	if v.shape == listShape {
		return len(v.children) > 0 && looksLikeObject(v.children[0])
	}
	return v.member("kind") != nil || v.member("metadata") != nil || v.member("items") != nil
}

// readObject adds an object, or every item of a list, to the inventory.
func (r *reader) readObject(at place, v *value, hint typeHint) error {
	at = at.onLine(v.line)
	if v.shape == listShape {
		return r.readItems(at, v, hint)
	}
	if v.shape != mappingShape {
		return at.errorf("want a Kubernetes object, found %s", v)
	}
	if err := checkSingleObject(at, v); err != nil {
		return err
	}
	apiVersion := cmp.Or(v.memberText("apiVersion"), hint.apiVersion)
	name := cmp.Or(v.memberText("kind"), hint.kind)
	if name == "" {
		return at.errorf("the object has no kind")
	}
	if !kindSyntax.MatchString(name) {
		return at.errorf("%.60q is not a kind; a kind is one word of ASCII letters and digits", name)
	}
	if itemKind, isList := strings.CutSuffix(name, "List"); isList {
		if _, known := kindNamed(itemKind); known || itemKind == "" || v.member("items") != nil {
			return r.readList(at, v, typeHint{apiVersion, itemKind})
		}
	}
	return r.readTyped(at, v, apiVersion, name)
}

func (r *reader) readTyped(at place, v *value, apiVersion, name string) error {
	k, known := kindNamed(name)
	wantVersion := k.GroupVersion().String()
	switch {
	case !known:
		r.warnings.skipped[name]++
	case !k.isMeantBy(apiVersion):
		r.warnings.skipped[fmt.Sprintf("%s (%s)", name, apiVersion)]++
	case name != k.Kind:
		return at.errorf("unknown kind %q; did you mean %q?", name, k.Kind)
	case apiVersion == "" || apiVersion == wantVersion:
		return r.decodeObject(at, v, k)
	case k.Group == resourcev1.GroupName:
		// Servers still export the beta versions, whose fields differ.
		r.warnings.add(apiVersion+name, fmt.Sprintf("%s: skipped: %s is read as %s only, not %s", at, name, wantVersion, apiVersion))
	default:
		return at.errorf("%s needs apiVersion %s, not %q", name, wantVersion, apiVersion)
	}
	return nil
}

// checkSingleObject catches files joined without a separator, where taking the
// last value of each key would lose every object but one.
func checkSingleObject(at place, v *value) error {
	seen := make(map[string]bool, len(v.children))
	for _, child := range v.children {
		if seen[child.key] {
			return at.onLine(child.line).errorf("%q appears twice; is a --- line missing between two objects?", child.key)
		}
		seen[child.key] = true
	}
	return nil
}

func (r *reader) readList(at place, list *value, hint typeHint) error {
	if hint.kind == "" {
		hint.apiVersion = "" // a plain List says nothing about its items
	}
	switch items := list.member("items"); {
	case items == nil:
		r.warnings.add("no items", at.String()+`: the list has no "items" field`)
		return nil
	case items.shape == nullShape:
		return nil
	case items.shape != listShape:
		return at.onLine(items.line).errorf("items: want a list, found %s", items)
	default:
		return r.readItems(at, items, hint)
	}
}

func (r *reader) readItems(at place, items *value, hint typeHint) error {
	for i, item := range items.children {
		if err := r.readObject(at, item, hint); err != nil {
			return err
		}
		items.children[i] = nil // a large export need not be in memory twice
	}
	return nil
}

func (r *reader) decodeObject(at place, v *value, k kind) error {
	metadata := v.member("metadata")
	id := key{kind: k.Kind, name: cmp.Or(metadata.memberText("name"), metadata.memberText("generateName"))}
	if k.namespaced {
		id.namespace = cmp.Or(metadata.memberText("namespace"), metav1.NamespaceDefault)
	}
	obj := k.newObject()
	d := decoder{at: at, kind: k.Kind, subject: id.String(), warnings: r.warnings}
	if err := d.decode(v, reflect.ValueOf(obj).Elem()); err != nil {
		return err
	}
	if id.name == "" {
		return at.errorf("the %s has no metadata.name", k.Kind)
	}
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	obj.SetNamespace(id.namespace)
	obj.SetManagedFields(nil)
	exported := obj.GetResourceVersion() != "" || (obj.GetUID() != "" && !obj.GetCreationTimestamp().Time.IsZero())
	r.inventory.put(&entry{object: obj, at: at, exported: exported}, r.warnings)
	return nil
}

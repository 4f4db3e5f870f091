package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

var kindSyntax = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)

const podGroupKind = "PodGroup"

// objectType is an object's apiVersion and kind as they were written.
type objectType struct {
	apiVersion, kind string
}

// note takes a member of the object, if it is one of the two.
func (t *objectType) note(key string, value []byte) {
	var field *string
	switch key {
	case "apiVersion":
		field = &t.apiVersion
	case "kind":
		field = &t.kind
	default:
		return
	}
	if json.Unmarshal(value, field) != nil {
		*field = string(value) // no text, so it is reported as no version or kind
	}
}

// typeOf reads only as much of an object as it takes to find its type, which usually comes first.
func typeOf(object []byte) objectType {
	var t objectType
	decoder := newDecoder(bytes.NewReader(object))
	if start, _ := decoder.ReadToken(); start.Kind() != jsontext.KindBeginObject {
		return t
	}
	for t.apiVersion == "" || t.kind == "" {
		token, _ := decoder.ReadToken()
		if token.Kind() != jsontext.KindString {
			break
		}
		key := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			break
		}
		t.note(key, value)
	}
	return t
}

// readObject reads what should be an object, from valid JSON. It may be a list again.
func (r *reader) readObject(from origin, text []byte) error {
	t := typeOf(text)
	switch {
	case text[0] == '[', strings.HasSuffix(t.kind, "List"), text[0] == '{' && t.kind == "" && from.mayBeOther:
		return r.readDocument(from, text)
	case text[0] == '{':
		return r.readSingle(from, t, text)
	case from.mayBeOther:
		return r.skipOther(from)
	}
	scalar, _ := parseValue(text)
	return from.at.Errorf("want a Kubernetes object, found %s", yamljson.Describe(scalar))
}

// readSingle reads an object that is no list, if scheduling uses its kind.
func (r *reader) readSingle(from origin, written objectType, text []byte) error {
	at := from.at
	apiVersion := cmp.Or(written.apiVersion, from.implied.apiVersion)
	name := cmp.Or(written.kind, from.implied.kind)
	k, known := inventory.KindNamed(name)
	wantVersion := k.GroupVersion().String()
	switch {
	case name == "":
		return at.Errorf("the object has no kind")
	case !kindSyntax.MatchString(name):
		return at.Errorf("%.60q is not a kind; a kind is one word of ASCII letters and digits", name)
	case !known && inventory.CustomKinds[name].GoType != nil && apiVersion == inventory.CustomKinds[name].GroupVersion().String():
		k = inventory.CustomKinds[name]
		r.unused.keep(at, k.GroupVersionKind, "", text)
		return r.add(at, k, text)
	case !known:
		r.skipUnused(at, objectType{apiVersion, name}, name, text)
		r.noteTemplates(at, name, text)
	case !k.IsMeantBy(apiVersion):
		r.skipUnused(at, objectType{apiVersion, name}, fmt.Sprintf("%s (%s)", name, apiVersion), text)
		r.noteTemplates(at, name, text)
	case name != k.Kind:
		return at.Errorf("unknown kind %q; did you mean %q?", name, k.Kind)
	case apiVersion == "" || apiVersion == wantVersion:
		return r.add(at, k, text)
	case k.Kind == podGroupKind && apiVersion == schedulingv1alpha3.SchemeGroupVersion.String():
		return r.add(at, k, text) // it has the same fields
	case k.Group == resourcev1.GroupName, k.Kind == podGroupKind:
		// Servers still export earlier versions, whose fields differ.
		warning := fmt.Sprintf("%s: skipped: %s is read as %s only, not %s", at, name, wantVersion, apiVersion)
		r.warnings.LeaveOut(inventory.UnreadVersion, apiVersion+name, warning)
	default:
		return at.Errorf("%s needs apiVersion %s, not %q", name, wantVersion, apiVersion)
	}
	return nil
}

func (r *reader) add(at inventory.Place, k inventory.Kind, text []byte) error {
	if len(r.inventory.Entries) >= MaxObjects {
		return at.Errorf("the input has more than the limit of %d objects", MaxObjects)
	}
	obj, err := r.decode(at, k, text)
	if err != nil {
		return err
	}
	id := keyOf(k, cmp.Or(obj.GetNamespace(), r.namespace), cmp.Or(obj.GetName(), obj.GetGenerateName()))
	if id.Name == "" {
		return at.Errorf("the %s has no metadata.name", k.Kind)
	}
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	obj.SetNamespace(id.Namespace)
	obj.SetManagedFields(nil)
	exported := obj.GetResourceVersion() != "" || (obj.GetUID() != "" && !obj.GetCreationTimestamp().Time.IsZero())
	if pod, ok := obj.(*corev1.Pod); ok && exported {
		apiserver.SetDefaults(pod) // this writes to the maps, so it comes before they are shared
		if r.slim != nil && pod.Spec.NodeName != "" {
			r.slim(pod)
		}
		r.shared.share(pod)
	}
	e := &inventory.Entry{Object: obj, At: at, Exported: exported}
	e.ClearsRollingUpdate = k.Kind == "StatefulSet" && !exported && clearsRollingUpdate(text)
	r.inventory.Put(e, r.warnings)
	return nil
}

// clearsRollingUpdate tells a null from an absent field, which decoding a StatefulSet does not.
func clearsRollingUpdate(text []byte) bool {
	var set struct {
		Spec struct {
			UpdateStrategy struct{ RollingUpdate json.RawMessage }
		}
	}
	return json.Unmarshal(text, &set) == nil && string(set.Spec.UpdateStrategy.RollingUpdate) == "null"
}

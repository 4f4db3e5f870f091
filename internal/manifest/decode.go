package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	kjson "sigs.k8s.io/json"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// strictDecoder decodes into the object that it is given, since its scheme knows no types.
var strictDecoder = jsonserializer.NewSerializerWithOptions(
	typeKnown{}, runtime.NewScheme(), runtime.NewScheme(), jsonserializer.SerializerOptions{Strict: true})

// typeKnown saves the decoder a pass over the text to find the type.
type typeKnown struct{}

func (typeKnown) Interpret([]byte) (*schema.GroupVersionKind, error) {
	return &schema.GroupVersionKind{}, nil
}

// decodeFlawless is quicker than strictDecoder and at least as strict, but stops at the first slip.
func decodeFlawless(k inventory.Kind, text []byte) (obj inventory.Object, ok bool) {
	obj = k.NewObject()
	return obj, jsonv2.Unmarshal(text, obj, jsonv2.RejectUnknownMembers(true)) == nil
}

// decodeStrictly returns the object, and its fields that are unknown or repeated.
func decodeStrictly(k inventory.Kind, text []byte) (obj inventory.Object, slips []error, err error) {
	if obj, ok := decodeFlawless(k, text); ok {
		return obj, nil, nil
	}
	obj = k.NewObject()
	_, _, err = strictDecoder.Decode(text, nil, obj)
	if strictErr, ok := runtime.AsStrictDecodingError(err); ok {
		return obj, strictErr.Errors(), nil
	}
	return obj, nil, err
}

// decode returns the object that text holds, and warns of its unknown and repeated fields.
// The decoder's own errors do not say which field is at fault, so for those it calls normalize.
func (r *reader) decode(at inventory.Place, k inventory.Kind, text []byte) (inventory.Object, error) {
	if !hasOddQuantity(text) {
		obj, slips, err := decodeStrictly(k, text)
		if err == nil && !slices.ContainsFunc(slips, isRepeat) {
			r.warnOfUnknownFields(at, k, obj, slips)
			return obj, nil
		}
	}
	tree, repeats := parseValue(text)
	id := keyOf(k, cmp.Or(textAt(tree, "metadata", "namespace"), r.namespace), textAt(tree, "metadata", "name"))
	for _, path := range repeats {
		if !strings.Contains(path, ".") {
			return nil, repeatedAtTop(at, path)
		}
		const repeated = "is set more than once, and the last value counts"
		r.warnings.Add(k.Kind+path[strings.LastIndex(path, "."):]+repeated, fmt.Sprintf("%s: %s: %s %s", at, id, path, repeated))
	}
	tree, err := normalize(tree, k.GoType, nil)
	if err != nil {
		return nil, at.Errorf("%s: %w", id, err)
	}
	text, _ = json.Marshal(tree) // it was parsed from JSON
	obj, slips, err := decodeStrictly(k, text)
	if err != nil {
		return nil, at.Errorf("%s: %w", id, err)
	}
	r.warnOfUnknownFields(at, k, obj, slips)
	return obj, nil
}

func isRepeat(slip error) bool {
	return strings.HasPrefix(slip.Error(), "duplicate field")
}

func pathOf(slip error) string {
	var field kjson.FieldError
	if errors.As(slip, &field) {
		return field.FieldPath()
	}
	return slip.Error()
}

func keyOf(k inventory.Kind, namespace, name string) inventory.Key {
	id := inventory.Key{Kind: k.Kind, Name: name}
	if k.Namespaced {
		id.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	}
	return id
}

func (r *reader) warnOfUnknownFields(at inventory.Place, k inventory.Kind, obj inventory.Object, slips []error) {
	for _, slip := range slips {
		// Of a custom resource, only the templates are declared whole.
		if inventory.IsCustom(obj) && !strings.Contains(strings.ToLower(pathOf(slip)), "template.spec.") {
			continue
		}
		parent, name, known := splitAtUnknown(k.GoType, pathOf(slip))
		text := fmt.Sprintf("unknown field %q is ignored", name)
		topic := k.Kind + text
		if !r.warnings.Has(topic) {
			if closest := textfile.Closest(name, slices.Sorted(maps.Keys(known))); closest != "" {
				text += fmt.Sprintf("; did you mean %q?", closest)
			}
		}
		if parent != "" {
			text = parent + ": " + text
		}
		id := keyOf(k, obj.GetNamespace(), cmp.Or(obj.GetName(), obj.GetGenerateName()))
		r.warnings.Add(topic, fmt.Sprintf("%s: %s: %s", at, id, text))
	}
}

// splitAtUnknown follows a path such as spec.containers[0].imag for as long as t has its
// fields. It returns that part, the rest, and the fields that the rest could have named.
func splitAtUnknown(t reflect.Type, path string) (parent, rest string, known map[string]reflect.Type) {
	steps := strings.Split(path, ".")
	for i, step := range steps {
		known = fieldsOf(t)
		name, _, _ := strings.Cut(step, "[")
		t = known[name]
		if t == nil || i == len(steps)-1 {
			return strings.Join(steps[:i], "."), strings.Join(steps[i:], "."), known
		}
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
	}
	return "", path, nil
}

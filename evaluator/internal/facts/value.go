package facts

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Value is a read-only view of a Go value in its JSON form. It copies nothing,
// so both policy languages can read a large object at the cost of what they touch.
// Calling an accessor that does not suit the Kind panics, unless it says otherwise.
type Value struct {
	t *Type
	v reflect.Value
}

// Value views the whole input.
func (in *Input) Value() Value { return Value{Schema, reflect.ValueOf(in).Elem()} }

// Free views a free-form value, such as params or data. It must be built from
// nil, bool, int64, float64, string, []any and map[string]any. Data may also hold results of Number.
func Free(x any) Value {
	var kind Kind
	switch x.(type) {
	case bool:
		kind = Bool
	case int64:
		kind = Int
	case float64:
		kind = Float
	case string:
		kind = String
	case []any:
		kind = List
	case map[string]any:
		kind = Map
	case json.Number:
		return ofNumber(x)
	default:
		return Value{t: nullType}
	}
	return Value{freeTypes[kind], reflect.ValueOf(x)}
}

// Zero returns what an absent field of this type reads as in CEL.
func (t *Type) Zero() Value {
	if t.text != nil {
		return Free("")
	}
	return view(t, reflect.Zero(t.goType))
}

func view(t *Type, v reflect.Value) Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return t.Zero()
		}
		v = v.Elem()
	}
	if t.Kind != Any {
		return Value{t, v}
	}
	x := v.Interface()
	if either, ok := x.(intstr.IntOrString); ok {
		if either.Type == intstr.String {
			return Free(either.StrVal)
		}
		return Free(int64(either.IntVal))
	}
	return Free(x)
}

// Type returns the value's own type, which is never Any.
func (v Value) Type() *Type { return v.t }

// Kind is short for Type().Kind.
func (v Value) Kind() Kind { return v.t.Kind }

// Bool returns a Bool's value.
func (v Value) Bool() bool { return v.v.Bool() }

// Int returns an Int's value.
func (v Value) Int() int64 {
	if v.t.spelled {
		return int64(v.parseFloat())
	}
	return v.v.Int()
}

// Float returns a Float's value.
func (v Value) Float() float64 {
	if v.t.spelled {
		return v.parseFloat()
	}
	return v.v.Float()
}

// Text returns a String's value.
func (v Value) Text() string {
	if v.t.text != nil {
		return v.t.text(v.v)
	}
	return v.v.String()
}

// Len returns the size of a List or Map.
func (v Value) Len() int { return v.v.Len() }

// Index returns an element of a List.
func (v Value) Index(i int) Value { return view(v.t.Elem, v.v.Index(i)) }

// Field returns a member of an Object, and whether it is present. An absent one
// is its type's zero value. f must belong to v's type.
func (v Value) Field(f *Field) (Value, bool) {
	member := v.v.FieldByIndex(f.index)
	switch member.Kind() {
	case reflect.Slice, reflect.Map:
		return Value{f.Type, member}, !f.Optional || member.Len() > 0
	case reflect.Pointer:
		return view(f.Type, member), !member.IsNil()
	}
	if f.Optional && member.IsZero() {
		return f.Type.Zero(), false
	}
	return view(f.Type, member), true
}

// Get returns the member of an Object or the entry of a Map, and whether it is
// present. Other kinds have no members.
func (v Value) Get(name string) (Value, bool) {
	switch v.t.Kind {
	case Object:
		if f := v.t.byName[name]; f != nil {
			return v.Field(f)
		}
	case Map:
		if m, ok := v.v.Interface().(map[string]any); ok {
			entry, found := m[name]
			return Free(entry), found
		}
		if entry := v.v.MapIndex(reflect.ValueOf(name).Convert(v.t.goType.Key())); entry.IsValid() {
			return view(v.t.Elem, entry), true
		}
	}
	return Value{t: nullType}, false
}

// Keys returns the sorted keys of a Map, or the present members of an Object.
func (v Value) Keys() []string {
	var keys []string
	if v.t.Kind == Object {
		for _, f := range v.t.Fields {
			if _, ok := v.Field(f); ok {
				keys = append(keys, f.Name)
			}
		}
		return keys
	}
	switch m := v.v.Interface().(type) {
	case map[string]string:
		return sortedKeys(m)
	case map[string]int64:
		return sortedKeys(m)
	case map[string]any:
		return sortedKeys(m)
	}
	for _, key := range v.v.MapKeys() {
		keys = append(keys, key.String())
	}
	slices.Sort(keys)
	return keys
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// Raw returns the Go value behind a Map or List, so that a caller can take a
// short cut for common types such as map[string]string and Amounts.
func (v Value) Raw() any { return v.v.Interface() }

// Plain copies the value into the types that Free accepts.
func (v Value) Plain() any {
	switch v.t.Kind {
	case Bool:
		return v.Bool()
	case Int:
		return v.Int()
	case Float:
		return v.Float()
	case String:
		return v.Text()
	case List:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = v.Index(i).Plain()
		}
		return items
	case Map, Object:
		members := map[string]any{}
		for _, key := range v.Keys() {
			member, _ := v.Get(key)
			members[key] = member.Plain()
		}
		return members
	}
	return nil
}

// Of views a value whose type occurs in the input, such as a *corev1.Node.
func Of[T any](x *T) Value { return view(types[reflect.TypeFor[T]()], reflect.ValueOf(x)) }

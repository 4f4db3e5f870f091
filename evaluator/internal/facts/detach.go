package facts

import "reflect"

// Detach returns a view of a map or list that stays as it is when the Input is filled for another node.
func (v Value) Detach() Value {
	if kind := v.v.Kind(); kind == reflect.Map || kind == reflect.Slice {
		return Value{v.t, reflect.ValueOf(v.v.Interface())}
	}
	return v
}

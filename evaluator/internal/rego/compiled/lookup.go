package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

func walk(args []value.Value) (value.Value, bool) { return args[0].Walk(args[1:]) }

// walkData is walk for a reference into data files. There OPA may take the number 2 for the key "2", or the
// string "2" for an index, depending on what it has read before. Such a case is left to it.
func walkData(args []value.Value) (value.Value, bool) {
	reached := args[0]
	for _, key := range args[1:] {
		ambiguous := reached.Kind() == value.Array && key.Kind() == value.String
		if reached.Kind() == value.Object && (key.IsNumber() || key.Kind() == value.Big) {
			spelled, _ := reached.Get(value.OfString(key.Term().String()))
			ambiguous = spelled.Defined()
		}
		next, ok := reached.Get(key)
		if ambiguous || !ok {
			return value.Value{}, false
		}
		reached = next
	}
	return reached, true
}

// descend takes the steps of a path that are the same on all rows. It returns the value that it reached,
// which may be undefined, and the keys that are left.
func descend(base value.Value, keys []value.Value) (reached value.Value, rest []value.Value, ok bool) {
	for len(keys) > 0 && base.Defined() && base.Kind() != value.Varying && !keys[0].Varies() {
		if base.Kind() == value.Set && base.Varies() {
			break
		}
		if base, ok = base.Get(keys[0]); !ok {
			return base, nil, false
		}
		keys = keys[1:]
	}
	return base, keys, true
}

// lookUp returns args[0][args[1]]..., and the rows on which that is defined.
func (calc *calculator) lookUp(lookup *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows) {
	varying := slices.IndexFunc(args, value.Value.Varies)
	if calc.batch == nil || varying < 0 || lookup == dataLookup && varying == 0 {
		return calc.apply(lookup, args, rows)
	}
	if lookup == dataLookup && varying == 1 {
		return calc.lookUpByRow(lookup, args[0], args[1:], rows)
	}
	if lookup == dataLookup { // pods whose keys lead to equal data then share a term
		reached, defined := calc.apply(lookup, args[:varying], rows)
		if len(defined) == 0 {
			return reached, nil
		}
		return calc.lookUpByRow(lookup, reached, args[varying:], rows)
	}
	reached, rest, ok := descend(args[0], args[1:])
	switch {
	case !ok:
		calc.guard.fail(rows)
		return reached, nil
	case !reached.Defined():
		return reached, nil
	case len(rest) == 0:
		return reached, rows
	case len(rest) == 1 && reached.Kind() == value.Set && !reached.Varies() && rest[0].IsCollection():
		if found, ok := calc.whereAmongAlike(rest[0], reached, rows); ok {
			return rest[0], found
		}
	}
	return calc.lookUpByRow(lookup, reached, rest, rows)
}

// lookUpByRow takes the steps of a path from the first that differs by row.
func (calc *calculator) lookUpByRow(lookup *builtin, base value.Value, keys []value.Value, rows column.Rows) (value.Value, column.Rows) {
	if found, defined, ok := calc.lookUpJoined(lookup, base, keys, rows); ok {
		return found, defined
	}
	if len(keys) == 1 && lookup == pathLookup {
		if found, defined, ok := calc.intAt(base, keys[0], rows); ok {
			return found, defined
		}
	}
	return calc.apply(lookup, append([]value.Value{base}, keys...), rows)
}

// seemsToHoldSets reports whether v is a term whose latest value is a set.
func seemsToHoldSets(v value.Value) bool {
	r, isTerm := v.Varying().(*termRef)
	return isTerm && len(r.listed) > 0 && r.listed[len(r.listed)-1].Kind() == value.Set
}

// pathOf returns the keys that object.get follows, given its arguments. It reports false if their number varies, or is 0.
func pathOf(args []value.Value) ([]value.Value, bool) {
	key := args[1]
	if key.Kind() == value.Array {
		return key.Items(), key.Len() > 0
	}
	return args[1:2], key.Kind() != value.Varying
}

func objectGet(args []value.Value) (value.Value, bool) {
	found := args[0]
	keys, ok := pathOf(args)
	if !ok || found.Kind() != value.Object {
		return value.Value{}, false
	}
	for i := 0; ok && i < len(keys) && found.Defined(); i++ {
		if found.Kind() == value.Set { // OPA must say what its object.get makes of one
			return value.Value{}, false
		}
		found, ok = found.Get(keys[i])
	}
	if !found.Defined() {
		return args[2], ok
	}
	return found, ok
}

// objectGetInParts serves an object of which only some items vary, such as the input itself.
func objectGetInParts(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	if joinedOf(args[1]) != nil {
		return calc.getJoined(args[0], args[1], args[2], rows)
	}
	keys, ok := pathOf(args)
	if !ok || args[0].Kind() != value.Object || args[1].Varies() {
		return value.Value{}, nil, false
	}
	reached := args[0]
	for len(keys) > 0 && reached.Kind() == value.Object {
		reached, _ = reached.Get(keys[0])
		keys = keys[1:]
	}
	switch {
	case !reached.Defined():
		return args[2], rows, true
	case len(keys) == 0:
		return reached, rows, true
	}
	// The rest of the path is followed inside an object of its own, so that no step of it is an error.
	const holder = ""
	wrapped, _ := value.NewObject([]value.Value{value.OfString(holder)}, []value.Value{reached})
	path := value.NewArray(append([]value.Value{value.OfString(holder)}, keys...))
	result, defined := calc.apply(wrappedGet, []value.Value{wrapped, path, args[2]}, rows)
	return result, defined, true
}

var wrappedGet = &builtin{name: ":get", native: native{one: objectGet}}

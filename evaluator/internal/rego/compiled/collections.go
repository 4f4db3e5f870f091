package compiled

import (
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// These built-ins are often called for each neighbor, where making OPA's terms would cost far more than the work.
// Each takes the ordinary case, and reports false for the rest.

// Two operands of up to this size together are within the limits that guard OPA's built-ins on collections.
const smallOperands = 16 << 10

func areSmall(args []value.Value) bool {
	return args[0].ExactSize()+args[1].ExactSize() <= smallOperands
}

func bothAre(kind value.Kind, args []value.Value) bool {
	return args[0].Kind() == kind && args[1].Kind() == kind
}

// allPlain reports whether a collection holds only strings and numbers that cannot be told from an equal one.
func allPlain(collection value.Value) bool {
	for _, item := range collection.Items() {
		isZeroWithSign := item.Kind() == value.Fraction && item.Real().IsZero()
		if item.Kind() != value.String && (!item.IsNumber() || item.Respelled() || isZeroWithSign) {
			return false
		}
	}
	return true
}

// commonTexts intersects two sets, if the smaller holds only strings. Equal numbers may differ in their spelling.
func commonTexts(args []value.Value) (value.Value, bool) {
	small, large := args[0], args[1]
	if small.Kind() != value.Set || large.Kind() != value.Set {
		return value.Value{}, false
	}
	if small.Len() > large.Len() {
		small, large = large, small
	}
	var common []value.Value
	for _, item := range small.Items() {
		if item.Kind() != value.String {
			return value.Value{}, false
		}
		if large.Contains(item) {
			common = append(common, item)
		}
	}
	if len(common) == 0 {
		return emptySet, true
	}
	return value.NewSet(common), true
}

var emptySet = value.NewSet(nil)

func union(args []value.Value) (value.Value, bool) {
	if !bothAre(value.Set, args) || !allPlain(args[0]) || !allPlain(args[1]) {
		return value.Value{}, false
	}
	return value.Union(args[0], args[1]), true
}

func difference(args []value.Value) (value.Value, bool) {
	if !bothAre(value.Set, args) || !allPlain(args[0]) || !allPlain(args[1]) {
		return value.Value{}, false
	}
	return value.NewSet(slices.DeleteFunc(slices.Clone(args[0].Items()), args[1].Contains)), true
}

// orOnSets extends a built-in on numbers to sets.
func orOnSets(n native, onSets func([]value.Value) (value.Value, bool)) native {
	onNumbers := n.one
	n.scans = true
	n.one = func(args []value.Value) (value.Value, bool) {
		if args[0].Kind() == value.Set {
			return onSets(args)
		}
		return onNumbers(args)
	}
	return n
}

func isList(v value.Value) bool { return v.Kind() == value.Array || v.Kind() == value.Set }

func sorted(args []value.Value) (value.Value, bool) {
	if !isList(args[0]) || !allPlain(args[0]) {
		return value.Value{}, false
	}
	items := slices.Clone(args[0].Items())
	slices.SortFunc(items, value.Compare)
	return value.NewArray(items), true
}

func concatArrays(args []value.Value) (value.Value, bool) {
	if !bothAre(value.Array, args) || !areSmall(args) {
		return value.Value{}, false
	}
	return value.NewArray(slices.Concat(args[0].Items(), args[1].Items())), true
}

func joinTexts(args []value.Value) (value.Value, bool) {
	if args[0].Kind() != value.String || !isList(args[1]) || !areSmall(args) {
		return value.Value{}, false
	}
	texts := make([]string, 0, 8) // a constant size stays on the stack
	for _, item := range args[1].Items() {
		if item.Kind() != value.String {
			return value.Value{}, false
		}
		texts = append(texts, item.Text())
	}
	return value.OfString(strings.Join(texts, args[0].Text())), true
}

// subset is object.subset, if the second object maps strings to strings, as a selector does.
var subset = native{
	scans: true,
	one: func(args []value.Value) (value.Value, bool) {
		if !isSmallObject(args[0]) || !isSelector(args[1]) {
			return value.Value{}, false
		}
		for i, wanted := range args[1].Items() {
			if found, _ := args[0].Get(args[1].Key(i)); !value.Equal(found, wanted) {
				return value.False, true
			}
		}
		return value.True, true
	},
	// Each of the selector's keys is a kept column.
	test: func(m *machine, args []value.Value, rows column.Rows) (column.Rows, bool) {
		objects, selector := args[0], args[1]
		_, isTerm := objects.Varying().(*termRef)
		if !isTerm || selector.Varies() || !isSelector(selector) || len(m.whereTrue(smallObject, args[:1], rows)) < len(rows) {
			return nil, false
		}
		for i := 0; i < selector.Len() && len(rows) > 0; i++ {
			var found value.Value
			if found, rows = m.apply(pathLookup, []value.Value{objects, selector.Key(i)}, rows); len(rows) > 0 {
				rows, _ = m.terms.whereSameText(found, selector.Items()[i], rows)
			}
		}
		return rows, true
	},
}

var smallObject = &builtin{name: ":small-object", native: native{one: func(args []value.Value) (value.Value, bool) {
	return value.OfBool(isSmallObject(args[0])), true
}}}

func isSmallObject(v value.Value) bool {
	return v.Kind() == value.Object && v.ExactSize() <= smallOperands/2
}

func isSelector(v value.Value) bool {
	if !isSmallObject(v) {
		return false
	}
	for i, item := range v.Items() {
		if item.Kind() != value.String || v.Key(i).Kind() != value.String {
			return false
		}
	}
	return true
}

package compiled

import (
	"slices"
	"strconv"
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

// isSmall reports whether two such values are small together.
func isSmall(v value.Value) bool { return v.ExactSize() <= smallOperands/2 }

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

// orDifference extends subtraction to sets.
func orDifference(n native) native {
	onNumbers := n.one
	n.scans, n.describe = true, setOperator{leftOnly: true}.describe
	n.one = func(args []value.Value) (value.Value, bool) {
		if args[0].Kind() == value.Set {
			return difference(args)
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

// formatPlain is sprintf, if each verb is a bare %s for a string, %d for an integer, or %v for either.
func formatPlain(args []value.Value) (value.Value, bool) {
	if args[0].Kind() != value.String || args[1].Kind() != value.Array || !areSmall(args) {
		return value.Value{}, false
	}
	text := make([]byte, 0, 128) // a constant size stays on the stack
	format, items := args[0].Text(), args[1].Items()
	for {
		before, after, found := strings.Cut(format, "%")
		text = append(text, before...)
		switch {
		case !found:
			return value.OfString(string(text)), len(items) == 0
		case strings.HasPrefix(after, "%") && !strings.ContainsAny(after, "123456789*"): // the limit may take those for a width
			text = append(text, '%')
		case after == "" || len(items) == 0:
			return value.Value{}, false
		case items[0].Kind() == value.String && (after[0] == 's' || after[0] == 'v'):
			text, items = append(text, items[0].Text()...), items[1:]
		case items[0].Kind() == value.Int && !items[0].Respelled() && (after[0] == 'd' || after[0] == 'v'):
			text, items = strconv.AppendInt(text, items[0].Int(), 10), items[1:]
		default:
			return value.Value{}, false
		}
		format = after[1:]
	}
}

// fillTemplate makes a template string of strings and integers. Each of its expressions comes as the set of its values.
func fillTemplate(args []value.Value) (value.Value, bool) {
	if args[0].Kind() != value.Array || !isSmall(args[0]) {
		return value.Value{}, false
	}
	text := make([]byte, 0, 128) // a constant size stays on the stack
	for _, part := range args[0].Items() {
		if part.Kind() == value.Set && part.Len() == 1 {
			part = part.Items()[0]
		}
		switch {
		case part.Kind() == value.String:
			text = append(text, part.Text()...)
		case part.Kind() == value.Int && !part.Respelled():
			text = strconv.AppendInt(text, part.Int(), 10)
		default:
			return value.Value{}, false
		}
	}
	return value.OfString(string(text)), true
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
	test: func(calc *calculator, args []value.Value, rows column.Rows) (column.Rows, bool) {
		objects, selector := args[0], args[1]
		if selector.Varies() || !isSelector(selector) || !calc.isTermOf(smallObject, objects, rows) {
			return nil, false
		}
		for i := 0; i < selector.Len() && len(rows) > 0; i++ {
			var found value.Value
			if found, rows = calc.apply(pathLookup, []value.Value{objects, selector.Key(i)}, rows); len(rows) > 0 {
				rows, _ = calc.terms.whereSameText(found, selector.Items()[i], rows)
			}
		}
		return rows, true
	},
}

var smallObject = predicate(":small-object", isSmallObject)

func isSmallObject(v value.Value) bool { return v.Kind() == value.Object && isSmall(v) }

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

package compiled

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// natives holds, by OPA's name, the built-ins that are quicker without OPA's terms. All others are OPA's own.
var natives map[string]native

// These have no name in Rego.
var (
	// equality is the test that unification makes.
	equality *builtin
	// pathLookup is base[key][key] and so on. dataLookup is the same in data files.
	pathLookup = &builtin{name: ":path", native: native{one: walk}}
	dataLookup = &builtin{name: ":data", native: native{one: walkData}}
	// constructors take a collection's items, and then an object's keys.
	constructors map[value.Kind]*builtin
	isCollection = &builtin{
		name: ":collection", native: kindTest(value.Value.IsCollection, value.Array, value.Object, value.Set),
	}
	isArray  = &builtin{name: ":is-array", native: kindIs(value.Array)}
	isObject = &builtin{name: ":is-object", native: kindIs(value.Object)}
	length   *builtin
	isMember *builtin
)

// These refer to the machine, which refers to them, and an initializer may not.
func init() {
	constructors = map[value.Kind]*builtin{
		value.Array: constructor(":array", value.Array), value.Set: constructor(":set", value.Set),
		value.Object: constructor(":object", value.Object),
	}
	equality = &builtin{name: "equal", native: comparing(column.Equal)}
	length = &builtin{name: "count", native: count}
	isMember = &builtin{name: "internal.member_2", native: membership}
	natives = map[string]native{
		"plus": arithmetic(column.Add), "minus": orDifference(arithmetic(column.Subtract)), "mul": arithmetic(column.Multiply),
		"div": arithmetic(column.Divide), "rem": arithmetic(column.Remainder),
		"floor": rounding(value.Real.Floor, floorQuotients), "ceil": rounding(value.Real.Ceil, nil),
		"round": rounding(value.Real.Round, nil), "abs": absolute,

		"equal": equality.native, "neq": comparing(column.NotEqual),
		"lt": comparing(column.Less), "lte": comparing(column.LessOrEqual),
		"gt": comparing(column.Greater), "gte": comparing(column.GreaterOrEqual),
		"internal.member_2": membership,

		"count": count, "sum": sum, "max": extreme(1), "min": extreme(-1),
		"object.get": {one: objectGet, many: objectGetInParts},

		"and":  {scans: true, one: commonTexts, describe: setOperator{both: true}.describe},
		"or":   {scans: true, one: union, describe: setOperator{leftOnly: true, both: true, rightOnly: true}.describe},
		"sort": {scans: true, one: sorted, many: sortInts}, "array.concat": {scans: true, one: concatArrays, describe: describeConcatenated},
		"concat": {scans: true, one: joinTexts, describe: describeJoined}, "object.subset": subset,
		"sprintf":                       {scans: true, one: formatPlain, describe: describeJoined},
		ast.InternalTemplateString.Name: {scans: true, one: fillTemplate, describe: describeJoined},

		"startswith": onStrings(strings.HasPrefix), "endswith": onStrings(strings.HasSuffix),
		"contains": onStrings(strings.Contains),
		"is_array": isArray.native, "is_object": isObject.native,
		"is_set": kindIs(value.Set), "is_string": kindIs(value.String),
	}
}

// stockFunc calls OPA's implementation of a built-in. It reports false for an error.
type stockFunc func(c *stockCaller, args []value.Value) (value.Value, bool)

// stockCaller holds what one run's calls of OPA's built-ins share, so that a call allocates little.
type stockCaller struct {
	call     topdown.BuiltinContext
	args     []value.Value // of earlier calls
	operands []*ast.Term   // the same as terms
	yield    func(*ast.Term) error
	result   value.Value
}

func newStockCaller(ctx context.Context) *stockCaller {
	c := &stockCaller{call: topdown.BuiltinContext{
		Context: ctx, Cancel: ContextCancel{ctx}, Metrics: metrics.NoOp(), Cache: builtins.Cache{},
	}}
	c.yield = func(term *ast.Term) error {
		c.result = value.True // of a built-in that has no result
		if term != nil {
			c.result = value.OfTerm(term)
		}
		return nil
	}
	return c
}

func stock(implementation topdown.BuiltinFunc, location *ast.Location) stockFunc {
	return func(c *stockCaller, args []value.Value) (result value.Value, ok bool) {
		// OPA will meet the same panic, and its caller makes that the rule's error.
		defer func() {
			if recover() != nil {
				ok = false
			}
		}()
		c.args, c.operands = lengthen(c.args, len(args)), lengthen(c.operands, len(args))
		for i, arg := range args {
			if arg.IsCollection() || arg != c.args[i] || c.operands[i] == nil {
				c.args[i], c.operands[i] = arg, arg.Term()
			}
		}
		c.call.Location, c.result = location, value.Value{}
		err := implementation(c.call, c.operands[:len(args):len(args)], c.yield)
		return c.result, err == nil
	}
}

// ContextCancel lets OPA poll a context, which spares a goroutine for each evaluation.
type ContextCancel struct{ context.Context }

// Cancel does nothing: only the context cancels.
func (ContextCancel) Cancel() {}

// Cancelled reports whether the context has ended.
func (c ContextCancel) Cancelled() bool { return c.Err() != nil }

// nanoseconds is time.now_ns, given the input's time.
var nanoseconds = &builtin{name: ":now", native: native{one: func(args []value.Value) (value.Value, bool) {
	return value.OfInt(time.Unix(args[0].Int(), 0).UnixNano()), true
}}}

func alwaysTrue(_ *calculator, _ []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	return value.True, rows, true
}

func onStrings(holds func(a, b string) bool) native {
	return native{
		scans: true,
		one: func(args []value.Value) (value.Value, bool) {
			ok := args[0].Kind() == value.String && args[1].Kind() == value.String
			return value.OfBool(holds(args[0].Text(), args[1].Text())), ok
		},
		onTexts: holds,
	}
}

func kindIs(kind value.Kind) native {
	return kindTest(func(v value.Value) bool { return v.Kind() == kind }, kind)
}

// kindTest tests for strings or for kinds of collection. It need not look at a column's rows to do so.
func kindTest(holds func(value.Value) bool, kinds ...value.Kind) native {
	return native{
		one: func(args []value.Value) (value.Value, bool) { return value.OfBool(holds(args[0])), true },
		many: func(_ *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
			kind := args[0].Kind()
			switch varying := args[0].Varying().(type) {
			case *gathered:
				kind = varying.kind
			case *termRef, *boxed, *deferred:
				return value.Value{}, nil, false
			}
			return value.OfBool(slices.Contains(kinds, kind)), rows, true
		},
	}
}

func constructor(name string, kind value.Kind) *builtin {
	split := func(args []value.Value) (keys, items []value.Value) {
		args = slices.Clone(args)
		if kind != value.Object {
			return nil, args
		}
		return args[len(args)/2:], args[: len(args)/2 : len(args)/2]
	}
	// An object with a repeated key is left to OPA, where it has both entries for some purposes and one for others.
	construct := func(keys, items []value.Value) (value.Value, bool) {
		built, ok := build(kind, keys, items)
		return built, ok && (kind != value.Object || built.Len() == len(keys))
	}
	return &builtin{name: name, native: native{
		one: func(args []value.Value) (value.Value, bool) { return construct(split(args)) },
		many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
			keys, items := split(calc.allMade(args))
			if !canHold(kind, keys, items) {
				return value.Value{}, nil, false
			}
			built, ok := construct(keys, items)
			return built, rows, ok && built.Size() <= calc.bound.limits.Literal
		},
	}}
}

package cel

import (
	"cmp"
	"math"
	"slices"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

const (
	mathMin = "math.@min"
	mathMax = "math.@max"
)

// onColumns lists the functions that columnCall has tight loops for.
var onColumns = map[string]bool{
	operators.Add: true, operators.Subtract: true, operators.Multiply: true, operators.Divide: true, operators.Modulo: true, operators.Negate: true,
	operators.Less: true, operators.LessEquals: true, operators.Greater: true, operators.GreaterEquals: true, operators.Equals: true, operators.NotEquals: true,
	overloads.TypeConvertInt: true, overloads.TypeConvertDouble: true, mathMin: true, mathMax: true, "min": true, "max": true, "sum": true,
	"math.abs": true, "math.round": true, "math.floor": true, "math.ceil": true, "math.trunc": true, "math.sqrt": true, "math.log": true,
	overloads.StartsWith: true, overloads.EndsWith: true, overloads.Contains: true,
}

// opaqueArguments gives, for a function that hands values on without looking at them, which
// of its arguments it treats so. Any other argument must be plain.
func opaqueArguments(function string, index int) bool {
	switch function {
	case operators.Conditional, "or", "orValue", "dyn", "optional.of", "hasValue", "value", overloads.Size:
		return true
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return index == 0
	case mapInsert:
		return index != 1
	}
	return false
}

// columnCall makes a call whose arguments may hold columns.
func (p *pass) columnCall(c *meteredCall, args []ref.Val) ref.Val {
	function, stock := c.function, c.invoke
	if list := listAmong(args); list != nil {
		return p.listCall(c, list, args)
	}
	if handsOn(function, args[0]) {
		return stock(args)
	}
	if result := p.lookInside(c, args); result != nil {
		return result
	}
	if result := p.measuredCall(c, args); result != nil {
		return result
	}
	if result := p.quantityCall(function, args); result != nil {
		return result
	}
	operands, inList := args, false
	if list, ok := args[0].(traits.Lister); ok && onColumns[function] && len(args) == 1 && !isView(list) {
		operands, inList = slices.Collect(each(list)), true
	}
	if onColumns[function] && slices.ContainsFunc(operands, isColumn) {
		if result := p.compute(function, operands, inList); result != nil {
			return p.settle(c, p.confirm(result, operands, inList, stock))
		}
	}
	if result := p.callEach(c, args); result != nil {
		return result
	}
	for i, arg := range args {
		args[i] = p.plain(arg)
	}
	return stock(args)
}

// settle makes the nodes agree on a call's verdicts, unless the call may give them.
func (p *pass) settle(c *meteredCall, result ref.Val) ref.Val {
	if v, ok := result.(*verdicts); ok && !c.givesVerdicts {
		return types.Bool(p.agree(v.held))
	}
	return result
}

// listAmong returns the first or the last argument, if it is a listColumn.
func listAmong(args []ref.Val) *listColumn {
	first, _ := args[0].(*listColumn)
	last, _ := args[len(args)-1].(*listColumn)
	return cmp.Or(first, last)
}

// lookInside searches a collection for a column or a column for a pattern, or compares optionals that may hold a
// column. It returns nil for other calls.
func (p *pass) lookInside(c *meteredCall, args []ref.Val) ref.Val {
	switch c.function {
	case operators.In:
		if _, isMap := args[1].(traits.Mapper); isMap { // its keys are plain
			return p.settle(c, p.among(args[0], args[1].(traits.Container)))
		}
		if list, ok := p.plain(args[1]).(traits.Lister); ok {
			if item, ok := recordOf(args[0]); ok && item.kind != textRecord && item.varies() {
				return p.settle(c, p.amongRecords(item, setOfRecords(list, false)))
			}
			return p.settle(c, p.among(args[0], list))
		}
	case overloads.Matches:
		return p.settle(c, p.matches(args[0], args[1], c.at))
	case operators.Equals, operators.NotEquals:
		a, _ := args[0].(*types.Optional)
		b, _ := args[1].(*types.Optional)
		switch {
		case a == nil || b == nil:
		case a.HasValue() != b.HasValue():
			return types.Bool(c.function == operators.NotEquals)
		case a.HasValue() && (isColumn(a.GetValue()) || isColumn(b.GetValue())):
			return p.columnCall(c, []ref.Val{a.GetValue(), b.GetValue()})
		}
	}
	return nil
}

// confirm has cel-go make the same call for the first node. That catches every call
// that it would refuse or read differently for the types of its arguments.
func (p *pass) confirm(result ref.Val, operands []ref.Val, inList bool, stock func([]ref.Val) ref.Val) ref.Val {
	first := func(v ref.Val) ref.Val {
		if c, ok := v.(anyColumn); ok {
			return c.first()
		}
		if some, ok := v.(*verdicts); ok {
			return types.Bool(some.held[0] == p.nodes[0])
		}
		return v
	}
	sample := make([]ref.Val, len(operands))
	for i, operand := range operands {
		sample[i] = first(operand)
	}
	if inList {
		sample = []ref.Val{types.NewRefValList(adapter, sample)}
	}
	if stock(sample) != first(result) {
		p.giveUp()
	}
	return result
}

// compute returns nil for a call that it has no loop for.
func (p *pass) compute(function string, operands []ref.Val, inList bool) ref.Val {
	reduces := function == "sum" || function == "min" || function == "max" || function == mathMin || function == mathMax
	switch {
	case inList && !reduces, !inList && reduces && len(operands) != 2:
		return nil
	case inList:
		return p.reduce(function, operands)
	case len(operands) == 1:
		return p.unary(function, operands[0])
	}
	return p.binary(function, operands[0], operands[1])
}

// reduce computes the sum, the least or the greatest of a list.
func (p *pass) reduce(function string, operands []ref.Val) ref.Val {
	total, rest := operands[0], operands[1:]
	if function == "sum" {
		function = operators.Add
		if total.Type() == types.DoubleType { // starting from 0.0 turns -0.0 into 0.0
			total, rest = types.Double(0), operands
		}
	}
	for _, operand := range rest {
		if total = p.binary(function, total, operand); total == nil {
			break
		}
	}
	return total
}

// operandOf returns a column's values, or a plain number. It reports false for any other type.
func operandOf[T number](value ref.Val) (kernel.Operand[T], bool) {
	var scalar any
	switch v := value.(type) {
	case *column[T]:
		return v.operand(), true
	case types.Int:
		scalar = int64(v)
	case types.Double:
		if !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) {
			scalar = float64(v)
		}
	}
	one, ok := scalar.(T)
	return kernel.One(one), ok
}

var comparisons = map[string]kernel.Comparison{
	operators.Less: kernel.Less, operators.LessEquals: kernel.LessOrEqual, operators.Equals: kernel.Equal,
	operators.Greater: kernel.Greater, operators.GreaterEquals: kernel.GreaterOrEqual, operators.NotEquals: kernel.NotEqual,
}

var arithmetic = map[string]kernel.Operator{
	operators.Add: kernel.Add, operators.Subtract: kernel.Subtract, operators.Multiply: kernel.Multiply,
	operators.Divide: kernel.Divide, operators.Modulo: kernel.Remainder,
	"min": kernel.Min, mathMin: kernel.Min, "max": kernel.Max, mathMax: kernel.Max,
}

func (p *pass) binary(function string, left, right ref.Val) ref.Val {
	_, isComparison := comparisons[function]
	if left.Type() != right.Type() && isComparison {
		left, right = p.exactDouble(left), p.exactDouble(right)
	}
	switch {
	case left == nil || right == nil || left.Type() != right.Type():
		return nil
	case left.Type() == types.StringType:
		return p.compareTexts(function, left, right)
	case left.Type() == types.IntType:
		return binaryOf(p, function, left, right, kernel.Integers)
	case function == operators.Modulo:
		return nil
	}
	return binaryOf(p, function, left, right, kernel.Doubles)
}

// exactDouble converts ints that a double holds exactly, and returns nil for larger ones.
func (p *pass) exactDouble(value ref.Val) ref.Val {
	ints, isInt := operandOf[int64](value)
	if !isInt {
		return value
	}
	if slices.ContainsFunc(p.nodes, func(node int32) bool { return ints.At(node) > 1<<53 || ints.At(node) < -1<<53 }) {
		return nil
	}
	if ints.IsOne() {
		return types.Double(ints.At(0))
	}
	return p.unary(overloads.TypeConvertDouble, value)
}

// loop is kernel.Integers or kernel.Doubles.
type loop[T number] func(out []T, op kernel.Operator, a, b kernel.Operand[T], rows kernel.Rows) (result kernel.Operand[T], failed kernel.Rows)

func binaryOf[T number](p *pass, function string, left, right ref.Val, compute loop[T]) ref.Val {
	a, leftOK := operandOf[T](left)
	b, rightOK := operandOf[T](right)
	if !leftOK || !rightOK {
		return nil
	}
	if how, ok := comparisons[function]; ok {
		return p.verdictsOf(kernel.Select(p.chosen, how, a, b, p.nodes))
	}
	op, known := arithmetic[function]
	if !known {
		return nil
	}
	result, failed := compute(newValues[T](p), op, a, b, p.nodes)
	p.fail(failed)
	return columnOf(p, result)
}

var doubleFunctions = map[string]func(float64) float64{
	"math.round": math.Round, "math.floor": math.Floor, "math.ceil": math.Ceil, "math.trunc": math.Trunc,
	"math.sqrt": math.Sqrt, "math.log": math.Log, operators.Negate: func(x float64) float64 { return -x },
}

func (p *pass) unary(function string, operand ref.Val) ref.Val {
	switch c := operand.(type) {
	case *column[int64]:
		return p.unaryOfInts(function, c)
	case *column[float64]:
		return p.unaryOfDoubles(function, c)
	}
	return nil
}

func (p *pass) unaryOfInts(function string, c *column[int64]) ref.Val {
	switch function {
	case overloads.TypeConvertInt:
		return c
	case operators.Negate:
		return p.binary(operators.Subtract, types.Int(0), c)
	case "math.abs":
		return p.binary(mathMax, c, p.unaryOfInts(operators.Negate, c))
	case overloads.TypeConvertDouble, "math.sqrt":
		return p.unaryOfDoubles(function, columnOf(p, kernel.ToDoubles(newValues[float64](p), c.operand(), p.nodes)))
	}
	return nil
}

func (p *pass) unaryOfDoubles(function string, c *column[float64]) ref.Val {
	values := c.values
	switch apply := doubleFunctions[function]; {
	case function == overloads.TypeConvertDouble:
		return c
	case function == overloads.TypeConvertInt:
		out := newValues[int64](p)
		var tooLarge kernel.Rows
		for _, node := range p.nodes {
			out[node] = int64(values[node])
			if math.Abs(values[node]) >= 1<<63 {
				tooLarge = append(tooLarge, node)
			}
		}
		p.fail(tooLarge)
		return columnOf(p, kernel.Each(out))
	case function == "math.abs":
		return columnOf(p, kernel.Magnitudes(newValues[float64](p), c.operand(), p.nodes))
	case apply != nil:
		out := newValues[float64](p)
		for _, node := range p.nodes {
			out[node] = apply(values[node])
		}
		p.fail(kernel.NotFinite(out, p.nodes))
		return columnOf(p, kernel.Each(out))
	}
	return nil
}

func isColumn(value ref.Val) bool {
	_, is := value.(anyColumn)
	return is
}

// isView reports whether a list is part of the input or of data, and so holds no column.
func isView(list traits.Lister) bool {
	_, is := list.(*listView)
	return is
}

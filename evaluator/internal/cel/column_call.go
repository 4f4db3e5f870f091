package cel

import (
	"math"
	"slices"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

const (
	mathMin = "math.@min"
	mathMax = "math.@max"
)

// onColumns lists the functions that columnCall knows.
var onColumns = map[string]bool{
	operators.Add: true, operators.Subtract: true, operators.Multiply: true, operators.Divide: true, operators.Modulo: true, operators.Negate: true,
	operators.Less: true, operators.LessEquals: true, operators.Greater: true, operators.GreaterEquals: true, operators.Equals: true, operators.NotEquals: true,
	overloads.TypeConvertInt: true, overloads.TypeConvertDouble: true, mathMin: true, mathMax: true, "min": true, "max": true, "sum": true,
	"math.abs": true, "math.round": true, "math.floor": true, "math.ceil": true, "math.trunc": true, "math.sqrt": true, "math.log": true,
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

// columnCall makes a call of one of onColumns. stock makes it on plain values.
func (p *pass) columnCall(function string, args []ref.Val, stock func([]ref.Val) ref.Val) ref.Val {
	operands, inList := args, false
	if list, ok := args[0].(traits.Lister); ok && function == operators.Add {
		return stock(args)
	} else if ok && len(args) == 1 && p.ints.used > 0 {
		operands, inList = slices.Collect(each(list)), true
	}
	if slices.ContainsFunc(operands, func(v ref.Val) bool { _, is := v.(anyColumn); return is }) {
		if result := p.compute(function, operands, inList); result != nil {
			return p.confirm(result, operands, inList, stock)
		}
	}
	for i, arg := range args {
		args[i] = p.plain(arg)
	}
	return stock(args)
}

// confirm has cel-go make the same call for the first node. That catches every call
// that it would refuse or read differently for the types of its arguments.
func (p *pass) confirm(result ref.Val, operands []ref.Val, inList bool, stock func([]ref.Val) ref.Val) ref.Val {
	first := func(v ref.Val) ref.Val {
		if c, ok := v.(anyColumn); ok {
			return c.first()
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
		total := operands[0]
		if function == "sum" { // starting from 0.0 turns -0.0 into 0.0
			function, total = operators.Add, types.Int(0)
			if operands[0].Type() == types.DoubleType {
				total = types.Double(0)
			}
		}
		for _, operand := range operands {
			if total = p.binary(function, total, operand); total == nil {
				break
			}
		}
		return total
	case len(operands) == 1:
		return p.unary(function, operands[0])
	}
	return p.binary(function, operands[0], operands[1])
}

// spread returns a column's values, or a plain number once for each node. It returns nil for any other type.
func spread[T number](p *pass, value ref.Val) []T {
	var scalar any
	switch v := value.(type) {
	case *column[T]:
		return v.values
	case types.Int:
		scalar = int64(v)
	case types.Double:
		if !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) {
			scalar = float64(v)
		}
	}
	one, ok := scalar.(T)
	if !ok {
		return nil
	}
	values := newValues[T](p)
	values[0] = one
	for done := 1; done < len(values); done *= 2 {
		copy(values[done:], values[:done])
	}
	return values
}

func (p *pass) binary(function string, left, right ref.Val) ref.Val {
	_, isComparison := comparisons[function]
	if left.Type() != right.Type() && isComparison {
		left, right = p.exactDouble(left), p.exactDouble(right)
	}
	switch {
	case left == nil || right == nil || left.Type() != right.Type():
		return nil
	case left.Type() == types.IntType:
		return binaryOf(p, function, spread[int64](p, left), spread[int64](p, right), intArithmetic)
	}
	return binaryOf(p, function, spread[float64](p, left), spread[float64](p, right), doubleArithmetic)
}

// exactDouble converts ints that a double holds exactly, and returns nil for larger ones.
func (p *pass) exactDouble(value ref.Val) ref.Val {
	if value.Type() != types.IntType {
		return value
	}
	ints := spread[int64](p, value)
	if slices.ContainsFunc(ints, func(n int64) bool { return n > 1<<53 || n < -1<<53 }) {
		return nil
	}
	return p.unary(overloads.TypeConvertDouble, &column[int64]{p, ints})
}

func binaryOf[T number](p *pass, function string, a, b []T, arithmetic func(function string, out, a, b []T, failed []bool) (known, anyFailed bool)) ref.Val {
	if a == nil || b == nil {
		return nil
	}
	if how, ok := comparisons[function]; ok {
		return types.Bool(compare(p, how, a, b))
	}
	out := newValues[T](p)
	switch function {
	case "min", mathMin:
		choose(out, a, b, b, a)
	case "max", mathMax:
		choose(out, a, b, a, b)
	default:
		known, anyFailed := arithmetic(function, out, a, b, p.flags)
		if !known {
			return nil
		}
		if anyFailed {
			p.failFlagged()
		}
	}
	return &column[T]{p, out}
}

var doubleFunctions = map[string]func(float64) float64{
	"math.abs": math.Abs, "math.round": math.Round, "math.floor": math.Floor, "math.ceil": math.Ceil, "math.trunc": math.Trunc,
	"math.sqrt": math.Sqrt, "math.log": math.Log, operators.Negate: func(x float64) float64 { return -x },
}

func (p *pass) unary(function string, operand ref.Val) ref.Val {
	switch c := operand.(type) {
	case *column[int64]:
		switch function {
		case overloads.TypeConvertInt:
			return c
		case operators.Negate:
			return p.binary(operators.Subtract, types.Int(0), c)
		case "math.abs":
			return p.binary(mathMax, c, p.unary(operators.Negate, c))
		case overloads.TypeConvertDouble, "math.sqrt":
			out := newValues[float64](p)
			for i, n := range c.values {
				out[i] = float64(n)
			}
			return p.unary(function, &column[float64]{p, out})
		}
	case *column[float64]:
		if function == overloads.TypeConvertDouble {
			return c
		}
		if function == overloads.TypeConvertInt {
			out := newValues[int64](p)
			if truncate(out, c.values, p.flags) {
				p.failFlagged()
			}
			return &column[int64]{p, out}
		}
		if apply := doubleFunctions[function]; apply != nil {
			out := newValues[float64](p)
			for i, x := range c.values {
				out[i] = apply(x)
			}
			if flagNotFinite(out, p.flags) {
				p.failFlagged()
			}
			return &column[float64]{p, out}
		}
	}
	return nil
}

package cel

import (
	"math"
	"slices"
	"time"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// A value's measure is an int that stands for it in sums and comparisons: the nanoseconds of a time or a duration, or
// the amount of a whole quantity. A sum of columns is computed on their measures. It has values only where something
// needs more than the measure, such as a time's zone, and cel-go then computes them from the operands.

const (
	noMeasure   = math.MinInt64
	maxNanos    = 1 << 62 // cel-go's own steps cannot overflow within this: the years 1824 to 2116
	maxAmount   = 1 << 53 // a double holds it exactly
	maxDeferred = 16      // calls that one value of a sum may take
)

func measureOf(value ref.Val) int64 {
	switch v := value.(type) {
	case types.Duration:
		return int64(v.Duration)
	case types.Timestamp:
		if seconds := v.Unix(); max(seconds, -seconds) < maxNanos/int64(time.Second) {
			return v.UnixNano()
		}
	}
	if q := quantityOf(value); q != nil {
		if amount, whole := q.AsInt64(); whole && q.AsApproximateFloat64() == float64(amount) { // 0e400 gives NaN
			return amount
		}
	}
	return noMeasure
}

// measures returns an int or a column of them, or nil unless the value has a measure within limit on every node.
func (p *pass) measures(value ref.Val, limit int64) ref.Val {
	switch v := value.(type) {
	case *opaqueColumn:
		if v.measures == nil {
			return nil
		}
		value = v.measures
	case types.Int, *column[int64]:
	default:
		value = types.Int(measureOf(value))
	}
	ints, _ := operandOf[int64](value)
	if ints.IsOne() && -limit <= ints.At(0) && ints.At(0) <= limit {
		return value
	}
	if ints.IsOne() || len(kernel.Select(p.chosen, kernel.Less, ints, kernel.One(-limit), p.nodes)) > 0 ||
		len(kernel.Select(p.chosen, kernel.Greater, ints, kernel.One(limit), p.nodes)) > 0 {
		return nil
	}
	return value
}

// These give the operator on ints that a function of quantities or of times stands for.
var (
	quantityOperators = map[string]string{
		"add": operators.Add, "sub": operators.Subtract, "isLessThan": operators.Less, "isGreaterThan": operators.Greater,
		"asInteger": overloads.TypeConvertInt, "asApproximateFloat": overloads.TypeConvertDouble,
	}
	durationUnits = map[string]func(time.Duration) int64{
		overloads.TimeGetHours:        func(d time.Duration) int64 { return int64(d.Hours()) },
		overloads.TimeGetMinutes:      func(d time.Duration) int64 { return int64(d.Minutes()) },
		overloads.TimeGetSeconds:      func(d time.Duration) int64 { return int64(d.Seconds()) },
		overloads.TimeGetMilliseconds: time.Duration.Milliseconds,
	}
)

// measuredCall makes a call on the measures of its arguments. It returns nil where those do not settle the result.
func (p *pass) measuredCall(c *meteredCall, args []ref.Val) ref.Val {
	if !slices.ContainsFunc(args, isOpaqueColumn) || len(args) > 2 {
		return nil
	}
	operator, limit := c.function, int64(maxNanos-1)
	if onInts, ofQuantities := quantityOperators[operator]; ofQuantities {
		operator, limit = onInts, maxAmount
	} else if first := args[0].Type(); first != types.DurationType && first != types.TimestampType {
		return nil
	}
	ints := make([]ref.Val, len(args))
	for i, arg := range args {
		if ints[i] = p.measures(arg, limit); ints[i] == nil {
			return nil
		}
	}
	_, compares := comparisons[operator]
	var result ref.Val
	switch unit := durationUnits[operator]; {
	case len(args) == 2 && (operator == operators.Add || operator == operators.Subtract):
		return p.sumOf(c, args, p.measures(p.binary(operator, ints[0], ints[1]), limit))
	case compares && args[0].Type() == args[1].Type():
		result = p.binary(operator, ints[0], ints[1])
	case unit != nil && len(args) == 1 && args[0].Type() == types.DurationType:
		nanos, out := ints[0].(*column[int64]).values, newValues[int64](p)
		for _, node := range p.nodes {
			out[node] = unit(time.Duration(nanos[node]))
		}
		result = columnOf(p, kernel.Each(out))
	case len(args) == 1 && operator != c.function:
		result = p.unary(operator, ints[0])
	default:
		return nil
	}
	return p.settle(c, p.confirm(result, args, false, c.invoke))
}

// sumOf returns the column of a call's results, given their measures. It returns nil if those are nil.
func (p *pass) sumOf(c *meteredCall, args []ref.Val, measures ref.Val) ref.Val {
	sum := &opaqueColumn{varying: varying{p}, deferred: 1}
	for _, arg := range args {
		if operand, ok := arg.(*opaqueColumn); ok {
			sum.deferred += operand.deferred
		}
	}
	if sum.measures, _ = measures.(*column[int64]); sum.measures == nil || sum.deferred > maxDeferred {
		return nil
	}
	left, right := readerOf(unshared(args[0]), new([]anyColumn)), readerOf(unshared(args[1]), new([]anyColumn))
	sum.shared = func(node int32) ref.Val { return c.invoke([]ref.Val{left(node), right(node)}) }
	if first := p.nodes[0]; measureOf(sum.shared(first)) != sum.measures.values[first] { // as when the types do not match
		return nil
	}
	return sum
}

func isOpaqueColumn(value ref.Val) bool {
	_, is := value.(*opaqueColumn)
	return is
}

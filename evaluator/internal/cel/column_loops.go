package cel

import (
	"math"
	"math/bits"

	"github.com/google/cel-go/common/operators"
)

// comparison is a < b or a == b, with the operands perhaps swapped and the answer perhaps negated.
type comparison struct{ equality, swapped, negated bool }

var comparisons = map[string]comparison{
	operators.Less: {}, operators.Greater: {swapped: true},
	operators.GreaterEquals: {negated: true}, operators.LessEquals: {swapped: true, negated: true},
	operators.Equals: {equality: true}, operators.NotEquals: {equality: true, negated: true},
}

// compare returns the answer that all nodes give, or splits them by it.
func compare[T number](p *pass, how comparison, a, b []T) bool {
	if how.swapped {
		a, b = b, a
	}
	b = b[:len(a)]
	holds := func(i int) bool { return how.equality && a[i] == b[i] || !how.equality && a[i] < b[i] }
	// Nodes nearly always agree, so look for one that does not before recording every answer.
	i := 0
	switch first := holds(0); {
	case how.equality:
		for i < len(a) && (a[i] == b[i]) == first {
			i++
		}
	case first:
		for i < len(a) && a[i] < b[i] {
			i++
		}
	default:
		for i < len(a) && a[i] >= b[i] {
			i++
		}
	}
	if i < len(a) {
		for i := range a {
			p.flags[i] = holds(i)
		}
		p.agree()
	}
	return holds(0) != how.negated
}

// choose takes b where low is less than high, and otherwise a, as cel-go does on a tie.
func choose[T number](out, a, b, low, high []T) {
	a, b, low, high = a[:len(out)], b[:len(out)], low[:len(out)], high[:len(out)]
	for i := range out {
		value := a[i]
		if low[i] < high[i] {
			value = b[i]
		}
		out[i] = value
	}
}

// intArithmetic fills in failed only if anyFailed.
func intArithmetic(function string, out, a, b []int64, failed []bool) (known, anyFailed bool) {
	a, b = a[:len(out)], b[:len(out)]
	var trouble int64 // negative if some operation overflowed or divided by zero
	switch function {
	case operators.Add:
		for i := range out {
			out[i] = a[i] + b[i]
			trouble |= (a[i] ^ out[i]) & (b[i] ^ out[i])
		}
	case operators.Subtract:
		for i := range out {
			out[i] = a[i] - b[i]
			trouble |= (a[i] ^ b[i]) & (a[i] ^ out[i])
		}
	case operators.Multiply:
		for i := range out {
			// The unsigned product's high word, corrected for signs, must be all sign bits.
			high, low := bits.Mul64(uint64(a[i]), uint64(b[i]))
			out[i] = int64(low)
			if int64(high)-(a[i]>>63&b[i])-(b[i]>>63&a[i]) != out[i]>>63 {
				trouble = -1
			}
		}
	case operators.Divide, operators.Modulo:
		remainder := function == operators.Modulo
		for i := range out {
			switch {
			case b[i] == 0, b[i] == -1 && a[i] == math.MinInt64:
				trouble = -1
			case remainder:
				out[i] = a[i] % b[i]
			default:
				out[i] = a[i] / b[i]
			}
		}
	default:
		return false, false
	}
	if trouble < 0 && failed != nil {
		for i := range out {
			_, failed[i] = intArithmetic(function, out[i:i+1], a[i:i+1], b[i:i+1], nil)
		}
	}
	return true, trouble < 0
}

// doubleArithmetic counts a result that is not finite as failed, though CEL allows one.
func doubleArithmetic(function string, out, a, b []float64, failed []bool) (known, anyFailed bool) {
	a, b = a[:len(out)], b[:len(out)]
	switch function {
	case operators.Add:
		for i := range out {
			out[i] = a[i] + b[i]
		}
	case operators.Subtract:
		for i := range out {
			out[i] = a[i] - b[i]
		}
	case operators.Multiply:
		for i := range out {
			out[i] = a[i] * b[i]
		}
	case operators.Divide:
		for i := range out {
			out[i] = a[i] / b[i]
		}
	default:
		return false, false
	}
	return true, flagNotFinite(out, failed)
}

// flagNotFinite fills in failed only if it returns true.
func flagNotFinite(values []float64, failed []bool) bool {
	const exponent, exponentOne = 0x7ff << 52, 1 << 52
	var carry uint64 // an exponent of all ones carries into the top bit
	for _, x := range values {
		carry |= math.Float64bits(x)&exponent + exponentOne
	}
	if carry>>63 == 0 {
		return false
	}
	for i, x := range values {
		failed[i] = math.IsNaN(x) || math.IsInf(x, 0)
	}
	return true
}

// truncate converts doubles to ints, and flags those that are too large.
func truncate(out []int64, values []float64, failed []bool) (anyFailed bool) {
	values, failed = values[:len(out)], failed[:len(out)]
	for i, x := range values {
		out[i], failed[i] = int64(x), math.Abs(x) >= 1<<63
		anyFailed = anyFailed || failed[i]
	}
	return anyFailed
}

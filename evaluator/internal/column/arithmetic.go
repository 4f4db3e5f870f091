package column

import (
	"math"
	"math/bits"
)

// Operator is an arithmetic operation on two numbers.
type Operator uint8

// The operators. On integers, Divide and Remainder round towards zero. Min and Max give the first of equal numbers.
const (
	Add Operator = iota
	Subtract
	Multiply
	Divide
	Remainder
	Min
	Max
)

// Integers computes a op b on rows, and returns the rows that overflowed or divided by zero. The result is a column:
// a, b or else out, to whose other rows it may write anything. out must not share memory with a or b.
func Integers(out []int64, op Operator, a, b Operand[int64], rows Rows) (result Operand[int64], failed Rows) {
	return compute(out, op, a, b, rows, Integer)
}

// Doubles is like Integers, for any operator but Remainder. It returns the rows whose result is not finite.
func Doubles(out []float64, op Operator, a, b Operand[float64], rows Rows) (result Operand[float64], failed Rows) {
	return compute(out, op, a, b, rows, double)
}

// compute runs a loop without checks if the operands' bounds show that no row can fail, and otherwise exact on each row.
func compute[T Number](
	out []T, op Operator, a, b Operand[T], rows Rows, exact func(Operator, T, T) (T, bool),
) (result Operand[T], failed Rows) {
	switch {
	case len(rows) == 0:
		return Each(out), nil
	case !a.IsOne() && leaves(op, a, b):
		return a, nil
	case !b.IsOne() && op != Divide && leaves(op, b, a):
		return b, nil
	}
	bounds := boundsOf(op, a.bounds, b.bounds, exact)
	if !bounds.known {
		a, b = measured(a, rows), measured(b, rows)
		bounds = boundsOf(op, a.bounds, b.bounds, exact)
	}
	if bounds.known && (op != Divide || fitsDoubles(a.bounds) && fitsDoubles(b.bounds)) {
		unchecked(out, op, a, b, rows)
		return Each(out).Within(bounds), nil
	}
	for _, row := range rows {
		var ok bool
		if out[row], ok = exact(op, a.At(row), b.At(row)); !ok {
			failed = append(failed, row)
		}
	}
	return Each(out).Within(bounds), failed
}

// leaves reports whether x op other is x on every row, as under a weight of 1.
func leaves[T Number](op Operator, x, other Operand[T]) bool {
	return (op == Multiply || op == Divide) && other.bounds == Bounds[T]{1, 1, true} ||
		op == Min && below(x.bounds, other.bounds) || op == Max && below(other.bounds, x.bounds)
}

// fitsDoubles reports whether values can be divided as doubles, which is quicker than as integers.
// Below 2^53, that never rounds up to a whole number.
func fitsDoubles[T Number](b Bounds[T]) bool {
	_, areDoubles := any(b.low).(float64)
	return areDoubles || -1<<53 < b.low && b.high < 1<<53
}

// Integer is Integers for one pair of numbers.
func Integer(op Operator, x, y int64) (result int64, fits bool) {
	switch op {
	case Add:
		result = x + y
		return result, (x^result)&(y^result) >= 0
	case Subtract:
		result = x - y
		return result, (x^y)&(x^result) >= 0
	case Multiply:
		// The unsigned product's high word, corrected for signs, must be all sign bits.
		high, low := bits.Mul64(uint64(x), uint64(y))
		return int64(low), int64(high)-(x>>63&y)-(y>>63&x) == int64(low)>>63
	case Min:
		return min(x, y), true
	case Max:
		return max(x, y), true
	}
	switch {
	case y == 0, y == -1 && x == math.MinInt64:
		return 0, false
	case op == Divide:
		return x / y, true
	}
	return x % y, true
}

// double is Doubles for one pair of numbers.
func double(op Operator, x, y float64) (result float64, finite bool) {
	result = apply(op, x, y)
	return result, isFinite(result)
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// NotFinite returns the rows that hold an infinity or NaN.
func NotFinite(values []float64, rows Rows) (found Rows) {
	for _, row := range rows {
		if !isFinite(values[row]) {
			found = append(found, row)
		}
	}
	return found
}

// ToDoubles converts a column on rows. The result is in out.
func ToDoubles(out []float64, ints Operand[int64], rows Rows) Operand[float64] {
	values, b := ints.values, ints.bounds
	for _, row := range rows {
		out[row] = float64(values[row])
	}
	return Each(out).Within(Bounds[float64]{float64(b.low), float64(b.high), b.known})
}

// Magnitudes computes the absolute values of a column on rows. The result is in out.
func Magnitudes(out []float64, doubles Operand[float64], rows Rows) Operand[float64] {
	values, b := doubles.values, doubles.bounds
	for _, row := range rows {
		out[row] = math.Abs(values[row])
	}
	return Each(out).Within(Bounds[float64]{0, max(-b.low, b.high), b.known})
}

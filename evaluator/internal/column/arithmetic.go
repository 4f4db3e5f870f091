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

// Integers computes out = a op b. It returns the rows that overflowed or divided by zero.
// out must not share memory with a or b.
func Integers(out []int64, op Operator, a, b Operand[int64], rows Rows) (failed Rows) {
	if integersFit(out, op, a, b, rows) {
		return nil
	}
	for i, row := range rows {
		if !integersFit(out, op, a, b, rows[i:i+1]) {
			failed = append(failed, row)
		}
	}
	return failed
}

// Integer is Integers for one pair of numbers.
func Integer(op Operator, x, y int64) (result int64, fits bool) {
	var out [1]int64
	fits = integersFit(out[:], op, Operand[int64]{values: []int64{x}}, Operand[int64]{values: []int64{y}}, Rows{0})
	return out[0], fits
}

func integersFit(out []int64, op Operator, a, b Operand[int64], rows Rows) bool {
	var trouble int64 // negative once any row has failed
	switch op {
	case Add:
		for _, row := range rows {
			x, y := a.At(row), b.At(row)
			sum := x + y
			out[row] = sum
			trouble |= (x ^ sum) & (y ^ sum)
		}
	case Subtract:
		for _, row := range rows {
			x, y := a.At(row), b.At(row)
			difference := x - y
			out[row] = difference
			trouble |= (x ^ y) & (x ^ difference)
		}
	case Multiply:
		for _, row := range rows {
			result, fits := product(a.At(row), b.At(row))
			out[row] = result
			if !fits {
				trouble = -1
			}
		}
	case Divide, Remainder:
		return divide(out, op, a, b, rows)
	case Min:
		for _, row := range rows {
			out[row] = min(a.At(row), b.At(row))
		}
	case Max:
		for _, row := range rows {
			out[row] = max(a.At(row), b.At(row))
		}
	}
	return trouble >= 0
}

// product multiplies, and reports whether the result fits.
func product(x, y int64) (result int64, fits bool) {
	// The unsigned product's high word, corrected for signs, must be all sign bits.
	high, low := bits.Mul64(uint64(x), uint64(y))
	return int64(low), int64(high)-(x>>63&y)-(y>>63&x) == int64(low)>>63
}

func divide(out []int64, op Operator, a, b Operand[int64], rows Rows) (ok bool) {
	ok = true
	for _, row := range rows {
		x, y := a.At(row), b.At(row)
		var quotient int64
		switch {
		case y > 0 && uint64(x|y) < 1<<53:
			// Floating-point division is quicker, and for such operands it never rounds up to a whole number.
			quotient = int64(float64(x) / float64(y))
		case y == 0, y == -1 && x == math.MinInt64:
			ok = false
		default:
			quotient = x / y
		}
		if op == Remainder {
			quotient = x - quotient*y
		}
		out[row] = quotient
	}
	return ok
}

// Doubles computes out = a op b for any operator but Remainder. It returns the rows whose result is not finite.
func Doubles(out []float64, op Operator, a, b Operand[float64], rows Rows) (failed Rows) {
	switch op {
	case Add:
		for _, row := range rows {
			out[row] = a.At(row) + b.At(row)
		}
	case Subtract:
		for _, row := range rows {
			out[row] = a.At(row) - b.At(row)
		}
	case Multiply:
		for _, row := range rows {
			out[row] = a.At(row) * b.At(row)
		}
	case Divide:
		for _, row := range rows {
			out[row] = a.At(row) / b.At(row)
		}
	case Min:
		choose(out, a, b, b, a, rows)
		return nil
	case Max:
		choose(out, a, b, a, b, rows)
		return nil
	}
	return NotFinite(out, rows)
}

// choose takes b where low is less than high, and otherwise a. That keeps the first of 0.0 and -0.0.
func choose(out []float64, a, b, low, high Operand[float64], rows Rows) {
	for _, row := range rows {
		x, y := math.Float64bits(a.At(row)), math.Float64bits(b.At(row))
		if low.At(row) < high.At(row) { // integers are chosen without a branch
			x = y
		}
		out[row] = math.Float64frombits(x)
	}
}

// NotFinite returns the rows that hold an infinity or NaN.
func NotFinite(values []float64, rows Rows) (found Rows) {
	const exponent = 0x7ff << 52
	for _, row := range rows {
		if math.Float64bits(values[row])&exponent == exponent {
			found = append(found, row)
		}
	}
	return found
}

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

// Integers computes out = a op b on rows, and may write anything to the other rows of out. It returns the
// rows that overflowed or divided by zero. out must not share memory with a or b.
func Integers(out []int64, op Operator, a, b Operand[int64], rows Rows) (failed Rows) {
	var room blockRoom[int64]
	for block := range blocksOf(rows) {
		z, x, y := room.open(block, out, a, b)
		if integers(op, z, x, y) {
			room.close(block, out)
			continue
		}
		for _, row := range block.rows { // the trouble may lie between the rows
			var fits bool
			if out[row], fits = Integer(op, a.At(row), b.At(row)); !fits {
				failed = append(failed, row)
			}
		}
	}
	return failed
}

// Integer is Integers for one pair of numbers.
func Integer(op Operator, x, y int64) (result int64, fits bool) {
	var out [1]int64
	fits = integers(op, out[:], []int64{x}, []int64{y})
	return out[0], fits
}

// integers reports whether every result fits.
func integers(op Operator, out, a, b []int64) bool {
	a, b = a[:len(out)], b[:len(out)]
	var trouble int64 // negative once any result does not fit
	switch op {
	case Add:
		for i := range out {
			sum := a[i] + b[i]
			trouble |= (a[i] ^ sum) & (b[i] ^ sum)
			out[i] = sum
		}
	case Subtract:
		for i := range out {
			difference := a[i] - b[i]
			trouble |= (a[i] ^ b[i]) & (a[i] ^ difference)
			out[i] = difference
		}
	case Multiply:
		return multiply(out, a, b)
	case Divide, Remainder:
		return divide(op, out, a, b)
	case Min:
		for i := range out {
			out[i] = min(a[i], b[i])
		}
	case Max:
		for i := range out {
			out[i] = max(a[i], b[i])
		}
	}
	return trouble >= 0
}

func multiply(out, a, b []int64) bool {
	a, b = a[:len(out)], b[:len(out)]
	var excess int64
	for i := range out {
		// The unsigned product's high word, corrected for signs, must be all sign bits.
		x, y := a[i], b[i]
		high, low := bits.Mul64(uint64(x), uint64(y))
		excess |= (int64(high) - (x >> 63 & y) - (y >> 63 & x)) ^ int64(low)>>63
		out[i] = int64(low)
	}
	return excess == 0
}

func divide(op Operator, out, a, b []int64) bool {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		x, y := a[i], b[i]
		switch {
		case y > 0 && uint64(x|y) < 1<<53:
			// Floating-point division is quicker, and for such operands it never rounds up to a whole number.
			out[i] = int64(float64(x) / float64(y))
		case y == 0, y == -1 && x == math.MinInt64:
			return false
		default:
			out[i] = x / y
		}
	}
	if op == Remainder {
		for i := range out {
			out[i] = a[i] - out[i]*b[i]
		}
	}
	return true
}

// ToDoubles converts the values in rows, and may write anything to the other rows of out.
func ToDoubles(out []float64, values []int64, rows Rows) {
	for block := range blocksOf(rows) {
		if !block.dense {
			for _, row := range block.rows {
				out[row] = float64(values[row])
			}
			continue
		}
		first, end := block.rows[0], block.rows[len(block.rows)-1]+1
		converted := out[first:end]
		for i, value := range values[first:end] {
			converted[i] = float64(value)
		}
	}
}

// Doubles is like Integers, for any operator but Remainder. It returns the rows whose result is not finite.
func Doubles(out []float64, op Operator, a, b Operand[float64], rows Rows) (failed Rows) {
	var room blockRoom[float64]
	for block := range blocksOf(rows) {
		z, x, y := room.open(block, out, a, b)
		finite := doubles(op, z, x, y)
		room.close(block, out)
		if !finite {
			failed = append(failed, NotFinite(out, block.rows)...)
		}
	}
	return failed
}

// doubles reports whether every result is finite, given that the operands are.
func doubles(op Operator, out, a, b []float64) bool {
	a, b = a[:len(out)], b[:len(out)]
	var trouble uint64
	switch op {
	case Add:
		for i := range out {
			out[i] = a[i] + b[i]
			trouble |= exponentOverflow(out[i])
		}
	case Subtract:
		for i := range out {
			out[i] = a[i] - b[i]
			trouble |= exponentOverflow(out[i])
		}
	case Multiply:
		for i := range out {
			out[i] = a[i] * b[i]
			trouble |= exponentOverflow(out[i])
		}
	case Divide:
		for i := range out {
			out[i] = a[i] / b[i]
			trouble |= exponentOverflow(out[i])
		}
	case Min:
		choose(out, a, b, b, a)
	case Max:
		choose(out, a, b, a, b)
	}
	return trouble>>63 == 0
}

// exponentOverflow has its top bit set for an infinity or NaN, whose exponent is all ones.
func exponentOverflow(x float64) uint64 {
	const exponent, exponentOne = 0x7ff << 52, 1 << 52
	return math.Float64bits(x)&exponent + exponentOne
}

// choose takes b where low is less than high, and otherwise a. That keeps the first of 0.0 and -0.0.
func choose(out, a, b, low, high []float64) {
	a, b, low, high = a[:len(out)], b[:len(out)], low[:len(out)], high[:len(out)]
	for i := range out {
		x, y := math.Float64bits(a[i]), math.Float64bits(b[i])
		takeB := -uint64(count(low[i] < high[i])) // all ones or all zeros, so that there is no branch to guess
		out[i] = math.Float64frombits(x ^ (x^y)&takeB)
	}
}

// NotFinite returns the rows that hold an infinity or NaN.
func NotFinite(values []float64, rows Rows) (found Rows) {
	for _, row := range rows {
		if exponentOverflow(values[row])>>63 != 0 {
			found = append(found, row)
		}
	}
	return found
}

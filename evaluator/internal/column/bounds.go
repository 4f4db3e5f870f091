package column

// Bounds is a range that a column's values lie in. It may be wider than they are. The zero value says nothing.
//
// Bounds follow each operation, as in interval arithmetic. They settle many comparisons with no loop, and show that
// a loop need not look for overflow.
type Bounds[T any] struct {
	low, high T
	known     bool
}

// Widen makes bounds include a value. Given every value of a column, starting from the zero Bounds, it gives the column's.
func Widen[T Number](b *Bounds[T], value T) {
	if !b.known {
		*b = Bounds[T]{value, value, true}
	}
	b.low, b.high = min(b.low, value), max(b.high, value)
}

// measured returns an operand with the narrowest bounds on rows, of which there must be some.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func measured[T Number](o Operand[T], rows Rows) Operand[T] {
	if o.IsOne() {
		return o
	}
	values := o.values
	low, high := values[rows[0]], values[rows[0]]
	for _, row := range rows { // no value is NaN, so these do what min and max would, and are quicker
		value := values[row]
		if value < low {
			low = value
		}
		if value > high {
			high = value
		}
	}
	return o.Within(Bounds[T]{low, high, true})
}

// below reports whether every value within b is less than every value within other.
func below[T Number](b, other Bounds[T]) bool { return b.known && other.known && b.high < other.low }

// boundsOf returns the bounds of a op b. They are unknown unless exact accepts every pair of values within a and b.
func boundsOf[T Number](op Operator, a, b Bounds[T], exact func(Operator, T, T) (T, bool)) (result Bounds[T]) {
	if !a.known || !b.known || op == Remainder || op == Divide && b.low <= 0 && b.high >= 0 {
		return result
	}
	// Each operator is monotonic in each operand, and so is rounding. So the extremes are at the corners.
	for _, corner := range [...][2]T{{a.low, b.low}, {a.low, b.high}, {a.high, b.low}, {a.high, b.high}} {
		value, ok := exact(op, corner[0], corner[1])
		if !ok {
			return Bounds[T]{}
		}
		Widen(&result, value)
	}
	return result
}

package column

import "slices"

// Comparison is the set of outcomes for which a comparison holds.
type Comparison uint8

// The comparisons.
const (
	Less Comparison = 1 << iota
	Equal
	Greater

	LessOrEqual    = Less | Equal
	GreaterOrEqual = Greater | Equal
	NotEqual       = Less | Greater
)

// Holds reports whether the comparison holds, given the -1, 0 or 1 of a function such as cmp.Compare.
func (c Comparison) Holds(order int) bool { return c>>(order+1)&1 != 0 }

// Select returns the rows in which the comparison holds. If that is all of them, it returns rows itself.
// Otherwise the result is in the memory of out, which needs room for all of rows. No value may be NaN.
func Select[T Number](out Rows, c Comparison, a, b Operand[T], rows Rows) Rows {
	// Every comparison is a < b or a == b, with the operands perhaps swapped and the answer perhaps negated.
	if c == Greater || c == LessOrEqual {
		a, b = b, a
	}
	isEquality, negated := c == Equal || c == NotEqual, c != Less && c != Greater && c != Equal
	if holds, settled := byBounds(isEquality, a.bounds, b.bounds); settled || len(rows) == 0 {
		if holds != negated {
			return rows
		}
		return out[:0]
	}
	left, right := blocks[T]{Operand: a}, blocks[T]{Operand: b}
	out = out[:len(rows)]
	kept, whole := 0, true // nothing is copied as long as whole blocks are kept
	for block := range slices.Chunk(rows, blockSize/2) {
		var holds, alike bool
		if first, end := int(block[0]), int(block[len(block)-1])+1; end-first <= blockSize {
			holds, alike = sameOutcome(isEquality, left.of(first, end), right.of(first, end)) // nodes nearly always agree
		}
		keepsAll := alike && holds != negated
		if whole && !keepsAll {
			whole = false
			copy(out, rows[:kept])
		}
		switch {
		case whole:
			kept += len(block)
		case keepsAll:
			kept += copy(out[kept:], block)
		case alike:
		case isEquality:
			for _, row := range block {
				out[kept] = row
				kept += count((a.At(row) == b.At(row)) != negated)
			}
		default:
			for _, row := range block {
				out[kept] = row
				kept += count((a.At(row) < b.At(row)) != negated)
			}
		}
	}
	if kept == len(rows) {
		return rows
	}
	return out[:kept]
}

// byBounds reports whether a == b, or else a < b, holds for all values within the bounds, if it does for all or for none.
func byBounds[T Number](isEquality bool, a, b Bounds[T]) (holds, settled bool) {
	switch {
	case !a.known || !b.known:
		return false, false
	case isEquality:
		holds = a == b && a.low == a.high
		return holds, holds || below(a, b) || below(b, a)
	}
	return a.high < b.low, a.high < b.low || a.low >= b.high
}

// sameOutcome reports whether a == b, or else a < b, holds for the first pair of values, and whether all pairs agree.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func sameOutcome[T Number](isEquality bool, a, b []T) (holds, alike bool) {
	test := func(i int) bool { return isEquality && a[i] == b[i] || !isEquality && a[i] < b[i] }
	holds, alike = test(0), true
	i := 0
	for ; alike && i+8 <= len(a); i += 8 { // eight at a time saves a third
		x, y := (*[8]T)(a[i:]), (*[8]T)(b[i:])
		switch {
		case isEquality && holds:
			alike = *x == *y
		case isEquality:
			alike = x[0] != y[0] && x[1] != y[1] && x[2] != y[2] && x[3] != y[3] && x[4] != y[4] && x[5] != y[5] && x[6] != y[6] && x[7] != y[7]
		case holds:
			alike = x[0] < y[0] && x[1] < y[1] && x[2] < y[2] && x[3] < y[3] && x[4] < y[4] && x[5] < y[5] && x[6] < y[6] && x[7] < y[7]
		default:
			alike = x[0] >= y[0] && x[1] >= y[1] && x[2] >= y[2] && x[3] >= y[3] && x[4] >= y[4] && x[5] >= y[5] && x[6] >= y[6] && x[7] >= y[7]
		}
	}
	for ; alike && i < len(a); i++ {
		alike = test(i) == holds
	}
	return holds, alike
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

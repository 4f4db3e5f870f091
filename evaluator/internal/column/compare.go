package column

// Operand is a column, or one value that stands for every row.
type Operand[T any] struct {
	values []T
	mask   int32
}

// Each makes an operand of a column.
func Each[T any](values []T) Operand[T] { return Operand[T]{values, -1} }

// One makes an operand of a single value.
func One[T any](value T) Operand[T] { return Operand[T]{[]T{value}, 0} }

// Values returns the column of an operand that is not a single value.
func (o Operand[T]) Values() []T { return o.values }

// IsOne reports whether the operand is a single value.
func (o Operand[T]) IsOne() bool { return o.mask == 0 }

// At returns the value in a row.
func (o Operand[T]) At(row int32) T { return o.values[row&o.mask] }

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
func Select[T int64 | float64](out Rows, c Comparison, a, b Operand[T], rows Rows) Rows {
	// Every comparison is a < b or a == b, with the operands perhaps swapped and the answer perhaps negated.
	if c == Greater || c == LessOrEqual {
		a, b = b, a
	}
	isEquality, negated := c == Equal || c == NotEqual, count(c != Less && c != Greater && c != Equal)
	var left, right operandRoom[T]
	out = out[:len(rows)]
	kept := 0
	for block := range blocksOf(rows) {
		x := left.of(block, a)
		// Nodes nearly always agree, and counting is quicker than choosing.
		held := countHolding(isEquality, x, right.of(block, b))
		switch {
		case held == len(x)*(1-negated):
			kept += copy(out[kept:], block.rows)
		case held == len(x)*negated:
		case isEquality:
			for _, row := range block.rows {
				out[kept] = row
				kept += count(a.At(row) == b.At(row)) ^ negated
			}
		default:
			for _, row := range block.rows {
				out[kept] = row
				kept += count(a.At(row) < b.At(row)) ^ negated
			}
		}
	}
	if kept == len(rows) {
		return rows
	}
	return out[:kept]
}

//go:noinline // Inside a larger function, its variables would not stay in registers.
func countHolding[T int64 | float64](isEquality bool, a, b []T) (held int) {
	b = b[:len(a)]
	if isEquality {
		for i := range a {
			held += count(a[i] == b[i])
		}
		return held
	}
	for i := range a {
		held += count(a[i] < b[i])
	}
	return held
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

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

// Select returns, in out's memory, the rows in which the comparison holds. out needs room for all of rows.
// No value may be NaN.
func Select[T int64 | float64](out Rows, c Comparison, a, b Operand[T], rows Rows) Rows {
	out = out[:len(rows)]
	if c == Greater || c == LessOrEqual {
		a, b = b, a
	}
	// Every row is written, and kept by moving on, so that the processor has no branch to guess.
	negate := count(c != Less && c != Greater && c != Equal)
	kept := 0
	if c == Equal || c == NotEqual {
		for _, row := range rows {
			out[kept] = row
			kept += count(a.At(row) == b.At(row)) ^ negate
		}
		return out[:kept]
	}
	for _, row := range rows {
		out[kept] = row
		kept += count(a.At(row) < b.At(row)) ^ negate
	}
	return out[:kept]
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

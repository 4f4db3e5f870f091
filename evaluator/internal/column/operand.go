package column

// Number is what columns compute with.
type Number interface{ int64 | float64 }

// Operand is a column, or one value that stands for every row.
type Operand[T any] struct {
	values []T
	mask   int32
	bounds Bounds[T]
}

// Each makes an operand of a column.
func Each[T any](values []T) Operand[T] { return Operand[T]{values: values, mask: -1} }

// One makes an operand of a single value.
func One[T any](value T) Operand[T] {
	return Operand[T]{values: []T{value}, bounds: Bounds[T]{value, value, true}}
}

// Within returns the operand with bounds. They must hold on all rows that it will be read on.
func (o Operand[T]) Within(bounds Bounds[T]) Operand[T] {
	o.bounds = bounds
	return o
}

// Bounds returns what is known of the operand's values.
func (o Operand[T]) Bounds() Bounds[T] { return o.bounds }

// Values returns the column of an operand that is not a single value.
func (o Operand[T]) Values() []T { return o.values }

// IsOne reports whether the operand is a single value.
func (o Operand[T]) IsOne() bool { return o.mask == 0 }

// At returns the value in a row.
func (o Operand[T]) At(row int32) T { return o.values[row&o.mask] }

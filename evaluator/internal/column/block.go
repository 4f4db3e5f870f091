package column

import "iter"

// blockSize is the most values that a loop takes at a time.
const blockSize = 256

// block is some consecutive entries of a list of rows.
//
// A loop over plain slices is several times quicker than one that follows a list of rows. If the rows lie close
// together, the block is dense: the loop runs over the whole range, and what it does between the rows is
// ignored. Otherwise their values are copied side by side.
type block struct {
	rows  Rows
	dense bool
}

func blocksOf(rows Rows) iter.Seq[block] {
	return func(yield func(block) bool) {
		for len(rows) > 0 {
			b := block{rows: rows[:min(len(rows), blockSize/2)]}
			b.dense = b.rows[len(b.rows)-1]-b.rows[0] < blockSize
			if !yield(b) {
				return
			}
			rows = rows[len(b.rows):]
		}
	}
}

// blockRoom holds the copies that blocks need.
type blockRoom[T any] struct {
	out  [blockSize / 2]T
	a, b operandRoom[T]
}

type operandRoom[T any] struct {
	values [blockSize]T
	filled int // how many hold the value of an operand that is a single one
}

// open returns the slices for a loop over a block. The results reach out with close.
func (r *blockRoom[T]) open(b block, out []T, x, y Operand[T]) (results, xs, ys []T) {
	results = r.out[:len(b.rows)]
	if b.dense {
		results = out[b.rows[0] : b.rows[len(b.rows)-1]+1]
	}
	return results, r.a.of(b, x), r.b.of(b, y)
}

func (r *blockRoom[T]) close(b block, out []T) {
	if !b.dense {
		for i, row := range b.rows {
			out[row] = r.out[i]
		}
	}
}

// of returns an operand's values in a block.
func (r *operandRoom[T]) of(b block, o Operand[T]) []T {
	first, length := int(b.rows[0]), len(b.rows)
	if b.dense {
		length = int(b.rows[len(b.rows)-1]) + 1 - first
	}
	switch {
	case o.IsOne():
		for ; r.filled < length; r.filled++ {
			r.values[r.filled] = o.values[0]
		}
	case b.dense:
		return o.values[first : first+length]
	default:
		for i, row := range b.rows {
			r.values[i] = o.values[row]
		}
	}
	return r.values[:length]
}

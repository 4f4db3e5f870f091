package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// scratch is the memory for one run's rows and columns, and the space that those are in at the moment.
// Its methods compute on columns, and neither run rules nor fail.
type scratch struct {
	space *space // of the rows that steps are given

	rowStack   column.Stack[int32]
	intStack   column.Stack[int64]
	realStack  column.Stack[value.Real]
	wideStack  column.Stack[value.Wide]
	valueStack column.Stack[value.Value]
	// A loop gives back the memory that one turn took, unless one of these has grown. retained counts
	// the times that some was stored in the result being built, and pinned those for the rest of the run.
	retained, pinned int
	// turn tells the current turn of a loop from all others, and turns counts them.
	turn, turns int
}

// taken returns how much memory is in use, in words of 8 bytes.
func (sc *scratch) taken() int {
	return sc.rowStack.Taken()/2 + sc.intStack.Taken() + 2*sc.realStack.Taken() + 3*sc.wideStack.Taken() +
		boxedBytes/8*sc.valueStack.Taken()
}

type scratchMark struct{ rows, ints, reals, wides, values column.Mark }

func (sc *scratch) mark() scratchMark {
	return scratchMark{sc.rowStack.Mark(), sc.intStack.Mark(), sc.realStack.Mark(), sc.wideStack.Mark(), sc.valueStack.Mark()}
}

func (sc *scratch) release(mark scratchMark) {
	sc.rowStack.Release(mark.rows)
	sc.intStack.Release(mark.ints)
	sc.realStack.Release(mark.reals)
	sc.wideStack.Release(mark.wides)
	sc.valueStack.Release(mark.values)
}

// newRows returns an empty list with room for n rows. Hand it to keepRows before taking another.
func (sc *scratch) newRows(n int) column.Rows { return sc.rowStack.Take(n)[:0] }

func (sc *scratch) keepRows(rows column.Rows) column.Rows { return sc.rowStack.Trim(rows) }

// without returns the rows of all that are not in its part.
func (sc *scratch) without(all, part column.Rows) column.Rows {
	switch len(part) {
	case 0:
		return all
	case len(all):
		return nil
	}
	return sc.keepRows(column.Without(sc.newRows(len(all)), all, part))
}

// selectInts returns the rows on which a comparison holds.
func (sc *scratch) selectInts(how column.Comparison, a, b column.Operand[int64], rows column.Rows) column.Rows {
	room := sc.newRows(len(rows))
	held := column.Select(room, how, a, b, rows)
	if len(held) == len(rows) {
		sc.keepRows(room)
		return rows
	}
	return sc.keepRows(held)
}

// where returns the rows for which holds is true.
func (sc *scratch) where(rows column.Rows, holds func(row int32) bool) column.Rows {
	kept := sc.newRows(len(rows))
	for _, row := range rows {
		if holds(row) {
			kept = append(kept, row)
		}
	}
	return sc.keepRows(kept)
}

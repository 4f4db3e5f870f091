package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// wides is a column of integers, by the rows of a space, of which some do not fit an int64.
// Arithmetic and comparisons take it as a column. All else reads it row by row.
type wides struct {
	space  *space
	values []value.Wide
}

// widesOf reports false unless v is an integer, of a size that a Wide holds, on all of rows.
func (calc *calculator) widesOf(v value.Value, rows column.Rows) (none column.Operand[value.Wide], ok bool) {
	newColumn := func() []value.Wide { return calc.scratch.wideStack.Take(calc.scratch.space.size) }
	switch varying := v.Varying().(type) {
	case nil:
		w, ok := v.Wide()
		return column.One(w), ok
	case *wides:
		return pick(varying.values, calc.scratch.space.rowsIn(varying.space), rows, newColumn), true
	case *numbers:
		if varying.ints == nil {
			return none, false
		}
		out, up := newColumn(), calc.scratch.space.rowsIn(varying.space)
		for _, row := range rows {
			out[row] = value.WideOf(varying.ints[up.at(row)])
		}
		return column.Each(out), true
	case *termRef:
		out := newColumn()
		return column.Each(out), varying.readWides(out, calc.terms.load(varying, rows), rows)
	case *boxed:
		out, read := newColumn(), calc.reader(v, rows)
		for _, row := range rows {
			number, _ := read(row)
			if out[row], ok = number.Wide(); !ok {
				return none, false
			}
		}
		return column.Each(out), true
	}
	return none, false
}

// readWides reports false unless each row's cell holds an integer. A large one is text, which is parsed only once.
func (c *cells) readWides(out []value.Wide, entities mapping, rows column.Rows) bool {
	for _, listed := range c.listed[len(c.wides):] {
		w, ok := listed.Wide()
		if !ok {
			w = value.Wide{}
		}
		c.wides = append(c.wides, w)
	}
	for _, row := range rows {
		entity := entities.at(row)
		switch code := c.codes[entity]; {
		case code == intCell:
			out[row] = value.WideOf(c.ints[entity])
		case code >= firstListed && c.wides[code-firstListed] != value.Wide{}:
			out[row] = c.wides[code-firstListed]
		default:
			return false
		}
	}
	return true
}

// roundedOf is operandOf for numbers that may also be wide, and that meet a division or a fraction.
func (calc *calculator) roundedOf(v value.Value, rows column.Rows) (column.Operand[value.Real], bool) {
	if narrow, ok := calc.operandOf(v, rows); ok {
		return calc.scratch.asReals(narrow, rows), true
	}
	exact, ok := calc.widesOf(v, rows)
	if !ok {
		return column.Operand[value.Real]{}, false
	}
	out := calc.scratch.newReals()
	for _, row := range rows {
		out[row] = exact.At(row).Real()
	}
	return column.Each(out), true
}

// calculateWide is arithmetic on columns whose operands or results pass the range of an int64.
func (calc *calculator) calculateWide(op column.Operator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	if op == column.Remainder {
		return value.Value{}, nil, false
	}
	if op != column.Divide {
		if a, ok := calc.widesOf(args[0], rows); ok {
			if b, ok := calc.widesOf(args[1], rows); ok {
				result, failed := calc.scratch.calculateWides(op, a, b, rows)
				return result, calc.guard.dropFailed(rows, failed), true
			}
		}
	}
	a, ok := calc.roundedOf(args[0], rows)
	if !ok {
		return value.Value{}, nil, false
	}
	b, ok := calc.roundedOf(args[1], rows)
	if !ok {
		return value.Value{}, nil, false
	}
	// OPA is exact on a row with two integers. But one side here is below 2^63, so if the other was rounded, the
	// result is 0 or too large to be usable.
	result, failed := calc.scratch.calculateReals(op, a, b, rows)
	return result, calc.guard.dropFailed(rows, failed), true
}

func (sc *scratch) calculateWides(
	op column.Operator, a, b column.Operand[value.Wide], rows column.Rows,
) (result value.Value, failed column.Rows) {
	out, ints, narrow := sc.wideStack.Take(sc.space.size), sc.newInts(), true
	for _, row := range rows {
		var fits bool
		switch op {
		case column.Add:
			out[row], fits = a.At(row).Add(b.At(row))
		case column.Subtract:
			out[row], fits = a.At(row).Subtract(b.At(row))
		default:
			out[row], fits = a.At(row).Multiply(b.At(row))
		}
		if !fits {
			failed = append(failed, row)
		} else if ints[row], fits = out[row].Int(); !fits {
			narrow = false
		}
	}
	if narrow {
		return sc.ofInts(column.Each(ints)), failed
	}
	return value.OfVarying(&wides{sc.space, out}), failed
}

// compareWide is compareNumbers for operands that pass the range of an int64.
func (calc *calculator) compareWide(how column.Comparison, left, right value.Value, rows column.Rows) (column.Rows, bool) {
	if a, ok := calc.widesOf(left, rows); ok {
		if b, ok := calc.widesOf(right, rows); ok {
			return calc.scratch.where(rows, func(row int32) bool { return how.Holds(a.At(row).Compare(b.At(row))) }), true
		}
	}
	// One side holds fractions, and is below 2^63. Rounding the other, which starts at 2^64, cannot change the order.
	a, ok := calc.roundedOf(left, rows)
	if !ok {
		return nil, false
	}
	b, ok := calc.roundedOf(right, rows)
	if !ok {
		return nil, false
	}
	return calc.scratch.where(rows, func(row int32) bool { return how.Holds(a.At(row).Compare(b.At(row))) }), true
}

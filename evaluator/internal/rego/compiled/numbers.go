package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// numbers is a column of numbers, by the rows of a space. It holds ints or else reals.
type numbers struct {
	space  *space
	ints   []int64
	bounds column.Bounds[int64] // of the ints
	reals  []value.Real
	// quotient stands for reals that have not been computed yet. If only their floor is wanted, they never are.
	quotient *quotient
	// respelled tells that some of the numbers were written otherwise than OPA prints them, and have lost that text.
	respelled bool
}

// quotient is a division of integers, none of them by zero.
type quotient struct {
	dividend, divisor column.Operand[int64]
	rows              column.Rows
	positive          bool // all divisors are
}

// operand is numbers by the current rows, ready for a loop.
type operand struct {
	isReal    bool
	ints      column.Operand[int64]
	reals     column.Operand[value.Real]
	respelled bool
}

func (sc *scratch) newInts() []int64       { return sc.intStack.Take(sc.space.size) }
func (sc *scratch) newReals() []value.Real { return sc.realStack.Take(sc.space.size) }

func (sc *scratch) ofInts(ints column.Operand[int64]) value.Value {
	return value.OfVarying(intsIn(sc.space, ints))
}

// intsIn returns the numbers of an operand that is a column.
func intsIn(s *space, ints column.Operand[int64]) *numbers {
	return &numbers{space: s, ints: ints.Values(), bounds: ints.Bounds()}
}

func (sc *scratch) ofReals(reals []value.Real) value.Value {
	return value.OfVarying(&numbers{space: sc.space, reals: reals})
}

// operandOf reports false unless v is a number, of a size that a Real holds, on all of rows.
func (calc *calculator) operandOf(v value.Value, rows column.Rows) (operand, bool) {
	switch v.Kind() {
	case value.Int:
		return operand{ints: column.One(v.Int()), respelled: v.Respelled()}, true
	case value.Fraction:
		return operand{isReal: true, reals: column.One(v.Real()), respelled: v.Respelled()}, true
	}
	switch varying := v.Varying().(type) {
	case *numbers:
		calc.divideNow(varying)
		up := calc.scratch.space.rowsIn(varying.space)
		if varying.reals != nil {
			reals := pick(varying.reals, up, rows, calc.scratch.newReals)
			return operand{isReal: true, reals: reals, respelled: varying.respelled}, true
		}
		ints := pick(varying.ints, up, rows, calc.scratch.newInts).Within(varying.bounds)
		return operand{ints: ints, respelled: varying.respelled}, true
	case *termRef:
		entities := calc.terms.load(varying, rows)
		if varying.allAre(intCell, entities, rows) {
			return operand{ints: pick(varying.ints, entities, rows, calc.scratch.newInts).Within(varying.bounds)}, true
		}
		if varying.allAre(realCell, entities, rows) {
			return operand{isReal: true, reals: pick(varying.reals, entities, rows, calc.scratch.newReals)}, true
		}
		if varying.tally[intCell]+varying.tally[realCell] == len(varying.codes) {
			return calc.scratch.mixedOperand(&varying.cells, entities, rows), true
		}
		return calc.readOperand(v, rows)
	case *boxed:
		return calc.readOperand(v, rows)
	}
	return operand{}, false
}

// pick returns values by the current rows. It copies them only if they are indexed otherwise.
func pick[T any](values []T, index mapping, rows column.Rows, newColumn func() []T) column.Operand[T] {
	if index == nil {
		return column.Each(values)
	}
	picked := newColumn()
	for _, row := range rows {
		picked[row] = values[index[row]]
	}
	return column.Each(picked)
}

func (c *cells) allAre(code int32, entities mapping, rows column.Rows) bool {
	if c.tally[code] == len(c.codes) {
		return true
	}
	for _, row := range rows {
		if c.codes[entities.at(row)] != code {
			return false
		}
	}
	return true
}

// mixedOperand reads cells of which some hold ints and the others reals.
func (sc *scratch) mixedOperand(c *cells, entities mapping, rows column.Rows) operand {
	reals := sc.newReals()
	for _, row := range rows {
		if entity := entities.at(row); c.codes[entity] == intCell {
			reals[row] = value.RealOf(c.ints[entity])
		} else {
			reals[row] = c.reals[entity]
		}
	}
	return operand{isReal: true, reals: column.Each(reals)}
}

// readOperand looks at the values one by one.
func (calc *calculator) readOperand(v value.Value, rows column.Rows) (operand, bool) {
	read := calc.reader(v, rows)
	if first, _ := read(rows[0]); !first.IsNumber() {
		return operand{}, false
	}
	ints, reals := calc.scratch.newInts(), calc.scratch.newReals()
	o := operand{ints: column.Each(ints), reals: column.Each(reals)}
	for _, row := range rows {
		number, _ := read(row)
		if !number.IsNumber() {
			return operand{}, false
		}
		ints[row], reals[row] = number.Int(), number.Real()
		o.isReal = o.isReal || number.Kind() == value.Fraction
		o.respelled = o.respelled || number.Respelled()
	}
	return o, true
}

func (sc *scratch) asReals(o operand, rows column.Rows) column.Operand[value.Real] {
	if o.isReal {
		return o.reals
	}
	if o.ints.IsOne() {
		return column.One(value.RealOf(o.ints.At(0)))
	}
	reals := sc.newReals()
	for _, row := range rows {
		reals[row] = value.RealOf(o.ints.At(row))
	}
	return column.Each(reals)
}

// divideNow computes a quotient's reals.
func (calc *calculator) divideNow(n *numbers) {
	q := n.quotient
	if q == nil || n.reals != nil {
		return
	}
	n.reals = calc.scratch.realStack.Take(n.space.size)
	calc.scratch.pinned++
	// A pod's request is often divided by the sizes of nodes, which are few. Recent results spare most divisions.
	var recent [64]struct {
		dividend, divisor int64
		result            value.Real
	}
	var failed column.Rows
	for _, row := range q.rows {
		dividend, divisor := q.dividend.At(row), q.divisor.At(row)
		known := &recent[uint64(divisor)*0x9e3779b97f4a7c15>>58]
		if known.dividend != dividend || known.divisor != divisor {
			known.dividend, known.divisor = dividend, divisor
			known.result = value.RealOf(dividend).Divide(value.RealOf(divisor))
		}
		n.reals[row] = known.result
		if !known.result.Usable() {
			failed = append(failed, row)
		}
	}
	outer := calc.scratch.space
	calc.scratch.space = n.space
	calc.guard.fail(failed)
	calc.scratch.space = outer
}

// mergeNumbers makes one column of alternatives, if they are all numbers.
func (calc *calculator) mergeNumbers(alternatives []alternative) (value.Value, bool) {
	operands := make([]operand, len(alternatives))
	merged := &numbers{space: calc.scratch.space}
	anyReal := false
	for i, a := range alternatives {
		var ok bool
		if operands[i], ok = calc.operandOf(a.value, a.rows); !ok {
			return value.Value{}, false
		}
		anyReal = anyReal || operands[i].isReal
		merged.respelled = merged.respelled || operands[i].respelled
	}
	if anyReal {
		merged.reals = calc.scratch.newReals()
	} else {
		merged.ints = calc.scratch.newInts()
	}
	for i, a := range alternatives {
		if anyReal {
			copyRows(merged.reals, calc.scratch.asReals(operands[i], a.rows), a.rows)
		} else {
			copyRows(merged.ints, operands[i].ints, a.rows)
		}
	}
	return value.OfVarying(merged), true
}

func copyRows[T any](out []T, from column.Operand[T], rows column.Rows) {
	for _, row := range rows {
		out[row] = from.At(row)
	}
}

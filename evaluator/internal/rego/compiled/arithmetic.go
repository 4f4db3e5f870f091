package compiled

import (
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// arithmetic returns the built-in for one of + - * / %.
func arithmetic(op column.Operator) native {
	return native{
		one: func(args []value.Value) (value.Value, bool) { return calculate(op, args[0], args[1]) },
		many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
			a, aOK := calc.operandOf(args[0], rows)
			b, bOK := calc.operandOf(args[1], rows)
			if !aOK || !bOK || op == column.Remainder && (a.isReal || b.isReal) {
				return calc.calculateWide(op, args, rows)
			}
			result, failed := calc.scratch.calculateColumns(op, a, b, rows)
			if len(failed) > 0 && !a.isReal && !b.isReal && op != column.Divide && op != column.Remainder {
				return calc.calculateWide(op, args, rows)
			}
			return result, calc.guard.dropFailed(rows, failed), true
		},
	}
}

// calculate reports false for operands or a result that OPA must deal with.
func calculate(op column.Operator, a, b value.Value) (value.Value, bool) {
	if a.Kind() == value.Int && b.Kind() == value.Int && op != column.Divide {
		result, fits := column.Integer(op, a.Int(), b.Int())
		return value.OfInt(result), fits
	}
	if !a.IsNumber() || !b.IsNumber() || op == column.Remainder || op == column.Divide && b.Real().IsZero() {
		return value.Value{}, false
	}
	result := calculateReal(op, a.Real(), b.Real())
	return value.OfReal(result), result.Usable()
}

func calculateReal(op column.Operator, a, b value.Real) value.Real {
	switch op {
	case column.Add:
		return a.Add(b)
	case column.Subtract:
		return a.Subtract(b)
	case column.Multiply:
		return a.Multiply(b)
	}
	return a.Divide(b)
}

func (sc *scratch) calculateColumns(
	op column.Operator, a, b operand, rows column.Rows,
) (result value.Value, failed column.Rows) {
	switch {
	case a.isReal || b.isReal:
		return sc.calculateReals(op, sc.asReals(a, rows), sc.asReals(b, rows), rows)
	case op == column.Divide:
		q := &quotient{dividend: a.ints, divisor: b.ints}
		q.rows = sc.selectInts(column.Greater, b.ints, column.One[int64](0), rows)
		q.positive = len(q.rows) == len(rows)
		if !q.positive {
			q.rows = sc.selectInts(column.NotEqual, b.ints, column.One[int64](0), rows)
		}
		return value.OfVarying(&numbers{space: sc.space, quotient: q}), sc.without(rows, q.rows)
	}
	ints, failed := column.Integers(sc.newInts(), op, a.ints, b.ints, rows)
	return sc.ofInts(ints), failed
}

func (sc *scratch) calculateReals(
	op column.Operator, a, b column.Operand[value.Real], rows column.Rows,
) (value.Value, column.Rows) {
	out := sc.newReals()
	var failed column.Rows
	for _, row := range rows {
		x, y := a.At(row), b.At(row)
		switch {
		case op == column.Add:
			x = x.Add(y)
		case op == column.Multiply:
			x = x.Multiply(y)
		case op == column.Subtract:
			x = x.Subtract(y)
		case y.IsZero():
			failed = append(failed, row)
			continue
		default:
			x = x.Divide(y)
		}
		out[row] = x
		if !x.Usable() {
			failed = append(failed, row)
		}
	}
	return sc.ofReals(out), failed
}

// rounding returns the built-in for floor, ceil or round. quotients, which may be nil, is a quicker way
// for a division of integers.
func rounding(round func(value.Real) int64, quotients func(*calculator, *quotient, column.Rows) (column.Operand[int64], bool)) native {
	return native{
		one: func(args []value.Value) (value.Value, bool) {
			if args[0].Kind() == value.Int {
				return value.OfInt(args[0].Int()), true
			}
			if !args[0].IsNumber() || !args[0].Real().Roundable() {
				return value.Value{}, false
			}
			return value.OfInt(round(args[0].Real())), true
		},
		many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
			n, _ := args[0].Varying().(*numbers)
			if n != nil && n.quotient != nil && n.space == calc.scratch.space && quotients != nil {
				if ints, ok := quotients(calc, n.quotient, rows); ok {
					return calc.scratch.ofInts(ints), rows, true
				}
			}
			a, ok := calc.operandOf(args[0], rows)
			if !ok {
				return value.Value{}, nil, false
			}
			if !a.isReal {
				return calc.scratch.ofInts(a.ints), rows, true
			}
			out := calc.scratch.newInts()
			var failed column.Rows
			for _, row := range rows {
				out[row] = round(a.reals.At(row))
				if !a.reals.At(row).Roundable() {
					failed = append(failed, row)
				}
			}
			return calc.scratch.ofInts(column.Each(out)), calc.guard.dropFailed(rows, failed), true
		},
	}
}

// floorQuotients divides as integers. That is exact, since rounding a quotient of two int64s to
// 64 bits never reaches a whole number. It reports false if any operand is negative.
func floorQuotients(calc *calculator, q *quotient, rows column.Rows) (ints column.Operand[int64], ok bool) {
	if !q.positive || len(calc.scratch.selectInts(column.Less, q.dividend, column.One[int64](0), rows)) > 0 {
		return ints, false
	}
	ints, _ = column.Integers(calc.scratch.newInts(), column.Divide, q.dividend, q.divisor, rows)
	return ints, true
}

var absolute = native{
	one: func(args []value.Value) (value.Value, bool) {
		if !args[0].IsNumber() || !args[0].Real().Usable() {
			return value.Value{}, false
		}
		return value.OfReal(args[0].Real().Abs()), true
	},
	many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
		a, ok := calc.operandOf(args[0], rows)
		if !ok {
			return value.Value{}, nil, false
		}
		var failed column.Rows
		if a.isReal {
			out := calc.scratch.newReals()
			for _, row := range rows {
				out[row] = a.reals.At(row).Abs()
				if !out[row].Usable() {
					failed = append(failed, row)
				}
			}
			return calc.scratch.ofReals(out), calc.guard.dropFailed(rows, failed), true
		}
		out := calc.scratch.newInts()
		for _, row := range rows {
			out[row] = max(a.ints.At(row), -a.ints.At(row))
			if out[row] == math.MinInt64 {
				failed = append(failed, row)
			}
		}
		return calc.scratch.ofInts(column.Each(out)), calc.guard.dropFailed(rows, failed), true
	},
}

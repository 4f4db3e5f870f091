package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// sortInts is sort on a gathered of integers. The result has one entry, with a row for each item.
func sortInts(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	g := calc.entriesOf(args[0], rows)
	if g == nil || g.kind == value.Object || !g.distinct() {
		return value.Value{}, nil, false
	}
	operands, all, ok := calc.operandsOf(g)
	if !ok || all.isReal || all.respelled {
		return value.Value{}, nil, false
	}
	lengths, next := calc.scratch.countEntries(g), calc.scratch.rowStack.Take(g.space.size)
	s := &space{parent: g.space}
	for _, row := range g.rows {
		next[row] = int32(s.size)
		s.size += int(lengths[row])
	}
	if s.size == 0 {
		return value.NewArray(nil), rows, true
	}
	calc.guard.checkRows(s.size)
	s.up = calc.scratch.rowStack.Take(s.size)
	ints := calc.scratch.intStack.Take(s.size)
	for i, e := range g.entries {
		up := e.space.rowsIn(g.space)
		for _, row := range e.rows {
			owner := up.at(row)
			s.up[next[owner]], ints[next[owner]] = owner, operands[i].ints.At(row)
			next[owner]++
		}
	}
	for _, row := range g.rows {
		calc.guard.spend(int(lengths[row]) / 16)
		slices.Sort(ints[int64(next[row])-lengths[row] : next[row]])
	}
	items := entry{space: s, rows: calc.allRows(s), item: value.OfVarying(&numbers{space: s, ints: ints})}
	return value.OfVarying(&gathered{kind: value.Array, space: g.space, rows: g.rows, entries: []entry{items}}), rows, true
}

// intAt is list[index], if one loop has filled the list with a column of integers. It reports false for any other.
func (calc *calculator) intAt(list, index value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	g, isGathered := list.Varying().(*gathered)
	if !isGathered || g.kind != value.Array || len(g.entries) != 1 || g.space != calc.scratch.space {
		return value.Value{}, nil, false
	}
	e := g.entries[0]
	items, isNumbers := e.item.Varying().(*numbers)
	if !isNumbers || items.ints == nil || items.respelled || items.space != e.space {
		return value.Value{}, nil, false
	}
	wanted, ok := calc.operandOf(index, rows)
	if !ok || wanted.isReal || wanted.respelled {
		return value.Value{}, nil, false
	}
	lengths, starts, start := calc.scratch.countEntries(g), calc.scratch.newInts(), int64(0)
	for _, row := range g.rows {
		starts[row] = start
		start += lengths[row]
	}
	rows = calc.scratch.where(rows, func(row int32) bool { return 0 <= wanted.ints.At(row) && wanted.ints.At(row) < lengths[row] })
	found := calc.scratch.newInts()
	for _, row := range rows {
		found[row] = items.ints[e.rows[starts[row]+wanted.ints.At(row)]]
	}
	return calc.scratch.ofInts(column.Each(found)), rows, true
}

package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// sortInts is sort on a gathered of integers. The result has one entry, with a row for each item.
func sortInts(m *machine, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	g := m.entriesOf(args[0], rows)
	if g == nil || g.kind == value.Object || !g.distinct() {
		return value.Value{}, nil, false
	}
	operands, all, ok := m.operandsOf(g)
	if !ok || all.isReal || all.respelled {
		return value.Value{}, nil, false
	}
	lengths, next := m.scratch.countEntries(g), m.scratch.rowStack.Take(g.space.size)
	s := &space{parent: g.space}
	for _, row := range g.rows {
		next[row] = int32(s.size)
		s.size += int(lengths[row])
	}
	if s.size == 0 {
		return value.NewArray(nil), rows, true
	}
	m.guard.checkRows(s.size)
	s.up = m.scratch.rowStack.Take(s.size)
	ints := m.scratch.intStack.Take(s.size)
	for i, e := range g.entries {
		up := e.space.rowsIn(g.space)
		for _, row := range e.rows {
			owner := up.at(row)
			s.up[next[owner]], ints[next[owner]] = owner, operands[i].ints.At(row)
			next[owner]++
		}
	}
	for _, row := range g.rows {
		m.guard.spend(int(lengths[row]) / 16)
		slices.Sort(ints[int64(next[row])-lengths[row] : next[row]])
	}
	items := entry{space: s, rows: m.allRows(s), item: value.OfVarying(&numbers{space: s, ints: ints})}
	return value.OfVarying(&gathered{kind: value.Array, space: g.space, rows: g.rows, entries: []entry{items}}), rows, true
}

// intAt is list[index], if one loop has filled the list with a column of integers. It reports false for any other.
func (m *machine) intAt(list, index value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	g, isGathered := list.Varying().(*gathered)
	if !isGathered || g.kind != value.Array || len(g.entries) != 1 || g.space != m.scratch.space {
		return value.Value{}, nil, false
	}
	e := g.entries[0]
	items, isNumbers := e.item.Varying().(*numbers)
	if !isNumbers || items.ints == nil || items.respelled || items.space != e.space {
		return value.Value{}, nil, false
	}
	wanted, ok := m.operandOf(index, rows)
	if !ok || wanted.isReal || wanted.respelled {
		return value.Value{}, nil, false
	}
	lengths, starts, start := m.scratch.countEntries(g), m.scratch.newInts(), int64(0)
	for _, row := range g.rows {
		starts[row] = start
		start += lengths[row]
	}
	rows = m.scratch.where(rows, func(row int32) bool { return 0 <= wanted.ints.At(row) && wanted.ints.At(row) < lengths[row] })
	found := m.scratch.newInts()
	for _, row := range rows {
		found[row] = items.ints[e.rows[starts[row]+wanted.ints.At(row)]]
	}
	return m.scratch.ofInts(column.Each(found)), rows, true
}

package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// gathered is the result of a comprehension or multi-value rule whose items are not there on every row.
// It is kept as it was produced, since most are only summed, counted or looped over.
type gathered struct {
	kind    value.Kind
	space   *space
	rows    column.Rows
	entries []entry
	// unrepeated tells that no row has a member of a set twice.
	unrepeated bool

	built *boxed // the collection of each row, once that was needed
}

// entry is an item that was produced on some rows, of the gathered's space or of one below it.
type entry struct {
	space     *space
	rows      column.Rows
	key, item value.Value // only an object has keys
}

// gathering receives the items of a comprehension or multi-value rule.
type gathering struct {
	gathered
	// While every item has been produced on all rows, they are here and there are no entries.
	keys, items []value.Value
}

// entryBytes is what an entry counts towards Limits.Collected, for each of its rows.
const entryBytes = 4

func (m *machine) beginGathering(index int, kind value.Kind, rows column.Rows) *gathering {
	g := &m.gatherings[index]
	g.gathered = gathered{kind: kind, space: m.scratch.space, rows: rows}
	g.keys, g.items = g.keys[:0], g.items[:0]
	return g
}

func (m *machine) gather(g *gathering, rows column.Rows, key, item value.Value) {
	key, item = m.made(key), m.made(item)
	m.guard.collected += key.Size() + item.Size()
	if len(g.entries) == 0 && m.scratch.space == g.space && len(rows) == len(g.rows) {
		g.items = append(g.items, item)
		if g.kind == value.Object {
			g.keys = append(g.keys, key)
		}
	} else {
		g.itemsToEntries()
		g.entries = append(g.entries, entry{m.scratch.space, rows, key, item})
		m.guard.collected += entryBytes * len(rows)
	}
	if len(g.entries) > 0 || key.Varies() || item.Varies() {
		m.scratch.retained++
	}
	if m.guard.collected > m.bound.limits.Collected {
		decline()
	}
}

func (g *gathering) itemsToEntries() {
	for i, item := range g.items {
		e := entry{space: g.space, rows: g.rows, item: item}
		if g.kind == value.Object {
			e.key = g.keys[i]
		}
		g.entries = append(g.entries, e)
	}
	g.keys, g.items = g.keys[:0], g.items[:0]
}

// endGathering returns the collection. It is undefined if the rows have failed.
func (m *machine) endGathering(g *gathering) value.Value {
	if len(g.entries) > 0 || !canHold(g.kind, g.keys, g.items) {
		g.itemsToEntries()
		result := new(g.gathered)
		if result.kind == value.Object && !result.distinct() { // a key with two values is an error even if nothing reads it
			built := m.buildEach(result).values
			m.guard.fail(m.scratch.where(result.rows, func(row int32) bool { return !built[row].Defined() }))
		}
		return value.OfVarying(result)
	}
	built, ok := build(g.kind, slices.Clone(g.keys), slices.Clone(g.items))
	if !ok {
		m.guard.fail(g.rows)
	}
	return built
}

// canHold reports whether a collection of these parts has the same keys and length on all rows.
func canHold(kind value.Kind, keys, items []value.Value) bool {
	if kind == value.Set {
		return len(items) < 2 || !slices.ContainsFunc(items, value.Value.Varies)
	}
	return !slices.ContainsFunc(keys, value.Value.Varies)
}

// build makes a collection, and keeps keys and items. It reports false for a key with two values.
func build(kind value.Kind, keys, items []value.Value) (value.Value, bool) {
	switch kind {
	case value.Array:
		return value.NewArray(items), true
	case value.Set:
		return value.NewSet(items), true
	}
	return value.NewObject(keys, items)
}

// inOrder reports whether each row's items come in the order in which OPA would produce them. They
// do not if several entries come from one loop over a node's collection, as OPA would interleave them.
func (g *gathered) inOrder() bool {
	seen := map[*space]bool{}
	for _, e := range g.entries {
		loop := e.space
		for loop != g.space && loop.parent != g.space {
			loop = loop.parent
		}
		if loop != g.space && seen[loop] {
			return false
		}
		seen[loop] = true
	}
	return true
}

// buildEach builds each row's collection. A row on which that fails is left undefined.
func (calc *calculator) buildEach(g *gathered) *boxed {
	if g.built != nil {
		return g.built
	}
	if g.kind == value.Array && !g.inOrder() {
		decline()
	}
	type parts struct {
		keys, items []value.Value
		failed      bool
	}
	byRow := make([]parts, g.space.size)
	outer := calc.scratch.space
	for _, e := range g.entries {
		calc.scratch.space = e.space
		readKey, readItem, up := calc.reader(e.key, e.rows), calc.reader(e.item, e.rows), e.space.rowsIn(g.space)
		for _, row := range e.rows {
			key, keyOK := readKey(row)
			item, itemOK := readItem(row)
			p := &byRow[up.at(row)]
			p.failed = p.failed || !keyOK || !itemOK
			p.items = append(p.items, item)
			if g.kind == value.Object {
				p.keys = append(p.keys, key)
			}
			calc.guard.collect(item)
		}
	}
	calc.scratch.space = outer
	g.built = calc.guard.newBoxed(g.space)
	for _, row := range g.rows {
		if p := &byRow[row]; !p.failed {
			g.built.values[row], _ = build(g.kind, p.keys, p.items)
		}
	}
	return g.built
}

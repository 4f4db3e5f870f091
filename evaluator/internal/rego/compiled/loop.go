package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// loop runs the rest of a body for each element of a collection.
type loop struct {
	key, item int  // registers
	wantsKey  bool // whether anything reads the key
	next      step
}

func (l *loop) run(m *machine, collection value.Value, rows column.Rows) bool {
	switch varying := collection.Varying().(type) {
	case *termRef:
		if names := m.terms.commonKeys(varying, rows); names != nil {
			return l.overKeys(m, collection, names, rows)
		}
		s, key, item := m.terms.expandTerm(varying, rows)
		return l.enter(m, s, key, item)
	case *gathered:
		if varying.space == m.scratch.space && (varying.kind == value.Array && !l.wantsKey || varying.isSorted()) {
			return l.overEntries(m, varying, rows)
		}
		return l.overRows(m, collection, rows)
	case *deferred:
		if varying.sorted && varying.space == m.scratch.space {
			return l.overEntries(m, m.entriesOfDeferred(varying), rows)
		}
		return l.run(m, m.made(collection), rows)
	case *boxed:
		return l.overRows(m, collection, rows)
	}
	if !collection.IsCollection() {
		return false
	}
	for i, item := range collection.Items() {
		if l.wantsKey {
			m.registers[l.key] = collection.Key(i)
		}
		m.registers[l.item] = item
		if l.turn(m, rows) {
			return true
		}
	}
	return false
}

// turn runs the rest of the body once, and takes back its scratch memory unless some was kept.
func (l *loop) turn(m *machine, rows column.Rows) bool {
	m.guard.spend(1 + len(rows)/64)
	if m.batch == nil {
		return l.next(m, rows)
	}
	mark, kept := m.scratch.mark(), m.scratch.retained+m.scratch.pinned
	outer := m.scratch.turn
	m.scratch.turns++
	m.scratch.turn = m.scratch.turns
	done := l.next(m, rows)
	m.scratch.turn = outer
	if m.scratch.retained+m.scratch.pinned == kept {
		m.scratch.release(mark)
	}
	return done
}

// enter runs the rest of the body on all rows of a new space.
func (l *loop) enter(m *machine, s *space, key, item value.Value) bool {
	m.registers[l.key], m.registers[l.item] = key, item
	return m.within(s, m.allRows(s), l.next)
}

// allRows returns a list that all spaces share, and that nothing may change.
func (calc *calculator) allRows(s *space) column.Rows {
	for row := len(calc.counting); row < s.size; row++ {
		calc.counting = append(calc.counting, int32(row))
	}
	calc.guard.spend(s.size / 64)
	return calc.counting[:s.size:s.size]
}

// overKeys takes a turn for each key of objects that have much the same keys on all rows, such as allocatable.
// The key is then one value, and what the body looks up under it is a kept column.
func (l *loop) overKeys(m *machine, objects value.Value, names []value.Value, rows column.Rows) bool {
	for _, name := range names {
		item, present := m.apply(pathLookup, []value.Value{objects, name}, rows)
		m.registers[l.key], m.registers[l.item] = name, item
		if len(present) > 0 && l.turn(m, present) {
			return true
		}
	}
	return false
}

func (l *loop) overEntries(m *machine, g *gathered, rows column.Rows) bool {
	for _, e := range g.entries {
		m.registers[l.key], m.registers[l.item] = g.keyOf(e), e.item
		if m.within(e.space, m.scratch.belonging(e.rows, e.space.rowsIn(g.space), rows), l.turn) {
			return true
		}
	}
	return false
}

// overRows builds the collection of each row, and opens a space for their elements.
func (l *loop) overRows(m *machine, collection value.Value, rows column.Rows) bool {
	read := m.reader(collection, rows)
	s := &space{parent: m.scratch.space, up: mapping{}}
	keys, items := &boxed{space: s}, &boxed{space: s}
	var failed column.Rows
	for _, row := range rows {
		own, ok := read(row)
		if !ok {
			failed = append(failed, row)
		}
		if !own.IsCollection() {
			continue
		}
		for i, item := range own.Items() {
			s.up = append(s.up, row)
			keys.values = append(keys.values, own.Key(i))
			items.values = append(items.values, item)
		}
		m.guard.checkRows(len(s.up))
		m.guard.hold(2 * boxedBytes * own.Len())
	}
	m.guard.fail(failed)
	s.size = len(s.up)
	return l.enter(m, s, value.OfVarying(keys), value.OfVarying(items))
}

package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// comparing returns the built-in for one of == != < <= > >=.
func comparing(how column.Comparison) native {
	return native{
		scans: true,
		one: func(args []value.Value) (value.Value, bool) {
			return value.OfBool(how.Holds(value.Compare(args[0], args[1]))), true
		},
		test: func(m *machine, args []value.Value, rows column.Rows) (column.Rows, bool) {
			if how == column.Equal || how == column.NotEqual {
				equal, ok := m.terms.whereSameText(args[0], args[1], rows)
				if ok && how == column.NotEqual {
					return m.scratch.without(rows, equal), true
				}
				if ok {
					return equal, true
				}
			}
			return m.compareNumbers(how, args[0], args[1], rows)
		},
	}
}

func (m *machine) compareNumbers(how column.Comparison, left, right value.Value, rows column.Rows) (column.Rows, bool) {
	a, ok := m.operandOf(left, rows)
	if !ok {
		return nil, false
	}
	b, ok := m.operandOf(right, rows)
	if !ok {
		return nil, false
	}
	if !a.isReal && !b.isReal {
		return m.scratch.selectInts(how, a.ints, b.ints, rows), true
	}
	x, y := m.scratch.asReals(a, rows), m.scratch.asReals(b, rows)
	held := m.scratch.newRows(len(rows))
	for _, row := range rows {
		if how.Holds(x.At(row).Compare(y.At(row))) {
			held = append(held, row)
		}
	}
	return m.scratch.keepRows(held), true
}

// whereSameText compares a term with a fixed string or boolean, by the code of its cells.
func (tr *termReader) whereSameText(a, b value.Value, rows column.Rows) (column.Rows, bool) {
	if b.Varies() {
		a, b = b, a
	}
	r, isTerm := a.Varying().(*termRef)
	if !isTerm || b.Kind() != value.String && b.Kind() != value.Bool {
		return nil, false
	}
	entities := tr.load(r, rows)
	code := falseCell
	switch {
	case b.Kind() == value.String:
		code = r.byText[b.Text()]
	case b.Truthy():
		code = trueCell
	}
	if code == unknownCell {
		return nil, true
	}
	if entities == nil {
		if found, ok := tr.scratch.lookUpHolders(&r.cells, code, rows); ok {
			return found, true
		}
	}
	equal, count, codes := tr.scratch.rowStack.Take(len(rows)), 0, r.codes
	for _, row := range rows {
		equal[count] = row
		if codes[entities.at(row)] == code {
			count++
		}
	}
	return tr.scratch.keepRows(equal[:count]), true
}

// lookUpHolders serves a loop that compares the same term with each entry of a list, such as
// "some window in data.windows; window.node == input.node.metadata.name". It finds the few nodes
// with a value through an index, so that the loop does not pass over all nodes for each entry.
func (sc *scratch) lookUpHolders(c *cells, code int32, rows column.Rows) (column.Rows, bool) {
	const oftenEnough, sparse = 16, 16
	c.searches++
	if c.searches < oftenEnough {
		return nil, false
	}
	if c.holders == nil {
		c.holders = make([][]int32, len(c.listed))
		for entity, held := range c.codes {
			if held >= firstListed {
				c.holders[held-firstListed] = append(c.holders[held-firstListed], int32(entity))
			}
		}
	}
	holders := c.holders[code-firstListed]
	if sparse*len(holders) > len(rows) {
		return nil, false
	}
	return sc.where(holders, func(row int32) bool {
		_, found := slices.BinarySearch(rows, row)
		return found
	}), true
}

// membership is the built-in for "item in collection".
var membership = native{
	scans: true,
	one:   func(args []value.Value) (value.Value, bool) { return value.OfBool(args[1].Contains(args[0])), true },
	test: func(m *machine, args []value.Value, rows column.Rows) (column.Rows, bool) {
		if args[1].Varies() {
			return m.whereAmongEntries(args[0], args[1], rows)
		}
		return m.terms.whereAmongStrings(args[0], args[1], rows)
	},
}

// whereAmongStrings looks for a term among a few fixed strings, such as a pod's node selector lists.
// A longer list is better made a term of its own.
func (tr *termReader) whereAmongStrings(item, collection value.Value, rows column.Rows) (column.Rows, bool) {
	const few = 64
	r, isTerm := item.Varying().(*termRef)
	if !isTerm || !collection.IsCollection() || collection.Len() > few {
		return nil, false
	}
	entities := tr.load(r, rows)
	wanted := tr.scratch.rowStack.Take(int(firstListed) + len(r.listed))
	clear(wanted)
	for _, candidate := range collection.Items() {
		if candidate.Kind() != value.String {
			return nil, false
		}
		wanted[r.byText[candidate.Text()]] = 1 // no row has the code of a string that no cell holds
	}
	found, count, codes := tr.scratch.rowStack.Take(len(rows)), int32(0), r.codes
	for _, row := range rows {
		found[count] = row
		count += wanted[codes[entities.at(row)]]
	}
	return tr.scratch.keepRows(found[:count]), true
}

// whereAmongEntries compares an item with each entry of a collection that varies.
func (m *machine) whereAmongEntries(item, collection value.Value, rows column.Rows) (column.Rows, bool) {
	g := m.entriesOf(collection, rows)
	if g == nil || g.kind == value.Object || g.space != m.scratch.space {
		return nil, false
	}
	found := fill(m.scratch.rowStack.Take(g.space.size), rows, 0)
	for _, e := range g.entries {
		up := e.space.rowsIn(g.space)
		m.guard.spend(1)
		m.within(e.space, m.scratch.belonging(e.rows, up, rows), func(m *machine, rows column.Rows) bool {
			for _, row := range m.whereTrue(equality, []value.Value{item, e.item}, rows) {
				found[up.at(row)] = 1
			}
			return false
		})
	}
	return m.scratch.where(rows, func(row int32) bool { return found[row] != 0 }), true
}

// whereTruthy returns the rows on which a defined value is not false.
func (m *machine) whereTruthy(v value.Value, rows column.Rows) column.Rows {
	switch varying := v.Varying().(type) {
	case *termRef:
		isFalse, _ := m.terms.whereSameText(v, value.False, rows)
		return m.scratch.without(rows, isFalse)
	case *boxed:
		up := m.scratch.space.rowsIn(varying.space)
		return m.scratch.where(rows, func(row int32) bool { return varying.values[up.at(row)].Truthy() })
	case *flags:
		up := m.scratch.space.rowsIn(varying.space)
		return m.scratch.where(rows, func(row int32) bool { return varying.values[up.at(row)] != 0 })
	}
	if v.Truthy() {
		return rows
	}
	return nil
}

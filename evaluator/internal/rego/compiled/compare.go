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
		test: func(calc *calculator, args []value.Value, rows column.Rows) (column.Rows, bool) {
			if how == column.Equal || how == column.NotEqual {
				equal, ok := calc.whereEqualToFixed(args[0], args[1], rows)
				if ok && how == column.NotEqual {
					return calc.scratch.without(rows, equal), true
				}
				if ok {
					return equal, true
				}
			}
			if held, ok := calc.compareNumbers(how, args[0], args[1], rows); ok {
				return held, true
			}
			return calc.compareWide(how, args[0], args[1], rows)
		},
	}
}

// whereEqualToFixed is whereSameText, and also compares a joined string with any fixed value, and a collection that
// has not been built with an empty one.
func (calc *calculator) whereEqualToFixed(a, b value.Value, rows column.Rows) (column.Rows, bool) {
	if b.Varies() {
		a, b = b, a
	}
	if b.IsCollection() && b.Len() == 0 {
		if g := calc.entriesOf(a, rows); g != nil && g.kind == b.Kind() && g.kind != value.Object {
			return calc.scratch.without(rows, calc.scratch.whereNotEmpty(g, rows)), true
		}
	}
	if j := joinedOf(a); j != nil && !b.Varies() {
		middle, ok := j.middleOf(b)
		if !ok {
			return nil, true
		}
		a, b = j.middle, middle
	}
	return calc.terms.whereSameText(a, b, rows)
}

func (calc *calculator) compareNumbers(how column.Comparison, left, right value.Value, rows column.Rows) (column.Rows, bool) {
	a, ok := calc.operandOf(left, rows)
	if !ok {
		return nil, false
	}
	b, ok := calc.operandOf(right, rows)
	if !ok {
		return nil, false
	}
	if !a.isReal && !b.isReal {
		return calc.scratch.selectInts(how, a.ints, b.ints, rows), true
	}
	x, y := calc.scratch.asReals(a, rows), calc.scratch.asReals(b, rows)
	held := calc.scratch.newRows(len(rows))
	for _, row := range rows {
		if how.Holds(x.At(row).Compare(y.At(row))) {
			held = append(held, row)
		}
	}
	return calc.scratch.keepRows(held), true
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
	testAfresh: func(calc *calculator, _ *builtin, args []value.Value, rows column.Rows) (column.Rows, bool) {
		return calc.whereHolding(smallCollection, args[1], args[0], rows)
	},
	test: func(calc *calculator, args []value.Value, rows column.Rows) (column.Rows, bool) {
		if args[1].Varies() {
			return calc.whereAmongEntries(args[0], args[1], rows)
		}
		const few = 64 // a longer list is better made a term of its own
		switch {
		case !args[1].IsCollection():
			return nil, false
		case joinedOf(args[0]) != nil && isQuickToSearch(args[1], rows):
			return calc.whereJoinedAmong(joinedOf(args[0]), args[1].Items(), rows), true
		case args[0].IsCollection():
			return calc.whereAmongAlike(args[0], args[1], rows)
		case args[1].Len() > few:
			return nil, false
		}
		return calc.terms.whereAmongStrings(args[0], args[1].Items(), rows)
	},
}

// whereHolding looks for a fixed string among the elements of a term's collections, which must pass a predicate.
func (calc *calculator) whereHolding(test *builtin, collections, item value.Value, rows column.Rows) (column.Rows, bool) {
	if item.Kind() != value.String || !calc.isWorthListing(test, collections, rows) {
		return nil, false
	}
	e, outer := calc.elementsOf(collections, rows), calc.scratch.space
	calc.scratch.space = e.space
	holders, _ := calc.terms.whereSameText(e.item, item, e.rows)
	holders = calc.scratch.project(holders, outer)
	calc.scratch.space = outer
	return holders, true
}

// whereAmongAlike looks for an array or object of which one part varies, such as [pod's app, neighbor's app].
// The other parts leave few elements of the collection, and that part is looked for among theirs.
func (calc *calculator) whereAmongAlike(item, collection value.Value, rows column.Rows) (column.Rows, bool) {
	parts := item.Items()
	at := slices.IndexFunc(parts, value.Value.Varies)
	if item.Kind() == value.Set || slices.ContainsFunc(parts[at+1:], value.Value.Varies) {
		return nil, false
	}
	calc.guard.spend(collection.Len() / 8)
	var left []value.Value
	for _, other := range collection.Items() {
		alike := other.Kind() == item.Kind() && other.Len() == len(parts)
		for i := 0; alike && i < len(parts); i++ {
			alike = (i == at || value.Equal(parts[i], other.Items()[i])) && value.Equal(item.Key(i), other.Key(i))
		}
		if alike {
			left = append(left, other.Items()[at])
		}
	}
	if found, ok := calc.terms.whereAmongStrings(parts[at], left, rows); ok {
		return found, true
	}
	return calc.whereTrue(isMember, []value.Value{parts[at], value.NewArray(left)}, rows), true
}

// whereAmongStrings looks for a term among fixed strings, such as a pod's node selector lists.
func (tr *termReader) whereAmongStrings(item value.Value, texts []value.Value, rows column.Rows) (column.Rows, bool) {
	r, isTerm := item.Varying().(*termRef)
	if !isTerm || len(texts) == 0 {
		return nil, isTerm
	}
	entities := tr.load(r, rows)
	wanted := tr.scratch.rowStack.Take(int(firstListed) + len(r.listed))
	clear(wanted)
	for _, candidate := range texts {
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
func (calc *calculator) whereAmongEntries(item, collection value.Value, rows column.Rows) (column.Rows, bool) {
	g := calc.entriesOf(collection, rows)
	if g == nil || g.kind == value.Object || g.space != calc.scratch.space {
		return nil, false
	}
	found := fill(calc.scratch.rowStack.Take(g.space.size), rows, 0)
	for _, e := range g.entries {
		up := e.space.rowsIn(g.space)
		calc.guard.spend(1)
		if own := calc.scratch.belonging(e.rows, up, rows); len(own) > 0 {
			calc.scratch.space = e.space
			for _, row := range calc.whereTrue(equality, []value.Value{item, e.item}, own) {
				found[up.at(row)] = 1
			}
			calc.scratch.space = g.space
		}
	}
	return calc.scratch.where(rows, func(row int32) bool { return found[row] != 0 }), true
}

// whereTruthy returns the rows on which a defined value is not false.
func (calc *calculator) whereTruthy(v value.Value, rows column.Rows) column.Rows {
	switch varying := v.Varying().(type) {
	case *termRef:
		isFalse, _ := calc.terms.whereSameText(v, value.False, rows)
		return calc.scratch.without(rows, isFalse)
	case *boxed:
		up := calc.scratch.space.rowsIn(varying.space)
		return calc.scratch.where(rows, func(row int32) bool { return varying.values[up.at(row)].Truthy() })
	case *flags:
		up := calc.scratch.space.rowsIn(varying.space)
		return calc.scratch.where(rows, func(row int32) bool { return varying.values[up.at(row)] != 0 })
	}
	if v.Truthy() {
		return rows
	}
	return nil
}

// whereTexts tests a term's strings against a fixed one. It serves where that changes with each pod, or with each turn
// of a sieve: a term for each would seldom be read again, and would push others out of the cache.
func (tr *termReader) whereTexts(holds func(a, b string) bool, args []value.Value, rows column.Rows) (column.Rows, bool) {
	fixed, varying, swapped := args[1], args[0], args[1].Varies()
	if swapped {
		fixed, varying = varying, fixed
	}
	r, isTerm := varying.Varying().(*termRef)
	if !isTerm || fixed.Kind() != value.String {
		return nil, false
	}
	entities := tr.load(r, rows)
	tr.guard.spend(len(rows) / 64)
	outcomes := tr.scratch.rowStack.Take(len(r.listed)) // falseCell or trueCell, once a string has been tested
	clear(outcomes)
	held := tr.scratch.newRows(len(rows))
	for _, row := range rows {
		at := r.codes[entities.at(row)] - firstListed
		if at < 0 || outcomes[at] == unknownCell && r.listed[at].Kind() != value.String {
			return nil, false
		}
		if outcomes[at] == unknownCell {
			a, b := r.listed[at].Text(), fixed.Text()
			if swapped {
				a, b = b, a
			}
			if outcomes[at] = falseCell; holds(a, b) {
				outcomes[at] = trueCell
			}
		}
		if outcomes[at] == trueCell {
			held = append(held, row)
		}
	}
	return tr.scratch.keepRows(held), true
}

package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// These describe a collection made from one of the node's and a fixed one as a gathered, which can be counted, summed and
// searched without being built for each node.

var (
	smallCollection = predicate(":small-collection", func(v value.Value) bool { return v.IsCollection() && isSmall(v) })
	smallArray      = predicate(":small-array", isSmallArray)
	smallSet        = predicate(":small-set", func(v value.Value) bool { return v.Kind() == value.Set && isSmall(v) && allPlain(v) })
)

func isSmallArray(v value.Value) bool { return v.Kind() == value.Array && isSmall(v) }

// sides returns the two arguments of a call. It reports false unless just one of them varies.
func (d *deferred) sides() (varying, fixed value.Value, ok bool) {
	if d.args[0].Varies() {
		return d.args[0], d.args[1], !d.args[1].Varies()
	}
	return d.args[1], d.args[0], true
}

// collect returns a gathered of those entries that have rows.
func (d *deferred) collect(kind value.Kind, entries []entry) *gathered {
	entries = slices.DeleteFunc(entries, func(e entry) bool { return len(e.rows) == 0 })
	return &gathered{kind: kind, space: d.space, rows: d.rows, entries: entries, unrepeated: true}
}

// isWorthListing reports whether v is a term whose collections pass a predicate, and are not shared by many rows.
// Rows that share one also share a call on it.
func (calc *calculator) isWorthListing(test *builtin, v value.Value, rows column.Rows) bool {
	const mostSharing = 8
	r, isTerm := v.Varying().(*termRef)
	return isTerm && mostSharing*len(r.listed) >= len(rows) && calc.isTermOf(test, v, rows)
}

// elementsOf returns the items of a term's collections on rows.
func (calc *calculator) elementsOf(collections value.Value, rows column.Rows) entry {
	s, _, item := calc.terms.expandTerm(collections.Varying().(*termRef), rows)
	return entry{space: s, rows: calc.allRows(s), item: item}
}

func describeConcatenated(calc *calculator, d *deferred) bool {
	varying, fixed, ok := d.sides()
	if !ok || !isSmallArray(fixed) || fixed.Len() > value.ShortList || !calc.isWorthListing(smallArray, varying, d.rows) {
		return false
	}
	d.entries = func() *gathered {
		entries, at := calc.entriesOf(fixed, d.rows).entries, fixed.Len()
		if d.args[0].Varies() {
			at = 0
		}
		return d.collect(value.Array, slices.Insert(entries, at, calc.elementsOf(varying, d.rows)))
	}
	return true
}

// setOperator says which members of two sets are in the result.
type setOperator struct{ leftOnly, both, rightOnly bool }

// describe serves a fixed set of strings, and a set that is a term or that one loop has filled with a term's strings.
func (op setOperator) describe(calc *calculator, d *deferred) bool {
	varying, fixed, ok := d.sides()
	if !ok || !isSetOfFewTexts(fixed) {
		return false
	}
	members := func() entry { return calc.elementsOf(varying, d.rows) }
	g, isGathered := varying.Varying().(*gathered)
	if isGathered && g.space == d.space {
		e, ok := calc.withoutRepeats(g)
		if !ok {
			return false
		}
		members = func() entry {
			return entry{space: e.space, rows: calc.scratch.belonging(e.rows, e.space.rowsIn(d.space), d.rows), item: e.item}
		}
	} else if !calc.isWorthListing(smallSet, varying, d.rows) {
		return false
	}
	if !d.args[0].Varies() {
		op.leftOnly, op.rightOnly = op.rightOnly, op.leftOnly
	}
	keepsLeft := op.leftOnly || op.both
	d.sorted = !keepsLeft || !op.rightOnly && !isGathered
	d.entries = func() *gathered { return d.collect(value.Set, op.combine(calc, members(), fixed, d.rows)) }
	return true
}

func isSetOfFewTexts(v value.Value) bool {
	const few = 64
	isOther := func(item value.Value) bool { return item.Kind() != value.String }
	return v.Kind() == value.Set && v.Len() > 0 && v.Len() <= few && isSmall(v) && !slices.ContainsFunc(v.Items(), isOther)
}

// combine returns the entries of the result on rows. left holds each member of the set that varies once.
func (op setOperator) combine(calc *calculator, left entry, right value.Value, rows column.Rows) []entry {
	outer := calc.scratch.space
	calc.scratch.space = left.space
	shared, _ := calc.terms.whereAmongStrings(left.item, right.Items(), left.rows)
	switch {
	case op.leftOnly && op.both:
	case op.leftOnly:
		left.rows = calc.scratch.without(left.rows, shared)
	case op.both:
		left.rows = shared
	default:
		left.rows = nil
	}
	entries := []entry{left}
	for i := 0; op.rightOnly && i < right.Len(); i++ {
		holders, _ := calc.terms.whereSameText(left.item, right.Items()[i], shared)
		lacking := calc.scratch.without(rows, calc.scratch.project(holders, outer))
		entries = append(entries, entry{space: outer, rows: lacking, item: right.Items()[i]})
	}
	calc.scratch.space = outer
	return entries
}

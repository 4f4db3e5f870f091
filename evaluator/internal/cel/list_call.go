package cel

import (
	"math"
	"slices"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// listCall makes a call that has a listColumn as its first or last argument. It gives up on those that it has no loop for.
func (p *pass) listCall(c *meteredCall, list *listColumn, args []ref.Val) ref.Val {
	other := args[0]
	if other == ref.Val(list) {
		other = args[len(args)-1]
	}
	switch function := c.function; {
	case function == overloads.Size:
		return list.Size()
	case function == "distinct":
		return list.distinct()
	case len(args) == 1 && (function == "sum" || function == "min" || function == "max"):
		return list.reduce(c)
	case function == operators.In && other == args[0]:
		equals := &meteredCall{at: c.at, function: operators.Equals, unpaid: true, givesVerdicts: true}
		return list.holds(func(item ref.Val) ref.Val { return p.columnCall(equals, []ref.Val{other, item}) })
	case function == "sets.intersects":
		if fixed, ok := p.plain(other).(traits.Lister); ok {
			return list.holds(func(item ref.Val) ref.Val { return p.among(item, fixed) })
		}
	}
	p.giveUp()
	return nil
}

// holds reports whether some item passes a test, which may give verdicts.
func (l *listColumn) holds(test func(item ref.Val) ref.Val) ref.Val {
	p := l.pass
	hits := filled(p, int64(0))
	var failed kernel.Rows
	for _, e := range l.entries {
		failed = append(failed, p.inParts(l.rowsOf(e, p.nodes), func() bool {
			for _, node := range p.heldOn(test(e.value)) {
				hits[node] = 1
			}
			return false
		})...)
	}
	slices.Sort(failed)
	p.fail(slices.Compact(failed))
	return types.Bool(p.agree(p.selectRows(kernel.Equal, hits, 1, p.nodes)))
}

// distinct drops repeats from a list of strings or of ints.
func (l *listColumn) distinct() ref.Val {
	p, result := l.pass, l.pass.newList()
	for _, e := range l.entries {
		rows, own := l.rowsOf(e, p.nodes), fingerprints(e.value)
		if own == nil || e.value.Type() != l.entries[0].value.Type() {
			p.giveUp()
		}
		for _, earlier := range result.entries {
			alike := kernel.Select(p.chosen, kernel.Equal, kernel.Each(own), kernel.Each(fingerprints(earlier.value)), rows)
			repeats := kernel.Common(nil, alike, earlier.rows)
			if texts, ok := e.value.(*textColumn); ok {
				others := earlier.value.(*textColumn).values
				repeats = slices.DeleteFunc(repeats, func(node int32) bool { return texts.values[node] != others[node] })
			}
			if len(repeats) > 0 {
				rows = kernel.Without(p.newRows(len(rows)), rows, repeats)
			}
		}
		p.run.checkContext(p.run.bound.program.pos)
		if len(rows) > 0 {
			result.entries = append(result.entries, entry{rows: rows, value: e.value})
		}
	}
	return result
}

// reduce computes the sum, the least or the greatest of each node's items.
func (l *listColumn) reduce(c *meteredCall) ref.Val {
	p := l.pass
	ofNone, itemType := c.invoke([]ref.Val{types.NewRefValList(adapter, nil)}), ref.Type(nil)
	if len(l.entries) > 0 {
		itemType = l.entries[0].value.Type()
	}
	// Nodes without items go their own way, unless their result is the zero that the others start from.
	if c.function != "sum" || ofNone.Type() != itemType {
		if !p.agree(p.selectRows(kernel.Greater, l.Size().(*column[int64]).values, 0, p.nodes)) {
			return ofNone
		}
	}
	var result anyColumn
	if itemType == types.IntType {
		result = reduceItems(l, c.function, kernel.Integers, math.MinInt64, math.MaxInt64)
	} else {
		result = reduceItems(l, c.function, kernel.Doubles, -math.MaxFloat64, math.MaxFloat64)
	}
	for _, e := range l.entries { // cel-go confirms one node that has items
		if rows := l.rowsOf(e, p.nodes); len(rows) > 0 {
			if c.invoke([]ref.Val{readerOf(l.on(rows[0]), new([]anyColumn))(rows[0])}) != result.at(rows[0]) {
				p.giveUp()
			}
			break
		}
	}
	return result
}

func reduceItems[T number](l *listColumn, function string, compute loop[T], least, greatest T) *column[T] {
	p, op, start := l.pass, kernel.Add, T(0)
	switch function {
	case "min":
		op, start = kernel.Min, greatest
	case "max":
		op, start = kernel.Max, least
	}
	totals, next := filled(p, start), newValues[T](p)
	for _, e := range l.entries {
		items, ok := operandOf[T](e.value)
		if !ok {
			p.giveUp()
		}
		rows := l.rowsOf(e, p.nodes)
		result, failed := compute(next, op, kernel.Each(totals), items, rows)
		p.fail(failed)
		if len(rows) == len(p.nodes) && &result.Values()[0] == &next[0] {
			totals, next = next, totals
			continue
		}
		for _, node := range rows {
			totals[node] = result.At(node)
		}
	}
	return columnOf(p, kernel.Each(totals))
}

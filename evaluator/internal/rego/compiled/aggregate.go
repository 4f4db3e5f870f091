package compiled

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// entriesOf views a collection that varies, but not as a whole like a term, as a gathered.
func (calc *calculator) entriesOf(v value.Value, rows column.Rows) *gathered {
	switch varying := v.Varying().(type) {
	case *gathered:
		return varying
	case *deferred:
		return calc.entriesOfDeferred(varying)
	}
	if !v.IsCollection() {
		return nil
	}
	g := &gathered{kind: v.Kind(), space: calc.scratch.space, rows: rows, entries: make([]entry, v.Len())}
	for i, item := range v.Items() {
		g.entries[i] = entry{space: calc.scratch.space, rows: rows, item: item}
	}
	return g
}

// distinct reports whether no two entries can be one and the same item.
func (g *gathered) distinct() bool {
	return g.kind == value.Array || g.unrepeated || len(g.entries) == 1 && g.entries[0].space == g.space || g.isSorted()
}

// isSorted reports whether the entries of a set or object have fixed keys, each greater than the one before.
func (g *gathered) isSorted() bool {
	for i, e := range g.entries {
		key := g.keyOf(e)
		if !key.Defined() || key.Varies() || e.space != g.space || i > 0 && value.Compare(g.keyOf(g.entries[i-1]), key) >= 0 {
			return false
		}
	}
	return g.kind != value.Array
}

// keyOf is undefined for an array.
func (g *gathered) keyOf(e entry) value.Value {
	if g.kind == value.Set {
		return e.item
	}
	return e.key
}

// codesOfTexts returns the codes of a set that one loop has filled with a term's strings, by the term's entities.
// lastOwner, which is indexed by code and cleared, is room to find repeats with. It is nil for any other collection.
func (calc *calculator) codesOfTexts(g *gathered) (codes []int32, entities mapping, lastOwner []int32) {
	if g.kind != value.Set || len(g.entries) != 1 {
		return nil, nil, nil
	}
	e, outer := g.entries[0], calc.scratch.space
	r, isTerm := e.item.Varying().(*termRef)
	if !isTerm {
		return nil, nil, nil
	}
	calc.scratch.space = e.space
	entities = calc.terms.load(r, e.rows)
	calc.scratch.space = outer
	// Besides false and true, a term that lists anything but strings may have equal values under two codes.
	if len(r.listed) != len(r.byText)+2 {
		return nil, nil, nil
	}
	lastOwner = calc.scratch.rowStack.Take(int(firstListed) + len(r.listed))
	clear(lastOwner)
	return r.codes, entities, lastOwner
}

// countTexts counts the members of such a set. It returns nil for any other.
func (calc *calculator) countTexts(g *gathered) []int64 {
	codes, entities, lastOwner := calc.codesOfTexts(g)
	if lastOwner == nil {
		return nil
	}
	e := g.entries[0]
	counts, up := fill(calc.scratch.intStack.Take(g.space.size), g.rows, 0), e.space.rowsIn(g.space)
	for _, row := range e.rows {
		code, owner := codes[entities.at(row)], up.at(row)
		if code < firstListed {
			return nil
		}
		if lastOwner[code] != owner+1 {
			lastOwner[code] = owner + 1
			counts[owner]++
		}
	}
	return counts
}

// withoutRepeats returns the entry of such a set on the rows that do not repeat a member. It reports false for any other.
func (calc *calculator) withoutRepeats(g *gathered) (entry, bool) {
	codes, entities, lastOwner := calc.codesOfTexts(g)
	if lastOwner == nil {
		return entry{}, false
	}
	e, allListed := g.entries[0], true
	up := e.space.rowsIn(g.space)
	e.rows = calc.scratch.where(e.rows, func(row int32) bool {
		code, owner := codes[entities.at(row)], up.at(row)+1
		isFirst := lastOwner[code] != owner
		lastOwner[code], allListed = owner, allListed && code >= firstListed
		return isFirst
	})
	return e, allListed
}

// operandsOf returns each entry's numbers, all as reals if any is. It reports false if some item is no number.
func (calc *calculator) operandsOf(g *gathered) (operands []operand, all operand, ok bool) {
	outer := calc.scratch.space
	defer func() { calc.scratch.space = outer }()
	operands = make([]operand, len(g.entries))
	for i, e := range g.entries {
		calc.scratch.space = e.space
		calc.guard.spend(1)
		if operands[i], ok = calc.operandOf(e.item, e.rows); !ok {
			return nil, all, false
		}
		all.isReal = all.isReal || operands[i].isReal
		all.respelled = all.respelled || operands[i].respelled
	}
	for i, e := range g.entries {
		if all.isReal {
			calc.scratch.space = e.space
			operands[i].reals = calc.scratch.asReals(operands[i], e.rows)
		}
	}
	return operands, all, true
}

func fill[T any](out []T, rows column.Rows, v T) []T {
	for _, row := range rows {
		out[row] = v
	}
	return out
}

var count = native{
	scans: true,
	one: func(args []value.Value) (value.Value, bool) {
		if args[0].Kind() == value.String {
			return value.OfInt(int64(utf8.RuneCountInString(args[0].Text()))), true
		}
		if !args[0].IsCollection() {
			return value.Value{}, false
		}
		return value.OfInt(int64(args[0].Len())), true
	},
	many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
		if args[0].IsCollection() {
			return value.OfInt(int64(args[0].Len())), rows, true
		}
		g := calc.entriesOf(args[0], rows)
		if g == nil {
			return value.Value{}, nil, false
		}
		if !g.distinct() {
			counts := calc.countTexts(g)
			return value.OfVarying(&numbers{space: g.space, ints: counts}), rows, counts != nil
		}
		return value.OfVarying(&numbers{space: g.space, ints: calc.scratch.countEntries(g)}), rows, true
	},
}

// countEntries returns how many items were produced for each of g's rows.
func (sc *scratch) countEntries(g *gathered) []int64 {
	counts := fill(sc.intStack.Take(g.space.size), g.rows, 0)
	for _, e := range g.entries {
		up := e.space.rowsIn(g.space)
		if up == nil || len(e.rows) == 0 {
			for _, row := range e.rows {
				counts[row]++
			}
			continue
		}
		// An owner's rows are together. Counting them in a variable is quicker than in the column.
		last, count := up[e.rows[0]], int64(0)
		for _, row := range e.rows {
			if owner := up[row]; owner != last {
				counts[last] += count
				last, count = owner, 0
			}
			count++
		}
		counts[last] += count
	}
	return counts
}

var sum = native{
	scans: true,
	one: func(args []value.Value) (value.Value, bool) {
		if kind := args[0].Kind(); kind != value.Array && kind != value.Set {
			return value.Value{}, false
		}
		total, ok := value.OfInt(0), true
		for _, item := range args[0].Items() {
			if total, ok = calculate(column.Add, total, item); !ok {
				break
			}
		}
		return total, ok
	},
	many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
		g := calc.entriesOf(args[0], rows)
		if g == nil || g.kind == value.Object || !g.distinct() {
			return value.Value{}, nil, false
		}
		operands, all, ok := calc.operandsOf(g)
		result := &numbers{space: g.space}
		switch {
		case !ok:
		case all.isReal:
			result.reals, ok = calc.scratch.sumReals(g, operands)
		default:
			result, ok = calc.sumInts(g, operands)
		}
		return value.OfVarying(result), rows, ok
	},
}

// foldInts combines the entries of a collection that has at least two, all of them on every row.
// It returns nil for any other collection, and on overflow.
func (calc *calculator) foldInts(op column.Operator, g *gathered, operands []operand) *numbers {
	if len(g.entries) < 2 || slices.ContainsFunc(g.entries, func(e entry) bool { return !g.isEverywhere(e) }) {
		return nil
	}
	total := operands[0].ints
	for _, next := range operands[1:] {
		out := calc.scratch.intStack.Take(g.space.size)
		calc.guard.spend(len(g.rows) / 64)
		var failed column.Rows
		if total, failed = column.Integers(out, op, total, next.ints, g.rows); len(failed) > 0 {
			return nil
		}
	}
	return intsIn(g.space, total)
}

func (g *gathered) isEverywhere(e entry) bool {
	return e.space == g.space && len(e.rows) == len(g.rows)
}

// sumInts reports false on overflow.
func (calc *calculator) sumInts(g *gathered, operands []operand) (*numbers, bool) {
	if totals := calc.foldInts(column.Add, g, operands); totals != nil {
		return totals, true
	}
	totals := fill(calc.scratch.intStack.Take(g.space.size), g.rows, 0)
	var overflow int64
	for i, e := range g.entries {
		up, items := e.space.rowsIn(g.space), operands[i].ints
		for _, row := range e.rows {
			before, item := totals[up.at(row)], items.At(row)
			after := before + item
			totals[up.at(row)] = after
			overflow |= (before ^ after) & (item ^ after)
		}
	}
	return &numbers{space: g.space, ints: totals}, overflow >= 0
}

// sumReals reports false if a total grows too large, or if the order, on which rounding depends, is not OPA's.
func (sc *scratch) sumReals(g *gathered, operands []operand) ([]value.Real, bool) {
	totals := fill(sc.realStack.Take(g.space.size), g.rows, value.Real{})
	ok := g.inOrder()
	for i, e := range g.entries {
		up, items := e.space.rowsIn(g.space), operands[i].reals
		for _, row := range e.rows {
			total := &totals[up.at(row)]
			*total = total.Add(items.At(row))
			ok = ok && total.Usable()
		}
	}
	return totals, ok
}

// extreme returns the built-in for max, if wanted is 1, or min, if it is -1.
func extreme(wanted int) native {
	return native{
		scans: true,
		one: func(args []value.Value) (best value.Value, ok bool) {
			if kind := args[0].Kind(); kind != value.Array && kind != value.Set {
				return best, false
			}
			for _, item := range args[0].Items() {
				if !item.IsNumber() {
					return best, false
				}
				if !best.Defined() {
					best = item
					continue
				}
				order := value.Compare(item, best)
				if order == 0 && item != best { // OPA must say which spelling it keeps
					return best, false
				}
				if order == wanted {
					best = item
				}
			}
			return best, true
		},
		many: func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
			g := calc.entriesOf(args[0], rows)
			if g == nil || g.kind == value.Object {
				return value.Value{}, nil, false
			}
			operands, all, ok := calc.operandsOf(g)
			if !ok {
				return value.Value{}, nil, false
			}
			result := &numbers{space: g.space}
			if all.isReal {
				calc.scratch.extremeReals(result, g, operands, wanted)
			} else {
				result = calc.extremeInts(g, operands, wanted)
			}
			result.respelled = all.respelled
			return value.OfVarying(result), calc.scratch.whereNotEmpty(g, rows), true
		},
	}
}

func (calc *calculator) extremeInts(g *gathered, operands []operand, wanted int) *numbers {
	op, beyondAll := column.Max, int64(math.MinInt64)
	if wanted < 0 {
		op, beyondAll = column.Min, math.MaxInt64
	}
	if best := calc.foldInts(op, g, operands); best != nil {
		return best
	}
	best := fill(calc.scratch.intStack.Take(g.space.size), g.rows, beyondAll)
	for i, e := range g.entries {
		up, items := e.space.rowsIn(g.space), operands[i].ints
		for _, row := range e.rows {
			if owner := up.at(row); wanted > 0 {
				best[owner] = max(best[owner], items.At(row))
			} else {
				best[owner] = min(best[owner], items.At(row))
			}
		}
	}
	return &numbers{space: g.space, ints: best}
}

func (sc *scratch) extremeReals(result *numbers, g *gathered, operands []operand, wanted int) {
	beyondAll := value.RealOf(math.MinInt64)
	if wanted < 0 {
		beyondAll = beyondAll.Abs()
	}
	best := fill(sc.realStack.Take(g.space.size), g.rows, beyondAll)
	for i, e := range g.entries {
		up, items := e.space.rowsIn(g.space), operands[i].reals
		for _, row := range e.rows {
			item, owner := items.At(row), up.at(row)
			switch order := item.Compare(best[owner]); {
			case order == wanted:
				best[owner] = item
			case order == 0 && item.Negative() != best[owner].Negative(): // 0 and -0
				result.respelled = true
			}
		}
	}
	result.reals = best
}

// whereNotEmpty returns those of the current rows on which g has an item.
func (sc *scratch) whereNotEmpty(g *gathered, rows column.Rows) column.Rows {
	if slices.ContainsFunc(g.entries, g.isEverywhere) {
		return rows
	}
	filled := fill(sc.rowStack.Take(g.space.size), g.rows, 0)
	for _, e := range g.entries {
		up := e.space.rowsIn(g.space)
		for _, row := range e.rows {
			filled[up.at(row)] = 1
		}
	}
	up := sc.space.rowsIn(g.space)
	return sc.where(rows, func(row int32) bool { return filled[up.at(row)] != 0 })
}

package cel

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// callsEach reports whether a function may be given columns, though columnCall has no loop for it. It must be one that
// cel-go calls through a binding. A search would compile its pattern for each node, and "in" would weigh its list.
func callsEach(function string) bool {
	return !unmetered[function] && !isSearch(function) && function != mapInsert && function != operators.In
}

// callEach makes a call for each distinct node with cel-go's own binding. It returns nil if no argument holds a column, or if
// no column can hold the results.
func (p *pass) callEach(c *meteredCall, args []ref.Val) ref.Val {
	var columns []anyColumn
	readers := make([]func(node int32) ref.Val, len(args))
	for i, arg := range args {
		if readers[i] = readerOf(arg, &columns); readers[i] == nil {
			return nil
		}
	}
	if len(columns) == 0 {
		return nil
	}
	results, own := &keptColumn{kinds: make([]cellKind, p.batch.Nodes.Slots())}, make([]ref.Val, len(args))
	for node, first := range p.alike(columns) {
		if first != node {
			results.copyCell(node, first)
			continue
		}
		for i, read := range readers {
			own[i] = read(node)
		}
		result := p.callOne(c, own, results)
		if _, isText := result.(types.String); isText && results.texts == nil {
			p.lendTexts(results)
		}
		if results.set(node, result); results.kinds[node] == failedCell && !types.IsError(result) {
			return nil
		}
	}
	p.run.charge(results.cost, c.at)
	return results.on(p)
}

// callOne makes one node's call, and raises the cost of results to what that node would pay.
func (p *pass) callOne(c *meteredCall, args []ref.Val, results *keptColumn) ref.Val {
	if c.unpaid {
		return c.invoke(args)
	}
	cost := callCost(c.function, args)
	if p.run.cost+cost > MaxCost {
		p.giveUp()
	}
	result := c.invoke(args)
	cost += weigh(result)
	results.cost = max(results.cost, cost)
	p.spend(cost, c.at)
	if results.textBytes > keptBytes {
		p.giveUp()
	}
	return result
}

// spend counts the work for one node towards the next look at the deadline.
func (p *pass) spend(cost int64, at site) {
	if p.spent += cost; p.spent > checkEvery {
		p.spent = 0
		p.run.checkContext(at.x.pos)
	}
}

// readerOf returns what gives an argument on one node, and appends its columns. It returns nil for an argument that
// has a column deeper than in a list.
func readerOf(arg ref.Val, columns *[]anyColumn) func(node int32) ref.Val {
	if c, ok := arg.(anyColumn); ok {
		*columns = append(*columns, c)
		return c.at
	}
	if !holdsColumn(arg, new(searchBudget)) {
		return func(int32) ref.Val { return unshared(arg) }
	}
	list, ok := arg.(traits.Lister)
	if !ok || length(list) > searchBudget {
		return nil
	}
	items := slices.Collect(each(list))
	for _, item := range items {
		if c, ok := item.(anyColumn); ok {
			*columns = append(*columns, c)
		} else if holdsColumn(item, new(searchBudget)) {
			return nil
		}
	}
	return func(node int32) ref.Val {
		own := slices.Clone(items)
		for i, item := range own {
			if c, ok := item.(anyColumn); ok {
				own[i] = c.at(node)
			}
		}
		return types.NewRefValList(adapter, own)
	}
}

// alike yields each node with the first that has the same ints and strings in some columns, which may be itself.
// With a column of another type, no two nodes are alike.
func (p *pass) alike(columns []anyColumn) iter.Seq2[int32, int32] {
	prints := make([][]int64, len(columns))
	for i, c := range columns {
		prints[i] = fingerprints(c)
	}
	same := func(a, b int32) bool {
		for i, c := range columns {
			if prints[i][a] != prints[i][b] {
				return false
			}
			if texts, ok := c.(*textColumn); ok && texts.values[a] != texts.values[b] {
				return false
			}
		}
		return true
	}
	return func(yield func(node, first int32) bool) {
		width := bits.Len(uint(2 * len(p.nodes)))
		p.table = grown(p.table, 1<<width)
		table, groups := p.table[:1<<width], !slices.ContainsFunc(prints, func(own []int64) bool { return own == nil })
		clear(table)
		for _, node := range p.nodes {
			first := node
			if groups {
				var hash uint64
				for _, own := range prints {
					hash = mix(hash, own[node])
				}
				i := int(hash >> (64 - width))
				for table[i] != 0 && !same(table[i]-1, node) {
					i = (i + 1) & (len(table) - 1)
				}
				table[i] = cmp.Or(table[i], node+1)
				first = table[i] - 1
			}
			if !yield(node, first) {
				return
			}
		}
	}
}

// fingerprints returns numbers that are equal where the values of a column are. It is nil unless they are ints or strings.
func fingerprints(value ref.Val) []int64 {
	switch c := value.(type) {
	case *column[int64]:
		return c.values
	case *textColumn:
		return c.hashes
	}
	return nil
}

// mix adds a fingerprint to a hash, whose high bits are the best spread.
func mix(hash uint64, fingerprint int64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return (bits.RotateLeft64(hash, 32) ^ uint64(fingerprint)) * goldenRatio
}

// lendTexts gives a call's results memory for strings that later passes reuse, unless too much of that is taken.
func (p *pass) lendTexts(results *keptColumn) {
	const most = 16 // columns
	if slots := len(results.kinds); p.texts.Taken() < most*slots {
		results.texts, results.hashes, results.heads = p.texts.Take(slots), p.textInts.Take(slots), p.textInts.Take(slots)
		clear(results.texts)
	}
}

// handsOn reports whether a call does not look at the columns inside its arguments.
func handsOn(function string, first ref.Val) bool {
	_, isList := first.(traits.Lister)
	return function == operators.Add && isList || function == overloads.Size && !isColumn(first)
}

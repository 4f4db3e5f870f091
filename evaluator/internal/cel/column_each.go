package cel

import (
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

// callEach makes a call for each node with cel-go's own binding. It returns nil if no argument holds a column, or if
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
	known := newCallMemo(columns)
	for _, node := range p.nodes {
		result := known.recall(node)
		if result == nil {
			for i, read := range readers {
				own[i] = read(node)
			}
			result = p.callOne(c, own, results)
			known.remember(result)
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

// callMemo holds a call's results by the ints and strings that it was given. It keeps nothing for other columns.
type callMemo struct {
	columns []anyColumn
	key     [3]ref.Val // of the last node that was asked for
	results map[[3]ref.Val]ref.Val
}

func newCallMemo(columns []anyColumn) *callMemo {
	m := &callMemo{columns: columns}
	isOther := func(c anyColumn) bool { return c.Type() != types.IntType && c.Type() != types.StringType }
	if len(columns) <= len(m.key) && !slices.ContainsFunc(columns, isOther) {
		m.results = map[[3]ref.Val]ref.Val{}
	}
	return m
}

func (m *callMemo) recall(node int32) ref.Val {
	if m.results == nil {
		return nil
	}
	for i, c := range m.columns {
		m.key[i] = c.at(node)
	}
	return m.results[m.key]
}

func (m *callMemo) remember(result ref.Val) {
	const most = 256 // with more distinct nodes than this, looking costs more than it saves
	if len(m.results) >= most {
		m.results = nil
	}
	if m.results != nil {
		m.results[m.key] = result
	}
}

// handsOn reports whether a call does not look at the columns inside its arguments.
func handsOn(function string, first ref.Val) bool {
	_, isList := first.(traits.Lister)
	return function == operators.Add && isList || function == overloads.Size && !isColumn(first)
}

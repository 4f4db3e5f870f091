package cel

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A rule runs on many nodes at once by letting cel-go interpret it once, with a whole
// column standing in for each number that comes from the nodes. Arithmetic on a column is a tight loop.
// The parts that read more of a node than its amounts are computed for each node, and kept: see split.go.
// Everything else is cel-go's own, on ordinary values. A function that has no loop is called for each node.
//
// That is exact because all nodes of a pass take the same path through the expression.
// Where they would not (a comparison differs, a key is missing on some, a function
// needs a plain value), the pass stops, the nodes are split by the answer, and each part
// starts over. In a loop only one turn starts over: see loop.go. A node on which an operation fails is left to
// Eval, which words the error.

const (
	maxColumns = 512 // that one pass may make
	maxRows    = 256 // for each node, in the memory that lists of nodes reuse
	maxParts   = 16  // when nodes are split by a column's values
)

var errSplit = errors.New("the nodes part ways")

// pass is one run of a rule on nodes that have so far gone the same way. Its columns are indexed by slot.
type pass struct {
	run   *run
	batch *policy.Batch
	nodes kernel.Rows

	ints      kernel.Stack[int64]
	doubles   kernel.Stack[float64]
	rows      kernel.Stack[int32]   // parts outlive a pass, so it is given back only after the last
	texts     kernel.Stack[ref.Val] // this and textInts are for lendTexts
	textInts  kernel.Stack[int64]
	table     []int32 // for alike: a hash table of nodes, each plus 1
	pattern   pattern // the last that was compiled
	columns   int     // how many it has made
	spent     int64   // by calls for each node, since the last look at the deadline
	messages  []message
	chosen    kernel.Rows
	loaded    map[[2]string]ref.Val
	podValues map[*podPath]ref.Val

	// Set when the pass stops early. The parts are to be tried again, and the rest is left to Eval.
	parts []kernel.Rows
	rest  kernel.Rows
}

var passes = sync.Pool{New: func() any {
	return &pass{loaded: map[[2]string]ref.Val{}, podValues: map[*podPath]ref.Val{}}
}}

// TakesPairs implements policy.ColumnProgram.
func (*boundProgram) TakesPairs() bool { return false }

// EvalColumns implements policy.ColumnProgram.
func (b *boundProgram) EvalColumns(ctx context.Context, call *policy.Call, batch *policy.Batch) (rest []int32) {
	state := passes.Get().(*pass)
	defer func() {
		state.start(nil, nil, nil)
		state.rows.Release(kernel.Mark{})
		passes.Put(state)
	}()
	work := []kernel.Rows{batch.Slots}
	for len(work) > 0 {
		nodes, r := work[len(work)-1], b.newRun(ctx, call)
		r.pass = state
		state.start(r, batch, nodes)
		result, err := b.program.eval(r)
		work = append(work[:len(work)-1], state.parts...)
		switch {
		case errors.Is(err, errSplit):
			rest = append(rest, state.rest...)
		case err == nil && state.messages != nil:
			rest = append(rest, state.deliverMessages(result.([]string))...)
		case err != nil || !state.deliver(result):
			rest = append(rest, nodes...)
		}
	}
	return rest
}

func (p *pass) start(r *run, batch *policy.Batch, nodes kernel.Rows) {
	p.run, p.batch, p.nodes = r, batch, nodes
	p.ints.Release(kernel.Mark{})
	p.doubles.Release(kernel.Mark{})
	p.texts.Release(kernel.Mark{})
	p.textInts.Release(kernel.Mark{})
	p.columns = 0
	p.parts, p.rest, p.messages = nil, nil, nil
	p.chosen = slices.Grow(p.chosen[:0], len(nodes))
	clear(p.loaded)
	clear(p.podValues)
}

func (p *pass) deliver(result any) bool {
	switch c := result.(type) {
	case *column[int64]:
		return p.batch.Each(p.nodes, c.values)
	case *column[float64]:
		return p.batch.EachFloat(p.nodes, c.values)
	}
	return p.batch.Same(p.nodes, result)
}

// message is a reason that differs from node to node, and its place among the pass's reasons.
type message struct {
	index int
	texts *textColumn
}

// deliverMessages gives each group of nodes with the same messages its reasons. It returns the nodes that are refused.
func (p *pass) deliverMessages(reasons []string) (rest kernel.Rows) {
	columns := make([]anyColumn, len(p.messages))
	for i, m := range p.messages {
		columns[i] = m.texts
	}
	// A group is a chain of nodes. Both of these are by slot, and last holds only for a group's first node.
	next, last := p.ints.Take(p.batch.Nodes.Slots()), p.ints.Take(p.batch.Nodes.Slots())
	firsts, nodes := p.newRows(len(p.nodes)), p.chosen
	for node, first := range p.alike(columns) {
		if first == node {
			firsts = append(firsts, node)
		} else {
			next[last[first]] = int64(node)
		}
		last[first] = int64(node)
	}
	for _, first := range firsts {
		nodes = append(nodes[:0], first)
		for node := int64(first); node != last[first]; node = next[node] {
			nodes = append(nodes, int32(next[node]))
		}
		own := slices.Clone(reasons)
		for _, m := range p.messages {
			own[m.index] = textOf(m.texts.values[nodes[0]])
		}
		if !p.batch.Same(nodes, own) {
			rest = append(rest, nodes...)
		}
	}
	return rest
}

// inParts runs work on some of the pass's nodes. Where they part ways, only work starts over. It returns the nodes that
// work gave up on or failed for. The columns that work has made are taken back, unless it says that it keeps them.
func (p *pass) inParts(nodes kernel.Rows, work func() (keepsColumns bool)) (rest kernel.Rows) {
	outer := p.nodes
	for todo := []kernel.Rows{nodes}; len(todo) > 0 && len(nodes) > 0; {
		p.nodes, todo = todo[len(todo)-1], todo[:len(todo)-1]
		p.try(work)
		if len(p.nodes) < len(outer) {
			clear(p.loaded)
		}
		todo, rest = append(todo, p.parts...), append(rest, p.rest...)
		p.parts, p.rest = nil, nil
	}
	p.nodes = outer
	return rest
}

func (p *pass) try(work func() (keepsColumns bool)) {
	r, keeps := p.run, false
	ints, doubles, columns, known := p.ints.Mark(), p.doubles.Mark(), p.columns, slices.Clone(r.values)
	defer func() {
		if errors.Is(r.halted, errSplit) {
			_ = recover()
			r.halted = nil
		}
		if !keeps {
			p.ints.Release(ints)
			p.doubles.Release(doubles)
			p.columns = columns
		}
		for i := range r.values { // what work has learned of a variable holds only for its own nodes
			if (known == nil || known[i] == nil) && r.variables.list[i].split.reads&byNode != 0 {
				r.values[i] = nil
			}
		}
	}()
	keeps = work()
}

// giveUp leaves all the pass's nodes to Eval. It does not return.
func (p *pass) giveUp() {
	p.rest = p.nodes
	p.run.halt(errSplit)
}

// where returns the nodes for which holds is true. The result is valid until the next call.
func (p *pass) where(holds func(node int32) bool) kernel.Rows {
	chosen := p.chosen[:0]
	for _, node := range p.nodes {
		if holds(node) {
			chosen = append(chosen, node)
		}
	}
	return chosen
}

// whereEqual returns the nodes that have a value, in the memory of out. Its loop does not branch, so it suits values
// that are scattered among the nodes.
func whereEqual[T byte | int64](out kernel.Rows, values []T, wanted T, nodes kernel.Rows) kernel.Rows {
	out, n := out[:len(nodes)], 0
	for _, node := range nodes {
		out[n] = node
		if values[node] == wanted {
			n++
		}
	}
	return out[:n]
}

// agree returns true if held is all the nodes, and false if it is none. Otherwise it splits the nodes by it.
func (p *pass) agree(held kernel.Rows) bool {
	if 0 < len(held) && len(held) < len(p.nodes) {
		p.parts = []kernel.Rows{p.keep(held), p.others(held)}
		p.run.halt(errSplit)
	}
	return len(held) > 0
}

// newRows returns an empty list with room for n nodes.
func (p *pass) newRows(n int) kernel.Rows {
	if p.rows.Taken() > maxRows*p.batch.Nodes.Slots() {
		return make(kernel.Rows, 0, n)
	}
	return p.rows.Take(n)[:0]
}

// keep copies a list of nodes.
func (p *pass) keep(nodes kernel.Rows) kernel.Rows { return append(p.newRows(len(nodes)), nodes...) }

// others returns the pass's nodes without some of them.
func (p *pass) others(some kernel.Rows) kernel.Rows {
	return kernel.Without(p.newRows(len(p.nodes)-len(some)), p.nodes, some)
}

// fail leaves the failed nodes, if there are any, to Eval, and has the others start over.
func (p *pass) fail(failed kernel.Rows) {
	if len(failed) == 0 {
		return
	}
	p.rest = failed
	if len(failed) < len(p.nodes) {
		p.parts = []kernel.Rows{p.others(failed)}
	}
	p.run.halt(errSplit)
}

// amount returns what the nodes have under a key, if they all have it.
func (p *pass) amount(field, key string) (ref.Val, bool) {
	if value, known := p.loaded[[2]string{field, key}]; known {
		return value, value != nil
	}
	amounts := p.batch.Nodes.Amounts(field, key)
	values := amounts.Values()
	var value ref.Val
	if !p.agree(kernel.Select(p.chosen, kernel.Equal, amounts, kernel.One[int64](policy.Absent), p.nodes)) {
		value = columnOf(p, amounts)
		first := values[p.nodes[0]]
		if !slices.ContainsFunc(p.nodes, func(node int32) bool { return values[node] != first }) {
			value = types.Int(first)
		}
	}
	p.loaded[[2]string{field, key}] = value
	return value, value != nil
}

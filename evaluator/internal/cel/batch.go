package cel

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A rule runs on many nodes at once by letting cel-go interpret it once, with a whole
// column standing in for each number that comes from the nodes' amounts. Arithmetic
// on a column is a tight loop. Everything else is cel-go's own, on ordinary values.
//
// That is exact because all nodes of a pass take the same path through the expression.
// Where they would not (a comparison differs, a key is missing on some, a function
// needs a plain value), the pass stops, the nodes are split by the answer, and each part
// starts over. A node on which an operation fails is left to Eval, which words the error.

const (
	maxPassNodes = 8192 // keeps a pass's columns in the processor's cache
	maxColumns   = 512  // that one pass may make
	maxParts     = 16   // when nodes are split by a column's values
)

var errSplit = errors.New("the nodes part ways")

// pass is one run of a rule on nodes that have so far gone the same way.
type pass struct {
	run   *run
	batch *policy.Batch
	nodes []int32

	ints    pool[int64]
	doubles pool[float64]
	flags   []bool
	loaded  map[[2]string]ref.Val

	// Set when the pass stops early. The parts are sub-slices of nodes, to be tried again.
	parts [][]int32
	rest  []int32
}

// pool hands out columns that last until the next pass.
type pool[T any] struct {
	columns [][]T
	used    int
}

func (p *pool[T]) next(n int) []T {
	if p.used == len(p.columns) {
		p.columns = append(p.columns, nil)
	}
	if cap(p.columns[p.used]) < n {
		p.columns[p.used] = make([]T, n, min(2*n, maxPassNodes))
	}
	p.used++
	return p.columns[p.used-1][:n]
}

var passes = sync.Pool{New: func() any { return &pass{loaded: map[[2]string]ref.Val{}} }}

// EvalColumns implements policy.ColumnProgram.
func (p *program) EvalColumns(ctx context.Context, call *policy.Call, batch *policy.Batch) (rest []int32) {
	state := passes.Get().(*pass)
	defer func() {
		state.run, state.batch, state.nodes, state.parts, state.rest = nil, nil, nil, nil, nil
		passes.Put(state)
	}()
	work := slices.Collect(slices.Chunk(batch.Nodes, maxPassNodes))
	for len(work) > 0 {
		nodes := work[len(work)-1]
		state.start(&run{ctx: ctx, call: call, variables: p.variables}, batch, nodes)
		result, err := p.eval(state.run)
		work = append(work[:len(work)-1], state.parts...)
		switch {
		case errors.Is(err, errSplit):
			rest = append(rest, state.rest...)
		case err != nil || !state.deliver(result):
			rest = append(rest, nodes...)
		}
	}
	return rest
}

func (p *pass) start(r *run, batch *policy.Batch, nodes []int32) {
	r.pass, p.run, p.batch, p.nodes = p, r, batch, nodes
	p.ints.used, p.doubles.used, p.parts, p.rest = 0, 0, nil, nil
	p.flags = slices.Grow(p.flags[:0], len(nodes))[:len(nodes)]
	clear(p.loaded)
}

func (p *pass) deliver(result any) bool {
	switch c := result.(type) {
	case *column[int64]:
		return p.batch.Each(p.nodes, c.values)
	case *column[float64]:
		numbers := p.ints.next(len(p.nodes))
		for i, value := range c.values {
			if value < -policy.MaxNumber || value > policy.MaxNumber {
				return false
			}
			numbers[i] = int64(value)
		}
		return p.batch.Each(p.nodes, numbers)
	}
	return p.batch.Same(p.nodes, result)
}

// giveUp leaves all the pass's nodes to Eval. It does not return.
func (p *pass) giveUp() {
	p.rest = p.nodes
	p.run.halt(errSplit)
}

// divide moves the nodes whose flag is set to the front, and returns the two parts.
func (p *pass) divide() (set, unset []int32) {
	front := 0
	for i, flag := range p.flags {
		if flag {
			p.nodes[front], p.nodes[i] = p.nodes[i], p.nodes[front]
			front++
		}
	}
	return p.nodes[:front], p.nodes[front:]
}

// agree returns the flags' value if they all have the same, and otherwise splits the nodes by it.
func (p *pass) agree() bool {
	if first := p.flags[0]; !slices.Contains(p.flags, !first) {
		return first
	}
	set, unset := p.divide()
	p.parts = [][]int32{set, unset}
	p.run.halt(errSplit)
	return false
}

// failFlagged leaves the flagged nodes to Eval, and has the others start over. It does not return.
func (p *pass) failFlagged() {
	failed, others := p.divide()
	if p.rest = failed; len(others) > 0 {
		p.parts = [][]int32{others}
	}
	p.run.halt(errSplit)
}

// amount returns what the nodes have under a key, if they all have it.
func (p *pass) amount(field, key string) (ref.Val, bool) {
	if value, known := p.loaded[[2]string{field, key}]; known {
		return value, value != nil
	}
	source, values := p.batch.Column(field, key), newValues[int64](p)
	var signs, differences int64
	for i, node := range p.nodes {
		values[i] = source[node]
		signs, differences = signs|values[i], differences|(values[i]^values[0])
	}
	var value ref.Val
	switch {
	case signs >= 0 && differences == 0:
		value = types.Int(values[0])
	case signs >= 0:
		value = &column[int64]{p, values}
	default:
		for i := range values {
			p.flags[i] = values[i] == policy.Absent
		}
		p.agree()
	}
	p.loaded[[2]string{field, key}] = value
	return value, value != nil
}

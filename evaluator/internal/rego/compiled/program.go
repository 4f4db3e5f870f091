// Package compiled runs Rego rules as Go closures, on one node or on many at once.
//
// It starts from the rules as OPA's compiler left them. Whatever it does give is exactly what OPA would.
// It declines anything else, errors included, and the caller then asks OPA.
//
// The same closures serve both uses. On many nodes, a value is one of these:
//
//   - The same for all nodes. It is computed once, and once for all pods if only params and data go into it.
//   - A term: it depends on the node alone. Its column is kept, and redone only for nodes that change.
//   - A column of numbers that mix the pod and the node, computed by tight loops.
//   - Anything else that differs by node, computed node by node.
package compiled

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// Limits are sizes, in bytes, from which a rule is declined, so that OPA's guarded run can word the error.
type Limits struct {
	Result    int // what the rule returns
	Literal   int // one array, set or object
	Collected int // all that comprehensions and multi-value rules collect
}

// Program is one compiled rule. It is safe for concurrent use.
type Program struct {
	// Prints tells that the rule may call print. Compiled code prints nothing.
	Prints bool

	limits   Limits
	main     *function
	dataKeys []string // the top-level keys of data that the rule reads
	sizes    sizes
	machines sync.Pool
}

// sizes says how many of each thing a machine needs to run a program.
type sizes struct{ registers, choices, gatherings, rules, constants int }

// Bound is a Program with its params and data. It is safe for concurrent use.
type Bound struct {
	*Program
	id        uint64
	params    value.Value
	data      []value.Value                 // parallel to dataKeys
	constants []atomic.Pointer[value.Value] // what follows from params and data alone, once it is known

	// These are set by Follow, which keeps the id.
	feeds   []NodeFeed
	version uint64
}

var lastBoundID atomic.Uint64

// Bind gives the program its params and data. data returns the value under a top-level key, which may be undefined.
func (p *Program) Bind(params value.Value, data func(key string) value.Value) *Bound {
	b := &Bound{Program: p, id: lastBoundID.Add(1), params: params}
	b.constants = make([]atomic.Pointer[value.Value], p.sizes.constants)
	for _, key := range p.dataKeys {
		b.data = append(b.data, data(key))
	}
	return b
}

// Eval runs the rule on call.Input. The result may be undefined. It reports false if it declines.
func (b *Bound) Eval(ctx context.Context, call *policy.Call) (result value.Value, ok bool) {
	return b.start(ctx, call, nil).runOnce()
}

// EvalOn is Eval on an input that a test has made up, which need not fit the schema. The params are those given to
// Bind.
func (b *Bound) EvalOn(ctx context.Context, input value.Value) (result value.Value, ok bool) {
	m := b.start(ctx, &policy.Call{}, nil)
	m.madeUp = input
	return m.runOnce()
}

// runOnce runs the rule on one node, and gives the machine back.
func (m *machine) runOnce() (result value.Value, ok bool) {
	b := m.bound
	defer m.finish()
	ok = m.guard.attempt(func() {
		if found := m.call(b.main, onlyRow, nil); len(found) > 0 {
			result = found[0].value
		}
	})
	m.request.Timeless = ok && !m.readWhole && !m.fields[nowField].Defined()
	return result, ok && result.ExactSize() <= b.limits.Result
}

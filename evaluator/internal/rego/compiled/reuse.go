package compiled

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// operation makes a step, given the rest of the body.
type operation func(next step) step

func stop(*machine, column.Rows) bool { return false }

// chain returns the step that runs operations in order, and then last.
func chain(operations []operation, last step) step {
	for _, op := range slices.Backward(operations) {
		last = op(last)
	}
	return last
}

// computedOnce wraps an operation that depends on params and data alone, and puts its result in a
// register. It runs once for each Bound.
func computedOnce(op operation, register, index int) operation {
	compute := op(stop)
	return func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			known := m.bound.constants[index].Load()
			if known == nil {
				failures := m.guard.failures
				m.registers[register] = value.Value{}
				compute(m, rows)
				if m.guard.failures > failures {
					decline()
				}
				known = new(m.registers[register])
				m.bound.constants[index].Store(known)
			}
			m.registers[register] = *known
			return known.Defined() && next(m, rows)
		}
	}
}

// nodeClosure is a rule or comprehension that depends on the node alone, as a term computes it.
type nodeClosure struct {
	compute   step
	result    int   // register
	constants []int // the registers that it reads from the enclosing body
	keys      []string
}

// keptByNode wraps an operation that depends on the node alone, and puts its result in a register.
// On many nodes it becomes a term, so it runs once for each change to a node.
func keptByNode(op operation, register int, constants []int) operation {
	compute := op(stop)
	return func(next step) step {
		onOneNode := op(next)
		return func(m *machine, rows column.Rows) bool {
			if m.batch == nil {
				return onOneNode(m, rows)
			}
			c := m.batch.cache
			c.key = binary.AppendUvarint(binary.AppendUvarint(append(c.key[:0], 'n'), m.bound.id), uint64(register))
			r := &termRef{space: m.batch.root, term: c.find(func() *term {
				closure := &nodeClosure{compute: compute, result: register, constants: constants}
				return &term{closure: closure, fed: len(m.bound.feeds) > 0}
			})}
			rows = m.terms.whereDefined(r, rows)
			for _, key := range r.closure.keys {
				m.record(key)
			}
			m.registers[register] = value.OfVarying(r)
			return m.proceed(next, rows)
		}
	}
}

// oneNodeRun is a machine that a batch uses to run closures on single nodes.
type oneNodeRun struct {
	*machine
	call  policy.Call
	input facts.Input
}

// onNode readies the batch's machine for single nodes.
func (tr *termReader) onNode(slot int32) *oneNodeRun {
	if tr.batch.single == nil {
		single := &oneNodeRun{}
		single.call.Input = &single.input
		single.machine = tr.bound.start(tr.guard.ctx, &single.call, nil)
		tr.batch.single = single
	}
	single := tr.batch.single
	single.reset()
	single.call.Keys = single.call.Keys[:0]
	tr.batch.Nodes.Fill(&single.input, slot, nil)
	return single
}

func (tr *termReader) runOnNode(closure *nodeClosure, slot int32) (value.Value, bool) {
	single := tr.onNode(slot)
	for _, register := range closure.constants {
		single.registers[register] = tr.registers[register]
	}
	single.registers[closure.result] = value.Value{}
	ok := single.guard.attempt(func() { closure.compute(single.machine, onlyRow) })
	closure.learn(single.call.Keys)
	return single.registers[closure.result], ok
}

// learn notes computed keys, which every run that reads the closure's cells must report.
func (c *nodeClosure) learn(keys []string) {
	for _, key := range keys {
		if i, known := slices.BinarySearch(c.keys, key); !known && len(c.keys) <= policy.MaxKeys {
			c.keys = slices.Insert(c.keys, i, key)
		}
	}
}

package compiled

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// step runs one operation of a body, and then the rest of the body, on rows. There is always at least
// one row. It returns true once the enclosing rule has all its answers, so that loops may stop.
type step func(m *machine, rows column.Rows) (done bool)

// onlyRow is the rows of a run on one node.
var onlyRow = column.Rows{0}

// calculator applies built-ins to values, which may vary by row. It knows no rule, no register and no input.
type calculator struct {
	bound *Bound
	batch *batchRun // nil on one node

	scratch scratch
	guard   guard
	terms   termReader // only on many nodes

	counting column.Rows // 0, 1, 2 and so on
	sifting  *sifting    // set while a sieve runs
}

// machine is the state of one run. Rego has no recursion, so every variable has a fixed register.
type machine struct {
	calculator
	request   *policy.Call
	readWhole bool        // the rule has taken the input as one object
	madeUp    value.Value // if defined, it stands in for the request's input

	registers  []value.Value
	fields     []value.Value // the top-level fields of the input, once read
	choices    []choice
	gatherings []gathering
	rules      []ruleResult

	floats     []float64       // a column of results, on its way to the engine
	recorded   map[string]bool // the computed keys, once they are many
	lastGroups int             // how many sets of strings the last run delivered, and so the room that the next one takes
}

// start returns a machine that is ready to run. batch is nil for a run on one node.
func (b *Bound) start(ctx context.Context, call *policy.Call, batch *batchRun) *machine {
	m, _ := b.machines.Get().(*machine)
	if m == nil {
		m = &machine{
			registers: make([]value.Value, b.sizes.registers), fields: make([]value.Value, len(facts.Schema.Fields)),
			choices: make([]choice, b.sizes.choices), gatherings: make([]gathering, b.sizes.gatherings),
			rules: make([]ruleResult, b.sizes.rules),
		}
	}
	m.bound, m.request, m.batch = b, call, batch
	m.guard = guard{ctx: ctx, limits: b.limits, batch: batch, scratch: &m.scratch}
	m.reset()
	if batch != nil {
		m.scratch.space = batch.root
		m.terms = termReader{bound: b, batch: batch, registers: m.registers, scratch: &m.scratch, guard: &m.guard}
	}
	return m
}

// reset forgets the last node or batch.
func (m *machine) reset() {
	clear(m.fields)
	m.readWhole = false
	for i := range m.rules {
		m.rules[i].rows = nil
	}
	m.scratch.release(scratchMark{})
	m.scratch.space = oneNode
	m.guard.work, m.guard.collected = 0, 0
	m.recorded, m.sifting = nil, nil
}

func (m *machine) finish() {
	program := m.bound.Program
	m.bound, m.request, m.batch = nil, nil, nil
	m.guard, m.terms, m.madeUp = guard{}, termReader{}, value.Value{}
	program.machines.Put(m)
}

// proceed runs next unless no row is left.
func (m *machine) proceed(next step, rows column.Rows) bool { return len(rows) > 0 && next(m, rows) }

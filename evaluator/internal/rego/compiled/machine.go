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

const (
	// workBetweenChecks is how many turns of a loop, or the like, pass between looks at the deadline.
	workBetweenChecks = 512
	// maxScratchColumns bounds the scratch memory of a run on many nodes, in columns of the cluster's size.
	maxScratchColumns = 2000
)

// machine is the state of one run. Rego has no recursion, so every variable has a fixed register.
type machine struct {
	bound   *Bound
	ctx     context.Context
	request *policy.Call

	registers  []value.Value
	fields     []value.Value // the top-level fields of the input, once read
	choices    []choice
	gatherings []gathering
	rules      []ruleResult

	batch *batchRun // nil on one node
	space *space    // of the rows that steps are given

	rowStack  column.Stack[int32]
	intStack  column.Stack[int64]
	realStack column.Stack[value.Real]
	floats    []float64 // a column of results, on its way to the engine
	// A loop gives back the scratch memory that one turn took, unless one of these has grown. retained counts
	// the times that some was stored in the result being built, and pinned those for the rest of the run.
	retained, pinned int

	recorded map[string]bool // the computed keys, once they are many

	work      int
	collected int // bytes
	failures  int
}

// declined is the panic that ends a run without a result.
type declined struct{}

func (b *Bound) start(ctx context.Context, call *policy.Call) *machine {
	m, _ := b.machines.Get().(*machine)
	if m == nil {
		m = &machine{
			registers: make([]value.Value, b.sizes.registers), fields: make([]value.Value, len(facts.Schema.Fields)),
			choices: make([]choice, b.sizes.choices), gatherings: make([]gathering, b.sizes.gatherings),
			rules: make([]ruleResult, b.sizes.rules),
		}
	}
	m.bound, m.ctx, m.request = b, ctx, call
	m.reset()
	return m
}

// reset forgets the last node or batch.
func (m *machine) reset() {
	clear(m.fields)
	for i := range m.rules {
		m.rules[i].rows = nil
	}
	m.release(scratchMark{})
	m.space = oneNode
	m.work, m.collected = 0, 0
	m.recorded = nil
}

func (m *machine) finish() {
	program := m.bound.Program
	m.bound, m.ctx, m.request, m.batch = nil, nil, nil, nil
	program.machines.Put(m)
}

// attempt runs f, and reports whether it came to its end.
func (m *machine) attempt(f func()) (ok bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (declined{}) {
			panic(cause)
		}
	}()
	m.checkDeadline()
	f()
	return true
}

// decline ends the run. It does not return.
func (m *machine) decline() { panic(declined{}) }

// fail takes rows out of the run, because OPA would meet an error there, or must judge them for another reason.
func (m *machine) fail(rows column.Rows) {
	if len(rows) == 0 {
		return
	}
	if m.batch == nil {
		m.decline()
	}
	m.failures++
	slots := m.space.rowsIn(m.batch.root)
	for _, row := range rows {
		m.batch.leave(slots.at(row))
	}
}

// dropFailed fails some of rows, and returns the others.
func (m *machine) dropFailed(rows, failed column.Rows) column.Rows {
	m.fail(failed)
	return m.without(rows, failed)
}

// spend counts work, and looks at the deadline and the scratch memory now and then.
func (m *machine) spend(work int) {
	m.work += work
	if m.work < workBetweenChecks {
		return
	}
	m.work = 0
	m.checkDeadline()
	if m.batch != nil && m.rowStack.Taken()/2+m.intStack.Taken()+2*m.realStack.Taken() > maxScratchColumns*m.batch.root.size {
		m.batch.outgrown = true
		m.decline()
	}
}

func (m *machine) checkDeadline() {
	if m.ctx.Err() != nil {
		m.decline()
	}
}

type scratchMark struct{ rows, ints, reals column.Mark }

func (m *machine) mark() scratchMark {
	return scratchMark{m.rowStack.Mark(), m.intStack.Mark(), m.realStack.Mark()}
}

func (m *machine) release(mark scratchMark) {
	m.rowStack.Release(mark.rows)
	m.intStack.Release(mark.ints)
	m.realStack.Release(mark.reals)
}

// proceed runs next unless no row is left.
func (m *machine) proceed(next step, rows column.Rows) bool { return len(rows) > 0 && next(m, rows) }

// newRows returns an empty list with room for n rows. Hand it to keepRows before taking another.
func (m *machine) newRows(n int) column.Rows { return m.rowStack.Take(n)[:0] }

func (m *machine) keepRows(rows column.Rows) column.Rows { return m.rowStack.Trim(rows) }

// without returns the rows of all that are not in its part.
func (m *machine) without(all, part column.Rows) column.Rows {
	switch len(part) {
	case 0:
		return all
	case len(all):
		return nil
	}
	return m.keepRows(column.Without(m.newRows(len(all)), all, part))
}

// selectInts returns the rows on which a comparison holds.
func (m *machine) selectInts(how column.Comparison, a, b column.Operand[int64], rows column.Rows) column.Rows {
	room := m.newRows(len(rows))
	held := column.Select(room, how, a, b, rows)
	if len(held) == len(rows) {
		m.keepRows(room)
		return rows
	}
	return m.keepRows(held)
}

// where returns the rows for which holds is true.
func (m *machine) where(rows column.Rows, holds func(row int32) bool) column.Rows {
	kept := m.newRows(len(rows))
	for _, row := range rows {
		if holds(row) {
			kept = append(kept, row)
		}
	}
	return m.keepRows(kept)
}

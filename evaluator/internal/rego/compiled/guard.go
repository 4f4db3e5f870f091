package compiled

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

const (
	// workBetweenChecks is how many turns of a loop, or the like, pass between looks at the deadline.
	workBetweenChecks = 512
	// maxScratchColumns bounds the scratch memory of a run on many nodes, in columns of the cluster's size.
	maxScratchColumns = 2000
)

// guard holds one run to its limits of time and memory, and hands to OPA the rows that compiled code cannot judge.
type guard struct {
	ctx     context.Context
	limits  Limits
	batch   *batchRun // nil on one node
	scratch *scratch
	caller  *stockCaller // nil until one of OPA's built-ins is called

	work      int
	collected int // bytes
	failures  int
}

// declined is the panic that ends a run without a result.
type declined struct{}

// decline ends the run. It does not return.
func decline() { panic(declined{}) }

// attempt runs f, and reports whether it came to its end.
func (gd *guard) attempt(f func()) (ok bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (declined{}) {
			panic(cause)
		}
	}()
	gd.checkDeadline()
	f()
	return true
}

// fail takes rows out of the run, because OPA would meet an error there, or must judge them for another reason.
func (gd *guard) fail(rows column.Rows) {
	if len(rows) == 0 {
		return
	}
	if gd.batch == nil {
		decline()
	}
	gd.failures++
	slots := gd.scratch.space.rowsIn(gd.batch.root)
	for _, row := range rows {
		gd.batch.leave(slots.at(row))
	}
}

// dropFailed fails some of rows, and returns the others.
func (gd *guard) dropFailed(rows, failed column.Rows) column.Rows {
	gd.fail(failed)
	return gd.scratch.without(rows, failed)
}

// spend counts work, and looks at the deadline and the scratch memory now and then.
func (gd *guard) spend(work int) {
	gd.work += work
	if gd.work < workBetweenChecks {
		return
	}
	gd.work = 0
	gd.checkDeadline()
	if gd.batch != nil && gd.scratch.taken() > maxScratchColumns*gd.batch.root.size {
		gd.batch.outgrown = true
		decline()
	}
}

func (gd *guard) checkDeadline() {
	if gd.ctx.Err() != nil {
		decline()
	}
}

// collect counts a value that a run on many nodes has built for one of them.
func (gd *guard) collect(v value.Value) {
	gd.spend(1)
	gd.hold(v.Size())
}

// hold counts memory that a run on many nodes takes outside its scratch columns. Past the limit, fewer nodes at a
// time may do.
func (gd *guard) hold(bytes int) {
	gd.collected += bytes
	if gd.collected > gd.limits.Collected {
		gd.batch.outgrown = true
		decline()
	}
}

package rego

import (
	"context"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// nativeSpeedup is roughly how many times faster than the interpreter compiled code runs an expression,
// unless it calls one of OPA's built-ins, which take as long in both.
const nativeSpeedup = 30

// Profile implements policy.Profiler, with OPA's interpreter. Where a rule is not compiled, it gives only the
// expression that keeps it from that.
func (b *boundProgram) Profile(ctx context.Context, call *policy.Call) []policy.Spent {
	p := b.program
	if _, obstacle := p.compile(); obstacle != nil {
		return []policy.Spent{{
			Pos:   posOr(obstacle.Location, p.query.pos),
			Cause: obstacle.What + " is not compiled, so OPA's interpreter runs the whole rule",
		}}
	}
	timer := &expressionTimer{watch: cputime.Start(), index: map[policy.Pos]int{}, current: -1}
	defer timer.watch.Stop()
	defer p.query.recoverInto(new(error))
	run := evaluation{compiler: p.bundle.fast, input: toTerm(call.Input.Value()), data: b.store(), tracer: timer}
	_, _ = p.resultOf(ctx, call, run) // a run that fails has taken its time too
	return timer.spent
}

// expressionTimer gives the time between two events of OPA's to the expression of the first,
// scaled to what compiled code would take.
type expressionTimer struct {
	watch   cputime.Stopwatch
	spent   []policy.Spent
	index   map[policy.Pos]int
	current int // in spent, or -1
	since   time.Duration
	speedup time.Duration // of the current expression
}

func (*expressionTimer) Enabled() bool               { return true }
func (*expressionTimer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *expressionTimer) TraceEvent(event topdown.Event) {
	expr, ok := event.Node.(*ast.Expr)
	if !ok || expr.Location == nil || event.Op != topdown.EvalOp && event.Op != topdown.RedoOp {
		return
	}
	if t.current >= 0 {
		t.spent[t.current].CPU += (t.watch.Elapsed() - t.since) / t.speedup
	}
	pos := posOr(expr.Location, policy.Pos{})
	if _, known := t.index[pos]; !known {
		t.index[pos] = len(t.spent)
		t.spent = append(t.spent, policy.Spent{Pos: pos})
	}
	t.current, t.speedup = t.index[pos], nativeSpeedup
	if compileOptions().LeavesToOPA(expr) {
		t.speedup = 1
	}
	if event.Op == topdown.EvalOp {
		ast.WalkVars(expr, func(v ast.Var) bool {
			t.spent[t.current].Operands += event.Plug(ast.NewTerm(v)).Hash()
			return false
		})
	}
	t.since = t.watch.Elapsed()
}

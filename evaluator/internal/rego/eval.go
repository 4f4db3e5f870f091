package rego

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/print"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/compiled"
)

// interpret runs the rule on OPA's interpreter, with only what it reads of the input converted.
func (p *program) interpret(ctx context.Context, call *policy.Call, data *store) (any, error) {
	view := &projection{eager: p.eager}
	defer func() { call.Keys = append(call.Keys, view.keys...) }()
	run := evaluation{compiler: p.bundle.fast, input: view.term(call.Input.Value(), p.input), data: data}
	return p.resultOf(context.WithValue(ctx, projectionKey{}, view), call, run)
}

// interpretPlainly runs the rule on OPA's interpreter, with the whole input and all data.
func (p *program) interpretPlainly(ctx context.Context, call *policy.Call) (result any, err error) {
	defer p.query.recoverInto(&err)
	compiler, err := p.bundle.plain()
	if err != nil {
		return nil, err
	}
	return p.resultOf(ctx, call, evaluation{compiler: compiler, input: toTerm(call.Input.Value()), data: storeOf(call.Data)})
}

func (p *program) resultOf(ctx context.Context, call *policy.Call, run evaluation) (any, error) {
	run.now, run.print = time.Unix(call.Input.Now, 0), call.Print
	value, err := p.query.run(ctx, run)
	if value == nil {
		return nil, err
	}
	result, err := toResult(value)
	if err != nil {
		return nil, p.query.pos.Errorf("%v", err)
	}
	return result, nil
}

// query asks for the value of one rule.
type query struct {
	body ast.Body
	pos  policy.Pos
}

const resultVar = ast.Var("result")

func newQuery(rule ast.Ref, pos policy.Pos) query {
	return query{ast.NewBody(ast.Equality.Expr(ast.NewTerm(rule), ast.NewTerm(resultVar))), pos}
}

// evaluation is what a query runs on.
type evaluation struct {
	compiler *ast.Compiler
	input    *ast.Term
	data     *store
	now      time.Time
	print    func(line string)
	tracer   topdown.QueryTracer
}

// run returns nil if the rule is undefined or fails.
func (q query) run(ctx context.Context, e evaluation) (value ast.Value, err error) {
	run := topdown.NewQuery(q.body).
		WithCompiler(e.compiler).
		WithBuiltins(privateBuiltins()).
		WithStore(e.data.Store).
		WithTransaction(e.data.reading).
		WithInput(e.input).
		WithTime(e.now).
		WithMetrics(metrics.NoOp()).
		WithCancel(compiled.ContextCancel{Context: ctx}).
		WithIndexing(false). // see Bundle.compile
		WithStrictBuiltinErrors(true)
	if e.print != nil {
		run.WithPrintHook(printer(e.print))
	}
	if e.tracer != nil {
		run.WithQueryTracer(e.tracer)
	}
	if coverage, ok := ctx.Value(coverageKey{}).(*Coverage); ok {
		run.WithQueryTracer(coverage.tracer)
	}
	err = run.Iter(context.WithValue(ctx, collectedKey{}, new(int)), func(result topdown.QueryResult) error {
		value = result[resultVar].Value
		return nil
	})
	if err == nil {
		return value, nil
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", q.pos, ctx.Err())
	}
	pos, message := q.pos, err.Error()
	if failure, ok := errors.AsType[*topdown.Error](err); ok {
		pos, message = posOr(failure.Location, pos), failure.Message
	}
	return nil, pos.Errorf("%s", policy.Tidy(message, maxMessageBytes))
}

func (q query) recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = q.pos.Errorf("the rule made OPA panic: %s", policy.Tidy(fmt.Sprint(cause), maxMessageBytes))
	}
}

type printer func(line string)

func (p printer) Print(_ print.Context, line string) error {
	p(line)
	return nil
}

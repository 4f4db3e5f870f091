package rego

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/print"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// program runs one rule.
type program struct {
	bundle    *Bundle
	query     query
	input     []*facts.Reads // always one
	readsData bool
	eager     bool // see projection
}

func newProgram(b *Bundle, rule ast.Ref, pos policy.Pos, a *analysis) *program {
	p := &program{bundle: b, query: newQuery(rule, pos), input: []*facts.Reads{{}}, eager: a.replacesInput}
	for _, read := range a.reads {
		if read.Data {
			p.readsData = true
		} else {
			p.input[0].Add(read.Path, read.Whole)
		}
	}
	return p
}

// Eval implements policy.Program. If ctx ends, the error wraps ctx.Err().
func (p *program) Eval(ctx context.Context, call *policy.Call) (result any, err error) {
	defer p.query.recoverInto(&err)
	run := evaluation{compiler: p.bundle.fast, now: time.Unix(call.Input.Now, 0), print: call.Print}
	if p.readsData || call.Plain {
		run.data = call.Data
	}
	if call.Plain {
		if run.compiler, err = p.bundle.plain(); err != nil {
			return nil, err
		}
		run.input = toTerm(call.Input.Value())
	} else {
		view := &projection{eager: p.eager}
		defer func() { call.Keys = append(call.Keys, view.keys...) }()
		run.input = view.term(call.Input.Value(), p.input)
		ctx = context.WithValue(ctx, projectionKey{}, view)
	}
	value, err := p.query.run(ctx, run)
	if value == nil {
		return nil, err
	}
	if result, err = toResult(value); err != nil {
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
	data     *policy.Data
	now      time.Time
	print    func(line string)
}

// run returns nil if the rule is undefined or fails.
func (q query) run(ctx context.Context, e evaluation) (value ast.Value, err error) {
	data := storeOf(e.data)
	run := topdown.NewQuery(q.body).
		WithCompiler(e.compiler).
		WithBuiltins(privateBuiltins()).
		WithStore(data.Store).
		WithTransaction(data.reading).
		WithInput(e.input).
		WithTime(e.now).
		WithMetrics(metrics.NoOp()).
		WithCancel(contextCancel{ctx}).
		WithIndexing(false). // see Bundle.compile
		WithStrictBuiltinErrors(true)
	if e.print != nil {
		run.WithPrintHook(printer(e.print))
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

// contextCancel lets OPA poll a context, which spares a goroutine an evaluation.
type contextCancel struct{ context.Context }

func (contextCancel) Cancel()           {}
func (c contextCancel) Cancelled() bool { return c.Err() != nil }

type printer func(line string)

func (p printer) Print(_ print.Context, line string) error {
	p(line)
	return nil
}

// store is one version of the data. Nothing writes to it, so one transaction
// serves every evaluation and is never closed.
type store struct {
	storage.Store
	reading storage.Transaction
}

type storeKey struct{}

var noData policy.Data

func storeOf(data *policy.Data) *store {
	if data == nil {
		data = &noData
	}
	return data.Memo(storeKey{}, func() any {
		s := inmem.NewFromASTObject(toTerm(facts.Free(data.Root)).Value.(ast.Object))
		return &store{s, storage.NewTransactionOrDie(context.Background(), s)}
	}).(*store)
}

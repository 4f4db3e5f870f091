package rego

import (
	"context"
	"fmt"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/compiled"
	regovalue "github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// program runs one rule: as compiled code if it can, and otherwise on OPA's interpreter.
type program struct {
	bundle *Bundle
	rule   ast.Ref
	query  query
	input  []*facts.Reads // always one
	eager  bool           // see projection
	// dataKeys lists the top-level keys of data that the rule reads, unless it may read any.
	dataKeys     []string
	readsAllData bool

	// compile returns either the compiled code or what stands in its way. It needs the finished bundle.
	compile func() (*compiled.Program, *compiled.Obstacle)
}

func newProgram(b *Bundle, rule ast.Ref, pos policy.Pos, a *analysis) *program {
	p := &program{bundle: b, rule: rule, query: newQuery(rule, pos), input: []*facts.Reads{{}}, eager: a.replacesInput}
	for _, read := range a.reads {
		switch {
		case !read.Data:
			p.input[0].Add(read.Path, read.Whole)
		case len(read.Path) > 0 && read.Path[0].Kind == facts.Member:
			p.dataKeys = append(p.dataKeys, read.Path[0].Name)
		default:
			p.readsAllData = true
		}
	}
	p.compile = sync.OnceValues(func() (code *compiled.Program, obstacle *compiled.Obstacle) {
		defer func() {
			if cause := recover(); cause != nil { // OPA can still run the rule
				obstacle = &compiled.Obstacle{What: fmt.Sprintf("something that made the compiler fail (%v)", cause)}
			}
		}()
		return compiled.Compile(b.fast, rule, compileOptions())
	})
	return p
}

var compileOptions = sync.OnceValue(func() compiled.Options {
	options := compiled.Options{
		Limits:     compiled.Limits{Result: MaxValueBytes, Literal: MaxLiteralBytes, Collected: MaxCollectedBytes},
		Guarded:    map[string]compiled.Guarded{},
		SizeChecks: []string{checkLiteral, checkCollected}, RecordKey: recordKey, RecordPath: recordPath,
	}
	for name := range limits {
		options.Guarded[limitedName(name)] = compiled.Guarded{Name: name, Func: privateBuiltins()[limitedName(name)].Func}
	}
	return options
})

// Eval implements policy.Program for callers that run the rule only a few times, such as tests.
func (p *program) Eval(ctx context.Context, call *policy.Call) (any, error) {
	if call.Plain {
		return p.interpretPlainly(ctx, call)
	}
	return p.Bind(call.Input.Params, call.Data).Eval(ctx, call)
}

// Bind implements policy.Binder.
func (p *program) Bind(params map[string]any, data *policy.Data) policy.Program {
	bound := &boundProgram{program: p, store: p.storeFor(data)}
	code, _ := p.compile()
	if code == nil {
		return bound
	}
	bound.code = code.Bind(regovalue.OfFree(params), func(key string) regovalue.Value { return dataValue(data, key) })
	return columnProgram{bound}
}

// storeFor returns the data for OPA's interpreter. Feeds change often, and compiled code seldom needs
// the interpreter, so with both the work waits until it does.
func (p *program) storeFor(data *policy.Data) func() *store {
	build := sync.OnceValue(func() *store {
		if p.readsAllData {
			return storeOf(data)
		}
		return newStore(data, p.dataKeys)
	})
	code, _ := p.compile()
	if code == nil || len(orNoData(data).Feeds) == 0 {
		build()
	}
	return build
}

// boundProgram is a program with its params and data converted.
type boundProgram struct {
	program *program
	store   func() *store
	code    *compiled.Bound // nil if the rule could not be compiled
}

// Eval implements policy.Program. If ctx ends, the error wraps ctx.Err().
func (b *boundProgram) Eval(ctx context.Context, call *policy.Call) (result any, err error) {
	if call.Plain {
		return b.program.interpretPlainly(ctx, call)
	}
	defer b.program.query.recoverInto(&err)
	if b.mayUseCode(call) {
		recorded := len(call.Keys)
		if found, ok := b.code.Eval(ctx, call); ok {
			if result, ok = found.Free(); ok {
				return result, nil
			}
		}
		call.Keys = call.Keys[:recorded] // OPA starts over
	}
	return b.program.interpret(ctx, call, b.store())
}

// Follow implements policy.Follower.
func (b *boundProgram) Follow(data *policy.Data, byNode []string) policy.Program {
	next := &boundProgram{program: b.program, store: b.program.storeFor(data)}
	if b.code == nil {
		return next
	}
	feeds := map[string]compiled.NodeFeed{}
	for _, key := range byNode {
		feeds[key] = compiled.NodeFeed{Lineage: data.Feeds[key].Lineage, Entries: fedValue(data.Feeds[key])}
	}
	next.code = b.code.Follow(feeds)
	return columnProgram{next}
}

// PreparePlain implements policy.PlainPreparer.
func (b *boundProgram) PreparePlain(data *policy.Data) {
	_, _ = b.program.bundle.plain() // Eval reports an error
	storeOf(data)
}

func (b *boundProgram) mayUseCode(call *policy.Call) bool {
	return b.code != nil && (call.Print == nil || !b.code.Prints)
}

// columnProgram is a boundProgram that has compiled code.
type columnProgram struct{ *boundProgram }

// TakesPairs implements policy.ColumnProgram.
func (columnProgram) TakesPairs() bool { return true }

// EvalColumns implements policy.ColumnProgram.
func (c columnProgram) EvalColumns(ctx context.Context, call *policy.Call, batch *policy.Batch) (rest []int32) {
	defer func() {
		if recover() != nil { // Eval then judges each node, and makes a panic the rule's error
			rest = batch.Slots
		}
	}()
	if !c.mayUseCode(call) {
		return batch.Slots
	}
	return c.code.EvalColumns(ctx, call, batch)
}

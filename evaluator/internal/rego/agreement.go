package rego

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	regovalue "github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// maxComparedCalls is the most calls of one test that are run again as compiled code.
const maxComparedCalls = 200

// checkAgreement runs as compiled code each rule of a policy that a test calls, and fails if OPA's result differs.
//
// Compiled code has no keyword with, so it cannot run the test itself. The test runs once more under a tracer, which
// notes the input and the data of each call. Both then run the rule on those, without any mocks of rules or functions.
func (b *Bundle) checkAgreement(parent context.Context, t test, data *policy.Data) (err error) {
	defer t.recoverInto(&err)
	ctx := cputime.Limit(context.WithValue(parent, coverageKey{}, nil), TestTimeout)
	defer ctx.Stop()
	tracer := &callTracer{programs: b.programs(), roots: b.DataRoots, mocks: map[string]*ast.With{}}
	_, _ = t.run(ctx, evaluation{compiler: b.fast, data: storeOf(data), tracer: tracer}) // it has passed once
	for _, call := range tracer.calls {
		if err := call.compare(ctx, data); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// programs gives the program that each definition of a policy's rule belongs to.
func (b *Bundle) programs() map[*ast.Rule]*program {
	programs := map[*ast.Rule]*program{}
	for _, p := range b.Policies {
		for _, rule := range p.Rules {
			if rule == nil {
				continue
			}
			own := rule.Program.(*program)
			for _, definition := range b.fast.GetRulesWithPrefix(own.rule) {
				programs[definition] = own
			}
		}
	}
	return programs
}

// tracedCall is one call of a policy's rule by a test.
type tracedCall struct {
	program *program
	input   ast.Object
	mocks   []*ast.With // of data, with constant values; an outer path comes before those within it
}

// callTracer implements topdown.QueryTracer.
type callTracer struct {
	programs map[*ast.Rule]*program
	roots    []string             // the keys of data that packages occupy
	mocks    map[string]*ast.With // the latest for each path
	calls    []tracedCall
}

func (*callTracer) Enabled() bool               { return true }
func (*callTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (c *callTracer) TraceEvent(event topdown.Event) {
	switch node := event.Node.(type) {
	case *ast.Expr:
		if event.Op == topdown.EvalOp {
			c.noteMocks(&event, node.With)
		}
	case *ast.Rule:
		if p := c.programs[node]; p != nil && event.Op == topdown.EnterOp && len(c.calls) < maxComparedCalls {
			c.noteCall(p, event.Input())
		}
	}
}

func (c *callTracer) noteMocks(event *topdown.Event, withs []*ast.With) {
	for _, with := range withs {
		target, _ := with.Target.Value.(ast.Ref)
		if !target.HasPrefix(ast.DefaultRootRef) || len(target) < 2 || slices.Contains(c.roots, segment(target, 1)) {
			continue
		}
		if value := event.Plug(with.Value); ast.IsConstant(value.Value) {
			c.mocks[target.String()] = &ast.With{Target: with.Target, Value: value}
		}
	}
}

func (c *callTracer) noteCall(p *program, input *ast.Term) {
	call := tracedCall{program: p, input: ast.NewObject()}
	if input != nil {
		object, ok := input.Value.(ast.Object)
		if !ok {
			return
		}
		call.input = object.Copy()
	}
	for _, path := range slices.Sorted(maps.Keys(c.mocks)) {
		call.mocks = append(call.mocks, c.mocks[path])
	}
	if !slices.ContainsFunc(c.calls, call.equal) { // each definition of a rule is entered
		c.calls = append(c.calls, call)
	}
}

func (c tracedCall) equal(other tracedCall) bool {
	return c.program == other.program && c.input.Compare(other.input) == 0 &&
		slices.EqualFunc(c.mocks, other.mocks, (*ast.With).Equal)
}

func (c tracedCall) compare(ctx context.Context, data *policy.Data) error {
	code, _ := c.program.compile()
	now, ok := c.time()
	if code == nil || !ok {
		return nil
	}
	root := c.dataWithMocks(data)
	valueOf := func(term *ast.Term) (v regovalue.Value) {
		if term != nil {
			v = regovalue.OfTerm(term)
		}
		return v
	}
	bound := code.Bind(valueOf(c.input.Get(ast.StringTerm("params"))), func(key string) regovalue.Value {
		return valueOf(root.Get(ast.StringTerm(key)))
	})
	found, ok := bound.EvalOn(ctx, regovalue.OfTerm(ast.NewTerm(c.input)))
	got, isResult := found.Free()
	if !ok || !isResult { // the scheduler would ask OPA
		return nil
	}
	run := evaluation{compiler: c.program.bundle.fast, input: ast.NewTerm(c.input), data: storeOfObject(root), now: now}
	var want any
	value, err := c.program.query.run(ctx, run)
	if value != nil {
		want, err = toResult(value)
	}
	if err == nil && reflect.DeepEqual(got, want) {
		return nil
	}
	return policy.Disagreement(c.program.query.pos, fmt.Sprint(got), fmt.Sprint(want), err)
}

// time returns the input's now, where compiled code finds the time, and adds one if there is none.
// It reports false if that is no whole number.
func (c tracedCall) time() (time.Time, bool) {
	key := ast.StringTerm("now")
	if c.input.Get(key) == nil {
		c.input.Insert(key, ast.InternedTerm(0))
	}
	now := regovalue.OfTerm(c.input.Get(key))
	return time.Unix(now.Int(), 0), now.Kind() == regovalue.Int
}

// dataWithMocks returns the part of data that the rule reads.
func (c tracedCall) dataWithMocks(data *policy.Data) ast.Object {
	root := ast.NewTerm(dataObject(data, c.program.dataKeys))
	for _, mock := range c.mocks {
		root = replaceAt(root, mock.Target.Value.(ast.Ref)[1:], mock.Value)
	}
	return root.Value.(ast.Object)
}

// replaceAt returns nested objects with another value at a path. It changes none of them. base may be nil.
func replaceAt(base *ast.Term, path ast.Ref, value *ast.Term) *ast.Term {
	if len(path) == 0 {
		return value
	}
	object := ast.NewObject()
	if base != nil {
		if members, ok := base.Value.(ast.Object); ok {
			members.Foreach(object.Insert)
		}
	}
	object.Insert(path[0], replaceAt(object.Get(path[0]), path[1:], value))
	return ast.NewTerm(object)
}

package cel

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// boundProgram is a program with one version of its params and data, so it can keep what follows from those alone.
type boundProgram struct {
	program   *program
	serial    uint64
	constants sync.Map // from a site to its constant
}

var lastSerial atomic.Uint64

// Bind implements policy.Binder. CEL reads params and data in place, so there is nothing to convert.
func (p *program) Bind(map[string]any, *policy.Data) policy.Program {
	return &boundProgram{program: p, serial: lastSerial.Add(1)}
}

// Follow implements policy.Follower. The serial stays, and with it the kept columns.
func (b *boundProgram) Follow(*policy.Data, []string) policy.Program {
	return &boundProgram{program: b.program, serial: b.serial}
}

// Eval implements policy.Program.
func (b *boundProgram) Eval(ctx context.Context, call *policy.Call) (any, error) {
	if call.Plain {
		return b.program.Eval(ctx, call)
	}
	return b.program.eval(b.newRun(ctx, call))
}

func (b *boundProgram) newRun(ctx context.Context, call *policy.Call) *run {
	return &run{ctx: ctx, call: call, variables: b.program.variables, bound: b}
}

// constant is the value of a part that reads only params and data, and what computing it cost.
type constant struct {
	value ref.Val
	cost  int64
}

// constantPart is the node of a program that computes a constant only once.
type constantPart struct {
	at    site
	id    int64
	inner interpreter.InterpretableV2
}

func (c *constantPart) ID() int64 { return c.id }

func (c *constantPart) Eval(vars interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(vars))
}

func (c *constantPart) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	r := runOf(frame)
	if r.bound == nil {
		return c.inner.Exec(frame)
	}
	if known, ok := r.bound.constants.Load(c); ok {
		r.charge(known.(constant).cost, c.at) // so that the cost limit is the same for every pod
		return known.(constant).value
	}
	before := r.cost
	value := c.inner.Exec(frame)
	if _, mutable := value.(traits.MutableLister); !mutable && !types.IsError(value) {
		r.bound.constants.Store(c, constant{value, r.cost - before})
	}
	return value
}

// podPath is the node of a column program that selects a field of the pod only once in a pass.
type podPath struct{ inner node }

func (f *podPath) ID() int64                                { return f.inner.ID() }
func (f *podPath) Eval(vars interpreter.Activation) ref.Val { return f.Exec(interpreter.AsFrame(vars)) }

func (f *podPath) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	p := runOf(frame).pass
	if p == nil {
		return f.inner.Exec(frame)
	}
	value := p.podValues[f]
	if value == nil {
		value = f.inner.Exec(frame)
		p.podValues[f] = value
	}
	return value
}

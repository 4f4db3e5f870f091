package cel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// program is one rule. Exactly one of value, denials and questions is set.
type program struct {
	pos       policy.Pos
	variables *variables
	value     *expression
	denials   []denial
	questions []question
}

// denial is one entry of deny. Without when, it always holds.
type denial struct {
	when, messageExpression *expression
	message                 string
}

type question struct {
	name string
	ask  *expression
}

// variables holds a policy's variables in the order declared.
type variables struct {
	list  []*expression
	index map[string]int // by full name, such as variables.free
}

// Eval implements policy.Program.
func (p *program) Eval(ctx context.Context, call *policy.Call) (any, error) {
	return p.eval(&run{ctx: ctx, call: call, variables: p.variables})
}

func (p *program) eval(r *run) (result any, err error) {
	defer func() {
		if cause := recover(); r.halted != nil {
			result, err = nil, r.halted
		} else if cause != nil {
			result, err = nil, p.pos.Errorf("internal error: %v", cause)
		}
	}()
	r.checkContext(p.pos)
	switch {
	case p.value != nil:
		return r.result(p.value)
	case p.denials != nil:
		return r.deny(p.denials)
	}
	asked := make(map[string]any, len(p.questions))
	for _, q := range p.questions {
		if asked[q.name], err = r.result(q.ask); err != nil {
			return nil, err
		}
	}
	return asked, nil
}

// run is the state of one Eval, and the activation that its expressions see.
type run struct {
	ctx       context.Context
	call      *policy.Call
	variables *variables
	values    []ref.Val // of the variables used so far
	cost      int64
	nextCheck int64           // the cost at which to look at ctx again
	recorded  map[string]bool // call.Keys, once they are many
	halted    error           // why the run was stopped
	bound     *boundProgram   // nil if nothing is to be kept
	pass      *pass           // set if it is on many nodes at once
	timer     *siteTimer      // set if it is being profiled
}

const (
	runName    = "@run" // no expression can spell it
	checkEvery = 256    // units of cost
	fewKeys    = 16
)

func runOf(frame *interpreter.ExecutionFrame) *run {
	r, _ := frame.ResolveName(runName)
	return r.(*run)
}

func (r *run) Parent() interpreter.Activation { return nil }

func (r *run) ResolveName(name string) (any, bool) {
	if name == runName {
		return r, true
	}
	if f := facts.Schema.Field(name); f != nil {
		if r.pass != nil && isAmounts(f) {
			return &amountsView{varying{r.pass}, name}, true
		}
		if r.pass != nil && f.Scope == facts.NodeScope { // no kept part covers this read
			r.pass.giveUp()
		}
		value, _ := r.call.Input.Value().Field(f)
		return wrap(value), true
	}
	if i, ok := r.variables.index[name]; ok {
		return r.variable(i), true
	}
	if name != dataName {
		return nil, false
	}
	var root map[string]any
	if r.call.Data != nil {
		root = r.call.Data.Root
	}
	return wrap(facts.Free(root)), true
}

func (r *run) variable(i int) ref.Val {
	if r.values == nil {
		r.values = make([]ref.Val, len(r.variables.list))
	}
	if r.values[i] == nil {
		value, err := r.eval(r.variables.list[i])
		if err != nil {
			value = types.WrapErr(err)
		}
		r.values[i] = value
	}
	return r.values[i]
}

func (r *run) eval(x *expression) (ref.Val, error) {
	program := x.program
	if r.pass != nil {
		var err error
		if program, err = x.columnProgram(); err != nil {
			r.pass.giveUp()
		}
	}
	value, _, err := program.Eval(r)
	if r.halted != nil {
		r.halt(r.halted)
	}
	if err == nil {
		return value, nil
	}
	if value == nil { // cel-go caught a panic, ours or a library's
		r.halt(x.pos.Errorf("%s", policy.Tidy(err.Error(), maxMessageBytes)))
	}
	if placed, ok := errors.AsType[*policy.Error](err); ok { // from a variable
		return nil, placed
	}
	at := x.site(0)
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if labelled, ok := cause.(*types.Err); ok && labelled.NodeID() != 0 { //nolint:errorlint // the innermost one is wanted
			at.id = labelled.NodeID()
		}
	}
	message := policy.Tidy(err.Error(), maxMessageBytes)
	if strings.HasPrefix(message, "no such key") {
		message += "; if it may be absent, write m[?key].orValue(default)"
	}
	return nil, at.pos().Errorf("%s", message)
}

func (r *run) result(x *expression) (any, error) {
	value, err := r.eval(x)
	if err != nil {
		return nil, err
	}
	return r.resultOf(x, value)
}

func (r *run) resultOf(x *expression, value ref.Val) (any, error) {
	r.charge(weigh(value), x.site(0))
	if optional, ok := value.(*types.Optional); ok && r.pass != nil && optional.HasValue() {
		value = optional.GetValue()
	}
	if c, ok := value.(anyColumn); ok && (c.Type() == types.IntType || c.Type() == types.DoubleType) {
		return c, nil
	}
	if r.pass != nil {
		value = r.pass.plain(value)
	}
	result, err := export(value)
	if err != nil {
		return nil, x.pos.Errorf("%s", policy.Tidy(err.Error(), maxMessageBytes))
	}
	return result, nil
}

func (r *run) deny(denials []denial) (any, error) {
	var reasons []string
	for _, d := range denials {
		holds, err := r.holds(d.when)
		if err != nil {
			return nil, err
		}
		if !holds {
			continue
		}
		if d.messageExpression == nil {
			reasons = append(reasons, d.message)
		} else if reasons, err = r.appendMessages(reasons, d.messageExpression); err != nil {
			return nil, err
		}
	}
	return reasons, nil
}

func (r *run) holds(when *expression) (bool, error) {
	if when == nil {
		return true, nil
	}
	result, err := r.result(when)
	holds, ok := result.(bool)
	if err == nil && !ok {
		err = when.pos.Errorf("when is %s; return true or false", policy.Describe(result))
	}
	return holds, err
}

func (r *run) appendMessages(reasons []string, x *expression) ([]string, error) {
	value, err := r.eval(x)
	if err != nil {
		return nil, err
	}
	if texts, ok := value.(*textColumn); ok {
		r.charge(texts.weight, x.site(0))
		r.pass.messages = append(r.pass.messages, message{len(reasons), texts})
		return append(reasons, ""), nil
	}
	result, err := r.resultOf(x, value)
	if err != nil {
		return nil, err
	}
	items, ok := result.([]any)
	if !ok {
		items = []any{result}
	}
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil, x.pos.Errorf("messageExpression is %s; return a string or a list of strings", policy.Describe(result))
		}
		reasons = append(reasons, text)
	}
	return reasons, nil
}

func (r *run) recordKey(key ref.Val) ref.Val {
	text, ok := key.(types.String)
	name := string(text)
	switch {
	case !ok, r.call.Plain, r.recorded[name]:
	case len(r.call.Keys) >= fewKeys:
		if r.recorded == nil {
			r.recorded = map[string]bool{}
		}
		r.recorded[name] = true
		r.call.Keys = append(r.call.Keys, name)
	case !slices.Contains(r.call.Keys, name):
		r.call.Keys = append(r.call.Keys, name)
	}
	return key
}

// charge adds to the cost, and halts the run if that is too high or ctx has ended.
func (r *run) charge(cost int64, at site) {
	if r.timer != nil {
		r.timer.enter(at)
	}
	if r.cost += cost; r.cost > MaxCost {
		r.halt(at.pos().Errorf("the rule exceeds the cost limit of %d; loop over less, or build smaller values", MaxCost))
	}
	if r.cost >= r.nextCheck {
		r.nextCheck = r.cost + checkEvery
		if r.ctx.Err() != nil {
			r.checkContext(at.pos())
		}
	}
}

func (r *run) checkContext(pos policy.Pos) {
	if err := r.ctx.Err(); err != nil {
		r.halt(fmt.Errorf("%w: %w", pos.Errorf("stopped"), err))
	}
}

// halt unwinds to Eval. An error value would not do: || and exists can absorb one.
func (r *run) halt(err error) {
	if r.halted == nil {
		r.halted = err
	}
	panic(interpreter.EvalCancelledError{Message: "halted"})
}

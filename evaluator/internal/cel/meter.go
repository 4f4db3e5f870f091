package cel

import (
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

type hookFunc func(*run, ref.Val) ref.Val

// hook is a node that shows another node's value to the run.
type hook struct {
	id    int64
	inner interpreter.InterpretableV2
	apply hookFunc
}

func (h *hook) ID() int64                                { return h.id }
func (h *hook) Eval(vars interpreter.Activation) ref.Val { return h.Exec(interpreter.AsFrame(vars)) }

func (h *hook) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return h.apply(runOf(frame), h.inner.Exec(frame))
}

// meteredCall pays for a call, then makes it with cel-go's own binding.
type meteredCall struct {
	at            site
	function      string
	args          []interpreter.InterpretableV2
	binding       *functions.Overload
	appends       bool // it adds to a loop's result, which grows in place
	searchesData  bool // it is "in", on a list of params or data
	unpaid        bool
	onColumns     bool
	givesVerdicts bool
}

func (c *meteredCall) ID() int64 { return c.at.id }

func (c *meteredCall) Eval(vars interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(vars))
}

func (c *meteredCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		if args[i] = arg.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
	}
	if c.appends { // each turn of the loop has paid
		return types.LabelErrNode(c.at.id, c.invoke(args))
	}
	if c.unpaid && isPlainScalar(args[0]) && isPlainScalar(args[len(args)-1]) && len(args) <= 2 {
		return c.invoke(args)
	}
	r := runOf(frame)
	if c.unpaid {
		return r.pass.columnCall(c, args)
	}
	if list, ok := args[0].(traits.MutableLister); ok { // cel.bind makes an empty list mutable, and + would change it
		args[0] = list.ToImmutableList()
	}
	if c.searchesData {
		if found := r.search(args, c.at); found != nil {
			return r.pass.settle(c, found)
		}
	}
	r.charge(callCost(c.function, args), c.at)
	var result ref.Val
	if c.onColumns {
		result = r.pass.columnCall(c, args)
	} else {
		result = c.invoke(args)
	}
	if t, ok := args[0].Type().(*types.Type); ok && t.Kind() != types.ListKind && t.Kind() != types.MapKind {
		r.charge(weigh(result), c.at) // an opaque value, such as a URL, hides its size
	}
	return types.LabelErrNode(c.at.id, result)
}

func (c *meteredCall) invoke(args []ref.Val) ref.Val {
	switch b := c.binding; {
	case c.function == operators.Equals:
		return types.Equal(args[0], args[1])
	case c.function == operators.NotEquals:
		return types.Bool(types.Equal(args[0], args[1]) != types.True)
	case b == nil, b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
		if receiver, ok := args[0].(traits.Receiver); ok {
			return receiver.Receive(c.function, "", args[1:])
		}
	case len(args) == 1 && b.Unary != nil:
		return b.Unary(args[0])
	case len(args) == 2 && b.Binary != nil:
		return b.Binary(args[0], args[1])
	case b.Function != nil:
		return b.Function(args...)
	}
	return types.NewErr("no such overload: %s", c.function)
}

func isPlainScalar(value ref.Val) bool {
	switch value.(type) {
	case types.Int, types.Double, types.String, types.Bool:
		return true
	}
	return false
}

package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// deferred is a call that has not been made. It would build a string or a collection from values of the pod and one of
// the node, and cannot fail on any of its rows. What a rule asks of the result can often be answered from those parts.
// Anything else makes the call. No collection holds a deferred.
type deferred struct {
	builtin *builtin
	args    []value.Value
	space   *space
	rows    column.Rows
	turn    int // in which it was made

	// One of these describes the result.
	joined  *joinedText
	entries func() *gathered
	// sorted tells that the entries are a set's, and give each row's members in order.
	sorted bool

	result   value.Value // once the call has been made
	gathered *gathered   // once entries has run
}

// A call on the pod's values gets a term once it has been asked for more than this often. Filling a term costs many
// times more than reading a deferred. One that is made after all is asked for twice by each pod.
const (
	asksOfACall     = 1
	asksOfADeferred = 16
	asksOfAMadeCall = 2
)

// deferCall returns a call as a deferred, or as a term if many pods have made it. It reports false if it has to be made.
func (calc *calculator) deferCall(b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	d := &deferred{builtin: b, args: slices.Clone(args), space: calc.scratch.space, rows: rows, turn: calc.scratch.turn}
	if !b.describe(calc, d) {
		return value.Value{}, nil, false
	}
	if r, ok := calc.terms.deriveAfter(asksOfADeferred, b, args); ok {
		return value.OfVarying(r), calc.terms.whereDefined(r, rows), true
	}
	return value.OfVarying(d), rows, true
}

// resume runs f in the space where a call was deferred. The columns that f takes last as long as the deferred.
func (calc *calculator) resume(d *deferred, f func()) {
	outer := calc.scratch.space
	calc.scratch.space = d.space
	f()
	calc.scratch.space = outer
	if d.turn != calc.scratch.turn {
		calc.scratch.pinned++
	}
}

// made returns the result of a deferred call, and any other value as it is.
func (calc *calculator) made(v value.Value) value.Value {
	d, isDeferred := v.Varying().(*deferred)
	if !isDeferred {
		return v
	}
	if !d.result.Defined() {
		calc.resume(d, func() { d.result, _ = calc.applyNow(asksOfAMadeCall, d.builtin, d.args, d.rows) })
	}
	return d.result
}

// allMade is made for each of values. It does not change them.
func (calc *calculator) allMade(values []value.Value) []value.Value {
	for i, v := range values {
		if _, isDeferred := v.Varying().(*deferred); isDeferred {
			values = slices.Clone(values)
			values[i] = calc.made(v)
		}
	}
	return values
}

// entriesOfDeferred returns nil if the result is a string.
func (calc *calculator) entriesOfDeferred(d *deferred) *gathered {
	if d.gathered == nil && d.entries != nil {
		calc.resume(d, func() { d.gathered = d.entries() })
	}
	return d.gathered
}

// predicate makes a test of one value, whose results can be kept as a term.
func predicate(name string, holds func(value.Value) bool) *builtin {
	return &builtin{name: name, native: native{one: func(args []value.Value) (value.Value, bool) {
		return value.OfBool(holds(args[0])), true
	}}}
}

// isTermOf reports whether v is a term that passes a predicate on all of rows.
func (calc *calculator) isTermOf(test *builtin, v value.Value, rows column.Rows) bool {
	_, isTerm := v.Varying().(*termRef)
	return isTerm && len(calc.whereTrue(test, []value.Value{v}, rows)) == len(rows)
}

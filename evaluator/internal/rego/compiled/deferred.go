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
func (m *machine) deferCall(b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	d := &deferred{builtin: b, args: slices.Clone(args), space: m.scratch.space, rows: rows, turn: m.scratch.turn}
	if !b.describe(m, d) {
		return value.Value{}, nil, false
	}
	if r, ok := m.terms.deriveAfter(asksOfADeferred, b, args); ok {
		return value.OfVarying(r), m.terms.whereDefined(r, rows), true
	}
	return value.OfVarying(d), rows, true
}

// resume runs f in the space where a call was deferred. The columns that f takes last as long as the deferred.
func (m *machine) resume(d *deferred, f func()) {
	outer := m.scratch.space
	m.scratch.space = d.space
	f()
	m.scratch.space = outer
	if d.turn != m.scratch.turn {
		m.scratch.pinned++
	}
}

// made returns the result of a deferred call, and any other value as it is.
func (m *machine) made(v value.Value) value.Value {
	d, isDeferred := v.Varying().(*deferred)
	if !isDeferred {
		return v
	}
	if !d.result.Defined() {
		m.resume(d, func() { d.result, _ = m.applyNow(asksOfAMadeCall, d.builtin, d.args, d.rows) })
	}
	return d.result
}

// allMade is made for each of values. It does not change them.
func (m *machine) allMade(values []value.Value) []value.Value {
	for i, v := range values {
		if _, isDeferred := v.Varying().(*deferred); isDeferred {
			values = slices.Clone(values)
			values[i] = m.made(v)
		}
	}
	return values
}

// entriesOfDeferred returns nil if the result is a string.
func (m *machine) entriesOfDeferred(d *deferred) *gathered {
	if d.gathered == nil && d.entries != nil {
		m.resume(d, func() { d.gathered = d.entries() })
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
func (m *machine) isTermOf(test *builtin, v value.Value, rows column.Rows) bool {
	_, isTerm := v.Varying().(*termRef)
	return isTerm && len(m.whereTrue(test, []value.Value{v}, rows)) == len(rows)
}

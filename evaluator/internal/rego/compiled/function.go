package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// function is a compiled rule, function or comprehension, or the body of a negation.
type function struct {
	// definitions holds each definition's body, followed by those of its else branches.
	definitions [][]step
	fallback    step  // the default, if there is one
	parameters  []int // registers

	// collects is the kind of collection that the bodies fill, or Undefined if they give one value.
	collects value.Kind
	// result indexes the machine's gatherings or choices. branches indexes the choice of one
	// definition's else branches, which is another only if there are several definitions.
	result, branches int
	// stopsEarly tells that all bodies give the same value, and that OPA stops at the first to do so.
	stopsEarly bool

	keyUse    keyUse
	yields    class // unsorted, if its value may be
	reads     class // of the input
	loopsData bool  // it may loop over a long list that is the same for all nodes
}

// call appends to out the function's values on rows. The parameters have been set.
func (m *machine) call(f *function, rows column.Rows, out []alternative) []alternative {
	retained := m.scratch.retained
	if f.collects == value.Undefined {
		out = m.endChoice(m.decide(f, rows), out)
	} else {
		g := m.beginGathering(f.result, f.collects, rows)
		for _, definition := range f.definitions {
			definition[0](m, rows)
		}
		if collection := m.endGathering(g); collection.Defined() {
			out = append(out, alternative{rows, collection})
		}
	}
	m.scratch.retained = retained
	return out
}

func (m *machine) decide(f *function, rows column.Rows) *choice {
	c := m.beginChoice(f.result, rows)
	for _, branches := range f.definitions {
		if f.stopsEarly {
			rows = m.scratch.undecided(c)
		}
		switch {
		case len(branches) == 1:
			m.proceed(branches[0], rows)
		case f.branches == f.result:
			m.tryInTurn(c, branches)
		default:
			own := m.beginChoice(f.branches, rows)
			m.tryInTurn(own, branches)
			for _, a := range m.endChoice(own, nil) {
				m.choose(c, a.rows, a.value)
			}
		}
	}
	if f.fallback != nil {
		m.proceed(f.fallback, m.scratch.undecided(c))
	}
	return c
}

func (m *machine) tryInTurn(c *choice, branches []step) {
	for _, branch := range branches {
		m.proceed(branch, m.scratch.undecided(c))
	}
}

// whereUndefined returns the rows on which the function gives no value.
func (m *machine) whereUndefined(f *function, rows column.Rows) column.Rows {
	retained := m.scratch.retained
	undefined := m.scratch.undecided(m.decide(f, rows))
	m.scratch.retained = retained
	return undefined
}

// ruleResult is a rule's values, which are computed once for each run if the rows allow.
type ruleResult struct {
	rows         column.Rows // of the root space; nil until the rule is needed
	alternatives []alternative
}

// ruleResult makes sure that a rule has been run for the nodes of rows.
func (m *machine) ruleResult(f *function, index int, rows column.Rows) *ruleResult {
	r := &m.rules[index]
	if m.batch == nil {
		if r.rows == nil {
			r.alternatives = m.call(f, onlyRow, r.alternatives[:0])
			r.rows = onlyRow
		}
		return r
	}
	if len(r.rows) == len(m.batch.rows) {
		return r
	}
	wanted := m.scratch.project(rows, m.batch.root)
	if r.rows != nil && len(m.scratch.belonging(wanted, nil, r.rows)) == len(wanted) {
		return r
	}
	// A rule that is needed for further nodes is run for all, so that it is never run a third time.
	if r.rows != nil || f.reads&^onPod == 0 {
		wanted = m.batch.rows
	}
	outer := m.scratch.space
	m.scratch.space = m.batch.root
	r.alternatives = m.call(f, wanted, nil)
	m.scratch.space = outer
	r.rows = wanted
	m.scratch.pinned++
	return r
}

// forEachValue runs next once for each value that a rule has on rows, with that value in a register.
func (m *machine) forEachValue(r *ruleResult, rows column.Rows, register int, next step) bool {
	covered := len(r.rows)
	for _, a := range r.alternatives {
		own := rows
		if len(a.rows) < covered {
			own = m.scratch.belonging(rows, m.scratch.space.rowsIn(m.batch.root), a.rows)
		}
		m.registers[register] = a.value
		if m.proceed(next, own) {
			return true
		}
	}
	return false
}

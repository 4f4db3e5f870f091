package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// alternative is the value that a rule or function has on some rows.
type alternative struct {
	rows  column.Rows
	value value.Value
}

// choice receives the values of a rule or function that may have only one. Rows that get two fail.
type choice struct {
	space        *space
	rows         column.Rows
	open         int // how many of rows have no value yet
	alternatives []alternative
	// chosen gives each row's alternative, counted from 1. It is made for the second value, and from then
	// on the alternatives' own rows are out of date.
	chosen []int32
}

func (m *machine) beginChoice(index int, rows column.Rows) *choice {
	c := &m.choices[index]
	*c = choice{space: m.scratch.space, rows: rows, open: len(rows), alternatives: c.alternatives[:0]}
	return c
}

// choose gives rows, of the current space, a value.
func (m *machine) choose(c *choice, rows column.Rows, v value.Value) {
	if m.scratch.space != c.space {
		if v.Varies() {
			v = m.agree(rows, v, c.space)
		}
		rows = m.scratch.project(rows, c.space)
	}
	switch {
	case len(c.alternatives) == 0:
		c.alternatives = append(c.alternatives, alternative{rows, v})
		c.open -= len(rows)
		m.scratch.retained++
	case c.open == 0 && len(c.alternatives) == 1 && knownEqual(c.alternatives[0].value, v):
	default:
		outer := m.scratch.space
		m.scratch.space = c.space
		m.chooseByRow(c, rows, v)
		m.scratch.space = outer
	}
}

func knownEqual(a, b value.Value) bool { return !a.Varies() && !b.Varies() && value.Equal(a, b) }

func (m *machine) chooseByRow(c *choice, rows column.Rows, v value.Value) {
	if c.chosen == nil {
		c.chosen = m.scratch.rowStack.Take(c.space.size)
		m.scratch.retained++
		for _, row := range c.rows {
			c.chosen[row] = 0
		}
		for _, row := range c.alternatives[0].rows {
			c.chosen[row] = 1
		}
	}
	last := c.alternatives[len(c.alternatives)-1].value
	if !knownEqual(last, v) || v.IsCollection() || v.Respelled() || last.Respelled() {
		c.alternatives = append(c.alternatives, alternative{value: v})
		m.scratch.retained++
	}
	number := int32(len(c.alternatives))
	var conflicts column.Rows
	for _, row := range rows {
		switch earlier := c.chosen[row]; {
		case earlier == 0:
			c.chosen[row] = number
			c.open--
		case earlier != number && !knownEqual(c.alternatives[earlier-1].value, v):
			conflicts = append(conflicts, row)
		}
	}
	m.guard.fail(conflicts)
}

// agree returns, in an ancestor space, the one value that v has on all the rows below each row there.
func (m *machine) agree(rows column.Rows, v value.Value, ancestor *space) value.Value {
	read, up := m.reader(v, rows), m.scratch.space.rowsIn(ancestor)
	agreed := m.guard.newBoxed(ancestor)
	var conflicts column.Rows
	for _, row := range rows {
		item, ok := read(row)
		earlier := &agreed.values[up[row]]
		if !ok || earlier.Defined() && !value.Equal(*earlier, item) {
			conflicts = append(conflicts, row)
		}
		if !earlier.Defined() {
			*earlier = item
		}
	}
	m.guard.fail(conflicts)
	return value.OfVarying(agreed)
}

// undecided returns the rows that have no value yet.
func (sc *scratch) undecided(c *choice) column.Rows {
	switch {
	case c.open == len(c.rows):
		return c.rows
	case c.open == 0:
		return nil
	case c.chosen == nil:
		return sc.without(c.rows, c.alternatives[0].rows)
	}
	return sc.where(c.rows, func(row int32) bool { return c.chosen[row] == 0 })
}

// endChoice appends the alternatives to out. Those that are all numbers become one.
func (m *machine) endChoice(c *choice, out []alternative) []alternative {
	if c.chosen == nil {
		return append(out, c.alternatives...)
	}
	first := len(out)
	for i, rows := range m.scratch.splitBy(c.chosen, len(c.alternatives)+1, c.rows)[1:] {
		if len(rows) > 0 {
			out = append(out, alternative{rows, c.alternatives[i].value})
		}
	}
	if len(out)-first < 2 {
		return out
	}
	merged, ok := m.mergeNumbers(out[first:])
	if !ok {
		return out
	}
	return append(out[:first], alternative{m.scratch.without(c.rows, m.scratch.undecided(c)), merged})
}

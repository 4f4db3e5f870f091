package compiled

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"

// space says what rows stand for. In the root space a row is a node's slot. A loop over something that
// differs by node, such as its neighbors, opens a space with one row for each turn on each node.
type space struct {
	size   int
	parent *space
	up     mapping // to the parent's rows; it never descends

	// These are set if the loop is over a term. entities gives each row's element in the term's
	// domain, and origin is the space in which the term was read.
	entities mapping
	origin   *space

	further map[*space]mapping // to the rows of more distant ancestors
}

// oneNode is the space of a run on one node.
var oneNode = &space{size: 1}

// mapping gives a number for each row. If it is nil, each row maps to itself.
type mapping []int32

func (m mapping) at(row int32) int32 {
	if m == nil {
		return row
	}
	return m[row]
}

// then maps by m, and the result by next.
func (m mapping) then(next mapping) mapping {
	if m == nil {
		return next
	}
	if next == nil {
		return m
	}
	both := make(mapping, len(m))
	for i, row := range m {
		both[i] = next[row]
	}
	return both
}

// rowsIn maps the rows of s to those of an ancestor, or of s itself.
func (s *space) rowsIn(ancestor *space) mapping {
	switch ancestor {
	case s:
		return nil
	case s.parent:
		return s.up
	}
	if s.further[ancestor] == nil {
		if s.further == nil {
			s.further = map[*space]mapping{}
		}
		s.further[ancestor] = s.up.then(s.parent.rowsIn(ancestor))
	}
	return s.further[ancestor]
}

// project returns the rows of an ancestor of the current space that rows belong to.
func (sc *scratch) project(rows column.Rows, ancestor *space) column.Rows {
	up := sc.space.rowsIn(ancestor)
	if up == nil {
		return rows
	}
	projected := sc.newRows(len(rows))
	last := int32(-1)
	for _, row := range rows {
		if up[row] != last {
			last = up[row]
			projected = append(projected, last)
		}
	}
	return sc.keepRows(projected)
}

// belonging returns the rows that up maps into allowed.
func (sc *scratch) belonging(rows column.Rows, up mapping, allowed column.Rows) column.Rows {
	if up == nil {
		if len(rows) == len(allowed) && &rows[0] == &allowed[0] {
			return rows
		}
		return sc.keepRows(column.Common(sc.newRows(len(rows)), rows, allowed))
	}
	next := 0
	return sc.where(rows, func(row int32) bool {
		for next < len(allowed) && allowed[next] < up[row] {
			next++
		}
		return next < len(allowed) && allowed[next] == up[row]
	})
}

// within runs next in another space.
func (m *machine) within(s *space, rows column.Rows, next step) bool {
	outer := m.scratch.space
	m.scratch.space = s
	done := m.proceed(next, rows)
	m.scratch.space = outer
	return done
}

package compiled

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// sieve is the start of a loop over data, up to the first operation that depends on the pod:
//
//	some prefix in data.prefixes
//	startswith(input.node.metadata.name, prefix)
//
// The elements that get through are kept for each node, as a term. The loop then visits only those.
// No turn that is left out could have given a result or an error.
type sieve struct {
	key, item  int   // the loop's registers; all that are lower are from before the loop
	outer      []int // the registers that it reads from before the loop
	reads      class // of the input, also through those registers
	operations []operation

	// While the body is being compiled, these are reads and outer with the next operation's added.
	nextReads class
	nextOuter []int

	first step // runs the operations, and notes the rows that are left; nil if the sieve is of no use
}

// extend adds an operation, unless it or an earlier one depends on the pod.
func (s *sieve) extend(op operation) {
	if s.nextReads&(onPod|onPair) == 0 {
		s.operations, s.reads, s.outer = append(s.operations, op), s.nextReads, s.nextOuter
	}
}

func (s *sieve) use(read source) {
	if read.register < s.key && !slices.Contains(s.nextOuter, read.register) {
		s.nextReads |= read.class
		s.nextOuter = append(s.nextOuter, read.register)
	}
}

// chain readies the sieve, once the body has been compiled.
func (s *sieve) chain() {
	if s.first == nil && s.reads&onNode != 0 {
		s.first = chain(s.operations, func(m *machine, rows column.Rows) bool {
			m.sifting.pass(m.scratch.project(rows, m.sifting.space))
			return false
		})
	}
}

// sifting collects, for some rows, the turns that get through a sieve.
type sifting struct {
	space  *space
	turn   int
	most   int
	passed map[int32][]int // by row; it stops growing once it is longer than most
}

func (s *sifting) pass(rows column.Rows) {
	for _, row := range rows {
		if turns := s.passed[row]; len(turns) == 0 || len(turns) <= s.most && turns[len(turns)-1] != s.turn {
			s.passed[row] = append(turns, s.turn)
		}
	}
}

// cell returns the elements that got through on a row, as an object from their keys to their items. It is undefined
// if there are none, and true if there are too many to keep.
func (s *sifting) cell(row int32, collection value.Value) value.Value {
	switch turns := s.passed[row]; {
	case len(turns) == 0:
		return value.Value{}
	case len(turns) > s.most:
		return value.True
	default:
		return collection.Part(turns)
	}
}

// sift runs the sieve on rows for each element of a collection.
func (s *sieve) sift(m *machine, collection value.Value, rows column.Rows) *sifting {
	const mostKept, share = 32, 4
	outer := m.sifting
	own := &sifting{space: m.scratch.space, most: min(mostKept, collection.Len()/share), passed: map[int32][]int{}}
	m.sifting = own
	l := loop{next: s.first}
	for i, item := range collection.Items() {
		own.turn, m.registers[s.key], m.registers[s.item] = i, collection.Key(i), item
		l.turn(m, rows)
	}
	m.sifting = outer
	return own
}

// run runs the loop, and the rest of the body. l is the loop.
func (s *sieve) run(m *machine, l *loop, collection value.Value, rows column.Rows) bool {
	if m.batch == nil || s.first == nil || collection.Varies() || !collection.IsCollection() ||
		collection.Len() <= value.ShortList {
		return l.run(m, collection, rows)
	}
	r, ok := s.term(m, collection)
	if !ok {
		return l.run(m, collection, rows)
	}
	rows = m.terms.whereDefined(r, s.fill(m, r, collection, rows))
	for _, key := range r.closure.keys {
		m.record(key)
	}
	crowded, _ := m.terms.whereSameText(value.OfVarying(r), value.True, rows)
	if len(crowded) > 0 && l.run(m, collection, crowded) {
		return true
	}
	if rows = m.scratch.without(rows, crowded); len(rows) == 0 {
		return false
	}
	inner, key, item := m.terms.expandTerm(r, rows)
	return l.enter(m, inner, key, item)
}

// term finds the sieve's term. It reports false if something that the sieve reads varies, and is no term.
func (s *sieve) term(m *machine, collection value.Value) (*termRef, bool) {
	// The node stands for all that the operations read of the input.
	args := []value.Value{m.terms.fieldTerm(facts.Schema.Field("node")), collection}
	for _, register := range s.outer {
		args = append(args, m.registers[register])
	}
	name := binary.AppendUvarint(binary.AppendUvarint([]byte(":sieve"), m.bound.id), uint64(s.key))
	r, ok := m.terms.derive(&builtin{name: string(name), sifts: true}, args)
	if ok && r.closure == nil {
		r.closure = &nodeClosure{}
	}
	return r, ok
}

// fill computes the cells that rows lack, and returns the rows whose cells are then known. OPA judges the others.
func (s *sieve) fill(m *machine, r *termRef, collection value.Value, rows column.Rows) column.Rows {
	const few = 16
	entities := m.terms.load(r, rows)
	if r.tally[unknownCell] == 0 {
		return rows
	}
	before, seen := r.bytes(), map[int32]bool{}
	missing := m.scratch.where(rows, func(row int32) bool {
		entity := entities.at(row)
		if r.codes[entity] != unknownCell || seen[entity] {
			return false
		}
		seen[entity] = true
		return true
	})
	if len(missing) > few {
		s.fillAtOnce(m, r, collection, missing)
	} else if len(missing) > 0 {
		s.fillEach(m, r, collection, missing)
	}
	r.stale = nil
	m.batch.cache.terms.Charge(r.bytes() - before)
	if r.tally[unknownCell] == 0 {
		return rows
	}
	return m.scratch.where(rows, func(row int32) bool { return r.codes[entities.at(row)] != unknownCell })
}

func (s *sieve) fillAtOnce(m *machine, r *termRef, collection value.Value, rows column.Rows) {
	sifted := s.sift(m, collection, rows)
	r.closure.learn(m.request.Keys)
	entities, slots := m.terms.entitiesOf(r), m.scratch.space.rowsIn(m.batch.root)
	slices.Sort(m.batch.left)
	for _, row := range rows {
		if _, failed := slices.BinarySearch(m.batch.left, slots.at(row)); !failed { // it may have failed in the sieve
			r.set(entities.at(row), sifted.cell(row, collection))
		}
	}
}

func (s *sieve) fillEach(m *machine, r *termRef, collection value.Value, rows column.Rows) {
	readers := make([]reader, len(s.outer))
	for i, register := range s.outer {
		readers[i] = m.reader(m.registers[register], rows)
	}
	entities, slots := m.terms.entitiesOf(r), m.scratch.space.rowsIn(m.batch.root)
	for _, row := range rows {
		single := m.terms.onNode(slots.at(row))
		ok := single.guard.attempt(func() {
			for i, register := range s.outer {
				var known bool
				if single.registers[register], known = readers[i](row); !known {
					decline()
				}
			}
			sifted := s.sift(single.machine, collection, onlyRow)
			r.set(entities.at(row), sifted.cell(onlyRow[0], collection))
		})
		r.closure.learn(single.call.Keys)
		if !ok {
			m.guard.checkDeadline() // running out of time says nothing about the node
			r.setCode(entities.at(row), failedCell)
		}
	}
}

package engine

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/internal/facts"
)

// table is what is known of one rule for all pods that look alike to it.
type table struct {
	// keys are the computed keys seen so far. Every cached result used only these,
	// so it holds for any node that agrees on them.
	keys  keySet
	reads nodeReads
	cells []cell // by class; see dense
}

// cell holds for as long as its class keeps the stamp.
type cell struct {
	stamp uint64
	result
}

const cellBytes = 24

func (t *table) bytes() int { return 512 + cellBytes*len(t.cells) }

// learn reports whether the keys change how nodes must be told apart.
func (t *table) learn(rule *link.Rule, keys keySet) bool {
	known := len(t.keys)
	if t.keys.add(keys); len(t.keys) == known {
		return false
	}
	before := t.reads.digest
	t.reads = resolve(rule.Node, t.keys)
	return before != t.reads.digest
}

func (a *attempt) table(rule *link.Rule, podKey []byte) *table {
	t, known := a.tables.Get(podKey)
	if !known {
		t = &table{reads: resolve(rule.Node, nil)}
		a.tables.Put(podKey, t)
	}
	return t
}

// judge returns what deny or score says of each of slots. The slice is valid until the next call.
func (a *attempt) judge(r *run, rule *link.Rule, slots []int32) []result {
	defer r.meter(len(slots))()
	if a.opts.Plain {
		results, _ := a.evaluate(r, rule, slots)
		return results
	}
	s := &a.scratch
	s.results, s.key = resize(s.results, len(slots)), a.podKey(s.key[:0], r, rule)
	j := judgement{attempt: a, run: r, rule: rule, table: a.table(rule, s.key), slots: slots, columns: a.pairColumns(r, rule, slots)}
	for !j.pass() { //nolint:revive // each pass but the last learns a key, and there is a limit to those
	}
	return s.results
}

// judgement is one call of judge. A row is an index into slots.
type judgement struct {
	*attempt
	run     *run
	rule    *link.Rule
	table   *table
	slots   []int32
	columns [][]int64 // what the rule reads of each row's pair of pod and node
}

// pass fills in the results. It reports false if the rule used a key that the
// classes do not yet tell apart, so that it must start over.
func (j *judgement) pass() bool {
	s := &j.scratch
	p := j.partition(j.table.reads)
	dense := j.dense(p)
	if s.pending = j.lookUp(s.pending[:0], p, dense); len(s.pending) == 0 {
		return true
	}
	g := &s.grouper
	g.split(s.pending, j.slots, p.Class, j.columns)
	byGroup := make([]result, len(g.leaders))
	var missing []int
	s.sampled = s.sampled[:0]
	for group, row := range g.leaders {
		known := false
		if !dense {
			byGroup[group], known = j.groups.Get(j.groupKey(p, row))
		}
		if !known {
			missing, s.sampled = append(missing, group), append(s.sampled, j.slots[row])
		}
	}
	if len(missing) > 0 {
		results, keys := j.evaluate(j.run, j.rule, s.sampled)
		if j.table.learn(j.rule, keys) {
			return false
		}
		for i, group := range missing {
			byGroup[group] = results[i]
			j.store(p, dense, g.leaders[group], results[i])
		}
	}
	for i, row := range s.pending {
		s.results[row] = byGroup[g.of[i]]
	}
	return true
}

// dense reports whether results are kept in the table's cells, the quickest place
// to look. That needs a result to depend on the class alone, and enough rows to be worth the room.
func (j *judgement) dense(p *partition) bool {
	t := j.table
	if slices.ContainsFunc(j.columns, func(column []int64) bool { return column != nil }) ||
		t.cells == nil && p.Classes() > 8*len(j.slots) {
		return false
	}
	if more := p.Classes() - len(t.cells); more > 0 {
		t.cells = append(t.cells, make([]cell, more)...)
		j.tables.Charge(cellBytes * more)
	}
	return true
}

// lookUp fills in the results that the cells hold, and appends the other rows to pending.
func (j *judgement) lookUp(pending []int32, p *partition, dense bool) []int32 {
	if !dense {
		for row := range j.slots {
			pending = append(pending, int32(row))
		}
		return pending
	}
	classes, stamps, cells, results := p.Class, p.stamps, j.table.cells, j.scratch.results
	for row, slot := range j.slots {
		class := classes[slot]
		if c := &cells[class]; c.stamp == stamps[class] {
			results[row] = c.result
		} else {
			pending = append(pending, int32(row))
		}
	}
	return pending
}

func (j *judgement) store(p *partition, dense bool, row int32, r result) {
	switch class := p.Class[j.slots[row]]; {
	case r.note != nil && r.note.timedOut:
	case dense:
		j.table.cells[class] = cell{p.stamps[class], r}
		if r.note != nil && r.note.err != "" {
			j.tables.Charge(r.note.bytes())
		}
	default:
		j.groups.Put(j.groupKey(p, row), r)
	}
}

func (j *judgement) groupKey(p *partition, row int32) []byte {
	s := &j.scratch
	key := binary.AppendUvarint(append(s.subKey[:0], s.key...), p.stamps[p.Class[j.slots[row]]])
	for _, column := range j.columns {
		var value int64
		if column != nil {
			value = column[row]
		}
		key = binary.AppendVarint(key, value)
	}
	s.subKey = key
	return key
}

// pairColumns returns, parallel to slots, each value that the rule reads and that depends on both pod and node.
func (a *attempt) pairColumns(r *run, rule *link.Rule, slots []int32) (columns [][]int64) {
	a.eachCountField(r, rule, func(c count, field string) { columns = append(columns, c.Column(field, slots)) })
	if columns = a.view.AppendSelectedBy(columns, rule.Pair, slots); rule.Wants.Storage() {
		columns = append(columns, a.pairStamps(rule, slots))
	}
	return columns
}

// pairStamps numbers the distinct values of pair-scope facts that are more than a number.
func (a *attempt) pairStamps(rule *link.Rule, slots []int32) []int64 {
	s, column := &a.scratch, make([]int64, len(slots))
	for i, slot := range slots {
		a.view.Fill(&s.input, slot, rule.Wants)
		s.subKey = facts.Shorten(rule.Pair.AppendKey(s.subKey[:0], s.input.Value()), 0)
		stamp, known := a.pairs.Get(s.subKey)
		if !known {
			a.stamps++
			stamp = a.stamps
			a.pairs.Put(s.subKey, stamp)
		}
		column[i] = int64(stamp)
	}
	return column
}

// eachCountField visits the per-node fields of answers that the rule can read.
func (a *attempt) eachCountField(r *run, rule *link.Rule, visit func(count, string)) {
	reads := rule.Counts.Member("counts")
	if reads == nil {
		return
	}
	for _, c := range a.count(r) {
		for _, field := range cluster.NodeFields {
			if reads.Reaches(facts.Path{{Name: c.name}, {Name: field}}) {
				visit(c, field)
			}
		}
	}
}

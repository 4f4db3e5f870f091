package engine

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// judge returns what deny or score says of each of slots. The slice is valid until the next call.
func (a *attempt) judge(r *run, rule *link.Rule, slots []int32) []result {
	return a.judgeUnless(nil, r, rule, slots)
}

// judgeUnless is like judge, but may return nil if every node has one result that dull accepts.
// Most rules say the same of all nodes, and this spares them a pass over the nodes.
func (a *attempt) judgeUnless(dull func(result) bool, r *run, rule *link.Rule, slots []int32) []result {
	defer r.meter(len(slots))()
	if a.opts.Plain {
		results, _ := a.evaluate(r, rule, slots)
		return results
	}
	s := &a.scratch
	s.results, s.key = resize(s.results, len(slots)), a.podKey(s.key[:0], rule)
	j := judgement{attempt: a, run: r, rule: rule, table: a.table(rule, s.key), podKey: len(s.key), slots: slots, dull: dull}
	// Caching a result for every node pays only if the same pod soon comes again.
	j.direct = rule.Columns != nil && len(slots) >= minBatch && j.table.cells == nil && (j.table.lastUse == 0 || a.attempts-j.table.lastUse > recentAttempts)
	j.table.lastUse = a.attempts
	for done := false; !done; { // each pass but the last learns a key, and there is a limit to those
		done = j.pass()
	}
	if j.skipped {
		return nil
	}
	return s.results
}

// judgement is one call of judge. A row is an index into slots.
type judgement struct {
	*attempt
	run     *run
	rule    *link.Rule
	table   *table
	podKey  int // the length of the part of scratch.key that names the table
	slots   []int32
	direct  bool // run on columns at once, and cache only what that leaves
	dull    func(result) bool
	skipped bool
	notes   noteScale

	shape   *shape    // the table's, when the pass began
	columns [][]int64 // what the rule reads of each row's pair of pod and node
}

// pass fills in the results. It reports false if the rule used a key that the
// classes do not yet tell apart, so that it must start over.
func (j *judgement) pass() bool {
	s := &j.scratch
	j.shape = j.table.shape
	j.columns = j.pairColumns(j.run, j.rule, j.shape.counts.Reads, j.slots)
	if j.direct {
		if s.pending = j.byColumns(s.pending, j.allRows(), s.results); j.outgrown(j.shape.others, j.table.others) {
			return false
		}
		if len(s.pending) == 0 {
			return true
		}
		j.direct = false
		return j.pass()
	}
	// Answers that are the same for every node are part of the key, like the pod.
	s.key = s.key[:j.podKey]
	store := j.table
	if len(j.rule.Counts.Members) > 0 {
		s.key = j.appendCounts(append(s.key, j.shape.counts.digest[:]...), j.run, j.shape.counts.Reads)
		store = j.attempt.table(j.rule, s.key)
	}
	p := j.partition(j.shape.node)
	cells := j.dense(store, p)
	if j.skipped = j.allDull(p, cells); j.skipped {
		return true
	}
	if s.pending = j.lookUp(s.pending[:0], p, cells); len(s.pending) == 0 {
		return true
	}
	g := &s.grouper
	g.split(s.pending, j.slots, p.Class, j.columns)
	s.missing = s.missing[:0]
	for _, row := range g.leaders {
		known := false
		if cells == nil {
			s.results[row], known = j.groups.Get(j.groupKey(p, row))
		}
		if !known {
			s.missing = append(s.missing, row)
		}
	}
	if j.evaluateRows(s.missing); j.outgrown(j.shape.node, j.table.node) {
		// The results stand only if no row was taken for another, which running on columns does too.
		return len(g.leaders) == len(s.pending) && j.rule.Columns == nil
	}
	for _, row := range s.missing {
		j.store(p, cells, row, s.results[row])
	}
	for i, row := range s.pending {
		s.results[row] = s.results[g.leaders[g.of[i]]]
	}
	return true
}

// outgrown reports whether keys learned in this pass tell apart nodes that it took for alike.
func (j *judgement) outgrown(before, after nodeReads) bool {
	return before.digest != after.digest || j.shape.counts.digest != j.table.counts.digest
}

// evaluateRows runs the rule on each of rows, and fills in their results.
func (j *judgement) evaluateRows(rows []int32) {
	s := &j.scratch
	if j.rule.Columns != nil && len(rows) >= minBatch {
		rows = j.byColumns(nil, rows, s.results)
	}
	if len(rows) == 0 {
		return
	}
	s.sampled = s.sampled[:0]
	for _, row := range rows {
		s.sampled = append(s.sampled, j.slots[row])
	}
	results, keys := j.evaluate(j.run, j.rule, s.sampled)
	for i, row := range rows {
		s.results[row] = results[i]
	}
	j.learn(j.table, j.rule, keys)
}

func (j *judgement) allRows() []int32 {
	s := &j.scratch
	for len(s.identity) < len(j.slots) {
		s.identity = append(s.identity, int32(len(s.identity)))
	}
	return s.identity[:len(j.slots)]
}

// dense returns t's cells, the quickest place to keep results, or nil if they will not do.
// They need a result to depend on the class alone, and enough rows to be worth the room.
func (j *judgement) dense(t *table, p *partition) []cell {
	if j.varies() || t.cells == nil && p.Classes() > 8*len(j.slots) {
		return nil
	}
	if more := p.Classes() - len(t.cells); more > 0 {
		t.cells = append(t.cells, make([]cell, more)...)
		j.tables.Charge(cellBytes * more)
	}
	return t.cells
}

// varies reports whether the rule reads a pair-scope fact that is not zero everywhere.
func (j *judgement) varies() bool {
	return slices.ContainsFunc(j.columns, func(column []int64) bool { return column != nil })
}

// allDull reports whether the cells of a few classes hold one dull result for all nodes.
func (j *judgement) allDull(p *partition, cells []cell) bool {
	const few = 16
	if j.dull == nil || cells == nil || p.Classes() > few {
		return false
	}
	same := cells[p.Class[j.slots[0]]].result
	for class := range int32(p.Classes()) {
		if p.InUse(class) && cells[class] != (cell{p.stamps[class], same}) {
			return false
		}
	}
	return j.dull(same)
}

// lookUp fills in the results that the cells hold, and appends the other rows to pending.
func (j *judgement) lookUp(pending []int32, p *partition, cells []cell) []int32 {
	if cells == nil {
		return append(pending, j.allRows()...)
	}
	classes, stamps, results := p.Class, p.stamps, j.scratch.results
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

func (j *judgement) store(p *partition, cells []cell, row int32, r result) {
	switch class := p.Class[j.slots[row]]; {
	case r.note != nil && r.note.timedOut:
	case cells != nil:
		cells[class] = cell{p.stamps[class], r}
		if r.note != nil {
			j.tables.Charge(j.notes.bytes(r.note))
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
	return s.subKey
}

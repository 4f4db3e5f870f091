package engine

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// judge returns what deny or score says of each of slots. The slice is valid until the next call,
// and may be a cache's own: change nothing in it but the notes of time-outs, which are never cached.
func (a *attempt) judge(r *run, rule *link.Rule, slots []int32) []result {
	return a.judgeUnless(nil, r, rule, slots)
}

// judgeUnless is like judge, but may return nil if all nodes have one result, and neutral accepts that.
// Most rules say the same of all nodes, and this spares them a pass over the nodes.
func (a *attempt) judgeUnless(neutral func(result) bool, r *run, rule *link.Rule, slots []int32) []result {
	defer r.meter(len(slots))()
	if a.opts.Plain {
		results, _ := a.evaluate(r, rule, slots)
		return results
	}
	s := &a.scratch
	s.results = resize(s.results, len(slots))
	s.key = a.podKey(s.key[:0], rule)
	j := judgement{attempt: a, run: r, rule: rule, table: a.table(rule, s.key), podKey: len(s.key), slots: slots, neutral: neutral}
	j.results = s.results
	j.rows = j.allRows()
	j.mayUseColumns = rule.OnColumns != nil && len(slots) >= minBatch
	j.unfamiliar = j.table.cells == nil && (j.table.lastUse == 0 || a.attempts-j.table.lastUse > recentAttempts)
	j.table.lastUse = a.attempts
	for len(j.rows) > 0 { // each pass settles the rows, uses up the run on columns, or learns one of a limited number of keys
		j.pass()
	}
	if j.allNeutral {
		return nil
	}
	return j.results
}

// judgement is one call of judge. A row is an index into slots.
type judgement struct {
	*attempt
	run     *run
	rule    *link.Rule
	table   *table
	podKey  int // the length of the part of scratch.key that names the table
	slots   []int32
	rows    []int32  // those that have no result yet
	results []result // by row; in scratch.results, or in a table's last run
	neutral func(result) bool

	mayUseColumns bool // false once the rule has run on columns of all the rows
	// unfamiliar tells that no pod that looks the same to the rule has come lately.
	// It then does not pay to cache a result for each of many classes of nodes.
	unfamiliar bool
	allNeutral bool
	notes      noteScale

	// These describe a call of byColumns.
	batchRows   []int32
	rowsIndexed bool    // in scratch.rowOf
	sameForAll  *result // a neutral result that it gave for all rows at once

	keyed   *keyedReads // the table's, when the pass began
	columns [][]int64   // what the rule reads of each row's pair of pod and node
}

// pass gives results to some or all of j.rows, and leaves the others there.
func (j *judgement) pass() {
	if j.mayUseColumns && j.unfamiliar && j.rule.ReadsAmounts { // nearly all nodes differ in those
		j.passOnColumns()
		return
	}
	j.keyed = j.table.keyedReads
	p := j.partition(j.keyed.node)
	if j.mayUseColumns && j.unfamiliar && p.Classes() >= manyClasses {
		j.passOnColumns()
		return
	}
	j.columns = j.pairColumns(j.run, j.rule, j.keyed.counts.Reads, j.slots)
	store := j.storeTable()
	cells := j.dense(store, p)
	switch {
	case cells == nil:
		j.passByGroups(p, nil)
	case j.cellsAreNeutral(p, cells):
		j.allNeutral = true
		j.rows = nil
	case len(j.rows) < len(j.slots):
		j.passByGroups(p, cells)
	default:
		j.passAfterLastRun(store, p, cells)
	}
}

// passAfterLastRun is passByGroups for all rows, with the table's last run as a start.
func (j *judgement) passAfterLastRun(t *table, p *partition, cells []cell) {
	last := t.last
	if len(j.slots) < manyClasses { // a question about a few nodes, as for a nomination, leaves the last run as it is
		j.passByGroups(p, cells)
		return
	}
	t.last = nil
	repeated := last != nil && j.repeatLastRun(last)
	open := j.rows
	j.passByGroups(p, cells)
	if j.keyed != j.table.keyedReads { // a new key has come up, which t's own key may not cover
		return
	}
	if !repeated {
		last = j.copyRun(last)
	}
	if last != nil && last.count(open) {
		last.stamp = j.state.Stamp()
		t.last = last
		j.allNeutral = last.noted == 0 && j.saysNothing()
	}
}

// saysNothing reports whether the caller can do without the results of a deny that has given no note.
func (j *judgement) saysNothing() bool {
	return j.neutral != nil && j.rule.Kind == policy.Deny && j.neutral(result{score: noScore})
}

// passByGroups takes what it can from the cells, which may be nil, and evaluates each distinct row that is left.
func (j *judgement) passByGroups(p *partition, cells []cell) {
	s := &j.scratch
	s.pending = j.lookUp(s.pending[:0], p, cells)
	if len(s.pending) == 0 {
		j.rows = nil
		return
	}
	g := &s.grouper
	g.split(s.pending, j.slots, p.Class, j.columns)
	if j.mayUseColumns && cells == nil && len(g.leaders) >= manyClasses {
		j.passOnColumns()
		return
	}
	j.evaluateGroups(p, cells)
}

// passOnColumns runs the rule on all open rows at once, and caches nothing.
func (j *judgement) passOnColumns() {
	j.mayUseColumns = false
	j.rows = j.byColumns(j.rows)
}

// storeTable returns the table that holds the results. Answers to counts that are the same for every node
// are part of its key, like the pod.
func (j *judgement) storeTable() *table {
	s := &j.scratch
	s.key = s.key[:j.podKey]
	if len(j.rule.Counts.Members) == 0 {
		return j.table
	}
	s.key = j.appendCounts(append(s.key, j.keyed.counts.digest[:]...), j.run, j.keyed.counts.Reads)
	return j.attempt.table(j.rule, s.key)
}

// evaluateGroups runs the rule on the first row of each group of pending rows, and gives the others its result.
// If the rule used a key that the groups did not tell apart, the rows stay open for another pass.
func (j *judgement) evaluateGroups(p *partition, cells []cell) {
	s, g := &j.scratch, &j.scratch.grouper
	s.missing = s.missing[:0]
	for _, row := range g.leaders {
		known := false
		if cells == nil {
			j.results[row], known = j.groups.Get(j.groupKey(p, row))
		}
		if !known {
			s.missing = append(s.missing, row)
		}
	}
	j.evaluateRows(s.missing)
	if j.keyed.node.digest != j.table.node.digest || j.keyed.counts.digest != j.table.counts.digest {
		if len(g.leaders) == len(s.pending) { // every row has its own result, so none was taken for another
			j.rows = nil
		}
		return
	}
	for _, row := range s.missing {
		j.store(p, cells, row, j.results[row])
	}
	for i, row := range s.pending {
		j.results[row] = j.results[g.leaders[g.of[i]]]
	}
	j.rows = nil
}

// evaluateRows runs the rule on each of rows, and fills in their results.
func (j *judgement) evaluateRows(rows []int32) {
	s := &j.scratch
	if j.mayUseColumns && len(rows) >= minBatch {
		rows = j.byColumns(rows)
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
		j.results[row] = results[i]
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
	if anyVaries(j.columns) || t.cells == nil && p.Classes() > 8*len(j.rows) {
		return nil
	}
	if more := p.Classes() - len(t.cells); more > 0 {
		t.cells = append(t.cells, make([]cell, more)...)
		j.tables.Charge(cellBytes * more)
	}
	return t.cells
}

// anyVaries reports whether any of these columns of pair-scope facts is not zero everywhere.
func anyVaries(columns [][]int64) bool {
	return slices.ContainsFunc(columns, func(column []int64) bool { return column != nil })
}

// cellsAreNeutral reports whether there are few classes, and all their cells hold one neutral result.
func (j *judgement) cellsAreNeutral(p *partition, cells []cell) bool {
	const few = 16
	if j.neutral == nil || cells == nil || p.Classes() > few {
		return false
	}
	same := cells[p.Class[j.slots[0]]].result
	for class := range int32(p.Classes()) {
		if p.InUse(class) && cells[class] != (cell{p.stamps[class], same}) {
			return false
		}
	}
	return j.neutral(same)
}

// lookUp fills in the results that the cells hold, and appends the other open rows to pending.
func (j *judgement) lookUp(pending []int32, p *partition, cells []cell) []int32 {
	if cells == nil {
		return append(pending, j.rows...)
	}
	classes, stamps, results, slots := p.Class, p.stamps, j.results, j.slots
	for _, row := range j.rows {
		class := classes[slots[row]]
		if c := &cells[class]; c.stamp == stamps[class] {
			results[row] = c.result
		} else {
			pending = append(pending, row)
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

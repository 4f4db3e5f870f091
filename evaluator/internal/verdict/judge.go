package verdict

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// judge is Judge, without the breaker.
func (s *Session) judge(neutral func(Result) bool, r *Run, rule *link.Rule, slots []int32) []Result {
	defer s.startMeter(r, rule, len(slots)).stop()
	if s.Options.Plain {
		results, _ := s.evaluate(r, rule, slots)
		return results
	}
	buf := &s.scratch
	buf.results = Resize(buf.results, len(slots))
	buf.key = s.PodKey(buf.key[:0], rule)
	j := &buf.judgement
	*j = judgement{session: s, run: r, rule: rule, table: s.table(rule, buf.key), podKey: len(buf.key), slots: slots, neutral: neutral}
	j.results = buf.results
	j.rows = j.allRows()
	j.mayUseColumns = rule.OnColumns != nil && len(slots) >= minBatch
	j.unfamiliar = j.table.cells == nil && (j.table.lastUse == 0 || s.attempts-j.table.lastUse > recentAttempts)
	j.table.lastUse = s.attempts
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
	session *Session
	run     *Run
	rule    *link.Rule
	table   *table
	podKey  int // the length of the part of scratch.key that names the table
	slots   []int32
	rows    []int32  // those that have no result yet
	results []Result // by row; in scratch.results, or in a table's last run
	neutral func(Result) bool

	mayUseColumns bool // false once the rule has run on columns of all the rows
	// unfamiliar tells that no pod that looks the same to the rule has come lately.
	// It then does not pay to cache a result for each of many classes of nodes.
	unfamiliar bool
	allNeutral bool
	notes      noteScale

	// These describe a call of byColumns.
	batchRows   []int32
	rowsIndexed bool    // in scratch.rowOf
	sameForAll  *Result // a neutral result that it gave for all rows at once

	keyed   *keyedReads // the table's, when the pass began
	columns [][]int64   // what the rule reads of each row's pair of pod and node
}

// pass gives results to some or all of j.rows, and leaves the others there.
func (j *judgement) pass() {
	if j.mayUseColumns && j.unfamiliar && j.rule.TellsNodesApart() {
		j.passOnColumns()
		return
	}
	j.keyed = j.table.keyedReads
	p := j.session.partition(j.keyed.node)
	if j.mayUseColumns && j.unfamiliar && p.Classes() >= manyClasses {
		j.passOnColumns()
		return
	}
	j.columns = j.session.pairColumns(j.run, j.rule, j.keyed.counts.Reads, j.slots)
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
		last.stamp = j.session.State.Stamp()
		t.last = last
		j.allNeutral = last.noted == 0 && j.saysNothing()
	}
}

// saysNothing reports whether the caller can do without the results of a deny that has given no note.
func (j *judgement) saysNothing() bool {
	return j.neutral != nil && j.rule.Kind == policy.Deny && j.neutral(Result{Score: NoScore})
}

// passByGroups takes what it can from the cells, which may be nil, and evaluates each distinct row that is left.
func (j *judgement) passByGroups(p *partition, cells []cell) {
	buf := &j.session.scratch
	buf.pending = j.lookUp(buf.pending[:0], p, cells)
	if len(buf.pending) == 0 {
		j.rows = nil
		return
	}
	g := &buf.grouper
	g.split(buf.pending, j.slots, p.Class, j.columns)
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
	buf := &j.session.scratch
	buf.key = buf.key[:j.podKey]
	if len(j.rule.Counts.Members) == 0 {
		return j.table
	}
	buf.key = j.session.AppendCounts(append(buf.key, j.keyed.counts.digest[:]...), j.run, j.keyed.counts.Reads)
	return j.session.table(j.rule, buf.key)
}

// evaluateGroups runs the rule on the first row of each group of pending rows, and gives the others its result.
// If the rule used a key that the groups did not tell apart, the rows stay open for another pass.
func (j *judgement) evaluateGroups(p *partition, cells []cell) {
	buf, g := &j.session.scratch, &j.session.scratch.grouper
	j.evaluateRows(g.leaders)
	if j.keyed.node.digest != j.table.node.digest || j.keyed.counts.digest != j.table.counts.digest {
		if len(g.leaders) == len(buf.pending) { // every row has its own result, so none was taken for another
			j.rows = nil
		}
		return
	}
	for _, row := range g.leaders {
		j.store(p, cells, row, j.results[row])
	}
	for i, row := range buf.pending {
		j.results[row] = j.results[g.leaders[g.of[i]]]
	}
	j.rows = nil
}

// evaluateRows runs the rule on each of rows, and fills in their results.
func (j *judgement) evaluateRows(rows []int32) {
	buf := &j.session.scratch
	if j.mayUseColumns && len(rows) >= minBatch {
		rows = j.byColumns(rows)
	}
	if len(rows) == 0 {
		return
	}
	buf.sampled = buf.sampled[:0]
	for _, row := range rows {
		buf.sampled = append(buf.sampled, j.slots[row])
	}
	results, keys := j.session.evaluate(j.run, j.rule, buf.sampled)
	for i, row := range rows {
		j.results[row] = results[i]
	}
	j.session.learn(j.table, j.rule, keys)
}

func (j *judgement) allRows() []int32 {
	buf := &j.session.scratch
	for len(buf.identity) < len(j.slots) {
		buf.identity = append(buf.identity, int32(len(buf.identity)))
	}
	return buf.identity[:len(j.slots)]
}

// dense returns t's cells, where results are kept, or nil if they will not do.
// They need a result to depend on the class alone, and enough rows to be worth the room.
func (j *judgement) dense(t *table, p *partition) []cell {
	if anyVaries(j.columns) || t.cells == nil && p.Classes() > 8*len(j.rows) {
		return nil
	}
	if more := p.Classes() - len(t.cells); more > 0 {
		t.cells = append(t.cells, make([]cell, more)...)
		j.session.tables.Charge(cellBytes * more)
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
	same := cells[p.Class[j.slots[0]]].Result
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
			results[row] = c.Result
		} else {
			pending = append(pending, row)
		}
	}
	return pending
}

// store keeps a result in the cells, unless there are none or it is a time-out.
func (j *judgement) store(p *partition, cells []cell, row int32, r Result) {
	if cells == nil || r.Note.isTimeout() {
		return
	}
	class := p.Class[j.slots[row]]
	cells[class] = cell{p.stamps[class], r}
	if r.Note != nil {
		j.session.tables.Charge(j.notes.bytes(r.Note))
	}
}

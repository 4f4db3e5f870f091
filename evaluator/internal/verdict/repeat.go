package verdict

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// lastRun is a table's results for the nodes that it was last asked about. The replicas of a workload ask about
// nearly the same nodes one after another, so each need look only at the node that the one before it went to.
type lastRun struct {
	slots   []int32 // ascending
	results []Result
	noted   int // how many results have a note
	stamp   cluster.Stamp
}

const (
	lastRunBytesPerNode = 20
	// maxRunEdits is the most nodes that are added to a last run or taken out of it. Each moves half its memory.
	maxRunEdits = 4
)

// repeatLastRun makes the last run's results those of this judgement, and leaves only the changed nodes' rows open.
// It reports false, and leaves all rows open, if the table was last asked about other nodes.
func (j *judgement) repeatLastRun(last *lastRun) bool {
	buf := &j.session.scratch
	open, fits := last.fitTo(j.slots, buf.reopened[:0])
	if !fits {
		return false
	}
	buf.changed = j.session.State.ChangedNodes(buf.changed[:0], last.stamp)
	buf.changed = j.session.AppendFedChanges(buf.changed, j.rule.ByNode, last.stamp)
	for _, slot := range buf.changed {
		if row, found := slices.BinarySearch(j.slots, slot); found {
			open = append(open, int32(row))
		}
	}
	slices.Sort(open)
	buf.reopened = slices.Compact(open)
	for _, row := range buf.reopened {
		last.forget(int(row))
	}
	j.rows = buf.reopened
	j.results = last.results
	return true
}

// fitTo adds and removes a few nodes so that the run has the given slots, and appends the added rows to added.
// If it reports false, the run is of no further use but for its memory.
func (l *lastRun) fitTo(slots, added []int32) (_ []int32, fits bool) {
	if max(len(slots)-len(l.slots), len(l.slots)-len(slots)) > maxRunEdits {
		return nil, false
	}
	row := 0
	for edits := 0; ; edits++ {
		row += commonPrefix(l.slots[row:], slots[row:])
		switch {
		case row == len(slots) && row == len(l.slots):
			return added, true
		case edits == maxRunEdits:
			return nil, false
		case row == len(slots), row < len(l.slots) && l.slots[row] < slots[row]:
			l.forget(row)
			l.slots = slices.Delete(l.slots, row, row+1)
			l.results = slices.Delete(l.results, row, row+1)
		case row > 0 && slots[row] <= slots[row-1]: // they are not ascending
			return nil, false
		default:
			l.slots = slices.Insert(l.slots, row, slots[row])
			l.results = slices.Insert(l.results, row, Result{})
			added = append(added, int32(row))
		}
	}
}

// commonPrefix returns the number of leading elements that a and b share.
func commonPrefix(a, b []int32) int {
	const stride = 64 // arrays are compared many elements at a time
	limit := min(len(a), len(b))
	n := 0
	for n+stride <= limit && *(*[stride]int32)(a[n:]) == *(*[stride]int32)(b[n:]) {
		n += stride
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

func (l *lastRun) forget(row int) {
	if l.results[row].Note != nil {
		l.noted--
	}
	l.results[row] = Result{}
}

// copyRun returns a run with this judgement's results, in the memory of old unless that is nil.
// It returns nil if the run would not pay to keep. The caller must call count with all rows.
func (j *judgement) copyRun(old *lastRun) *lastRun {
	if j.unfamiliar || !slices.IsSorted(j.slots) {
		return nil
	}
	if old == nil {
		old = &lastRun{}
		j.session.tables.Charge(lastRunBytesPerNode * len(j.slots))
	}
	*old = lastRun{slots: append(old.slots[:0], j.slots...), results: append(old.results[:0], j.results...)}
	return old
}

// count adds the notes of rows to l.noted. It reports false if one is a time-out, which must not be kept.
func (l *lastRun) count(rows []int32) bool {
	for _, row := range rows {
		if note := l.results[row].Note; note != nil {
			if note.TimedOut {
				return false
			}
			l.noted++
		}
	}
	return true
}

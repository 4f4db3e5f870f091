package engine

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// lastRun is a table's results for the nodes that it was last asked about. The replicas of a workload ask about
// the same nodes one after another, so each need look only at the node that the one before it went to.
type lastRun struct {
	slots   []int32 // ascending
	results []result
	noted   int // how many results have a note
	stamp   cluster.Stamp
}

const lastRunBytesPerNode = 20

// repeatLastRun fills in the results that still hold, and leaves only the changed nodes' rows open.
// It does nothing if the table was last asked about other nodes.
func (j *judgement) repeatLastRun(t *table) {
	last, s := t.last, &j.scratch
	if last == nil || !slices.Equal(last.slots, j.slots) {
		return
	}
	s.changed = j.state.ChangedNodes(s.changed[:0], last.stamp)
	s.changed = j.appendFedChanges(s.changed, j.rule.ByNode, last.stamp)
	s.reopened = s.reopened[:0]
	for _, slot := range s.changed {
		if row, found := slices.BinarySearch(j.slots, slot); found {
			s.reopened = append(s.reopened, int32(row))
		}
	}
	copy(s.results, last.results)
	j.rows = s.reopened
}

// rememberRun stores the results of rows, which are all the rows unless the last run was repeated.
// It reports whether the table now holds this run.
func (j *judgement) rememberRun(t *table, rows []int32) bool {
	last, results := t.last, j.scratch.results
	if len(rows) == len(j.slots) {
		if len(rows) < manyClasses || !slices.IsSorted(j.slots) {
			return false
		}
		if last == nil {
			last = &lastRun{}
			j.tables.Charge(lastRunBytesPerNode * len(rows))
		}
		last.slots = append(last.slots[:0], j.slots...)
		last.results = resize(last.results, len(rows))
		clear(last.results)
		last.noted = 0
	}
	t.last = nil
	for _, row := range rows {
		if note := results[row].note; note != nil && note.timedOut {
			return false
		}
		if last.results[row].note != nil {
			last.noted--
		}
		if results[row].note != nil {
			last.noted++
		}
		last.results[row] = results[row]
	}
	last.stamp = j.state.Stamp()
	t.last = last
	return true
}

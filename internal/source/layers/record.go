package layers

import (
	"fmt"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Record is what a leader leaves for the replicas that start after it, so that a start ends no grace period.
//
// A filter in the record that a starting replica's sources lack is missing. That replica has no old version to run,
// so it places no pod for as long as it would have kept one, or until the record lets go of the filter.
type Record struct {
	Filters []evaluator.Filter `json:"filters"` // in force, kept or missing
	// ProlongedBy names the broken sources that the kept and missing ones may have been moving to.
	ProlongedBy []string `json:"prolongedBy,omitempty"`
}

// Record returns this replica's own.
func (v View) Record() Record {
	r := v.registry
	record, lapsed := Record{Filters: r.linked.Filters()}, r.lapsed()
	for _, old := range lapsed {
		if !slices.Contains(record.Filters, old.Filter) {
			record.Filters = append(record.Filters, old.Filter)
		}
	}
	for _, l := range r.layers {
		if r.prolongedBy(l, lapsed) != "" {
			record.ProlongedBy = append(record.ProlongedBy, l.name)
		}
	}
	return record
}

// Expect takes the stored record: before Ready, once all layers are there, and then whenever it changes.
// A policy that has once stopped being missing never is again, since the replica has seen what became of it.
func (e *Edit) Expect(stored Record) {
	r := e.registry
	if !r.ready() {
		r.started = r.opts.Now()
	}
	var missing []evaluator.KeptFilter
	for _, filter := range stored.Filters {
		if !r.ready() || slices.ContainsFunc(r.missing, func(m evaluator.KeptFilter) bool { return m.Policy == filter.Policy }) {
			missing = append(missing, evaluator.KeptFilter{Filter: filter, Since: r.started})
		}
	}
	r.missing = missing
	for _, l := range r.layers {
		if len(missing) > 0 && slices.Contains(stored.ProlongedBy, l.name) {
			l.edits = append(l.edits, r.started)
		}
	}
}

// The methods below need the Registry's lock.

// lapsed lists the filters that are in their grace period.
func (r *Registry) lapsed() []evaluator.KeptFilter { return slices.Concat(r.outcome.Kept, r.missing) }

// forgetMissing drops the missing filters that some source gives, or whose time is up.
func (r *Registry) forgetMissing(now time.Time) {
	if len(r.missing) == 0 {
		return
	}
	given := map[string]string{}
	for _, filter := range r.linked.Filters() {
		given[filter.Policy] = filter.Version
	}
	r.missing = slices.DeleteFunc(r.missing, func(m evaluator.KeptFilter) bool {
		return given[m.Policy] == m.Version || !r.mayKeep(m, now)
	})
}

// describeMissing returns "" if no filter is missing.
func (r *Registry) describeMissing() string {
	names := describeKept(r.missing)
	if len(names) == 0 {
		return ""
	}
	what, where := names[0], "another source"
	if len(names) > 1 {
		what += fmt.Sprintf(" and %d more", len(names)-1)
	}
	for _, l := range r.layers {
		if r.prolongedBy(l, r.missing) != "" {
			where = l.name + ", until that is mended or deleted"
		}
	}
	return fmt.Sprintf("%s changed before the scheduler started, and the old rules may be on their way to %s", what, where)
}

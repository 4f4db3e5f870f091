// Package evictions remembers how recent evictions limit the next: disruption budgets, the limits on reclaims, and bars.
package evictions

import (
	"maps"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// A reclaim is the eviction of a pod by one of the same priority. Priority orders all other evictions,
// so they cannot go round in a circle. Reclaims could, and these limits stop them.
const (
	// ReclaimBar is how long a victim's owner may not evict the pods of the owner that evicted it.
	ReclaimBar = 10 * time.Minute
	// ReclaimsPerMinute is how many reclaims in one minute of the clock put off further ones.
	ReclaimsPerMinute = 300
)

// Reclaims remembers the recent ones. Times are Unix seconds, rounded down to the minute. The zero value is empty.
type Reclaims struct {
	evictors map[string]map[string]int64 // by the victim's workload and the evictor's, when it last happened
	minute   int64                       // of the latest reclaim
	inMinute int
}

// Record notes that one workload evicts a pod of another. undo is for an eviction that does not happen after all.
func (r *Reclaims) Record(evictor, victim string, minute int64) (undo func()) {
	if minute != r.minute || r.evictors == nil {
		r.startMinute(minute)
	}
	r.inMinute++
	if r.evictors[victim] == nil {
		r.evictors[victim] = map[string]int64{}
	}
	evictors := r.evictors[victim]
	before, known := evictors[evictor]
	evictors[evictor] = minute
	return func() {
		lookup.Put(evictors, evictor, before, known)
		if r.minute == minute {
			r.inMinute--
		}
	}
}

func (r *Reclaims) startMinute(minute int64) {
	r.minute = minute
	r.inMinute = 0
	if r.evictors == nil {
		r.evictors = map[string]map[string]int64{}
	}
	maps.DeleteFunc(r.evictors, func(_ string, evictors map[string]int64) bool {
		maps.DeleteFunc(evictors, func(_ string, at int64) bool { return !stillBars(at, minute) })
		return len(evictors) == 0
	})
}

func stillBars(at, minute int64) bool { return minute-at <= int64(ReclaimBar/time.Second) }

// Recent reports whether a limit may be in force, which a later minute could lift.
func (r *Reclaims) Recent(minute int64) bool { return r.evictors != nil && stillBars(r.minute, minute) }

// UsedUp reports whether this minute has had its share of reclaims.
func (r *Reclaims) UsedUp(minute int64) bool {
	return r.minute == minute && r.inMinute >= ReclaimsPerMinute
}

// Barred returns the workloads from which one may not reclaim: itself, those that
// recently evicted it, those that evicted one of these, and so on.
func (r *Reclaims) Barred(workload string, minute int64) map[string]bool {
	barred := map[string]bool{workload: true}
	for queue := []string{workload}; len(queue) > 0; queue = queue[1:] {
		for evictor, at := range r.evictors[queue[0]] {
			if !barred[evictor] && stillBars(at, minute) {
				barred[evictor] = true
				queue = append(queue, evictor)
			}
		}
	}
	return barred
}

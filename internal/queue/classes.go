package queue

import "github.com/policyscheduler/policy-scheduler/evaluator"

// RankClass is active pods of one namespace that always have the same rank, such as the pods of one team.
// When that rank changes, none of them has to move in a heap.
type RankClass struct {
	// Record is the caller's means to work out the rank again.
	Record any
	// Rank may be set at any time.
	Rank float64

	members itemHeap
}

// SetRankClass is SetRank for a pod whose rank changes while it is active. key names its class.
func (q *Queue) SetRankClass(it *Item, standing evaluator.Standing, key string, rank float64, record any) {
	class := q.classByKey[key]
	if class == nil {
		class = &RankClass{members: itemHeap{order: ahead}}
		q.classByKey[key] = class
		q.classes = append(q.classes, keyedClass{key, class})
	}
	class.Record = record
	class.Rank = rank
	it.leaveHeap()
	it.standing, it.rank = standing, 0
	it.ranked = true
	it.class = class
	class.members.push(it)
}

// HasRankClasses reports whether some pod's rank may change while it is active.
func (q *Queue) HasRankClasses() bool { return len(q.classes) > 0 }

type keyedClass struct {
	key string
	*RankClass
}

// VisitRankClasses calls visit for the classes that have pods, until it returns false.
// The next call goes on from there, so that each class gets its turn.
func (q *Queue) VisitRankClasses(visit func(*RankClass) bool) {
	q.dropEmptyClasses()
	for range q.classes {
		q.nextClass = (q.nextClass + 1) % len(q.classes)
		if !visit(q.classes[q.nextClass].RankClass) {
			return
		}
	}
}

func (q *Queue) dropEmptyClasses() {
	kept := q.classes[:0]
	for _, class := range q.classes {
		if class.members.Len() > 0 {
			kept = append(kept, class)
		} else {
			delete(q.classByKey, class.key)
		}
	}
	clear(q.classes[len(kept):])
	q.classes = kept
}

// firstOfClasses returns best, which may be nil, or else the first pod of an admitted class that is ahead of it.
func (q *Queue) firstOfClasses(best *Item) *Item {
	for _, class := range q.classes {
		first := class.members.first()
		if first != nil && (best == nil || ahead(first, best) < 0) && q.opts.Admits(first.Pod.Namespace) {
			best = first
		}
	}
	return best
}

// currentRank is the item's own, or that of its class.
func (it *Item) currentRank() float64 {
	if it.class != nil {
		return it.class.Rank
	}
	return it.rank
}

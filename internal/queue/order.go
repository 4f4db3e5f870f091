package queue

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// hopelessErrors is the number of errors in a row after which Busy no longer counts a pod.
const hopelessErrors = 8

// ahead orders active pods: by urgency, then by their claim to room, then by rank, then oldest first.
func ahead(a, b *Item) int {
	return cmp.Or(
		moreUrgent(a, b),
		a.standing.Compare(b.standing),
		cmp.Compare(b.currentRank(), a.currentRank()),
		a.since.Compare(b.since),
		cmp.Compare(a.serial, b.serial),
	)
}

// moreUrgent is the part of the order that no rank can change: demoted pods last, and otherwise by priority.
func moreUrgent(a, b *Item) int {
	switch {
	case a.demoted == b.demoted:
		return cmp.Compare(b.priority, a.priority)
	case b.demoted:
		return -1
	}
	return 1
}

// Next returns the pod to work on, and leaves it in the queue. If that is not Ranked, the caller
// calls SetRank and asks again; otherwise it calls Begin. So a pod is ranked only when its rank
// matters. If there is no pod, Next returns nil and, unless zero, the time when there will be one.
func (q *Queue) Next() (*Item, time.Time) {
	q.endBackoffs()
	q.releaseHeld()
	next := q.firstOfClasses(q.firstAdmitted(&q.active))
	unranked := q.unranked.first()
	if unranked != nil && (next == nil || moreUrgent(unranked, next) <= 0) {
		next = unranked
	}
	if next == nil && q.erred.Len() > 0 {
		return nil, q.erred.first().readyAt
	}
	return next, time.Time{}
}

// Begin takes the pod that Next returned, for an attempt. The caller must
// then give it a verdict: Settle, Wait, Retry or Remove.
func (q *Queue) Begin(it *Item) {
	q.Take(it)
	it.demoted = false
	it.Attempts++
}

// SetRank orders an active pod among those of its priority, by its standing and then highest first.
func (q *Queue) SetRank(it *Item, standing evaluator.Standing, rank float64) {
	it.leaveHeap()
	it.standing = standing
	it.rank = rank
	it.ranked = true
	q.active.push(it)
}

// Rerank drops the rank of every active pod.
func (q *Queue) Rerank() {
	for _, ranked := range q.rankedHeaps() {
		for _, it := range slices.Clone(ranked.items) {
			q.unrank(it)
		}
	}
	q.dropEmptyClasses()
}

// Demote puts the active pods that match behind all others, until they have had an attempt.
func (q *Queue) Demote(match func(*corev1.Pod) bool) {
	for _, pods := range append(q.rankedHeaps(), &q.unranked) {
		pods.update(func(it *Item) { it.demoted = it.demoted || match(it.Pod) })
	}
}

// Busy reports whether a pod is due for an attempt, now or after its backoff.
// Pods whose rules time out, or that keep meeting errors, do not count.
func (q *Queue) Busy() bool {
	hopeful := func(it *Item) bool { return !it.demoted && it.errors < hopelessErrors }
	return q.counts[Active] > 0 || slices.ContainsFunc(q.erred.items, hopeful)
}

func (q *Queue) unrank(it *Item) {
	it.leaveHeap()
	it.standing, it.rank = evaluator.Standing{}, 0
	it.ranked = false
	q.unranked.push(it)
}

func (q *Queue) rankedHeaps() []*itemHeap {
	heaps := []*itemHeap{&q.active}
	for _, held := range q.held {
		heaps = append(heaps, held)
	}
	for _, class := range q.classes {
		heaps = append(heaps, &class.members)
	}
	return heaps
}

func (q *Queue) endBackoffs() {
	for q.erred.Len() > 0 && !q.erred.first().readyAt.After(q.opts.Now()) {
		q.Activate(q.erred.first(), "BackoffComplete")
	}
}

// firstAdmitted returns the first pod of a heap whose namespace is admitted. Those ahead of it are held.
func (q *Queue) firstAdmitted(from *itemHeap) *Item {
	for from.Len() > 0 {
		it := from.first()
		if q.opts.Admits(it.Pod.Namespace) {
			return it
		}
		q.hold(it)
	}
	return nil
}

func (q *Queue) hold(it *Item) {
	it.leaveHeap()
	held := q.held[it.Pod.Namespace]
	if held == nil {
		held = &itemHeap{order: ahead}
		q.held[it.Pod.Namespace] = held
	}
	held.push(it)
}

// releaseHeld lets the first held pod of each admitted namespace compete for the next attempt.
func (q *Queue) releaseHeld() {
	for namespace, held := range q.held {
		switch it := held.first(); {
		case it == nil:
			delete(q.held, namespace)
		case q.opts.Admits(namespace):
			it.leaveHeap()
			q.active.push(it)
		}
	}
}

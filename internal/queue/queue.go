// Package queue holds the pods that are not yet bound, and says which to try next.
package queue

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// State is where an Item is.
//
//	Add ─▶ Gated ─▶ Active ─ Pop ─▶ Taken ─ Remove, once it is bound or gone
//	                 ▲  ▲            │  │
//	                 │ Backoff ◀─ Retry Wait
//	                 │  ▲               ▼
//	                 └──┴─ Wake ─ Unschedulable
type State uint8

// The states. A Taken pod is being decided on or bound, or awaits something that the caller tracks.
const (
	Taken State = iota
	Active
	Backoff
	Unschedulable
	Gated
	states
)

func (s State) String() string {
	return [...]string{"taken", "active", "backoff", "unschedulable", "gated"}[s]
}

// Item is one pod. Callers only read it.
type Item struct {
	Pod       *corev1.Pod
	Attempts  int
	FirstSeen time.Time // when it first became ready to schedule

	state    State
	index    int // in the heap that holds it
	priority int32
	rank     int64
	since    time.Time // its creation or last failure
	serial   uint64
	slow     bool // goes after all others

	rejections, errors int
	readyAt            time.Time
	group              *Group // that it waits in
	scoutOf            *Group // that it was woken from, until its next verdict
}

// State returns where the item is.
func (it *Item) State() State { return it.state }

// ahead orders the active queue.
func ahead(a, b *Item) int {
	if a.slow != b.slow {
		if b.slow {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.rank, a.rank), a.since.Compare(b.since), cmp.Compare(a.serial, b.serial))
}

func readySooner(a, b *Item) int { return cmp.Or(a.readyAt.Compare(b.readyAt), ahead(a, b)) }

// Options configure a Queue.
type Options struct {
	InitialBackoff, MaxBackoff time.Duration
	Now                        func() time.Time
	// Rank orders pods of equal priority, highest first. It is asked whenever a pod becomes active. It may be nil.
	Rank func(*corev1.Pod) int64
	// Moved, if set, is told each time a pod enters a state other than Taken, and why.
	Moved func(to State, cause string)
}

// Queue belongs to one goroutine.
type Queue struct {
	opts   Options
	items  map[types.UID]*Item
	serial uint64
	counts [states]int

	active itemHeap
	// Both of these are Backoff. A woken pod may go early when there is nothing
	// else to do; one that met an error may not.
	woken, erred itemHeap
	groups       map[string]*Group
}

// New returns an empty queue.
func New(opts Options) *Queue {
	return &Queue{
		opts: opts, items: map[types.UID]*Item{}, groups: map[string]*Group{},
		active: itemHeap{order: ahead}, woken: itemHeap{order: readySooner}, erred: itemHeap{order: readySooner},
	}
}

// Get returns a pod's item, or nil.
func (q *Queue) Get(uid types.UID) *Item { return q.items[uid] }

// Count returns the number of pods in a state.
func (q *Queue) Count(state State) int { return q.counts[state] }

// Add enters a new pod, or takes in a newer copy of a known one. If changed, a
// pod that was refused is tried again.
func (q *Queue) Add(pod *corev1.Pod, changed bool) {
	it := q.items[pod.UID]
	if it == nil {
		q.serial++
		it = &Item{Pod: pod, priority: schedulinghelpers.PodPriority(pod), serial: q.serial, since: q.opts.Now()}
		if created := pod.CreationTimestamp.Time; !created.IsZero() && created.Before(it.since) {
			it.since = created // so that a backlog keeps its order across a restart
		}
		q.items[pod.UID] = it
		q.counts[Taken]++
		q.admit(it, "PodAdd")
		return
	}
	it.Pod = pod
	switch {
	case it.state == Gated && len(pod.Spec.SchedulingGates) == 0, it.state == Active && changed:
		q.Take(it)
		q.admit(it, "PodUpdate")
	case it.state == Unschedulable && changed:
		q.Take(it)
		q.resume(it, "PodUpdate")
	}
}

func (q *Queue) admit(it *Item, cause string) {
	if len(it.Pod.Spec.SchedulingGates) > 0 {
		q.move(it, Gated, cause)
		return
	}
	if it.FirstSeen.IsZero() {
		it.FirstSeen = q.opts.Now()
	}
	q.Activate(it, cause)
}

// Remove forgets a pod.
func (q *Queue) Remove(uid types.UID) {
	if it := q.items[uid]; it != nil {
		q.Take(it)
		delete(q.items, uid)
		q.counts[Taken]--
		q.Settle(it)
	}
}

// Take moves an item to Taken from wherever it is.
func (q *Queue) Take(it *Item) {
	switch it.state {
	case Active:
		q.active.remove(it)
	case Backoff:
		q.backoffOf(it).remove(it)
	case Unschedulable:
		q.leave(it)
	}
	q.move(it, Taken, "")
}

func (q *Queue) move(it *Item, to State, cause string) {
	q.counts[it.state]--
	q.counts[to]++
	if it.state = to; to != Taken && q.opts.Moved != nil {
		q.opts.Moved(to, cause)
	}
}

// Activate makes an item active at once, whatever backoff it owes.
func (q *Queue) Activate(it *Item, cause string) {
	q.Take(it)
	if q.opts.Rank != nil {
		it.rank = q.opts.Rank(it.Pod)
	}
	q.active.push(it)
	q.move(it, Active, cause)
}

// Rerank asks for the rank of every active pod again.
func (q *Queue) Rerank() {
	if q.opts.Rank != nil {
		q.active.update(func(it *Item) { it.rank = q.opts.Rank(it.Pod) })
	}
}

// Demote puts the active pods that match behind all others, until they have had an attempt.
func (q *Queue) Demote(match func(*corev1.Pod) bool) {
	q.active.update(func(it *Item) { it.slow = it.slow || match(it.Pod) })
}

// Pop takes the next pod to try. If there is none, it returns nil and, unless
// zero, the time when there will be. The caller must give each pod a verdict:
// Settle, Wait, Retry or Remove.
func (q *Queue) Pop() (*Item, time.Time) {
	now := q.opts.Now()
	for _, backoff := range []*itemHeap{&q.woken, &q.erred} {
		for it := backoff.first(); it != nil && !it.readyAt.After(now); it = backoff.first() {
			q.Activate(it, "BackoffComplete")
		}
	}
	it := q.active.first()
	if early := q.woken.first(); early != nil && (it == nil || it.slow) {
		it = early
	}
	if it == nil {
		if next := q.erred.first(); next != nil {
			return nil, next.readyAt
		}
		return nil, time.Time{}
	}
	q.Take(it)
	it.slow = false
	it.Attempts++
	return it, time.Time{}
}

// Retry tries a pod again after its backoff, because of an error. A slow pod then goes after all others.
func (q *Queue) Retry(it *Item, slow bool) {
	q.Take(it)
	it.errors++
	it.slow = slow
	q.fail(it, it.errors)
	q.erred.push(it)
	q.move(it, Backoff, "ScheduleAttemptFailure")
	q.Settle(it)
}

func (q *Queue) fail(it *Item, times int) {
	backoff := q.opts.InitialBackoff
	for ; times > 1 && backoff < q.opts.MaxBackoff; times-- {
		backoff *= 2
	}
	it.since = q.opts.Now()
	it.readyAt = it.since.Add(min(backoff, q.opts.MaxBackoff))
}

func (q *Queue) backoffOf(it *Item) *itemHeap {
	if it.errors > 0 {
		return &q.erred
	}
	return &q.woken
}

// resume sends a refused pod on, through what is left of its backoff.
func (q *Queue) resume(it *Item, cause string) {
	if !it.readyAt.After(q.opts.Now()) {
		q.Activate(it, cause)
		return
	}
	q.woken.push(it)
	q.move(it, Backoff, cause)
}

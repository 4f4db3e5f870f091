// Package queue holds the pods that are not yet bound, and says which to try next.
package queue

import (
	"cmp"
	"iter"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// State is where an Item is.
//
//	Add ─▶ Gated ─▶ Active ─ Begin ─▶ Taken ─ Remove, once it is bound or gone
//	                 ▲  ▲              │  │
//	                 │ Backoff ◀─── Retry Wait
//	                 │                    ▼
//	                 └──── Wake ─── Unschedulable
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

// Item is one pod.
type Item struct {
	// Callers only read these.
	Pod       *corev1.Pod
	Attempts  int
	FirstSeen time.Time // when it first became ready to schedule

	// These are the caller's own notes.
	Told       string // the message that was last written to the pod's status
	ToldReason string
	RankErrors []evaluator.PolicyError

	state State
	heap  *itemHeap // the one that holds it, or nil
	index int       // its place in that heap

	demoted  bool // it goes after all others, until it has had an attempt
	priority int32
	standing evaluator.Standing
	rank     float64
	ranked   bool
	class    *RankClass // whose rank it has, while it is in that class's heap
	since    time.Time  // its creation, or its last error. A refused pod keeps its place
	serial   uint64

	errors    int       // since its last refusal
	readyAt   time.Time // when its backoff ends
	group     *Group    // the one that it waits in
	wokenFrom *Group    // the one that it was woken from, until its next verdict
}

// State returns where the item is.
func (it *Item) State() State { return it.state }

// Priority returns the pod's.
func (it *Item) Priority() int32 { return it.priority }

// WokenFrom returns the group that the item was woken from, until it has its next verdict. Otherwise it is nil.
func (it *Item) WokenFrom() *Group { return it.wokenFrom }

// Group returns the group that the item waits in, or nil.
func (it *Item) Group() *Group { return it.group }

// Ranked reports whether SetRank has been called since the item last became active.
func (it *Item) Ranked() bool { return it.ranked }

// Options configure a Queue.
type Options struct {
	InitialBackoff, MaxBackoff time.Duration
	Now                        func() time.Time
	// Admits reports whether pods of a namespace may be tried now. If it is nil, all may.
	Admits func(namespace string) bool
	// Moved, if set, is told each time a pod enters a state other than Taken, and why.
	Moved func(to State, cause string)
}

// Queue belongs to one goroutine.
type Queue struct {
	opts   Options
	items  map[types.UID]*Item
	serial uint64
	counts [states]int

	// An Active pod is in one of these.
	unranked itemHeap
	active   itemHeap
	held     map[string]*itemHeap // by namespace, for those that Admits has refused
	classes  []keyedClass
	// erred has the pods in Backoff.
	erred itemHeap

	groups map[string]*Group

	classByKey map[string]*RankClass
	nextClass  int // see VisitRankClasses
}

// New returns an empty queue.
func New(opts Options) *Queue {
	if opts.Admits == nil {
		opts.Admits = func(string) bool { return true }
	}
	return &Queue{
		opts:     opts,
		items:    map[types.UID]*Item{},
		unranked: itemHeap{order: ahead},
		active:   itemHeap{order: ahead},
		held:     map[string]*itemHeap{},
		erred:    itemHeap{order: readySooner},
		groups:   map[string]*Group{},

		classByKey: map[string]*RankClass{},
	}
}

// Get returns a pod's item, or nil.
func (q *Queue) Get(uid types.UID) *Item { return q.items[uid] }

// All yields every item, in no order.
func (q *Queue) All() iter.Seq[*Item] { return maps.Values(q.items) }

// Find is Get by name. It looks through all pods.
func (q *Queue) Find(namespace, name string) *Item {
	for _, it := range q.items {
		if it.Pod.Namespace == namespace && it.Pod.Name == name {
			return it
		}
	}
	return nil
}

// Count returns the number of pods in a state.
func (q *Queue) Count(state State) int { return q.counts[state] }

// Add enters a new pod, or takes in a newer copy of a known one that looks the same to policies.
func (q *Queue) Add(pod *corev1.Pod) {
	if known := q.items[pod.UID]; known != nil {
		known.Pod = pod
		return
	}
	q.serial++
	it := &Item{Pod: pod, priority: schedulinghelpers.PodPriority(pod), serial: q.serial, since: q.opts.Now()}
	created := pod.CreationTimestamp.Time
	if !created.IsZero() && created.Before(it.since) {
		it.since = created // so that a backlog keeps its order across a restart
	}
	q.items[pod.UID] = it
	q.counts[Taken]++
	q.admit(it, "PodAdd")
}

// Edit takes in a changed copy of a known pod. If the pod was refused, it is tried again.
func (q *Queue) Edit(pod *corev1.Pod) {
	it := q.items[pod.UID]
	it.Pod = pod
	ungated := it.state == Gated && len(pod.Spec.SchedulingGates) == 0
	switch {
	case ungated, it.state == Active:
		q.Take(it)
		q.admit(it, "PodUpdate")
	case it.state == Unschedulable:
		q.Activate(it, "PodUpdate")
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
	it.leaveHeap()
	if it.group != nil {
		q.leave(it)
	}
	q.move(it, Taken, "")
}

func (q *Queue) move(it *Item, to State, cause string) {
	q.counts[it.state]--
	q.counts[to]++
	it.state = to
	if to != Taken && q.opts.Moved != nil {
		q.opts.Moved(to, cause)
	}
}

// Activate makes an item active at once, whatever backoff it owes.
func (q *Queue) Activate(it *Item, cause string) {
	q.Take(it)
	q.unrank(it)
	q.move(it, Active, cause)
}

// Retry tries a pod again after its backoff, because of an error.
func (q *Queue) Retry(it *Item) {
	q.Take(it)
	it.errors++
	q.backOff(it)
	q.erred.push(it)
	q.move(it, Backoff, "ScheduleAttemptFailure")
	q.Settle(it)
}

// RetryLast is Retry for a pod whose rules timed out. After its backoff it goes behind all others.
func (q *Queue) RetryLast(it *Item) {
	q.Take(it)
	it.demoted = true
	q.Retry(it)
}

// backOff doubles the backoff of a pod with each error in a row.
func (q *Queue) backOff(it *Item) {
	backoff := q.opts.InitialBackoff
	for times := it.errors; times > 1 && backoff < q.opts.MaxBackoff; times-- {
		backoff *= 2
	}
	it.since = q.opts.Now()
	it.readyAt = it.since.Add(min(backoff, q.opts.MaxBackoff))
}

func readySooner(a, b *Item) int { return cmp.Or(a.readyAt.Compare(b.readyAt), ahead(a, b)) }

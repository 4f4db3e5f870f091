package loop

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	"github.com/policyscheduler/policy-scheduler/internal/rivals"
)

// nominateInterval is the least time between two looks at the promises.
const nominateInterval = 20 * time.Millisecond

// nominator has nominees keep promised room from the other schedulers that want room: those that have
// refused a pod, and those whose pod we evict. Holds have none, since a nominee cannot let short pods in.
// It also enters in the ledger the nominees that another installation has made for us.
type nominator struct {
	*core
	keeper   *nominee.Keeper // nil unless Options ask for nominees
	rivals   *rivals.Tracker
	contests contests

	victims   map[types.UID]string          // the schedulers of the victims that are not ours, until those have gone
	placed    map[types.UID]nominee.Promise // promises that have left the ledger, until the watch shows the bind
	evictions []heldEviction
	lookAt    time.Time
}

// heldEviction waits for the nominees, or the victim's replacement could be bound before they are in place.
type heldEviction struct {
	round *round // nil if all victims are ours
	next  func(roomKept bool)
	sync  uint64 // the first of the keeper that saw its promise, or 0
}

func newNominator(c *core, tracker *rivals.Tracker) *nominator {
	n := &nominator{core: c, rivals: tracker, victims: map[types.UID]string{}, placed: map[types.UID]nominee.Promise{}}
	n.contests = contests{core: c, byHolder: map[string]*contest{}}
	if c.opts.Nominees != nil {
		n.keeper = nominee.NewKeeper(*c.opts.Nominees, c.now, c.then, c.log)
	}
	return n
}

func (n *nominator) observe(pod *corev1.Pod, deleted bool) {
	switch {
	case n.keeper == nil, !nominee.Is(pod):
	case n.keeper.Owns(pod):
		n.keeper.Observe(pod, deleted)
	case !n.serves(pod):
	case deleted || pod.DeletionTimestamp != nil:
		n.state.Promise(pod, nil)
	default:
		n.state.Promise(pod, n.termsOf(pod))
	}
}

// termsOf returns the ledger's terms for another installation's nominee, or nil if that has no node yet. Two installations
// may clear one room at once, for pods of one priority. Were both to give way, the victim's replacement would get it.
func (n *nominator) termsOf(theirs *corev1.Pod) *evaluator.Promise {
	terms := evaluator.PreemptorsPromise(theirs, theirs.Status.NominatedNodeName)
	if terms == nil || theirs.Labels[nominee.Label] < n.opts.Nominees.Name {
		return terms
	}
	for _, e := range n.state.Ledger.On(terms.Node) {
		if e.Rank == terms.Rank && !nominee.Is(e.Pod.Object) {
			terms.Standing-- // it binds all that it would, but our preemptors
			break
		}
	}
	return terms
}

// needed reports whether promises are to have nominees, or some may be left.
func (n *nominator) needed() bool {
	return n.keeper != nil && (len(n.victims) > 0 || n.rivals.AnyRefused() || n.keeper.Any())
}

// noteVictim is called for each victim of a preemption before any is given to evict.
func (n *nominator) noteVictim(victim *corev1.Pod) {
	if n.keeper != nil && !n.serves(victim) {
		n.victims[victim.UID] = victim.Spec.SchedulerName
	}
}

// evict calls next once the nominees for all promises so far are in place, or have been refused.
// roomKept is false for a round that is called off: one after the first whose nominees cannot be had.
func (n *nominator) evict(r *round, next func(roomKept bool)) {
	switch {
	case !n.needed():
		next(true)
	case r != nil && r.fill == nominee.Slots && nominee.SlotsFor(n.promises()) > nominee.MaxSlots:
		n.log.Info("Putting off an eviction, which would take too many nominees", "limit", nominee.MaxSlots)
		n.contests.callOff(r, calledOffBar)
		n.inbox.post(func() { next(false) }) // a gang takes no notice of what changes during its own try
	default:
		n.evictions = append(n.evictions, heldEviction{round: r, next: next})
	}
}

// release ends the wait of an eviction if its nominees have had their answers, and reports whether it has.
func (n *nominator) release(held heldEviction) bool {
	var own []nominee.Promise // of a round after the first
	if r := held.round; r != nil && r.earlier > 0 {
		for _, uid := range r.pods {
			if terms, item := n.state.Ledger.Of(uid), n.queue.Get(uid); terms != nil && item != nil {
				own = append(own, n.describe(item.Pod, terms))
			}
		}
	}
	if !n.keeper.Answered(held.sync, own...) {
		return false
	}
	refused := len(own) > 0 && n.keeper.Refused(own...)
	if refused {
		n.contests.refused(held.round)
	}
	held.next(!refused)
	return true
}

// settled reports whether an eviction could be sent now.
func (n *nominator) settled() bool { return !n.needed() || n.keeper.Answered(n.sync()) }

// place is called before a pod is assumed on a node, which ends its entry in the ledger.
func (n *nominator) place(pod *corev1.Pod, node string) {
	terms := n.state.Ledger.Of(pod.UID)
	if n.keeper == nil || terms == nil || terms.Hold {
		return
	}
	p := n.describe(pod, terms)
	if p.Node != node { // it gives its own room up for this, which may have been cleared for a less important pod
		p.Node, p.Fill = node, nominee.Requests
	}
	n.placed[pod.UID] = p
}

func (n *nominator) describe(pod *corev1.Pod, terms *evaluator.Promise) nominee.Promise {
	// A move's room passes from a stand-in to the replacement, and keeps its nominee.
	p := nominee.Promise{Room: nominee.Room{Holder: cmp.Or(terms.Replaces, pod.UID), Node: terms.Node}, Pod: pod}
	if c := n.contests.of(pod, terms); c != nil {
		if slot, exists := n.state.Slot(terms.Node); exists {
			p.Fill, p.Allocatable = c.fill, n.state.Object(slot).Status.Allocatable
		}
	}
	return p
}

// step brings the nominees up to date, sends the evictions that may go, and returns when it next wants to run.
func (n *nominator) step() time.Duration {
	if n.keeper == nil {
		return idle
	}
	mayHavePromises := n.state.Ledger.Len() > 0 && n.needed()
	if !mayHavePromises && !n.keeper.Any() && len(n.placed)+len(n.victims)+len(n.evictions) == 0 {
		return idle
	}
	now := n.now()
	if now.Before(n.lookAt) {
		return n.lookAt.Sub(now)
	}
	sync := n.sync()
	for i := range n.evictions {
		n.evictions[i].sync = cmp.Or(n.evictions[i].sync, sync)
	}
	n.evictions = slices.DeleteFunc(n.evictions, n.release)
	// With many promises a look is slow, so looking gets at most a tenth of the loop's time.
	n.lookAt = now.Add(max(nominateInterval, 10*n.now().Sub(now)))
	return time.Second // for the keeper's retries
}

// promises lists those of ours that are to have nominees.
func (n *nominator) promises() []nominee.Promise {
	maps.DeleteFunc(n.placed, func(pod types.UID, _ nominee.Promise) bool { return !n.state.Assumed(pod) })
	promises := slices.Collect(maps.Values(n.placed))
	for e := range n.state.Ledger.All() {
		if !e.Hold && !nominee.Is(e.Pod.Object) {
			promises = append(promises, n.describe(e.Pod.Object, &e.Terms))
		}
	}
	return promises
}

func (n *nominator) sync() uint64 {
	maps.DeleteFunc(n.victims, func(uid types.UID, _ string) bool {
		victim := n.state.Placed(uid)
		return victim == nil || !victim.Preempted
	})
	schedulers := slices.AppendSeq(n.rivals.Refusers(), maps.Values(n.victims))
	slices.Sort(schedulers)
	return n.keeper.Sync(n.promises(), slices.Compact(schedulers))
}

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
type nominator struct {
	*core
	keeper *nominee.Keeper // nil unless Options ask for nominees
	rivals *rivals.Tracker

	victims   map[types.UID]string          // the schedulers of the victims that are not ours, until those have gone
	placed    map[types.UID]nominee.Promise // promises that have left the ledger, until the watch shows the bind
	evictions []heldEviction
	lookAt    time.Time
}

// heldEviction waits for the nominees, or the victim's replacement could be bound before they are in place.
type heldEviction struct {
	send func()
	sync uint64 // the first of the keeper that saw its promise, or 0
}

func newNominator(c *core, tracker *rivals.Tracker) *nominator {
	n := &nominator{core: c, rivals: tracker, victims: map[types.UID]string{}, placed: map[types.UID]nominee.Promise{}}
	if c.opts.Nominees != nil {
		n.keeper = nominee.NewKeeper(*c.opts.Nominees, c.now, c.then, c.log)
	}
	return n
}

func (n *nominator) observe(pod *corev1.Pod, deleted bool) {
	if n.keeper != nil {
		n.keeper.Observe(pod, deleted)
	}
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

// evict calls send once the nominees for all promises so far are in place, or have been refused.
func (n *nominator) evict(send func()) {
	if n.needed() {
		n.evictions = append(n.evictions, heldEviction{send: send})
	} else {
		send()
	}
}

// settled reports whether an eviction could be sent now.
func (n *nominator) settled() bool { return !n.needed() || n.keeper.Answered(n.sync()) }

// place is called before a pod is assumed on a node, which ends its entry in the ledger.
func (n *nominator) place(pod *corev1.Pod, node string) {
	if terms := n.state.Ledger.Of(pod.UID); n.keeper != nil && terms != nil && !terms.Hold && terms.Node == node {
		n.placed[pod.UID] = n.describe(pod, terms)
	}
}

func (n *nominator) describe(pod *corev1.Pod, terms *evaluator.Promise) nominee.Promise {
	// A move's room passes from a stand-in to the replacement, and keeps its nominee.
	p := nominee.Promise{Room: nominee.Room{Holder: cmp.Or(terms.Replaces, pod.UID), Node: terms.Node}, Pod: pod}
	if item := n.queue.Get(pod.UID); item != nil && item.Overtaken {
		if slot, exists := n.state.Slot(terms.Node); exists {
			p.Whole = n.state.Object(slot)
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
	// With many promises a look is slow, so looking gets at most a tenth of the loop's time.
	n.lookAt = now.Add(max(nominateInterval, 10*n.now().Sub(now)))
	for i := range n.evictions {
		n.evictions[i].sync = cmp.Or(n.evictions[i].sync, sync)
	}
	for len(n.evictions) > 0 && n.keeper.Answered(n.evictions[0].sync) {
		send := n.evictions[0].send
		n.evictions = slices.Delete(n.evictions, 0, 1)
		send()
	}
	return time.Second // for the keeper's retries
}

func (n *nominator) sync() uint64 {
	maps.DeleteFunc(n.placed, func(pod types.UID, _ nominee.Promise) bool { return !n.state.Assumed(pod) })
	maps.DeleteFunc(n.victims, func(uid types.UID, _ string) bool {
		victim := n.state.Placed(uid)
		return victim == nil || !victim.Preempted
	})
	promises := slices.Collect(maps.Values(n.placed))
	for e := range n.state.Ledger.All() {
		if !e.Hold {
			promises = append(promises, n.describe(e.Pod.Object, &e.Terms))
		}
	}
	schedulers := slices.AppendSeq(n.rivals.Refusers(), maps.Values(n.victims))
	slices.Sort(schedulers)
	return n.keeper.Sync(promises, slices.Compact(schedulers))
}

package loop

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// firstEvictionPause is how long after its second eviction of other schedulers' pods a pod waits with its third.
const firstEvictionPause = 10 * time.Second

// evictionPaused is the message of a pod that waits so.
const evictionPaused = "Another scheduler keeps taking the room that is cleared for this pod, so its next eviction is put off."

// promiser keeps the ledger, and evicts the victims that make its promises good.
type promiser struct {
	*core
	// survivors has the members of gangs that go whole whose eviction may have been cut short, and when to look at each.
	survivors map[types.UID]time.Time
}

// promise enters room for a pod, or with nil ends its entry. It reports whether that is a change.
// A preemptor takes the place of less important ones on its node, which look again.
func (p *promiser) promise(pod *corev1.Pod, terms *evaluator.Promise) bool {
	before := p.state.Ledger.Of(pod.UID)
	if before.Equal(terms) {
		return false
	}
	if terms != nil && !terms.Hold {
		p.displace(terms)
	}
	p.state.Promise(pod, terms)
	p.changed = true
	if before != nil {
		p.roomFreed()
	}
	return true
}

func (p *promiser) displace(by *evaluator.Promise) {
	for _, other := range p.state.Ledger.On(by.Node) {
		item := p.queue.Get(other.UID)
		sameGang := by.Holder != "" && other.Holder == by.Holder
		if item == nil || other.Hold || sameGang || other.Priority >= by.Priority {
			continue
		}
		p.state.Ledger.Remove(other.UID)
		if item.State() == queue.Unschedulable {
			p.queue.Activate(item, "NominationLost")
		}
	}
}

// backOff is asked before a pod, or a gang's members, act on their decisions. A scheduler that ignores nominees gives the
// room to each victim's replacement, so from the third eviction of other schedulers' pods the pauses double.
// During a pause backOff puts the pods back in the queue, and reports true.
func (p *promiser) backOff(items []*queue.Item, decisions ...evaluator.Decision) bool {
	if !slices.ContainsFunc(decisions, p.displacesOthers) {
		return false
	}
	most := slices.MaxFunc(items, func(a, b *queue.Item) int { return cmp.Compare(a.Displaced, b.Displaced) })
	times, last := most.Displaced, most.DisplacedAt
	paused := times >= 2 && p.now().Sub(last)>>(times-2) < firstEvictionPause
	for _, item := range items {
		item.Displaced, item.DisplacedAt, item.Overtaken = times, last, times > 0
		if paused {
			p.promise(item.Pod, nil)
			p.report.tell(item, corev1.PodReasonSchedulerError, evictionPaused)
			p.queue.Retry(item)
		}
	}
	if paused {
		p.report.attemptEnded(items[0].Pod, metrics.Unschedulable, p.report.attemptBegan)
	}
	return paused
}

// displacesOthers reports whether a decision evicts a pod of another scheduler that is not leaving yet.
func (p *promiser) displacesOthers(decision evaluator.Decision) bool {
	return decision.Preemption != nil && slices.ContainsFunc(decision.Preemption.Victims, func(victim *corev1.Pod) bool {
		placed := p.state.Placed(victim.UID)
		return !p.serves(victim) && placed != nil && !placed.Preempted
	})
}

// evict evicts a pod's victims. They count as victims from now, though
// the watch shows that later, so that the pod does not evict others meanwhile.
// Nothing is written until other schedulers know of the room.
func (p *promiser) evict(item *queue.Item, preemption *evaluator.Preemption) {
	pod, displaced := item.Pod, item.Displaced+1
	p.log.Info("Preempting", "pod", nameOf(pod), "node", preemption.Node, "victims", len(preemption.Victims))
	p.opts.Metrics.Preempted(len(preemption.Victims))
	p.changed = true
	answered := func(v victim, err error) {
		switch item := p.queue.Get(pod.UID); {
		case item == nil:
		case err == nil && !p.serves(v.pod):
			item.Displaced, item.DisplacedAt = max(item.Displaced, displaced), p.now()
		case err != nil && item.State() != queue.Taken:
			p.promise(pod, nil)
			p.abandon(pod, err)
		}
	}
	var gangs []string // "" stands for the victims that go alone
	victims := map[string][]victim{}
	for i, object := range preemption.Victims {
		p.nominator.noteVictim(object)
		if placed := p.state.Placed(object.UID); placed != nil && placed.Preempted {
			continue // it is leaving for another pod, and its events must go on saying so
		}
		gang := preemption.Gangs[i]
		if victims[gang] == nil {
			gangs = append(gangs, gang)
		}
		victims[gang] = append(victims[gang], p.choose(object, pod, cmp.Or(object.Spec.NodeName, preemption.Node), preemption.Causes[i]))
	}
	p.nominator.evict(func() {
		for _, gang := range gangs {
			switch {
			case p.queue.Get(pod.UID) == nil && p.state.Placed(pod.UID) == nil: // it went while the nominees were written
				for _, v := range victims[gang] {
					v.undo()
				}
			case gang == "":
				p.evictEach(victims[gang], answered)
			default:
				p.evictTogether(victims[gang], answered)
			}
		}
	})
}

func (p *promiser) evictEach(victims []victim, answered func(victim, error)) {
	for _, v := range victims {
		p.writer.EvictBecause(v.pod, v.preemptor, v.node, v.cause, p.then(func(err error) {
			if err != nil {
				v.undo()
			}
			answered(v, err)
		}))
	}
}

// victim is a pod that counts as evicted, until undo is called.
type victim struct {
	pod, preemptor *corev1.Pod
	node, cause    string
	undo           func()
}

func (p *promiser) choose(pod, preemptor *corev1.Pod, node, cause string) victim {
	return victim{pod, preemptor, node, cause, p.state.Evict(pod.UID, preemptor, p.opts.Evaluator.Now())}
}

// podLeft is called when a pod has left a node. Once the last victim has, the pods that
// are nominated there go on at once, with no recheck. A gang waits for its recheck.
func (p *promiser) podLeft(node string) {
	slot, exists := p.state.Slot(node)
	entries := p.state.Ledger.On(node)
	if !exists || len(entries) == 0 {
		return
	}
	for _, pod := range p.state.PodsOn(slot) {
		if pod.Preempted {
			return
		}
	}
	for _, e := range entries {
		item := p.queue.Get(e.UID)
		if item == nil || item.Group() == nil {
			continue
		}
		if _, inGang := item.Group().Record.(*waitingGang); !inGang {
			p.queue.Activate(item, "ClusterChange")
		}
	}
}

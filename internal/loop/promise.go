package loop

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// promiser keeps the ledger.
type promiser struct{ *core }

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

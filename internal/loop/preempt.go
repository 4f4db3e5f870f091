package loop

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// preempt nominates pod and evicts its victims. They count as victims from now, though
// the watch shows that later, so that the pod does not evict others meanwhile.
func (l *Loop) preempt(pod *corev1.Pod, p *evaluator.Preemption) {
	l.log.Info("Preempting", "pod", nameOf(pod), "node", p.Node, "victims", len(p.Victims))
	l.opts.Metrics.Preempted(len(p.Victims))
	l.nominate(pod, p.Node)
	for i, victim := range p.Victims {
		l.state.RecordEviction(pod, victim, l.opts.Evaluator.Now())
		l.state.SetPreempted(victim.UID, true)
		l.writer.EvictBecause(victim, pod, p.Node, p.Causes[i], l.then(func(err error) {
			if err == nil {
				return
			}
			l.state.SetPreempted(victim.UID, false)
			l.changed()
			if item := l.queue.Get(pod.UID); item != nil && item.State() != queue.Taken {
				l.state.Nominate(pod, "")
				l.abandon(pod, err)
			}
		}))
	}
}

// nominate holds room for pod on a node. Less important nominees there lose theirs, and look again.
func (l *Loop) nominate(pod *corev1.Pod, node string) {
	if l.state.Nomination(pod.UID) == node {
		return
	}
	for _, other := range l.state.Nominees(node) {
		if item := l.queue.Get(other.UID); item != nil && other.Priority < schedulinghelpers.PodPriority(pod) {
			l.state.Nominate(item.Pod, "")
			if item.State() == queue.Unschedulable {
				l.queue.Activate(item, "NominationLost")
			}
		}
	}
	l.state.Nominate(pod, node)
	l.changed()
}

// activateNominees is called when a pod has left a node. Once the last victim has, the pods
// that are nominated there go on at once, with no recheck or backoff. A gang waits for its recheck.
func (l *Loop) activateNominees(node string) {
	slot, exists := l.state.Slot(node)
	if !exists || len(l.state.Nominees(node)) == 0 {
		return
	}
	for _, pod := range l.state.PodsOn(slot) {
		if pod.Preempted {
			return
		}
	}
	for _, nominee := range l.state.Nominees(node) {
		item := l.queue.Get(nominee.UID)
		if item == nil || item.Group() == nil {
			continue
		}
		if _, inGang := item.Group().Record.(*waitingGang); !inGang {
			l.queue.Activate(item, "ClusterChange")
		}
	}
}

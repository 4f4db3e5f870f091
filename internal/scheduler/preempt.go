package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// preempt nominates pod and evicts its victims. They count as victims from now, though
// the watch shows that later, so that the pod does not evict others meanwhile.
func (s *Scheduler) preempt(pod *corev1.Pod, p *evaluator.Preemption) {
	s.log.Info("Preempting", "pod", nameOf(pod), "node", p.Node, "victims", len(p.Victims))
	s.opts.Metrics.Preempted(len(p.Victims))
	s.nominate(pod, p.Node)
	for _, victim := range p.Victims {
		s.state.SetPreempted(victim.UID, true)
		s.opts.Binder.Evict(victim, pod, p.Node, s.then(func(err error) {
			if err == nil {
				return
			}
			s.state.SetPreempted(victim.UID, false)
			s.changed()
			if item := s.queue.Get(pod.UID); item != nil && item.State() != queue.Taken {
				s.state.Nominate(pod, "")
				s.abandon(pod, err)
			}
		}))
	}
}

// nominate holds room for pod on a node. Less important nominees there lose theirs, and look again.
func (s *Scheduler) nominate(pod *corev1.Pod, node string) {
	if s.state.Nomination(pod.UID) == node {
		return
	}
	for _, other := range s.state.Nominees(node) {
		if item := s.queue.Get(other.UID); item != nil && other.Priority < schedulinghelpers.PodPriority(pod) {
			s.state.Nominate(item.Pod, "")
			if item.State() == queue.Unschedulable {
				s.queue.Activate(item, "NominationLost")
			}
		}
	}
	s.state.Nominate(pod, node)
	s.changed()
}

package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AnyBelow reports whether some pod on a node has a lower priority.
func (s *State) AnyBelow(priority int32) bool {
	for other := range s.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// Evict marks a pod as a victim before the watch shows it, and charges that to its disruption budgets and to the
// limits on reclaims. Counts leave it out at once, so that the next preemption does not spend the same surplus.
// undo is for an eviction that does not happen after all.
func (s *State) Evict(victim types.UID, preemptor *corev1.Pod, now time.Time) (undo func()) {
	pod := s.pods[victim]
	if pod == nil || pod.Preempted {
		return func() {}
	}
	steps := []func(){func() {
		if pod := s.pods[victim]; pod != nil { // the watch may have replaced it
			s.edit(pod, func() { pod.Preempted = isPreempted(pod.Object) })
		}
	}}
	if !pod.Terminating {
		steps = append(steps, s.Budgets.Charge(pod.Object, now))
	}
	if evictor := newPod(preemptor); evictor.Priority == pod.Priority {
		steps = append(steps, s.Reclaims.Record(s.Owners.TopOwner(evictor), s.Owners.TopOwner(pod), Minute(now)))
	}
	s.edit(pod, func() { pod.Preempted = true })
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func isPreempted(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue &&
			c.Reason == corev1.PodReasonPreemptionByScheduler
	})
}

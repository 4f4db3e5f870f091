package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Succeeded holds the pods that ran to success and still exist. They take no room, but count towards their gangs.
type Succeeded struct {
	byNamespace map[string]map[types.UID]*corev1.Pod
	version     uint64 // grows when a pod is added or removed
}

// note records a finished pod if it succeeded on a node.
func (s *Succeeded) note(pod *corev1.Pod) {
	if pod.Status.Phase != corev1.PodSucceeded || pod.Spec.NodeName == "" {
		return
	}
	if s.byNamespace == nil {
		s.byNamespace = map[string]map[types.UID]*corev1.Pod{}
	}
	pods := s.byNamespace[pod.Namespace]
	if pods == nil {
		pods = map[types.UID]*corev1.Pod{}
		s.byNamespace[pod.Namespace] = pods
	}
	if pods[PodID(pod)] == nil {
		s.version++
	}
	pods[PodID(pod)] = pod
}

func (s *Succeeded) forget(pod *corev1.Pod) {
	pods := s.byNamespace[pod.Namespace]
	if pods[PodID(pod)] == nil {
		return
	}
	delete(pods, PodID(pod))
	lookup.Put(s.byNamespace, pod.Namespace, pods, len(pods) > 0)
	s.version++
}

// In returns a namespace's succeeded pods, read-only, and a number that changes whenever they do.
func (s *Succeeded) In(namespace string) (pods map[types.UID]*corev1.Pod, version uint64) {
	return s.byNamespace[namespace], s.version
}

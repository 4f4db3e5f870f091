package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// succeeded holds the pods that ran to success and still exist. They take no room, but count towards their gangs.
type succeeded struct {
	byNamespace map[string]map[types.UID]*corev1.Pod
	version     uint64 // grows when a pod is added or removed
}

// noteSuccess records a finished pod if it succeeded on a node.
func (s *State) noteSuccess(pod *corev1.Pod) {
	if pod.Status.Phase != corev1.PodSucceeded || pod.Spec.NodeName == "" {
		return
	}
	if s.succeeded.byNamespace == nil {
		s.succeeded.byNamespace = map[string]map[types.UID]*corev1.Pod{}
	}
	pods := s.succeeded.byNamespace[pod.Namespace]
	if pods == nil {
		pods = map[types.UID]*corev1.Pod{}
		s.succeeded.byNamespace[pod.Namespace] = pods
	}
	if pods[PodID(pod)] == nil {
		s.succeeded.version++
		s.world++
	}
	pods[PodID(pod)] = pod
}

func (s *State) forgetSuccess(pod *corev1.Pod) {
	pods := s.succeeded.byNamespace[pod.Namespace]
	if pods[PodID(pod)] == nil {
		return
	}
	delete(pods, PodID(pod))
	lookup.Put(s.succeeded.byNamespace, pod.Namespace, pods, len(pods) > 0)
	s.succeeded.version++
	s.world++
}

// Succeeded returns a namespace's succeeded pods, read-only, and a number that changes whenever they do.
func (s *State) Succeeded(namespace string) (pods map[types.UID]*corev1.Pod, version uint64) {
	return s.succeeded.byNamespace[namespace], s.succeeded.version
}

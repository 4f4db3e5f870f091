package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// objectName names a namespaced object.
type objectName struct{ namespace, name string }

func nameOf(object metav1.Object) objectName {
	return objectName{object.GetNamespace(), object.GetName()}
}

// services holds the selectors of the Services that have one.
type services struct {
	selectors map[objectName]map[string]string
	index     selectorIndex[objectName]
}

func (s *State) setService(name objectName, selector map[string]string) {
	before := s.services.selectors[name]
	if maps.Equal(before, selector) {
		return
	}
	if len(before) > 0 {
		s.services.index.remove(name, anchorsOf(labels.SelectorFromValidatedSet(before)))
		delete(s.services.selectors, name)
	}
	if len(selector) > 0 {
		s.services.index.add(name, anchorsOf(labels.SelectorFromValidatedSet(selector)))
		s.services.selectors[name] = selector
	}
	s.world++
}

// spreadSelector ANDs the selectors of the Services that select pod and of its replicating controller.
func (s *State) spreadSelector(pod *corev1.Pod, owners []facts.Owner) *metav1.LabelSelector {
	var merged metav1.LabelSelector
	add := func(selector map[string]string) {
		if merged.MatchLabels == nil {
			merged.MatchLabels = map[string]string{}
		}
		maps.Copy(merged.MatchLabels, selector)
	}
	for name := range s.services.index.candidates(pod.Labels) {
		selector := s.services.selectors[name]
		if name.namespace == pod.Namespace && labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels)) {
			add(selector)
		}
	}
	if len(owners) > 0 && owners[0].Selector != nil {
		switch owners[0].Kind {
		case "ReplicaSet", "StatefulSet", "ReplicationController":
			add(owners[0].Selector.MatchLabels)
			merged.MatchExpressions = owners[0].Selector.MatchExpressions
		}
	}
	if len(merged.MatchLabels)+len(merged.MatchExpressions) == 0 {
		return nil
	}
	return &merged
}

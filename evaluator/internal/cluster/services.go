package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// services holds the selectors of the Services that have one.
type services struct {
	selectors map[lookup.Name]map[string]string
	index     lookup.Selectors[lookup.Name]
	version   uint64 // grows with each change
}

func (s *services) set(name lookup.Name, selector map[string]string) {
	before := s.selectors[name]
	if maps.Equal(before, selector) {
		return
	}
	if len(before) > 0 {
		s.index.Remove(name, lookup.Anchors(labels.SelectorFromValidatedSet(before)))
		delete(s.selectors, name)
	}
	if len(selector) > 0 {
		s.index.Add(name, lookup.Anchors(labels.SelectorFromValidatedSet(selector)))
		s.selectors[name] = selector
	}
	s.version++
}

// spreadSelector ANDs the selectors of the Services that select pod and of its replicating controller.
func (s *services) spreadSelector(pod *corev1.Pod, owners []facts.Owner) *metav1.LabelSelector {
	var merged metav1.LabelSelector
	add := func(selector map[string]string) {
		if merged.MatchLabels == nil {
			merged.MatchLabels = map[string]string{}
		}
		maps.Copy(merged.MatchLabels, selector)
	}
	for name := range s.index.Candidates(pod.Labels) {
		selector := s.selectors[name]
		if name.Namespace == pod.Namespace && labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels)) {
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

package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// matcher is a compiled facts.PodMatch.
type matcher struct {
	labels          labels.Selector
	namespaces      []string
	namespaceLabels labels.Selector // nil if there is none
}

// inNamespace fills in the default namespace.
func inNamespace(match facts.PodMatch, namespace string) facts.PodMatch {
	if len(match.Namespaces) == 0 && match.NamespaceSelector == nil {
		match.Namespaces = []string{namespace}
	}
	return match
}

func newMatcher(match facts.PodMatch) matcher {
	m := matcher{labels: lookup.Compile(match.Selector), namespaces: match.Namespaces}
	if match.NamespaceSelector != nil {
		m.namespaceLabels = lookup.Compile(match.NamespaceSelector)
	}
	return m
}

func (m matcher) matches(s *State, pod *Pod) bool {
	return m.labels.Matches(labels.Set(pod.Labels)) && m.covers(s, pod.Namespace)
}

func (m matcher) covers(s *State, namespace string) bool {
	return slices.Contains(m.namespaces, namespace) ||
		m.namespaceLabels != nil && (m.namespaceLabels.Empty() || m.namespaceLabels.Matches(labels.Set(s.Namespace(namespace).Labels)))
}

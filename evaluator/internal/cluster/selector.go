package cluster

import (
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// matcher is a compiled facts.PodMatch.
type matcher struct {
	labels          labels.Selector
	namespaces      []string
	namespaceLabels labels.Selector // nil if there is none
}

// compileSelector gives a selector that matches nothing if it is absent or malformed.
func compileSelector(selector *metav1.LabelSelector) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return compiled
}

// inNamespace fills in the default namespace.
func inNamespace(match facts.PodMatch, namespace string) facts.PodMatch {
	if len(match.Namespaces) == 0 && match.NamespaceSelector == nil {
		match.Namespaces = []string{namespace}
	}
	return match
}

func newMatcher(match facts.PodMatch) matcher {
	m := matcher{labels: compileSelector(match.Selector), namespaces: match.Namespaces}
	if match.NamespaceSelector != nil {
		m.namespaceLabels = compileSelector(match.NamespaceSelector)
	}
	return m
}

func (m matcher) matches(s *State, pod *Pod) bool {
	if !m.labels.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if slices.Contains(m.namespaces, pod.Namespace) {
		return true
	}
	return m.namespaceLabels != nil && m.namespaceLabels.Matches(labels.Set(s.namespace(pod.Namespace).Labels))
}

type label struct{ key, value string }

// anchorsOf returns the labels to index a selector under. Any object that it matches has exactly one
// of them: for "app in (a, b)" they are app=a and app=b. There are none if it demands no particular value.
func anchorsOf(selector labels.Selector) []label {
	requirements, _ := selector.Requirements()
	var best []label
	for _, r := range requirements {
		op := r.Operator()
		if op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		values := r.Values()
		if best == nil || len(values) < len(best) {
			best = nil
			for value := range values {
				best = append(best, label{r.Key(), value})
			}
		}
	}
	return best
}

// selectorIndex finds the selectors that may match a set of labels, without trying all.
// Those with no anchors are kept under the zero label.
type selectorIndex[T comparable] map[label]map[T]struct{}

func orUnanchored(anchors []label) []label {
	if len(anchors) == 0 {
		return []label{{}}
	}
	return anchors
}

func (x selectorIndex[T]) add(item T, anchors []label) {
	for _, anchor := range orUnanchored(anchors) {
		addTo(x, anchor, item)
	}
}

func (x selectorIndex[T]) remove(item T, anchors []label) {
	for _, anchor := range orUnanchored(anchors) {
		removeFrom(x, anchor, item)
	}
}

// candidates yields the items that may match these labels. The caller must still test each.
func (x selectorIndex[T]) candidates(podLabels map[string]string) iter.Seq[T] {
	return func(yield func(T) bool) {
		visit := func(anchor label) bool {
			for item := range x[anchor] {
				if !yield(item) {
					return false
				}
			}
			return true
		}
		if len(x) == 0 || !visit(label{}) {
			return
		}
		for key, value := range podLabels {
			if key != "" && !visit(label{key, value}) {
				return
			}
		}
	}
}

func addTo[K, T comparable](sets map[K]map[T]struct{}, key K, item T) {
	if sets[key] == nil {
		sets[key] = map[T]struct{}{}
	}
	sets[key][item] = struct{}{}
}

func removeFrom[K, T comparable](sets map[K]map[T]struct{}, key K, item T) {
	delete(sets[key], item)
	if len(sets[key]) == 0 {
		delete(sets, key)
	}
}

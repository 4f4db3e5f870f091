package cluster

import (
	"iter"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// podIndex finds the placed pods for a new tally, by namespace and label. A namespace is indexed by a label key
// when a question first needs that, so the first question about one workload does not visit every pod of the cluster.
type podIndex map[string]*namespacePods

type namespacePods struct {
	all     map[*Pod]struct{}
	byLabel map[string]map[string]map[*Pod]struct{} // by key and value
}

func (x podIndex) add(pod *Pod) {
	n := x[pod.Namespace]
	if n == nil {
		n = &namespacePods{all: map[*Pod]struct{}{}, byLabel: map[string]map[string]map[*Pod]struct{}{}}
		x[pod.Namespace] = n
	}
	n.all[pod] = struct{}{}
	for key, byValue := range n.byLabel {
		if value, ok := pod.Labels[key]; ok {
			lookup.Add(byValue, value, pod)
		}
	}
}

func (x podIndex) remove(pod *Pod) {
	n := x[pod.Namespace]
	delete(n.all, pod)
	for key, byValue := range n.byLabel {
		if value, ok := pod.Labels[key]; ok {
			lookup.Remove(byValue, value, pod)
		}
	}
	if len(n.all) == 0 {
		delete(x, pod.Namespace)
	}
}

// keepKeys forgets the index of every other label key.
func (x podIndex) keepKeys(keys map[string]bool) {
	for _, n := range x {
		maps.DeleteFunc(n.byLabel, func(key string, _ map[string]map[*Pod]struct{}) bool { return !keys[key] })
	}
}

// candidates yields the pods of a matcher's namespaces that have one of anchors, or all of them if there is no anchor.
func (x podIndex) candidates(s *State, m matcher, anchors []lookup.Label) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		names := maps.Keys(x)
		if m.namespaceLabels == nil {
			names = slices.Values(slices.Compact(slices.Sorted(slices.Values(m.namespaces))))
		}
		for name := range names {
			n := x[name]
			if n == nil || !m.covers(s, name) {
				continue
			}
			for _, pods := range n.having(anchors) {
				for pod := range pods {
					if !yield(pod) {
						return
					}
				}
			}
		}
	}
}

func (n *namespacePods) having(anchors []lookup.Label) (sets []map[*Pod]struct{}) {
	if len(anchors) == 0 {
		return append(sets, n.all)
	}
	for _, anchor := range anchors {
		sets = append(sets, n.byValue(anchor.Key)[anchor.Value])
	}
	return sets
}

func (n *namespacePods) byValue(key string) map[string]map[*Pod]struct{} {
	if n.byLabel[key] == nil {
		n.byLabel[key] = map[string]map[*Pod]struct{}{}
		for pod := range n.all {
			if value, ok := pod.Labels[key]; ok {
				lookup.Add(n.byLabel[key], value, pod)
			}
		}
	}
	return n.byLabel[key]
}

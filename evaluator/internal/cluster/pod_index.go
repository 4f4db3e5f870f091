package cluster

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// podIndex finds the placed pods for a new tally, by namespace and label. A namespace is indexed by a label key
// when a question first needs that, so the first question about one workload does not visit every pod of the cluster.
type podIndex map[string]*namespacePods

type namespacePods struct {
	all     podSet
	byLabel map[string]*podsByValue // by key
}

type podSet = map[*Pod]struct{}

// podsByValue indexes a namespace's pods by one label.
type podsByValue struct {
	pods      map[string]podSet
	unindexed podSet // those that came before the index, and that it has yet to reach
}

// drain takes pods out of a set and visits them, as long as the allowance lasts. It leaves nil for an empty set.
func drain(pods *podSet, allowance *int, visit func(*Pod)) (done bool) {
	for pod := range *pods {
		if *allowance <= 0 {
			return false
		}
		*allowance--
		delete(*pods, pod)
		visit(pod)
	}
	*pods = nil
	return true
}

func (x podIndex) add(pod *Pod) {
	n := x[pod.Namespace]
	if n == nil {
		n = &namespacePods{all: podSet{}, byLabel: map[string]*podsByValue{}}
		x[pod.Namespace] = n
	}
	n.all[pod] = struct{}{}
	for key, byValue := range n.byLabel {
		if value, ok := pod.Labels[key]; ok {
			lookup.Add(byValue.pods, value, pod)
		}
	}
}

func (x podIndex) remove(pod *Pod) {
	n := x[pod.Namespace]
	delete(n.all, pod)
	for key, byValue := range n.byLabel {
		delete(byValue.unindexed, pod)
		if value, ok := pod.Labels[key]; ok {
			lookup.Remove(byValue.pods, value, pod)
		}
	}
	if len(n.all) == 0 {
		delete(x, pod.Namespace)
	}
}

// keepKeys forgets the index of every other label key.
func (x podIndex) keepKeys(keys map[string]bool) {
	for _, n := range x {
		maps.DeleteFunc(n.byLabel, func(key string, _ *podsByValue) bool { return !keys[key] })
	}
}

// candidates returns the pods of a matcher's namespaces that have one of anchors, or all of them if there is no anchor.
// It reports false if the allowance ran out before those namespaces were indexed.
func (x podIndex) candidates(s *State, m matcher, anchors []lookup.Label, allowance *int) (sets []podSet, done bool) {
	names := maps.Keys(x)
	if m.namespaceLabels == nil {
		names = slices.Values(slices.Compact(slices.Sorted(slices.Values(m.namespaces))))
	}
	for name := range names {
		n := x[name]
		if n == nil || !m.covers(s, name) {
			continue
		}
		if len(anchors) == 0 {
			sets = append(sets, n.all)
		}
		for _, anchor := range anchors {
			if !n.indexBy(anchor.Key, allowance) {
				return nil, false
			}
			sets = append(sets, n.byLabel[anchor.Key].pods[anchor.Value])
		}
	}
	return sets, true
}

func (n *namespacePods) indexBy(key string, allowance *int) (done bool) {
	index := n.byLabel[key]
	if index == nil {
		index = &podsByValue{pods: map[string]podSet{}, unindexed: maps.Clone(n.all)}
		n.byLabel[key] = index
	}
	return drain(&index.unindexed, allowance, func(pod *Pod) {
		if value, ok := pod.Labels[key]; ok {
			lookup.Add(index.pods, value, pod)
		}
	})
}

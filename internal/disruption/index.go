// Package disruption models PodDisruptionBudgets: which budgets cover a pod, the status that the disruption
// controller gives a budget, and what the Eviction API answers. It does no I/O, and changes no object that it is given.
package disruption

import (
	"cmp"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Index finds the budgets that cover a pod. The zero value is empty. Reads may run concurrently, but not with a write.
//
// Each budget is filed under one label that its selector requires, so a pod is matched only against the budgets
// that share a label with it, and those that require none.
type Index struct {
	byName  map[types.NamespacedName]*entry
	byLabel map[label][]*entry
}

// label is a label within a namespace. With no key, it holds the budgets that require no particular label.
type label struct{ namespace, key, value string }

type entry struct {
	budget   *policyv1.PodDisruptionBudget
	selector labels.Selector
	filed    []label // all of one key, so a pod has at most one of them
}

// Set adds a budget, or replaces the one of its name.
func (x *Index) Set(budget *policyv1.PodDisruptionBudget) {
	if x.byName == nil {
		x.byName, x.byLabel = map[types.NamespacedName]*entry{}, map[label][]*entry{}
	}
	x.Delete(budget.Namespace, budget.Name)
	e := &entry{budget: budget}
	x.byName[types.NamespacedName{Namespace: budget.Namespace, Name: budget.Name}] = e
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil || budget.Spec.Selector == nil {
		return // it covers no pod
	}
	e.selector, e.filed = selector, x.leastUsedLabels(budget)
	for _, l := range e.filed {
		x.byLabel[l] = append(x.byLabel[l], e)
	}
}

// leastUsedLabels returns the values that the selector allows for one key: the key under which the fewest budgets are
// filed, since a label such as the team's may be common to all.
func (x *Index) leastUsedLabels(budget *policyv1.PodDisruptionBudget) []label {
	best, fewest := []label{{namespace: budget.Namespace}}, -1
	consider := func(key string, values ...string) {
		var choice []label
		used := 0
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			l := label{budget.Namespace, key, value}
			choice = append(choice, l)
			used += len(x.byLabel[l])
		}
		if fewest < 0 || used < fewest {
			best, fewest = choice, used
		}
	}
	selector := budget.Spec.Selector
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		consider(key, selector.MatchLabels[key])
	}
	for _, requirement := range selector.MatchExpressions {
		if requirement.Operator == metav1.LabelSelectorOpIn {
			consider(requirement.Key, requirement.Values...)
		}
	}
	return best
}

// Delete removes a budget, if the index has it.
func (x *Index) Delete(namespace, name string) {
	id := types.NamespacedName{Namespace: namespace, Name: name}
	e := x.byName[id]
	if e == nil {
		return
	}
	delete(x.byName, id)
	for _, l := range e.filed {
		x.byLabel[l] = slices.DeleteFunc(x.byLabel[l], func(other *entry) bool { return other == e })
		if len(x.byLabel[l]) == 0 {
			delete(x.byLabel, l)
		}
	}
}

// Len counts the budgets.
func (x *Index) Len() int { return len(x.byName) }

// Covering returns the budgets that select a pod with these labels, by name. An empty selector covers every pod of
// its namespace. A missing or malformed one covers none.
func (x *Index) Covering(namespace string, podLabels map[string]string) []*policyv1.PodDisruptionBudget {
	if len(x.byLabel) == 0 {
		return nil
	}
	var covering []*policyv1.PodDisruptionBudget
	match := func(l label) {
		for _, e := range x.byLabel[l] {
			if e.selector.Matches(labels.Set(podLabels)) {
				covering = append(covering, e.budget)
			}
		}
	}
	match(label{namespace: namespace})
	for key, value := range podLabels {
		if key != "" {
			match(label{namespace, key, value})
		}
	}
	slices.SortFunc(covering, func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	return covering
}

// CoversAll reports whether a budget's selector is empty. The Eviction API heeds such a budget, and
// kube-scheduler's preemption does not.
func CoversAll(budget *policyv1.PodDisruptionBudget) bool {
	selector := budget.Spec.Selector
	return selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

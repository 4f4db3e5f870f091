package controllers

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/disruption"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// lacksStatus is also true of an export that was edited, and laid over the original.
func lacksStatus(e *inventory.Entry, budget *policyv1.PodDisruptionBudget) bool {
	if e.Replaces != nil && !equality.Semantic.DeepEqual(e.Replaces.Object.(*policyv1.PodDisruptionBudget).Spec, budget.Spec) {
		return true
	}
	return !e.Exported && equality.Semantic.DeepEqual(budget.Status, policyv1.PodDisruptionBudgetStatus{})
}

// FillBudgets counts for each PodDisruptionBudget that has no status of its own. It would otherwise allow no disruption.
func FillBudgets(inv *inventory.Inventory) {
	var unfilled disruption.Index
	covered := map[*policyv1.PodDisruptionBudget][]*corev1.Pod{}
	for _, e := range inv.Entries {
		budget, ok := e.Object.(*policyv1.PodDisruptionBudget)
		if ok && lacksStatus(e, budget) {
			unfilled.Set(budget)
			covered[budget] = nil
		}
	}
	if len(covered) == 0 {
		return
	}
	for _, e := range inv.All() {
		if pod, ok := e.Object.(*corev1.Pod); ok && !e.Held {
			for _, budget := range unfilled.Covering(pod.Namespace, pod.Labels) {
				covered[budget] = append(covered[budget], disruption.Presume(pod))
			}
		}
	}
	owners := func(kind, namespace, name string) runtime.Object {
		if e := inv.ByKey[inventory.Key{Kind: kind, Namespace: namespace, Name: name}]; e != nil {
			return e.Object
		}
		return nil
	}
	for budget, pods := range covered {
		budget.Status = disruption.Status(budget, pods, owners)
	}
}

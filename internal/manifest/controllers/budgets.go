package controllers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// FillBudgets counts for each PodDisruptionBudget that was written with no status. It would otherwise allow no disruption.
func FillBudgets(inv *inventory.Inventory) {
	entries := inv.All()
	pods := map[string][]*corev1.Pod{}
	for _, e := range entries {
		if pod, ok := e.Object.(*corev1.Pod); ok && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			pods[pod.Namespace] = append(pods[pod.Namespace], pod)
		}
	}
	for _, e := range entries {
		budget, ok := e.Object.(*policyv1.PodDisruptionBudget)
		if ok && !e.Exported && equality.Semantic.DeepEqual(budget.Status, policyv1.PodDisruptionBudgetStatus{}) {
			fillBudget(budget, pods[budget.Namespace])
		}
	}
}

// fillBudget leaves a malformed budget allowing nothing, as the disruption controller does.
func fillBudget(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return
	}
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation}
	for _, pod := range pods {
		if selector.Matches(labels.Set(pod.Labels)) {
			status.ExpectedPods++
			if isHealthy(pod) {
				status.CurrentHealthy++
			}
		}
	}
	expected, desired := int(status.ExpectedPods), 0
	if spec := budget.Spec; spec.MaxUnavailable != nil {
		desired, err = intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		desired = max(expected-desired, 0)
	} else if spec.MinAvailable != nil {
		desired, err = intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
	}
	if err == nil {
		status.DesiredHealthy = int32(desired)
		status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
		budget.Status = status
	}
}

// isHealthy takes a pod on a node to be ready unless it says otherwise.
func isHealthy(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
}

package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Budget is a PodDisruptionBudget that a drain has to wait for.
type Budget struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Pods counts its pods on the drained nodes, and Allowed the disruptions that it allows at once.
	Pods    int `json:"pods"`
	Allowed int `json:"allowed"`
	// Blocks tells that the wait would not end: it allows no disruption, or too few replacements find a node.
	Blocks bool `json:"blocks"`
}

// budgets returns those that hold up the drain, given where the evicted pods went. It is not nil.
func (m *mover) budgets(outcomes []Outcome) []Budget {
	replaced := map[types.UID]bool{}
	for _, o := range outcomes {
		replaced[evaluator.PodID(o.Pod)] = o.Node != ""
	}
	evicted := map[string][]*corev1.Pod{}
	for _, pod := range m.evicted {
		evicted[pod.Namespace] = append(evicted[pod.Namespace], pod)
	}
	budgets := []Budget{}
	for _, pdb := range objectsOf[*policyv1.PodDisruptionBudget](m.objects) {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil {
			continue // the API server's evictions pass over such a budget too
		}
		budget := Budget{Namespace: pdb.Namespace, Name: pdb.Name, Allowed: int(pdb.Status.DisruptionsAllowed)}
		unreplaced := 0
		for _, pod := range evicted[pdb.Namespace] {
			if !selector.Matches(labels.Set(pod.Labels)) || goesFreely(pod, pdb) {
				continue
			}
			budget.Pods++
			if !replaced[evaluator.PodID(pod)] {
				unreplaced++
			}
		}
		budget.Blocks = budget.Allowed == 0 || unreplaced > budget.Allowed
		if budget.Pods > budget.Allowed {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// goesFreely reports whether a budget lets a pod be evicted, because it is not ready, without using up a disruption.
func goesFreely(pod *corev1.Pod, budget *policyv1.PodDisruptionBudget) bool {
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
	policy := budget.Spec.UnhealthyPodEvictionPolicy
	always := policy != nil && *policy == policyv1.AlwaysAllow
	return unready && (always || budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy)
}

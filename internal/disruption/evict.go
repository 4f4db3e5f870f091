package disruption

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Answer is the Eviction API's answer to a request to evict a pod.
type Answer int

// The answers.
const (
	// Free evicts the pod, and takes nothing from a budget.
	Free Answer = iota
	// Spends evicts the pod, and takes one disruption from its budget.
	Spends
	// Exhausted refuses for now, because the budget has no disruption left.
	Exhausted
	// Stale refuses for now, because the budget's status is older than its spec.
	Stale
	// Overdrawn refuses, because the budget's allowance is negative, or too many evictions are unconfirmed.
	Overdrawn
	// SeveralBudgets refuses whatever the budgets allow, because more than one covers the pod.
	SeveralBudgets
)

// maxUnconfirmed is the most DisruptedPods with which a budget still allows an eviction.
const maxUnconfirmed = 2000

// Evict returns the answer for a pod, given the budgets that cover it.
func Evict(pod *corev1.Pod, covering []*policyv1.PodDisruptionBudget) Answer {
	phase := pod.Status.Phase
	notServing := phase == corev1.PodPending || phase == corev1.PodSucceeded || phase == corev1.PodFailed
	switch {
	case notServing, pod.DeletionTimestamp != nil, len(covering) == 0:
		return Free
	case len(covering) > 1:
		return SeveralBudgets
	}
	budget := covering[0]
	switch status := budget.Status; {
	case !isReady(pod) && letsUnreadyGo(budget):
		return Free
	case status.ObservedGeneration < budget.Generation:
		return Stale
	case status.DisruptionsAllowed < 0, len(status.DisruptedPods) > maxUnconfirmed:
		return Overdrawn
	case status.DisruptionsAllowed == 0:
		return Exhausted
	}
	return Spends
}

func letsUnreadyGo(budget *policyv1.PodDisruptionBudget) bool {
	if policy := budget.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return true
	}
	return budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

// Evicts reports whether the pod is evicted.
func (a Answer) Evicts() bool { return a == Free || a == Spends }

// Code returns the answer's HTTP status.
func (a Answer) Code() int {
	switch a {
	case Free, Spends:
		return http.StatusCreated
	case Exhausted, Stale:
		return http.StatusTooManyRequests
	case Overdrawn:
		return http.StatusForbidden
	default:
		return http.StatusInternalServerError
	}
}

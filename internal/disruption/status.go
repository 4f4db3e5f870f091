package disruption

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Lookup returns the object of a kind such as "ReplicaSet", or nil.
type Lookup func(kind, namespace, name string) runtime.Object

// Healthy reports whether a pod counts towards its budget: it is Ready, and not terminating.
func Healthy(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && isReady(pod) }

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Status returns the status that the disruption controller gives a budget, from all the pods that it covers,
// finished ones too. Evictions that were granted are taken to have been carried out, so it has no DisruptedPods.
//
// maxUnavailable and percentages refer to the replicas that the pods' controllers ask for. A controller that owners
// lacks, as in a partial export, is taken to ask for the pods that it has. A Job or a DaemonSet has no such number.
// The budget then allows nothing, keeps its other figures, and has a condition that SyncFailure reads.
func Status(
	budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod, owners Lookup,
) policyv1.PodDisruptionBudgetStatus {
	expected, desired, err := expectations(budget.Spec, pods, owners)
	if err != nil {
		status := budget.Status
		status.DisruptionsAllowed = 0
		status.Conditions = []metav1.Condition{{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse,
			Reason: policyv1.SyncFailedReason, Message: err.Error(),
		}}
		return status
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: int32(expected), DesiredHealthy: int32(desired),
	}
	for _, pod := range pods {
		if Healthy(pod) {
			status.CurrentHealthy++
		}
	}
	if expected > 0 {
		status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
	}
	return status
}

// SyncFailure says why the controller cannot work out a budget's status, or is empty.
func SyncFailure(budget *policyv1.PodDisruptionBudget) string {
	condition := meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if condition == nil || condition.Reason != policyv1.SyncFailedReason {
		return ""
	}
	return cmp.Or(condition.Message, condition.Reason)
}

// expectations returns how many pods there should be, and how many of them must stay healthy.
func expectations(
	spec policyv1.PodDisruptionBudgetSpec, pods []*corev1.Pod, owners Lookup,
) (expected, desired int, err error) {
	bound := cmp.Or(spec.MaxUnavailable, spec.MinAvailable)
	switch {
	case bound == nil:
		return 0, 0, nil
	case spec.MaxUnavailable == nil && bound.Type == intstr.Int:
		return len(pods), bound.IntValue(), nil
	}
	if expected, err = replicasOf(pods, owners); err != nil {
		return 0, 0, err
	}
	desired, err = intstr.GetScaledValueFromIntOrPercent(bound, expected, true)
	if spec.MaxUnavailable != nil {
		desired = max(expected-desired, 0)
	}
	return expected, desired, err
}

// replicasOf adds up the replicas of the pods' controllers. Pods without one add nothing.
func replicasOf(pods []*corev1.Pod, owners Lookup) (int, error) {
	total := 0
	counted := map[runtime.Object]bool{}
	for _, pod := range pods {
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil {
			continue
		}
		switch schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() {
		case schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"},
			schema.GroupKind{Group: appsv1.GroupName, Kind: "DaemonSet"},
			schema.GroupKind{Group: corev1.GroupName, Kind: "Node"}:
			return 0, fmt.Errorf("maxUnavailable and percentages need a number of replicas, and %s %s has none",
				ref.Kind, ref.Name)
		}
		owner, replicas := scaleOf(pod.Namespace, ref, owners)
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case replicas == nil && pod.DeletionTimestamp == nil && !finished:
			total++
		case replicas != nil && !counted[owner]:
			counted[owner] = true
			total += int(*replicas)
		}
	}
	return total, nil
}

// scaleOf returns a controller and its replicas, or nils. A Deployment stands for all its ReplicaSets.
func scaleOf(namespace string, ref *metav1.OwnerReference, owners Lookup) (runtime.Object, *int32) {
	object := owners(ref.Kind, namespace, ref.Name)
	if found, ok := object.(metav1.Object); !ok || found.GetUID() != ref.UID {
		return nil, nil
	}
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		if parent := metav1.GetControllerOfNoCopy(o); parent != nil && parent.Kind == "Deployment" {
			if deployment, replicas := scaleOf(namespace, parent, owners); replicas != nil {
				return deployment, replicas
			}
		}
		return o, o.Spec.Replicas
	case *appsv1.Deployment:
		return o, o.Spec.Replicas
	case *appsv1.StatefulSet:
		return o, o.Spec.Replicas
	case *corev1.ReplicationController:
		return o, o.Spec.Replicas
	}
	return nil, nil
}

// Presume returns the pod as a kubelet would report it. That differs only for a pod written by hand, which runs on a
// node and says nothing of being Ready: it is taken to be. The two share their maps and slices.
func Presume(pod *corev1.Pod) *corev1.Pod {
	reported := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady
	})
	if reported || pod.Spec.NodeName == "" || cmp.Or(pod.Status.Phase, corev1.PodRunning) != corev1.PodRunning {
		return pod
	}
	ready := *pod
	ready.Status.Phase = corev1.PodRunning
	ready.Status.Conditions = append(slices.Clone(pod.Status.Conditions),
		corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	return &ready
}

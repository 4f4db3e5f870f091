package binder

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// podStatus is the little that a refusal needs of one version of a pod.
type podStatus struct {
	version   string
	bound     bool
	nominated string
	scheduled corev1.PodCondition
}

func statusOf(pod *corev1.Pod) podStatus {
	status := podStatus{version: pod.ResourceVersion, bound: pod.Spec.NodeName != "", nominated: pod.Status.NominatedNodeName}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			status.scheduled = condition
		}
	}
	return status
}

func (s podStatus) olderThan(other podStatus) bool {
	order, err := resourceversion.CompareResourceVersion(s.version, other.version)
	return err == nil && order < 0
}

// shows reports whether writing refusal would change nothing. Servers that do
// not store a condition's observedGeneration give 0.
func (s podStatus) shows(refusal *Refusal) bool {
	c := s.scheduled
	return c.Status == corev1.ConditionFalse && c.Reason == refusal.Reason && c.Message == refusal.Message &&
		(c.ObservedGeneration == 0 || c.ObservedGeneration >= refusal.Pod.Generation) &&
		(refusal.NominatedNode == nil || *refusal.NominatedNode == s.nominated)
}

// statusPatch is a strategic merge patch. Its metadata makes the server reject
// it if the pod has changed in any way, as it has when it was bound or recreated.
type statusPatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		Conditions        [1]conditionPatch `json:"conditions"`
		NominatedNodeName *string           `json:"nominatedNodeName,omitempty"`
	} `json:"status"`
}

// conditionPatch differs from corev1.PodCondition in that empty text overwrites.
type conditionPatch struct {
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	Reason             string                  `json:"reason"`
	Message            string                  `json:"message"`
	ObservedGeneration int64                   `json:"observedGeneration,omitempty"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime,omitzero"`
}

func (s podStatus) patchFor(refusal *Refusal) ([]byte, error) {
	condition := conditionPatch{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
		Reason: refusal.Reason, Message: refusal.Message, ObservedGeneration: refusal.Pod.Generation,
	}
	if s.scheduled.Status != corev1.ConditionFalse {
		condition.LastTransitionTime = metav1.Now()
	}
	var patch statusPatch
	patch.Metadata.UID = refusal.Pod.UID
	patch.Metadata.ResourceVersion = s.version
	patch.Status.Conditions[0] = condition
	patch.Status.NominatedNodeName = refusal.NominatedNode
	return json.Marshal(patch)
}

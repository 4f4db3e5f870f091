// Package custom declares the custom resources that are expanded into pods, as far as that needs their fields.
package custom

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// JobSet is that of jobset.x-k8s.io/v1alpha2.
type JobSet struct {
	metav1.PartialObjectMetadata `json:",inline"`

	Spec struct {
		ReplicatedJobs []ReplicatedJob `json:"replicatedJobs"`
		Suspend        bool            `json:"suspend"`
		ManagedBy      string          `json:"managedBy"`
		StartupPolicy  struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
		Network struct {
			EnableDNSHostnames *bool  `json:"enableDNSHostnames"`
			Subdomain          string `json:"subdomain"`
		} `json:"network"`
	} `json:"spec"`
	Status struct {
		TerminalState string `json:"terminalState"`
	} `json:"status"`
}

// ReplicatedJob is a number of equal Jobs within a JobSet.
type ReplicatedJob struct {
	Name      string                  `json:"name"`
	Replicas  *int32                  `json:"replicas"`
	Template  batchv1.JobTemplateSpec `json:"template"`
	DependsOn []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"dependsOn"`
}

// LeaderWorkerSet is that of leaderworkerset.x-k8s.io/v1.
type LeaderWorkerSet struct {
	metav1.PartialObjectMetadata `json:",inline"`

	Spec struct {
		Replicas        *int32 `json:"replicas"`
		StartupPolicy   string `json:"startupPolicy"`
		RolloutStrategy struct {
			Rolling struct {
				Partition      int                 `json:"partition"`
				MaxSurge       *intstr.IntOrString `json:"maxSurge"`
				MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
			} `json:"rollingUpdateConfiguration"`
		} `json:"rolloutStrategy"`
		Group struct {
			Size           *int32                  `json:"size"`
			LeaderTemplate *corev1.PodTemplateSpec `json:"leaderTemplate"`
			WorkerTemplate corev1.PodTemplateSpec  `json:"workerTemplate"`
			SubGroupPolicy struct {
				Type string `json:"subGroupPolicyType"`
				Size int32  `json:"subGroupSize"`
			} `json:"subGroupPolicy"`
			VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

// Rollout is that of argoproj.io/v1alpha1.
type Rollout struct {
	metav1.PartialObjectMetadata `json:",inline"`

	Spec struct {
		Replicas    *int32                 `json:"replicas"`
		Selector    *metav1.LabelSelector  `json:"selector"`
		Template    corev1.PodTemplateSpec `json:"template"`
		Paused      bool                   `json:"paused"`
		WorkloadRef *struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"workloadRef"`
		Strategy struct {
			// Canary is nil for a blue-green Rollout.
			Canary *struct {
				MaxSurge           *intstr.IntOrString `json:"maxSurge"`
				MaxUnavailable     *intstr.IntOrString `json:"maxUnavailable"`
				TrafficRouting     *struct{}           `json:"trafficRouting"`
				DynamicStableScale bool                `json:"dynamicStableScale"`
			} `json:"canary"`
		} `json:"strategy"`
	} `json:"spec"`
}

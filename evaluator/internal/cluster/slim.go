package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Slim clears, in place, the parts of an object that no fact comes from, so that a
// large cluster takes little memory. A pod that is yet to be placed stays whole.
// It writes to no map or slice that the object refers to, so a shallow copy spares the original.
func Slim(object runtime.Object, toPlace bool) {
	meta, ok := object.(metav1.Object)
	if ok && meta.GetManagedFields() != nil {
		meta.SetManagedFields(nil)
	}
	switch o := object.(type) {
	case *corev1.Pod:
		if !toPlace {
			slimPod(o)
		} else if o.Spec.NodeName != "" {
			o.Annotations = without(o.Annotations, DecisionAnnotation)
		}
	case *appsv1.ReplicaSet:
		o.Spec.Template = slimTemplate(&o.Spec.Template)
	case *appsv1.Deployment:
		o.Spec.Template = corev1.PodTemplateSpec{}
	case *appsv1.StatefulSet:
		o.Spec.Template = slimTemplate(&o.Spec.Template)
		o.Spec.VolumeClaimTemplates = nil
	case *appsv1.DaemonSet:
		o.Spec.Template = corev1.PodTemplateSpec{}
	case *batchv1.Job:
		o.Spec.Template = slimTemplate(&o.Spec.Template)
	case *batchv1.CronJob:
		o.Spec.JobTemplate.Spec.Template = corev1.PodTemplateSpec{}
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			o.Spec.Template = new(slimTemplate(o.Spec.Template))
		}
	}
}

// slimTemplate keeps only the node's name, with which a pod cannot be moved.
func slimTemplate(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: template.Spec.NodeName}}
}

// slimMark is in the spec.hostname of a pod that has been through Slim. No real pod can have it.
const slimMark = "(slim)"

// SlimRunning is Slim for a pod that may be moved. It keeps what the pod had when it was pending.
func SlimRunning(pod *corev1.Pod) {
	pod.ManagedFields = nil
	pod.Annotations = withoutRecords(pod.Annotations)
	class, claims := pod.Status.QOSClass, pod.Status.ResourceClaimStatuses
	slimStatus(pod)
	pod.Status.QOSClass, pod.Status.ResourceClaimStatuses, pod.Status.Reason = class, claims, slimMark
}

// HasSpec reports whether the pod's spec is whole.
func (pod *Pod) HasSpec() bool { return pod.Object.Spec.Hostname != slimMark }

func slimPod(pod *corev1.Pod) {
	pod.Annotations = withoutRecords(pod.Annotations)
	pod.Finalizers = nil
	spec := &pod.Spec
	*spec = corev1.PodSpec{
		NodeName: spec.NodeName, SchedulerName: spec.SchedulerName, Priority: spec.Priority, Overhead: spec.Overhead,
		Resources:       spec.Resources,
		Hostname:        slimMark,
		SchedulingGroup: spec.SchedulingGroup, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
		InitContainers: slimContainers(spec.InitContainers),
		Containers:     slimContainers(spec.Containers),
		Affinity:       affinityToPods(spec.Affinity),
		Volumes: only(spec.Volumes, func(v corev1.Volume) bool {
			return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil &&
				v.EmptyDir == nil && v.HostPath == nil && v.DownwardAPI == nil
		}),
	}
	slimStatus(pod)
}

func slimStatus(pod *corev1.Pod) {
	status := &pod.Status
	if pod.Spec.Resources == nil {
		// Without pod-level resources these only sum the containers' statuses.
		status.Resources = nil
		status.AllocatedResources = nil
	}
	*status = corev1.PodStatus{
		Phase: status.Phase, StartTime: status.StartTime,
		Resources:             status.Resources,
		AllocatedResources:    status.AllocatedResources,
		InitContainerStatuses: slimStatuses(status.InitContainerStatuses),
		ContainerStatuses:     slimStatuses(status.ContainerStatuses),
		Conditions: only(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady || c.Type == corev1.PodResizePending || c.Type == corev1.DisruptionTarget
		}),
	}
}

func slimContainers(containers []corev1.Container) []corev1.Container {
	slim := slices.Clone(containers)
	for i, c := range containers {
		ports := only(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
		slim[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: ports}
	}
	return slim
}

func slimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	slim := slices.Clone(statuses)
	for i, c := range statuses {
		slim[i] = corev1.ContainerStatus{Name: c.Name, Resources: c.Resources, AllocatedResources: c.AllocatedResources}
	}
	return slim
}

// only returns a new slice of the items to keep.
func only[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func affinityToPods(a *corev1.Affinity) *corev1.Affinity {
	if a == nil || a.PodAffinity == nil && a.PodAntiAffinity == nil {
		return nil
	}
	return &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
}

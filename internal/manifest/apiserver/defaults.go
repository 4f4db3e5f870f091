// Package apiserver does to objects read from manifests what an API server would do
// when they are created: it checks them, fills in defaults and applies admission.
package apiserver

import (
	"cmp"
	"iter"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// SetDefaults fills in what the API server would. It only sets what is absent, so an exported object
// is left as it is. A pod gets what placement depends on, and the rest from Admit.
func SetDefaults(obj inventory.Object) {
	switch o := obj.(type) {
	case *corev1.Pod:
		defaultPod(o)
	case *corev1.Node:
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = o.Status.Capacity.DeepCopy()
		}
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
	case *corev1.LimitRange:
		defaultLimitRange(o)
	case *schedulingv1.PriorityClass:
		OrDefault(&o.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *corev1.PersistentVolume:
		OrDefault(&o.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		o.Spec.PersistentVolumeReclaimPolicy = cmp.Or(o.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.VolumeAvailable)
	case *corev1.PersistentVolumeClaim:
		OrDefault(&o.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.ClaimPending)
	case *storagev1.StorageClass:
		OrDefault(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		OrDefault(&o.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	case *storagev1.CSIDriver:
		OrDefault(&o.Spec.AttachRequired, true)
		OrDefault(&o.Spec.StorageCapacity, false)
	case *resourcev1.ResourceClaim:
		defaultDeviceRequests(o.Spec.Devices.Requests)
	case *resourcev1.ResourceClaimTemplate:
		defaultDeviceRequests(o.Spec.Spec.Devices.Requests)
	default:
		defaultWorkload(obj)
	}
}

// OrDefault sets an optional field that is not set.
func OrDefault[T any](field **T, fallback T) {
	if *field == nil {
		*field = &fallback
	}
}

// fillResources copies the amounts that list lacks.
func fillResources(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, amount := range from {
		if _, set := (*list)[name]; set {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = amount.DeepCopy()
	}
}

// Containers yields the init containers and then the others.
func Containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	OrDefault(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if spec.NodeName != "" {
		pod.Status.Phase = cmp.Or(pod.Status.Phase, corev1.PodRunning) // as its kubelet would report
	}
	pod.Status.Phase = cmp.Or(pod.Status.Phase, corev1.PodPending)
	for c := range Containers(spec) {
		fillResources(&c.Resources.Requests, c.Resources.Limits)
		for i := range c.Ports {
			port := &c.Ports[i]
			port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			if spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
		}
	}
}

func defaultLimitRange(limits *corev1.LimitRange) {
	for i := range limits.Spec.Limits {
		if item := &limits.Spec.Limits[i]; item.Type == corev1.LimitTypeContainer {
			fillResources(&item.Default, item.Max)
			fillResources(&item.DefaultRequest, item.Default)
			fillResources(&item.DefaultRequest, item.Min)
		}
	}
}

func defaultDeviceRequests(requests []resourcev1.DeviceRequest) {
	fill := func(mode *resourcev1.DeviceAllocationMode, count *int64, tolerations []resourcev1.DeviceToleration) {
		if *mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount); *mode == resourcev1.DeviceAllocationModeExactCount {
			*count = cmp.Or(*count, 1)
		}
		for i := range tolerations {
			tolerations[i].Operator = cmp.Or(tolerations[i].Operator, resourcev1.DeviceTolerationOpEqual)
		}
	}
	for _, request := range requests {
		if exact := request.Exactly; exact != nil {
			fill(&exact.AllocationMode, &exact.Count, exact.Tolerations)
		}
		for i := range request.FirstAvailable {
			option := &request.FirstAvailable[i]
			fill(&option.AllocationMode, &option.Count, option.Tolerations)
		}
	}
}

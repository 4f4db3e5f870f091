package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
)

// withResizes returns the pod with its spec as large as the kubelet may have it during an in-place resize:
// the largest of what is wanted, allocated and applied. What is wanted does not count once it is infeasible.
func withResizes(pod *corev1.Pod) *corev1.Pod {
	status := &pod.Status
	if len(status.ContainerStatuses)+len(status.InitContainerStatuses)+len(status.AllocatedResources) == 0 &&
		status.Resources == nil {
		return pod
	}
	r := resize{infeasible: podresource.IsPodResizeInfeasible(pod)}
	resized := *pod
	resized.Spec.Containers = r.containers(pod.Spec.Containers, status.ContainerStatuses)
	resized.Spec.InitContainers = r.containers(pod.Spec.InitContainers, status.InitContainerStatuses)
	if pod.Spec.Resources != nil {
		resized.Spec.Resources = r.podLevel(pod.Spec.Resources, status)
	}
	return &resized
}

// resize is the state of one pod's resize.
type resize struct{ infeasible bool }

func (r resize) containers(containers []corev1.Container, statuses []corev1.ContainerStatus) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		c := &containers[i]
		at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		if at < 0 || statuses[at].Resources == nil {
			continue
		}
		if r.infeasible {
			c.Resources = corev1.ResourceRequirements{}
		}
		applied := statuses[at].Resources
		c.Resources.Requests = largest(c.Resources.Requests, applied.Requests, statuses[at].AllocatedResources)
		c.Resources.Limits = largest(c.Resources.Limits, applied.Limits)
	}
	return containers
}

func (r resize) podLevel(wanted *corev1.ResourceRequirements, status *corev1.PodStatus) *corev1.ResourceRequirements {
	var applied corev1.ResourceRequirements
	if status.Resources != nil {
		applied = *status.Resources
	}
	return &corev1.ResourceRequirements{
		Requests: r.podLevelAmounts(wanted.Requests, largest(applied.Requests, status.AllocatedResources)),
		Limits:   r.podLevelAmounts(wanted.Limits, applied.Limits),
	}
}

// podLevelAmounts has only the resources that the spec names. The status also
// sums the containers' other resources, which are counted container by container.
func (r resize) podLevelAmounts(wanted, held corev1.ResourceList) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for name, quantity := range wanted {
		inStatus, reported := held[name]
		if reported && (r.infeasible || inStatus.Cmp(quantity) > 0) {
			quantity = inStatus
		}
		amounts[name] = quantity
	}
	return amounts
}

// largest returns the most that any list has of each resource. That is nearly always first, which is then not copied.
func largest(first corev1.ResourceList, others ...corev1.ResourceList) corev1.ResourceList {
	result, copied := first, false
	for _, list := range others {
		for name, quantity := range list {
			if known, ok := result[name]; ok && quantity.Cmp(known) <= 0 {
				continue
			}
			if !copied {
				result, copied = corev1.ResourceList{}, true
				maps.Copy(result, first)
			}
			result[name] = quantity
		}
	}
	return result
}

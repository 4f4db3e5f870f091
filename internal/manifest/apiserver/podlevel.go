package apiserver

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
)

// defaultPodLevelResources completes spec.resources, if it names anything, as Kubernetes does from 1.37.
func defaultPodLevelResources(pod *corev1.Pod) {
	if !hasPodLevelResources(pod) {
		return
	}
	defaultHugePageLimits(pod)
	defaultPodLevelRequests(pod)
	defaultPodLevelLimits(pod)
}

// defaultPodLevelResourcesBefore137 completes only the requests, and only of a pod that has a pod-level limit.
func defaultPodLevelResourcesBefore137(pod *corev1.Pod) {
	if !hasPodLevelResources(pod) {
		return
	}
	defaultHugePageLimits(pod)
	if len(pod.Spec.Resources.Limits) > 0 {
		defaultPodLevelRequests(pod)
	}
}

func hasPodLevelResources(pod *corev1.Pod) bool {
	own := pod.Spec.Resources
	return own != nil && len(own.Limits)+len(own.Requests) > 0
}

// defaultHugePageLimits takes the containers' total for huge pages that the pod does not name.
func defaultHugePageLimits(pod *corev1.Pod) {
	own := pod.Spec.Resources
	for name, total := range podresource.AggregateContainerLimits(pod, podresource.PodResourcesOptions{}) {
		_, requested := own.Requests[name]
		if isHugePages(name) && !requested {
			fillResources(&own.Limits, corev1.ResourceList{name: total})
		}
	}
}

// defaultPodLevelRequests takes the containers' total, or else the limit.
// Huge pages are never overcommitted, so their request is always the limit.
func defaultPodLevelRequests(pod *corev1.Pod) {
	own := pod.Spec.Resources
	for name, total := range podresource.AggregateContainerRequests(pod, podresource.PodResourcesOptions{}) {
		if podresource.IsSupportedPodLevelResource(name) && !isHugePages(name) {
			fillResources(&own.Requests, corev1.ResourceList{name: total})
		}
	}
	fillResources(&own.Requests, own.Limits)
}

// defaultPodLevelLimits takes the containers' total if every container has a limit, but no less than the request.
func defaultPodLevelLimits(pod *corev1.Pod) {
	own := pod.Spec.Resources
	totals := podresource.AggregateContainerLimits(pod, podresource.PodResourcesOptions{})
	for name, request := range own.Requests {
		if !podresource.IsSupportedPodLevelResource(name) || !everyContainerLimits(pod, name) {
			continue
		}
		limit := totals[name]
		if request.Cmp(limit) > 0 {
			limit = request
		}
		fillResources(&own.Limits, corev1.ResourceList{name: limit})
	}
}

func everyContainerLimits(pod *corev1.Pod, name corev1.ResourceName) bool {
	for c := range Containers(&pod.Spec) {
		if _, limited := c.Resources.Limits[name]; !limited {
			return false
		}
	}
	return true
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

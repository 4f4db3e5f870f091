package manifest

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// sharedMaps lets pods use one copy of equal maps. A pod has about five resource lists, which
// take half of its memory, and in a cluster of any size most of them are equal to some other.
type sharedMaps struct {
	resources map[string]corev1.ResourceList
	labels    map[string]map[string]string
}

func newSharedMaps() sharedMaps {
	return sharedMaps{resources: map[string]corev1.ResourceList{}, labels: map[string]map[string]string{}}
}

func (s sharedMaps) share(pod *corev1.Pod) {
	shareMap(s.labels, &pod.Labels, func(text string) string { return text })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			s.shareRequirements(&containers[i].Resources)
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			s.shareResources(&statuses[i].AllocatedResources)
			s.shareRequirements(statuses[i].Resources)
		}
	}
	s.shareResources(&pod.Status.AllocatedResources)
	s.shareRequirements(pod.Status.Resources)
}

func (s sharedMaps) shareRequirements(requirements *corev1.ResourceRequirements) {
	if requirements != nil {
		s.shareResources(&requirements.Requests)
		s.shareResources(&requirements.Limits)
	}
}

func (s sharedMaps) shareResources(list *corev1.ResourceList) {
	shareMap(s.resources, list, func(amount resource.Quantity) string { return amount.String() })
}

// shareMap replaces *m with the first equal map that was seen.
func shareMap[M ~map[K]V, K ~string, V any](seen map[string]M, m *M, format func(V) string) {
	if len(*m) == 0 {
		return
	}
	content := make([]byte, 0, 256)
	for _, key := range slices.Sorted(maps.Keys(*m)) {
		for _, text := range []string{string(key), format((*m)[key])} {
			content = strconv.AppendInt(content, int64(len(text)), 10)
			content = append(append(content, ':'), text...)
		}
	}
	if first, ok := seen[string(content)]; ok {
		*m = first
	} else {
		seen[string(content)] = *m
	}
}

package apiserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"
)

// Limit returns a pod as it would be if it were created under these LimitRanges, or why they refuse it. pod is not changed.
func Limit(pod *corev1.Pod, ranges []*corev1.LimitRange) (*corev1.Pod, error) {
	if len(ranges) == 0 {
		return pod, nil
	}
	pod = pod.DeepCopy()
	admit := func() error {
		for _, limits := range ranges {
			applyLimitRange(limits, pod)
		}
		pod.Status.QOSClass = QOSClass(&pod.Spec)
		return checkResources(pod, ranges)
	}
	// Earlier defaults stay if they can, since a webhook may have put its own amounts in their place.
	defaulted := pod.Annotations[limitRangerAnnotation]
	if admit() == nil {
		return pod, nil
	}
	clearDefaults(pod, defaulted)
	return pod, admit()
}

const (
	limitRangerAnnotation = "kubernetes.io/limit-ranger"
	limitRangerPrefix     = "LimitRanger plugin set: "
)

// clearDefaults removes the amounts that an annotation of applyLimitRange names.
func clearDefaults(pod *corev1.Pod, annotation string) {
	for note := range strings.SplitSeq(strings.TrimPrefix(annotation, limitRangerPrefix), "; ") {
		for c := range Containers(&pod.Spec) {
			if !strings.HasSuffix(note, " container "+c.Name) {
				continue
			}
			list := c.Resources.Requests
			names, _, isRequest := strings.Cut(note, " request for ")
			if !isRequest {
				list = c.Resources.Limits
				names, _, _ = strings.Cut(note, " limit for ")
			}
			for name := range strings.SplitSeq(names, ", ") {
				delete(list, corev1.ResourceName(name))
			}
		}
	}
}

// applyLimitRange gives a pod's containers the defaults, and records that in an annotation.
func applyLimitRange(limits *corev1.LimitRange, pod *corev1.Pod) {
	var defaults corev1.ResourceRequirements
	for _, item := range slices.Backward(limits.Spec.Limits) { // the last item wins
		if item.Type == corev1.LimitTypeContainer {
			fillResources(&defaults.Limits, item.Default)
			fillResources(&defaults.Requests, item.DefaultRequest)
		}
	}
	var notes []string
	fill := func(list *corev1.ResourceList, from corev1.ResourceList, what string) {
		var added []string
		for _, name := range sortedNames(from) {
			if _, set := (*list)[name]; !set {
				added = append(added, string(name))
			}
		}
		if len(added) > 0 {
			fillResources(list, from)
			notes = append(notes, strings.Join(added, ", ")+what)
		}
	}
	fillAll := func(containers []corev1.Container, kind string) {
		for i := range containers {
			c := &containers[i]
			fill(&c.Resources.Requests, defaults.Requests, " request for "+kind+c.Name)
			fill(&c.Resources.Limits, defaults.Limits, " limit for "+kind+c.Name)
		}
	}
	fillAll(pod.Spec.Containers, "container ")
	fillAll(pod.Spec.InitContainers, "init container ")
	if len(notes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, limitRangerAnnotation, limitRangerPrefix+strings.Join(notes, "; "))
	}
}

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(list))
}

// checkResources says why a server would refuse the resources of a pod that has its defaults, or returns nil.
func checkResources(pod *corev1.Pod, ranges []*corev1.LimitRange) error {
	for c := range Containers(&pod.Spec) {
		for _, name := range sortedNames(c.Resources.Limits) {
			if request, limit := c.Resources.Requests[name], c.Resources.Limits[name]; request.Cmp(limit) > 0 {
				return fmt.Errorf("container %q requests more %s than its limit of %s", c.Name, name, &limit)
			}
		}
	}
	for _, limits := range ranges {
		for _, item := range limits.Spec.Limits {
			if err := checkItem(pod, item); err != nil {
				return fmt.Errorf("%w of LimitRange %s", err, limits.Name)
			}
		}
	}
	return nil
}

func checkItem(pod *corev1.Pod, item corev1.LimitRangeItem) error {
	switch item.Type {
	case corev1.LimitTypePod:
		options := podresource.PodResourcesOptions{ExcludeOverhead: true}
		total := corev1.ResourceRequirements{
			Requests: podresource.PodRequests(pod, options), Limits: podresource.PodLimits(pod, options),
		}
		return checkBounds("the pod", total, item)
	case corev1.LimitTypeContainer:
		for c := range Containers(&pod.Spec) {
			if err := checkBounds(fmt.Sprintf("container %q", c.Name), c.Resources, item); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkBounds refuses an amount that is absent where a bound needs it, as the server does.
func checkBounds(who string, own corev1.ResourceRequirements, item corev1.LimitRangeItem) error {
	broken := func(bound string, bounds corev1.ResourceList, breaks func(request, limit, bound float64) bool) error {
		for _, name := range sortedNames(bounds) {
			request, limit, amount := own.Requests[name], own.Limits[name], bounds[name]
			if breaks(float64(request.MilliValue()), float64(limit.MilliValue()), float64(amount.MilliValue())) {
				const format = "%s has a %s request of %s and a limit of %s, which breaks the %s %s"
				return fmt.Errorf(format, who, name, &request, &limit, bound, &amount)
			}
		}
		return nil
	}
	return cmp.Or(
		broken("min", item.Min, func(request, limit, least float64) bool {
			return request < least || limit > 0 && limit < least
		}),
		broken("max", item.Max, func(request, limit, most float64) bool { return limit == 0 || max(request, limit) > most }),
		broken("maxLimitRequestRatio", item.MaxLimitRequestRatio, func(request, limit, milliRatio float64) bool {
			return request == 0 || limit == 0 || limit*1000 > milliRatio*request
		}))
}

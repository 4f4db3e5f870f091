package quota

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
)

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

func add(list corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	sum := list[name].DeepCopy()
	sum.Add(amount)
	list[name] = sum
}

func addAll(list, more corev1.ResourceList) {
	for name, amount := range more {
		add(list, name, amount)
	}
}

func raise(list, least corev1.ResourceList) {
	for name, amount := range least {
		if amount.Cmp(list[name]) > 0 {
			list[name] = amount
		}
	}
}

// usage returns what an object uses, under each name that a quota may have for it.
func usage(object metav1.Object) corev1.ResourceList {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return volumeUsage(o)
	case *resourcev1.ResourceClaim:
		return deviceUsage(o)
	}
	return podUsage(object.(*corev1.Pod))
}

func podUsage(pod *corev1.Pod) corev1.ResourceList {
	used := corev1.ResourceList{"count/pods": count(1)}
	if evaluator.Finished(pod) {
		return used
	}
	used[corev1.ResourcePods] = count(1)
	options := podresource.PodResourcesOptions{UseStatusResources: true}
	// Only built-in resources, whose names have no slash, count under their bare names and by their limits.
	for name, amount := range podresource.PodRequests(pod, options) {
		used["requests."+name] = amount
		if !strings.Contains(string(name), "/") {
			used[name] = amount
		}
	}
	for name, amount := range podresource.PodLimits(pod, options) {
		if !strings.Contains(string(name), "/") {
			used["limits."+name] = amount
		}
	}
	return used
}

func volumeUsage(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	size := *claim.Spec.Resources.Requests.Storage()
	class := corev1.ResourceName(volumehelpers.GetPersistentVolumeClaimClass(claim) + ".storageclass.storage.k8s.io/")
	return corev1.ResourceList{
		"count/persistentvolumeclaims":        count(1),
		corev1.ResourcePersistentVolumeClaims: count(1), class + corev1.ResourcePersistentVolumeClaims: count(1),
		corev1.ResourceRequestsStorage: size, class + corev1.ResourceRequestsStorage: size,
	}
}

// deviceUsage is the most that a claim could be given.
func deviceUsage(claim *resourcev1.ResourceClaim) corev1.ResourceList {
	devices := func(class string, mode resourcev1.DeviceAllocationMode, number int64) corev1.ResourceList {
		if mode == resourcev1.DeviceAllocationModeAll {
			number = resourcev1.AllocationResultsMaxSize
		}
		return corev1.ResourceList{corev1.ResourceName(class + corev1.ResourceClaimsPerClass): count(number)}
	}
	used := corev1.ResourceList{"count/resourceclaims.resource.k8s.io": count(1)}
	for _, request := range claim.Spec.Devices.Requests {
		most := corev1.ResourceList{}
		if exactly := request.Exactly; exactly != nil {
			most = devices(exactly.DeviceClassName, exactly.AllocationMode, exactly.Count)
		}
		for _, choice := range request.FirstAvailable {
			raise(most, devices(choice.DeviceClassName, choice.AllocationMode, choice.Count))
		}
		addAll(used, most)
	}
	return used
}

// unspecified names the amounts of CPU and memory that a quota bounds, and that some container leaves open.
func unspecified(pod *corev1.Pod, hard corev1.ResourceList) string {
	if podresource.IsPodLevelResourcesSet(pod) {
		return ""
	}
	var missing []string
	for _, name := range []string{"cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory"} {
		if _, bounded := hard[corev1.ResourceName(name)]; !bounded {
			continue
		}
		bare, isLimit := strings.CutPrefix(strings.TrimPrefix(name, "requests."), "limits.")
		var containers []string
		for c := range apiserver.Containers(&pod.Spec) {
			list := c.Resources.Requests
			if isLimit {
				list = c.Resources.Limits
			}
			if _, set := list[corev1.ResourceName(bare)]; !set {
				containers = append(containers, c.Name)
			}
		}
		if slices.Sort(containers); len(containers) > 0 {
			missing = append(missing, name+" for: "+strings.Join(containers, ","))
		}
	}
	return strings.Join(missing, "; ")
}

func inScope(spec *corev1.ResourceQuotaSpec, object metav1.Object) bool {
	scopes := slices.Clip(cmp.Or(spec.ScopeSelector, &corev1.ScopeSelector{}).MatchExpressions)
	for _, name := range spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matches(scope, object) })
}

func matches(scope corev1.ScopedResourceSelectorRequirement, object metav1.Object) bool {
	if claim, ok := object.(*corev1.PersistentVolumeClaim); ok {
		class := cmp.Or(claim.Spec.VolumeAttributesClassName, new(""))
		return scope.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass && selects(scope, *class)
	}
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return false
	}
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return apiserver.QOSClass(&pod.Spec) == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return apiserver.QOSClass(&pod.Spec) != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(apiserver.PodAffinityTerms(&pod.Spec), func(term corev1.PodAffinityTerm) bool {
			return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		})
	}
	return false
}

// selects applies a scope to the name of an object's class, which is empty if it has none.
func selects(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return class != ""
}

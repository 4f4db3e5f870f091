package controllers

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// previous returns the workload that an entry replaces, if there is one.
func previous(e *inventory.Entry) (w apiserver.Workload, known bool) {
	if e.Replaces == nil {
		return w, false
	}
	w, known = apiserver.AsWorkload(e.Replaces.Object)
	return w, known && w.Template != nil
}

// byRevision divides a workload's pods into those that have its template, and those that have an earlier one.
// It finds no old pods if the input only shows a rollout that the cluster has begun by itself.
func (c *controllers) byRevision(
	e *inventory.Entry, template *corev1.PodTemplateSpec, pods []*corev1.Pod,
) (current, old []*corev1.Pod) {
	before, known := previous(e)
	if known && sameTemplate(before.Template, template) {
		return pods, nil
	}
	upToDate := map[*appsv1.ReplicaSet]bool{}
	isCurrent := func(pod *corev1.Pod) bool {
		set := c.replicaSetOf(pod)
		if set == nil {
			return !known && (e.Exported || madeFrom(pod, template))
		}
		if _, compared := upToDate[set]; !compared {
			upToDate[set] = sameTemplate(&set.Spec.Template, template)
		}
		return upToDate[set]
	}
	for _, pod := range pods {
		switch {
		case !isCurrent(pod):
			old = append(old, pod)
		case !known:
			return pods, nil
		default:
			current = append(current, pod)
		}
	}
	return current, old
}

// replicaSetOf returns the ReplicaSet that controls a pod, if the input has it with its template.
func (c *controllers) replicaSetOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	ref := controllerOf(pod)
	if ref == nil || ref.Kind != "ReplicaSet" {
		return nil
	}
	set := inventory.Lookup[*appsv1.ReplicaSet](c.inventory, pod.Namespace, ref.Name)
	if set == nil || len(set.Spec.Template.Spec.Containers) == 0 {
		return nil
	}
	return set
}

// sameTemplate reports whether applying one template over the other would start no rollout.
func sameTemplate(a, b *corev1.PodTemplateSpec) bool {
	// kubectl apply leaves the mark of kubectl rollout restart in place.
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	if !sameBut(a.Labels, b.Labels, appsv1.DefaultDeploymentUniqueLabelKey, argoHashLabel) ||
		!sameBut(a.Annotations, b.Annotations, restartedAt) {
		return false
	}
	// An export has one such pair for each Deployment, and its templates are equal as they stand.
	encodedA, _ := a.Spec.Marshal() // generated code that cannot fail, with sorted keys
	encodedB, _ := b.Spec.Marshal()
	if bytes.Equal(encodedA, encodedB) {
		return true
	}
	specA, specB := a.Spec.DeepCopy(), b.Spec.DeepCopy()
	apiserver.DefaultPodSpec(specA)
	apiserver.DefaultPodSpec(specB)
	return equality.Semantic.DeepEqual(specA, specB)
}

// sameSpec is sameTemplate for a Job, to whose template the server adds labels.
func sameSpec(a, b *corev1.PodTemplateSpec) bool {
	return sameTemplate(&corev1.PodTemplateSpec{Spec: a.Spec}, &corev1.PodTemplateSpec{Spec: b.Spec})
}

// sameBut reports whether two maps are equal apart from some keys.
func sameBut(a, b map[string]string, ignored ...string) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	for _, key := range ignored {
		delete(a, key)
		delete(b, key)
	}
	return maps.Equal(a, b)
}

// madeFrom guesses whether a pod comes from a template, for an input that has no earlier template. Admission adds
// to a pod, so it asks only that the pod has what the template says of images, resources and placement.
func madeFrom(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	has := equality.Semantic.DeepDerivative
	spec := &template.Spec
	containers := map[string]corev1.Container{}
	for c := range apiserver.Containers(&pod.Spec) {
		containers[c.Name] = *c
	}
	for c := range apiserver.Containers(spec) {
		own := containers[c.Name]
		if own.Image != "" && !strings.HasSuffix(own.Image, c.Image) || !has(c.Resources, own.Resources) {
			return false
		}
	}
	affinity := spec.Affinity.DeepCopy()
	if ref := controllerOf(pod); affinity != nil && ref != nil && ref.Kind == "DaemonSet" {
		affinity.NodeAffinity = nil // the controller replaces it
	}
	return has(spec.NodeSelector, pod.Spec.NodeSelector) && has(affinity, pod.Spec.Affinity) &&
		has(spec.Resources, pod.Spec.Resources) && has(spec.PriorityClassName, pod.Spec.PriorityClassName) &&
		has(spec.TopologySpreadConstraints, pod.Spec.TopologySpreadConstraints)
}

// OnDelete returns a pod with the resources and the placement that it gets once it is deleted. Those are new if
// its StatefulSet waits for just that to update it. What admission may have added, such as a sidecar or a toleration, stays.
// pod is not changed.
func OnDelete(set *appsv1.StatefulSet, pod *corev1.Pod) *corev1.Pod {
	template := &set.Spec.Template
	if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType || len(template.Spec.Containers) == 0 {
		return pod
	}
	revision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if cmp.Or(set.Status.UpdateRevision, revision) == revision && madeFrom(pod, template) {
		return pod
	}
	pod, spec := pod.DeepCopy(), template.Spec.DeepCopy()
	resources := map[string]corev1.ResourceRequirements{}
	for c := range apiserver.Containers(spec) {
		resources[c.Name] = c.Resources
	}
	for c := range apiserver.Containers(&pod.Spec) {
		if own, written := resources[c.Name]; written {
			c.Resources = own
		}
	}
	for _, toleration := range spec.Tolerations {
		apiserver.AddToleration(&pod.Spec, toleration)
	}
	pod.Spec.NodeSelector, pod.Spec.Affinity = spec.NodeSelector, spec.Affinity
	pod.Spec.TopologySpreadConstraints = spec.TopologySpreadConstraints
	apiserver.SetDefaults(pod)
	pod.Status.QOSClass = apiserver.QOSClass(&pod.Spec)
	return pod
}

// active returns the pods that have neither finished nor begun to terminate.
func active(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

// withEntries returns a copy of a map of labels or annotations, with more entries.
func withEntries(own, more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, own)
	maps.Copy(all, more)
	return all
}

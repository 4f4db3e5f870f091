package manifest

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

const serverRefuses = "an API server would refuse this"

// validate catches the slips in a hand-written object that would otherwise
// show only as a puzzling placement. It is not the API server's full
// validation, and it only warns where a placement can still be worked out.
func validate(e *entry, warn *warnings) error {
	switch o := e.object.(type) {
	case *corev1.Node:
		validateNode(e, o, warn)
	case *corev1.Pod:
		validatePodSpec(e, &o.Spec, warn)
	}
	w, isWorkload := asWorkload(e.object)
	if !isWorkload {
		return nil
	}
	if w.template == nil {
		return e.errorf("spec.template is missing")
	}
	if w.size != nil && *w.size < 0 {
		return e.errorf("asks for %d pods; the number cannot be negative", *w.size)
	}
	validatePodSpec(e, &w.template.Spec, warn)
	return nil
}

// workload is what the kinds that make pods have in common.
type workload struct {
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector
	size     *int32 // replicas or parallelism
}

func asWorkload(obj object) (workload, bool) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.ReplicaSet:
		return workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.StatefulSet:
		return workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.DaemonSet:
		return workload{&o.Spec.Template, o.Spec.Selector, nil}, true
	case *corev1.ReplicationController:
		return workload{o.Spec.Template, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Replicas}, true
	case *batchv1.Job:
		return workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Parallelism}, true
	case *batchv1.CronJob:
		return workload{&o.Spec.JobTemplate.Spec.Template, nil, o.Spec.JobTemplate.Spec.Parallelism}, true
	default:
		return workload{}, false
	}
}

func validateNode(e *entry, node *corev1.Node, warn *warnings) {
	if e.exported {
		return
	}
	room := node.Status.Allocatable
	if room == nil {
		room = node.Status.Capacity
	}
	if _, set := room[corev1.ResourcePods]; !set {
		warn.about(e, "status.allocatable.pods is not set, so the node has room for no pod")
	}
	for _, taint := range node.Spec.Taints {
		if !isTaintEffect(taint.Effect) {
			warn.about(e, "unknown taint effect %q; %s", taint.Effect, serverRefuses)
		}
	}
}

func isTaintEffect(effect corev1.TaintEffect) bool {
	return effect == corev1.TaintEffectNoSchedule || effect == corev1.TaintEffectPreferNoSchedule || effect == corev1.TaintEffectNoExecute
}

func validatePodSpec(e *entry, spec *corev1.PodSpec, warn *warnings) {
	if e.exported {
		return
	}
	if len(spec.Containers) == 0 {
		warn.about(e, "the pod has no containers; %s", serverRefuses)
	}
	for c := range containers(spec) {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			if request := c.Resources.Requests[name]; request.Cmp(c.Resources.Limits[name]) > 0 {
				warn.about(e, "container %q requests more %s than its limit; %s", c.Name, name, serverRefuses)
			}
		}
	}
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	for _, toleration := range spec.Tolerations {
		if !slices.Contains(operators, toleration.Operator) {
			warn.about(e, "unknown toleration operator %q; %s", toleration.Operator, serverRefuses)
		}
		if toleration.Effect != "" && !isTaintEffect(toleration.Effect) {
			warn.about(e, "unknown toleration effect %q; %s", toleration.Effect, serverRefuses)
		}
	}
	if err := checkNodeAffinity(spec.Affinity); err != nil {
		warn.about(e, "node affinity: %v; %s", err, serverRefuses)
	}
	for _, term := range podAffinityTerms(spec) {
		if _, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err != nil {
			warn.about(e, "pod affinity: %v; %s", err, serverRefuses)
		}
	}
}

func checkNodeAffinity(affinity *corev1.Affinity) error {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return err
		}
	}
	_, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	return err
}

package apiserver

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

const serverRefuses = "an API server would refuse this"

// Validate catches the slips in a hand-written object that would otherwise
// show only as a puzzling placement. It is not the API server's full
// validation, and it only warns where a placement can still be worked out.
func Validate(e *inventory.Entry, warn *inventory.Warnings) error {
	switch o := e.Object.(type) {
	case *corev1.Node:
		validateNode(e, o, warn)
	case *corev1.Pod:
		validatePodSpec(e, &o.Spec, warn)
	}
	w, isWorkload := AsWorkload(e.Object)
	if !isWorkload {
		return nil
	}
	if w.Template == nil {
		return e.Errorf("spec.template is missing")
	}
	if w.Size != nil && *w.Size < 0 {
		return e.Errorf("asks for %d pods; the number cannot be negative", *w.Size)
	}
	validatePodSpec(e, &w.Template.Spec, warn)
	return nil
}

// Workload is what the kinds that make pods have in common.
type Workload struct {
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	Size     *int32 // replicas or parallelism
}

// AsWorkload is false for a kind that makes no pods.
func AsWorkload(obj inventory.Object) (Workload, bool) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return Workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.ReplicaSet:
		return Workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.StatefulSet:
		return Workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Replicas}, true
	case *appsv1.DaemonSet:
		return Workload{&o.Spec.Template, o.Spec.Selector, nil}, true
	case *corev1.ReplicationController:
		return Workload{o.Spec.Template, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, o.Spec.Replicas}, true
	case *batchv1.Job:
		return Workload{&o.Spec.Template, o.Spec.Selector, o.Spec.Parallelism}, true
	case *batchv1.CronJob:
		return Workload{&o.Spec.JobTemplate.Spec.Template, nil, o.Spec.JobTemplate.Spec.Parallelism}, true
	default:
		return Workload{}, false
	}
}

func validateNode(e *inventory.Entry, node *corev1.Node, warn *inventory.Warnings) {
	if e.Exported {
		return
	}
	room := node.Status.Allocatable
	if room == nil {
		room = node.Status.Capacity
	}
	if _, set := room[corev1.ResourcePods]; !set {
		warn.About(e, "status.allocatable.pods is not set, so the node has room for no pod")
	}
	for _, taint := range node.Spec.Taints {
		if !isTaintEffect(taint.Effect) {
			warn.About(e, "unknown taint effect %q; %s", taint.Effect, serverRefuses)
		}
	}
}

func isTaintEffect(effect corev1.TaintEffect) bool {
	return effect == corev1.TaintEffectNoSchedule || effect == corev1.TaintEffectPreferNoSchedule || effect == corev1.TaintEffectNoExecute
}

func validatePodSpec(e *inventory.Entry, spec *corev1.PodSpec, warn *inventory.Warnings) {
	if e.Exported {
		return
	}
	if len(spec.Containers) == 0 {
		warn.About(e, "the pod has no containers; %s", serverRefuses)
	}
	for c := range Containers(spec) {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			if request := c.Resources.Requests[name]; request.Cmp(c.Resources.Limits[name]) > 0 {
				warn.About(e, "container %q requests more %s than its limit; %s", c.Name, name, serverRefuses)
			}
		}
	}
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	for _, toleration := range spec.Tolerations {
		if !slices.Contains(operators, toleration.Operator) {
			warn.About(e, "unknown toleration operator %q; %s", toleration.Operator, serverRefuses)
		}
		if toleration.Effect != "" && !isTaintEffect(toleration.Effect) {
			warn.About(e, "unknown toleration effect %q; %s", toleration.Effect, serverRefuses)
		}
	}
	if err := checkNodeAffinity(spec.Affinity); err != nil {
		warn.About(e, "node affinity: %v; %s", err, serverRefuses)
	}
	for _, term := range podAffinityTerms(spec) {
		if _, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err != nil {
			warn.About(e, "pod affinity: %v; %s", err, serverRefuses)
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

package apiserver

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// Validate catches the slips in a hand-written object that would otherwise
// show only as a puzzling placement. It is not the API server's full
// validation, and it only warns where a placement can still be worked out.
func Validate(e *inventory.Entry, warn *inventory.Warnings) error {
	switch o := e.Object.(type) {
	case *corev1.Node:
		validateNode(e, o, warn)
	case *corev1.Pod:
		ValidatePodSpec(e, &o.Spec, warn)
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
	ValidatePodSpec(e, &w.Template.Spec, warn)
	return nil
}

// Workload is what the kinds that make pods have in common.
type Workload struct {
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	Size     *int32 // replicas or parallelism
}

// KeepStored keeps what kubectl apply would of the stored object: replicas that are not named,
// the volume of a claim, and the use of a quota.
func KeepStored(e *inventory.Entry) {
	if e.Replaces == nil || !e.Replaces.Exported {
		return
	}
	stored, _ := AsWorkload(e.Replaces.Object)
	switch o := e.Object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, stored.Size)
	case *appsv1.StatefulSet:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, stored.Size)
	case *appsv1.ReplicaSet:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, stored.Size)
	case *corev1.ReplicationController:
		o.Spec.Replicas = cmp.Or(o.Spec.Replicas, stored.Size)
	case *corev1.PersistentVolumeClaim:
		o.Spec.VolumeName = cmp.Or(o.Spec.VolumeName, e.Replaces.Object.(*corev1.PersistentVolumeClaim).Spec.VolumeName)
	case *corev1.ResourceQuota:
		o.Status = e.Replaces.Object.(*corev1.ResourceQuota).Status
	}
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
			warn.Refuse(e, "unknown taint effect %q", taint.Effect)
		}
	}
}

func isTaintEffect(effect corev1.TaintEffect) bool {
	return effect == corev1.TaintEffectNoSchedule || effect == corev1.TaintEffectPreferNoSchedule || effect == corev1.TaintEffectNoExecute
}

// ValidatePodSpec is the part of Validate for a pod or a pod template.
func ValidatePodSpec(e *inventory.Entry, spec *corev1.PodSpec, warn *inventory.Warnings) {
	if e.Exported {
		return
	}
	if len(spec.Containers) == 0 {
		warn.About(e, "the pod has no containers; an API server would refuse this")
	}
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	for _, toleration := range spec.Tolerations {
		if !slices.Contains(operators, toleration.Operator) {
			warn.Refuse(e, "unknown toleration operator %q", toleration.Operator)
		}
		if toleration.Effect != "" && !isTaintEffect(toleration.Effect) {
			warn.Refuse(e, "unknown toleration effect %q", toleration.Effect)
		}
	}
	for _, spread := range spec.TopologySpreadConstraints {
		if action := spread.WhenUnsatisfiable; action != corev1.DoNotSchedule && action != corev1.ScheduleAnyway {
			warn.Refuse(e, "whenUnsatisfiable must be DoNotSchedule or ScheduleAnyway, not %q", action)
		}
	}
	if err := checkNodeAffinity(spec.Affinity); err != nil {
		warn.Refuse(e, "node affinity: %v", err)
	}
	for _, term := range PodAffinityTerms(spec) {
		if _, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err != nil {
			warn.Refuse(e, "pod affinity: %v", err)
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

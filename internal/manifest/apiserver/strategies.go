package apiserver

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// ValidateWorkload refuses a written workload, with its defaults, whose rollout no server would let begin.
func ValidateWorkload(e *inventory.Entry, warn *inventory.Warnings) {
	w, isWorkload := AsWorkload(e.Object)
	if !isWorkload || e.Exported {
		return
	}
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	if w.Selector != nil && (err != nil || !selector.Matches(labels.Set(w.Template.Labels))) {
		warn.Refuse(e, "spec.selector does not match the labels of the template")
	}
	switch o := e.Object.(type) {
	case *appsv1.Deployment:
		strategy := o.Spec.Strategy
		oneOf(e, warn, strategy.Type, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)
		if r := strategy.RollingUpdate; r != nil && strategy.Type == appsv1.RecreateDeploymentStrategyType {
			warn.Refuse(e, "the strategy Recreate takes no rollingUpdate")
		} else if r != nil && isZero(r.MaxSurge) && isZero(r.MaxUnavailable) {
			warn.Refuse(e, "maxSurge and maxUnavailable are both 0")
		} else if r != nil {
			atMostAll(e, warn, r.MaxUnavailable)
		}
	case *appsv1.DaemonSet:
		strategy := o.Spec.UpdateStrategy
		oneOf(e, warn, strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
		r := strategy.RollingUpdate
		if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && isZero(r.MaxSurge) == isZero(r.MaxUnavailable) {
			warn.Refuse(e, "exactly one of maxSurge and maxUnavailable must be 0")
		} else if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			atMostAll(e, warn, r.MaxSurge, r.MaxUnavailable)
		}
	case *appsv1.StatefulSet:
		oneOf(e, warn, o.Spec.UpdateStrategy.Type,
			appsv1.RollingUpdateStatefulSetStrategyType, appsv1.OnDeleteStatefulSetStrategyType)
		onDelete := o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
		if onDelete && o.Spec.UpdateStrategy.RollingUpdate != nil {
			warn.Refuse(e, "the strategy OnDelete takes no rollingUpdate")
		} else if onDelete && keepsDefaultRollingUpdate(e) {
			warn.Refuse(e, "the strategy OnDelete takes no rollingUpdate, and the stored one stays without rollingUpdate: null")
		}
		if e.Replaces != nil && e.Replaces.Exported && !sameIdentity(e.Replaces.Object.(*appsv1.StatefulSet), o) {
			warn.Refuse(e, "serviceName, podManagementPolicy and volumeClaimTemplates cannot be changed")
		}
	}
}

// keepsDefaultRollingUpdate reports whether applying a StatefulSet leaves the rollingUpdate that the server gave it.
// One with other values comes from an earlier manifest, so applying removes it.
func keepsDefaultRollingUpdate(e *inventory.Entry) bool {
	if e.Replaces == nil || !e.Replaces.Exported || e.ClearsRollingUpdate {
		return false
	}
	stored := e.Replaces.Object.(*appsv1.StatefulSet).Spec.UpdateStrategy.RollingUpdate
	return stored != nil && (stored.Partition == nil || *stored.Partition == 0) &&
		(stored.MaxUnavailable == nil || stored.MaxUnavailable.String() == "1")
}

func oneOf[T ~string](e *inventory.Entry, warn *inventory.Warnings, strategy T, known ...T) {
	if !slices.Contains(known, strategy) {
		warn.Refuse(e, "unknown strategy %q", strategy)
	}
}

func atMostAll(e *inventory.Entry, warn *inventory.Warnings, limits ...*intstr.IntOrString) {
	for _, limit := range limits {
		percent, err := intstr.GetScaledValueFromIntOrPercent(limit, 100, false)
		if limit != nil && limit.Type == intstr.String && (err != nil || percent > 100) {
			warn.Refuse(e, "rollingUpdate: %q is not a percentage of at most 100%%", limit)
		}
	}
}

func isZero(limit *intstr.IntOrString) bool {
	return limit == nil || limit.String() == "0" || limit.String() == "0%"
}

// sameIdentity reports whether a StatefulSet keeps what names and stores its pods.
func sameIdentity(stored, set *appsv1.StatefulSet) bool {
	sameClaim := func(a, b corev1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && equality.Semantic.DeepEqual(
			[]any{a.Spec.Resources, a.Spec.AccessModes, a.Spec.StorageClassName},
			[]any{b.Spec.Resources, b.Spec.AccessModes, b.Spec.StorageClassName})
	}
	recorded := len(stored.Spec.Template.Spec.Containers) == 0 // a recording has no templates
	return stored.Spec.ServiceName == set.Spec.ServiceName &&
		cmp.Or(stored.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement) == set.Spec.PodManagementPolicy &&
		(recorded || slices.EqualFunc(stored.Spec.VolumeClaimTemplates, set.Spec.VolumeClaimTemplates, sameClaim))
}

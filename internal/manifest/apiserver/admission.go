package apiserver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// systemPriorities are the priority classes that every cluster has.
var systemPriorities = map[string]int32{
	"system-cluster-critical": 2_000_000_000,
	"system-node-critical":    2_000_001_000,
}

// Server is the API server to stand in for.
type Server struct {
	Version kubeversion.Version
	// Now, unless it is zero, is when pods are created.
	Now time.Time
	// WholeCluster tells that a Namespace, PriorityClass or RuntimeClass which the input lacks does not exist.
	WholeCluster bool
}

// admission makes the changes that the API server makes once, when an object
// is created, and that depend on other objects.
type admission struct {
	Server
	inventory           *inventory.Inventory
	warnings            *inventory.Warnings
	limitRanges         map[string][]*corev1.LimitRange // by namespace
	defaultPriority     *schedulingv1.PriorityClass
	defaultStorageClass *storagev1.StorageClass
}

// Admit applies admission to every object that no server has stored.
func Admit(inv *inventory.Inventory, server Server, warn *inventory.Warnings) {
	admission := newAdmission(inv, warn)
	admission.Server = server
	for _, e := range inv.Entries {
		admission.checkNamespace(e)
	}
	for _, e := range inv.All() {
		admission.admit(e)
	}
}

func newAdmission(inv *inventory.Inventory, warn *inventory.Warnings) *admission {
	a := &admission{inventory: inv, warnings: warn, limitRanges: map[string][]*corev1.LimitRange{}}
	for _, limits := range inventory.ObjectsOf[*corev1.LimitRange](inv) {
		a.limitRanges[limits.Namespace] = append(a.limitRanges[limits.Namespace], limits)
	}
	// Of several defaults, the lowest priority and the newest storage class win.
	for _, class := range inventory.ObjectsOf[*schedulingv1.PriorityClass](inv) {
		if class.GlobalDefault && (a.defaultPriority == nil || class.Value < a.defaultPriority.Value) {
			a.defaultPriority = class
		}
	}
	for _, class := range inventory.ObjectsOf[*storagev1.StorageClass](inv) {
		if isDefaultClass(class) && (a.defaultStorageClass == nil || newer(class, a.defaultStorageClass)) {
			a.defaultStorageClass = class
		}
	}
	return a
}

func isDefaultClass(class *storagev1.StorageClass) bool {
	return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

// newer breaks ties by name. A class with no timestamp is about to be created.
func newer(a, b *storagev1.StorageClass) bool {
	if a.CreationTimestamp.IsZero() != b.CreationTimestamp.IsZero() {
		return a.CreationTimestamp.IsZero()
	}
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name)) < 0
}

func (a *admission) checkNamespace(e *inventory.Entry) {
	if !a.WholeCluster || e.Live {
		return
	}
	name := e.Object.GetNamespace()
	if namespace := a.inventory.ByKey[inventory.Key{Kind: "Namespace", Name: name}]; namespace != nil && namespace.Assumed {
		a.warnings.Refuse(e, "Namespace %q does not exist", name)
	}
}

func (a *admission) admit(e *inventory.Entry) {
	if e.Exported {
		return
	}
	switch o := e.Object.(type) {
	case *corev1.Pod:
		DefaultPodSpec(&o.Spec)
		OrDefault(&o.Spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
		a.defaultResources(o)
		// A pod that is written with a node stands for one that runs, and may be older than the LimitRanges.
		if err := checkResources(o, a.limitRanges[o.Namespace]); err != nil && o.Spec.NodeName == "" {
			a.warnings.Refuse(e, "%v", err)
			e.Refused = true
		}
		applyServiceAccount(&o.Spec)
		a.applyPriority(e, &o.Spec)
		addDefaultTolerations(&o.Spec)
		a.applyRuntimeClass(e, &o.Spec)
		mergeLabelKeys(o)
		prepareForCreation(o, a.Now)
	case *corev1.PersistentVolumeClaim:
		if a.defaultStorageClass != nil && !metav1.HasAnnotation(o.ObjectMeta, corev1.BetaStorageClassAnnotation) {
			OrDefault(&o.Spec.StorageClassName, a.defaultStorageClass.Name)
		}
	}
}

// defaultResources applies LimitRanges and completes pod-level resources, in the order of the release.
func (a *admission) defaultResources(pod *corev1.Pod) {
	if a.Version.AtLeast(37) {
		a.applyLimitRanges(pod)
		defaultPodLevelResources(pod)
		return
	}
	defaultPodLevelResourcesBefore137(pod)
	a.applyLimitRanges(pod)
}

func (a *admission) applyLimitRanges(pod *corev1.Pod) {
	for _, limits := range a.limitRanges[pod.Namespace] {
		applyLimitRange(limits, pod)
	}
}

// applyPriority keeps a priority that is already set, so that an export which
// was stripped of its metadata needs no classes.
func (a *admission) applyPriority(e *inventory.Entry, spec *corev1.PodSpec) {
	if spec.PriorityClassName == "" && spec.Priority == nil && a.defaultPriority != nil {
		spec.PriorityClassName = a.defaultPriority.Name
	}
	name := spec.PriorityClassName
	if class := inventory.Lookup[*schedulingv1.PriorityClass](a.inventory, "", name); class != nil {
		OrDefault(&spec.Priority, class.Value)
		OrDefault(&spec.PreemptionPolicy, *class.PreemptionPolicy)
	}
	priority, isSystem := systemPriorities[name]
	if spec.Priority == nil && name != "" && !isSystem {
		a.lacksClass(e, "PriorityClass", name, "the priority is taken as 0")
	}
	OrDefault(&spec.Priority, priority)
	OrDefault(&spec.PreemptionPolicy, corev1.PreemptLowerPriority)
}

func (a *admission) lacksClass(e *inventory.Entry, kind, name, outcome string) {
	if a.WholeCluster {
		a.warnings.Refuse(e, "%s %q does not exist", kind, name)
	} else {
		a.warnings.About(e, "%s %q is not in the input, so %s", kind, name, outcome)
	}
}

func addDefaultTolerations(spec *corev1.PodSpec) {
	const seconds = 300
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(spec.Tolerations, covers) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(seconds)),
			})
		}
	}
}

// AddToleration replaces the toleration for the same taint, or appends.
func AddToleration(spec *corev1.PodSpec, toleration corev1.Toleration) {
	for i := range spec.Tolerations {
		if spec.Tolerations[i].MatchToleration(&toleration) {
			spec.Tolerations[i] = toleration
			return
		}
	}
	spec.Tolerations = append(spec.Tolerations, toleration)
}

func (a *admission) applyRuntimeClass(e *inventory.Entry, spec *corev1.PodSpec) {
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return
	}
	class := inventory.Lookup[*nodev1.RuntimeClass](a.inventory, "", *spec.RuntimeClassName)
	if class == nil {
		a.lacksClass(e, "RuntimeClass", *spec.RuntimeClassName, "its overhead and node selector are not applied")
		return
	}
	if class.Overhead != nil {
		fillResources(&spec.Overhead, class.Overhead.PodFixed)
	}
	if class.Scheduling == nil {
		return
	}
	for _, toleration := range class.Scheduling.Tolerations {
		AddToleration(spec, *toleration.DeepCopy())
	}
	for _, label := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		want := class.Scheduling.NodeSelector[label]
		if own, set := spec.NodeSelector[label]; set && own != want {
			a.warnings.Refuse(e, "nodeSelector %s=%s conflicts with RuntimeClass %q, whose value is used", label, own, class.Name)
		}
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[label] = want
	}
}

// mergeLabelKeys writes the pod's values for matchLabelKeys and
// mismatchLabelKeys into the selectors beside them.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, labels []string) {
		for _, label := range labels {
			own, set := pod.Labels[label]
			if !set || selector == nil {
				continue
			}
			merged := slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
				return r.Key == label && r.Operator == operator && slices.Equal(r.Values, []string{own})
			})
			if !merged {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: label, Operator: operator, Values: []string{own}})
			}
		}
	}
	for _, term := range PodAffinityTerms(&pod.Spec) {
		merge(term.LabelSelector, metav1.LabelSelectorOpIn, term.MatchLabelKeys)
		merge(term.LabelSelector, metav1.LabelSelectorOpNotIn, term.MismatchLabelKeys)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		merge(constraint.LabelSelector, metav1.LabelSelectorOpIn, constraint.MatchLabelKeys)
	}
}

// PodAffinityTerms returns every affinity and anti-affinity term. The copies
// point to the pod's own selectors.
func PodAffinityTerms(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	add := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		terms = append(terms, required...)
		for _, weighted := range preferred {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	if a := spec.Affinity.PodAffinity; a != nil {
		add(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := spec.Affinity.PodAntiAffinity; a != nil {
		add(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

package controllers

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// expandReplicas gives owner count identical pods. Errors name cause, the
// object that the user wrote.
func (c *controllers) expandReplicas(cause, owner *inventory.Entry, template *corev1.PodTemplateSpec, count int) error {
	if err := c.reserve(cause, count, count*template.Size()); err != nil {
		return err
	}
	for range count {
		c.inventory.Create(owner, newPod(owner.Object, template))
	}
	return nil
}

// deployment is a Deployment or an Argo Rollout: a workload that has a ReplicaSet for each revision.
type deployment struct {
	replicas                 int32
	selector                 *metav1.LabelSelector
	template                 *corev1.PodTemplateSpec
	paused                   bool
	hashLabel                string
	maxSurge, maxUnavailable *intstr.IntOrString
}

func deploymentOf(o *appsv1.Deployment) deployment {
	d := deployment{
		replicas: *o.Spec.Replicas, selector: o.Spec.Selector, template: &o.Spec.Template, paused: o.Spec.Paused,
		hashLabel: appsv1.DefaultDeploymentUniqueLabelKey,
	}
	if rolling := o.Spec.Strategy.RollingUpdate; o.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		d.maxSurge, d.maxUnavailable = rolling.MaxSurge, rolling.MaxUnavailable
	} else {
		d.maxUnavailable = new(intstr.FromString("100%")) // Recreate
	}
	return d
}

func (c *controllers) expandDeployment(e *inventory.Entry, d deployment) error {
	if d.replicas == 0 || d.paused {
		return nil
	}
	set := c.createReplicaSet(e, d)
	return c.expandReplicas(e, set, &set.Object.(*appsv1.ReplicaSet).Spec.Template, int(d.replicas))
}

func (c *controllers) createReplicaSet(e *inventory.Entry, d deployment) *inventory.Entry {
	owner, template := e.Object, d.template.DeepCopy()
	hash := templateHash(template)
	for inventory.Lookup[*appsv1.ReplicaSet](c.inventory, owner.GetNamespace(), owner.GetName()+"-"+hash) != nil {
		hash = inventory.ShortHash(hash, len(hash))
	}
	metav1.SetMetaDataLabel(&template.ObjectMeta, d.hashLabel, hash)
	selector := cmp.Or(d.selector.DeepCopy(), &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)})
	set := &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(owner, metav1.ObjectMeta{Labels: maps.Clone(template.Labels), Annotations: maps.Clone(owner.GetAnnotations())}),
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(d.replicas),
			Selector: metav1.AddLabelToSelector(selector, d.hashLabel, hash),
			Template: *template,
		},
	}
	set.Name = owner.GetName() + "-" + hash
	return c.inventory.Create(e, set)
}

// expandStatefulSet creates every replica at once: the state that an ordered
// start reaches if each pod becomes ready.
func (c *controllers) expandStatefulSet(e *inventory.Entry, set *appsv1.StatefulSet) error {
	count := int(*set.Spec.Replicas)
	if err := c.reserve(e, count, count*set.Spec.Size()); err != nil {
		return err
	}
	var previous *corev1.Pod
	for i := range count {
		if name := statefulPodName(set, i); c.podNamed(set.Namespace, name) != nil {
			c.warnings.About(e, "cannot create pod %s, because another pod has that name", name)
			continue
		}
		pod := c.statefulPod(e, set, i)
		c.inventory.Create(e, pod).After = previous
		if set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement {
			previous = pod
		}
	}
	return nil
}

// ordinal returns that of a StatefulSet's ith pod.
func ordinal(set *appsv1.StatefulSet, i int) string {
	if set.Spec.Ordinals != nil {
		i += int(set.Spec.Ordinals.Start)
	}
	return strconv.Itoa(i)
}

func statefulPodName(set *appsv1.StatefulSet, i int) string { return set.Name + "-" + ordinal(set, i) }

// WantsPod reports whether a name is that of one of a StatefulSet's replicas.
func WantsPod(set *appsv1.StatefulSet, name string) bool {
	number, err := strconv.Atoi(strings.TrimPrefix(name, set.Name+"-"))
	if set.Spec.Ordinals != nil {
		number -= int(set.Spec.Ordinals.Start)
	}
	return err == nil && number >= 0 && number < int(*cmp.Or(set.Spec.Replicas, new(int32(1))))
}

// statefulPod returns a StatefulSet's ith pod, and creates the claims that it lacks.
func (c *controllers) statefulPod(e *inventory.Entry, set *appsv1.StatefulSet, i int) *corev1.Pod {
	pod := newPod(set, &set.Spec.Template)
	pod.Name = statefulPodName(set, i)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetPodNameLabel, pod.Name)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.PodIndexLabel, ordinal(set, i))
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, set.Name+"-"+templateHash(&set.Spec.Template))
	c.attachSetClaims(e, set, pod)
	return pod
}

func (c *controllers) expandDaemonSet(e *inventory.Entry, set *appsv1.DaemonSet) error {
	pods, err := c.daemonPods(e, set)
	for _, pod := range pods {
		c.inventory.Create(e, pod)
	}
	return err
}

// daemonPods returns a pod for each node that should have one.
func (c *controllers) daemonPods(e *inventory.Entry, set *appsv1.DaemonSet) ([]*corev1.Pod, error) {
	template := set.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, templateHash(template))
	template.Labels["pod-template-generation"] = "1"
	addDaemonTolerations(&template.Spec)
	nodes := daemonNodes(&template.Spec, c.nodes)
	if err := c.reserve(e, len(nodes), len(nodes)*template.Size()); err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, len(nodes))
	for i, node := range nodes {
		pods[i] = newPod(set, template)
		pinToNode(&pods[i].Spec, node.Name)
	}
	return pods, nil
}

func addDaemonTolerations(spec *corev1.PodSpec) {
	tolerate := func(effect corev1.TaintEffect, taints ...string) {
		for _, taint := range taints {
			apiserver.AddToleration(spec, corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
}

// daemonNodes returns the nodes for which the DaemonSet controller creates a
// pod. Whether the pod may run there is still for the policies to say.
func daemonNodes(spec *corev1.PodSpec, nodes []*corev1.Node) []*corev1.Node {
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	repels := func(taint *corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		selected, _ := affinity.Match(node) // a broken term matches nothing, and validate has warned of it
		const compareNumbers = true         // the operators Gt and Lt
		_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(
			klog.Logger{}, node.Spec.Taints, spec.Tolerations, repels, compareNumbers)
		return !selected || repelled || (spec.NodeName != "" && spec.NodeName != node.Name)
	})
}

// pinToNode replaces the required node affinity, which the node has met.
func pinToNode(spec *corev1.PodSpec, node string) {
	apiserver.OrDefault(&spec.Affinity, corev1.Affinity{})
	apiserver.OrDefault(&spec.Affinity.NodeAffinity, corev1.NodeAffinity{})
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}},
	}
}

// DaemonNode returns the node that a DaemonSet made a pod for, or else "".
func DaemonNode(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "DaemonSet" || pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return ""
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return ""
	}
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

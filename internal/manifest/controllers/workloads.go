package controllers

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func (c *controllers) expandDeployment(e *inventory.Entry, deployment *appsv1.Deployment) error {
	spec := deployment.Spec.DeepCopy()
	if *spec.Replicas == 0 {
		return nil
	}
	hash := templateHash(&spec.Template)
	for c.inventory.ByKey[inventory.Key{Kind: "ReplicaSet", Namespace: deployment.Namespace, Name: deployment.Name + "-" + hash}] != nil {
		hash = inventory.ShortHash(hash, len(hash))
	}
	metav1.SetMetaDataLabel(&spec.Template.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	apiserver.OrDefault(&spec.Selector, metav1.LabelSelector{MatchLabels: spec.Template.DeepCopy().Labels})
	set := &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(deployment, metav1.ObjectMeta{Labels: spec.Template.DeepCopy().Labels, Annotations: deployment.DeepCopy().Annotations}),
		Spec: appsv1.ReplicaSetSpec{
			Replicas: spec.Replicas,
			Selector: metav1.AddLabelToSelector(spec.Selector, appsv1.DefaultDeploymentUniqueLabelKey, hash),
			Template: spec.Template,
		},
	}
	set.Name = deployment.Name + "-" + hash
	return c.expandReplicas(e, c.inventory.Create(e, set), &set.Spec.Template, int(*spec.Replicas))
}

// expandStatefulSet creates every replica at once: the state that an ordered
// start reaches if each pod becomes ready.
func (c *controllers) expandStatefulSet(e *inventory.Entry, set *appsv1.StatefulSet) error {
	count, first := int(*set.Spec.Replicas), 0
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	if err := c.reserve(e, count, count*set.Spec.Size()); err != nil {
		return err
	}
	revision := set.Name + "-" + templateHash(&set.Spec.Template)
	for ordinal := first; ordinal < first+count; ordinal++ {
		pod := newPod(set, &set.Spec.Template)
		pod.Name = set.Name + "-" + strconv.Itoa(ordinal)
		if inventory.Lookup[*corev1.Pod](c.inventory, pod.Namespace, pod.Name) != nil {
			c.warnings.About(e, "cannot create pod %s, because another pod has that name", pod.Name)
			continue
		}
		pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetPodNameLabel, pod.Name)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.PodIndexLabel, strconv.Itoa(ordinal))
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, revision)
		c.attachSetClaims(e, set, pod)
		c.inventory.Create(e, pod)
	}
	return nil
}

func (c *controllers) expandDaemonSet(e *inventory.Entry, set *appsv1.DaemonSet) error {
	template := set.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, templateHash(template))
	addDaemonTolerations(&template.Spec)
	nodes := daemonNodes(&template.Spec, c.nodes)
	if err := c.reserve(e, len(nodes), len(nodes)*template.Size()); err != nil {
		return err
	}
	for _, node := range nodes {
		pod := newPod(set, template)
		pinToNode(&pod.Spec, node.Name)
		c.inventory.Create(e, pod)
	}
	return nil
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

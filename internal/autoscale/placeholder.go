package autoscale

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	// RequestLabel is on each placeholder. Its value is the name of the scheduler that made it.
	RequestLabel = "policy-scheduler/node-request"
	// PlaceholderScheduler is the schedulerName of placeholders. Nothing serves it, so they never run.
	PlaceholderScheduler = "policy-scheduler-node-request"
	// ExistingLabel keeps placeholders off a node in Karpenter's eyes, since it allows no affinity to host names.
	ExistingLabel = "policy-scheduler/existing"

	exampleAnnotation = "policy-scheduler/example-node"
)

// IsPlaceholder reports whether a pod only asks for a node, on behalf of any scheduler.
func IsPlaceholder(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == PlaceholderScheduler }

// sizeOf returns what the placeholder for a request asks for. alone tells that no other is for the same pool.
func sizeOf(request *evaluator.NodeRequest, alone bool) corev1.ResourceList {
	e := request.Example
	size, largest := evaluator.SumRequests(request.Pods...), corev1.ResourceList{}
	for _, pod := range request.Pods {
		for name, amount := range evaluator.SumRequests(pod) {
			if amount.Cmp(largest[name]) > 0 {
				largest[name] = amount
			}
		}
	}
	if e.Bounded && !request.Together {
		return largest
	}
	room := e.Room()
	maps.DeleteFunc(size, func(name corev1.ResourceName, amount resource.Quantity) bool {
		_, offered := room[name]
		return amount.IsZero() || !offered && !e.AnySize
	})
	if e.AnySize {
		return size
	}
	// The selector settles the node's size. But the autoscaler's own example may have more daemons or less room, and
	// it buys nothing for a pod that does not fit that. So the placeholder asks for only a little over half the node,
	// which is still too much for two to share one.
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		most := resource.NewQuantity(new(room[name]).Value()/5*3, resource.BinarySI)
		if name == corev1.ResourceCPU {
			most = resource.NewMilliQuantity(room.Cpu().MilliValue()/5*3, resource.DecimalSI)
		}
		if most.Cmp(largest[name]) < 0 {
			most = new(largest[name])
		}
		if most.Cmp(size[name]) < 0 || name == corev1.ResourceCPU && !alone {
			size[name] = *most
		}
	}
	return size
}

// placeholder returns a pod, with no name yet, that asks for a node. Of the waiting pods it has only their size,
// their priority and what they require of a node. shunned are the existing nodes that it would fit on.
func (e *env) placeholder(request *evaluator.NodeRequest, size corev1.ResourceList,
	shunned []*corev1.Node) *corev1.Pod {
	own := map[string]string{RequestLabel: e.Name}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: e.Namespace, Labels: own,
			Annotations: map[string]string{exampleAnnotation: request.Example.Name},
		},
		Spec: corev1.PodSpec{
			SchedulerName: PlaceholderScheduler, NodeSelector: request.Selector,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{Requests: size, Limits: size},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message:            "This pod never runs. It asks the autoscaler for a node of pool " + request.Example.Pool + ".",
			LastTransitionTime: metav1.NewTime(e.host.Now()),
		}}},
	}
	if e.Owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*e.Owner}
	}
	for _, taint := range request.Example.Node.Spec.Taints {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
	}

	if e.Kind == ClusterAutoscaler {
		pod.Spec.PriorityClassName = priorityClassOf(request.Pods)
	}

	switch {
	case e.Kind == Karpenter:
		isNew := corev1.NodeSelectorRequirement{Key: ExistingLabel, Operator: corev1.NodeSelectorOpDoesNotExist}
		pod.Spec.Affinity = requiring(append(requirements{isNew}, request.Example.Requires...)...)
		// Karpenter would otherwise buy one node that is large enough for several.
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: own}},
			},
		}
	case len(shunned) > 0:
		// Cluster Autoscaler's examples have all labels of a real node, but for the host name.
		hosts := make([]string, len(shunned))
		for i, node := range shunned {
			hosts[i] = cmp.Or(node.Labels[corev1.LabelHostname], node.Name)
		}
		slices.SortFunc(hosts, strings.Compare)
		pod.Spec.Affinity = requiring(corev1.NodeSelectorRequirement{
			Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: hosts,
		})
	}
	return pod
}

// priorityClassOf returns the class of one of some pods. Without it a placeholder would get the cluster's default,
// which may be too low for Cluster Autoscaler. The system's classes are often confined to kube-system.
func priorityClassOf(pods []*corev1.Pod) string {
	for _, pod := range pods {
		if class := pod.Spec.PriorityClassName; class != "" && !strings.HasPrefix(class, "system-") {
			return class
		}
	}
	return ""
}

func requiring(all ...corev1.NodeSelectorRequirement) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: all}},
		},
	}}
}

// shunnedHosts returns the host names that a placeholder keeps off, sorted.
func shunnedHosts(pod *corev1.Pod) []string {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, r := range term.MatchExpressions {
			if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpNotIn {
				return r.Values
			}
		}
	}
	return nil
}

// Package standin decides as Cluster Autoscaler 1.34 and Karpenter 1.8 do, and is as blind to policies.
// It knows requests, node affinity, taints, and anti-affinity between the pods of a node.
package standin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Autoscaler is Cluster Autoscaler, unless it says otherwise.
type Autoscaler struct {
	Karpenter bool
	// Pools has a node of each, as it is once ready. The first that suits a pod is taken.
	Pools []*corev1.Node
}

// Cluster is what an Autoscaler sees.
type Cluster struct {
	// Nodes are ready. A node that was bought and is not counts as a copy of its pool's, whatever it is like so far.
	Nodes []*corev1.Node
	// Coming has the index of the pool of each such node.
	Coming []int
	Pods   []*corev1.Pod
}

// room is a node with its pods.
type room struct {
	node *corev1.Node
	pods []*corev1.Pod
}

func (a *Autoscaler) survey(c Cluster) (rooms []*room, waiting []*corev1.Pod) {
	on := map[string][]*corev1.Pod{}
	for _, pod := range c.Pods {
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.Spec.NodeName != "":
			on[pod.Spec.NodeName] = append(on[pod.Spec.NodeName], pod)
		case pod.Status.NominatedNodeName != "":
			if !a.Karpenter { // which takes the room to be free
				on[pod.Status.NominatedNodeName] = append(on[pod.Status.NominatedNodeName], pod)
			}
		case a.actsOn(pod):
			waiting = append(waiting, pod)
		}
	}
	for _, node := range c.Nodes {
		rooms = append(rooms, &room{node, on[node.Name]})
	}
	return rooms, waiting
}

func (a *Autoscaler) actsOn(pod *corev1.Pod) bool {
	if affinity := pod.Spec.Affinity; a.Karpenter && affinity != nil && affinity.NodeAffinity != nil &&
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if r.Key == corev1.LabelHostname {
					return false
				}
			}
		}
	}
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

// ScaleUp returns the index of a pool for each node to buy. It buys only for pods that fit no other node.
func (a *Autoscaler) ScaleUp(c Cluster) (pools []int) {
	rooms, waiting := a.survey(c)
	for _, pool := range c.Coming {
		rooms = append(rooms, &room{node: a.Pools[pool]})
	}
	for _, pod := range waiting {
		if slices.ContainsFunc(rooms, func(r *room) bool { return r.take(pod) }) {
			continue
		}
		for i, node := range a.Pools {
			if added := (&room{node: node}); added.take(pod) {
				pools, rooms = append(pools, i), append(rooms, added)
				break
			}
		}
	}
	return pools
}

// Unneeded names the nodes that have no mark against scale-down and no pod, even if the waiting pods were placed.
func (a *Autoscaler) Unneeded(c Cluster) (nodes []string) {
	rooms, waiting := a.survey(c)
	for _, pod := range waiting {
		_ = slices.ContainsFunc(rooms, func(r *room) bool { return r.take(pod) })
	}
	for _, r := range rooms {
		if len(r.pods) == 0 && !a.isMarked(r.node) {
			nodes = append(nodes, r.node.Name)
		}
	}
	return nodes
}

// Drained names the nodes with pods that are emptied next. Cluster Autoscaler takes one whose pods fit on the others.
// Karpenter takes as many as it can, and may buy a node of the first pool, which is the cheapest, in their place.
func (a *Autoscaler) Drained(c Cluster) (nodes []string) {
	rooms, _ := a.survey(c)
	for _, r := range rooms {
		more := append(slices.Clip(nodes), r.node.Name)
		if len(r.pods) > 0 && !a.isMarked(r.node) && (a.Karpenter || len(nodes) == 0) && a.canDrain(c, more) {
			nodes = more
		}
	}
	return nodes
}

func (a *Autoscaler) canDrain(c Cluster, nodes []string) bool {
	rooms, _ := a.survey(c)
	var pods []*corev1.Pod
	rooms = slices.DeleteFunc(rooms, func(r *room) bool {
		drained := slices.Contains(nodes, r.node.Name)
		if drained {
			pods = append(pods, r.pods...)
		}
		return drained
	})
	if a.Karpenter {
		rooms = append(rooms, &room{node: a.Pools[0]})
	}
	for _, pod := range pods {
		if !slices.ContainsFunc(rooms, func(r *room) bool { return r.take(pod) }) {
			return false
		}
	}
	return true
}

func (a *Autoscaler) isMarked(node *corev1.Node) bool {
	if a.Karpenter {
		return node.Annotations["karpenter.sh/do-not-disrupt"] == "true"
	}
	return node.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true"
}

// take counts a pod on the node, if the default rules let it go there.
func (r *room) take(pod *corev1.Pod) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(r.node)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), r.node.Spec.Taints,
		pod.Spec.Tolerations, repels, false)
	if !matches || repelled || r.node.Spec.Unschedulable ||
		slices.ContainsFunc(r.pods, func(other *corev1.Pod) bool { return shuns(pod, other) || shuns(other, pod) }) {
		return false
	}
	for name, sum := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		for _, other := range r.pods {
			sum.Add(resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{})[name])
		}
		if sum.Cmp(r.node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	r.pods = append(r.pods, pod)
	return true
}

// shuns reports whether a pod refuses to share a node with another.
func shuns(pod, other *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil || pod.Namespace != other.Namespace {
		return false
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(other.Labels))
	})
}

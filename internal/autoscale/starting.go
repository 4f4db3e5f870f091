package autoscale

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// labelTime is how long daemons may take to label a new node. After that, a label that it lacks is another node's own.
const labelTime = 5 * time.Minute

// isStarting reports whether a new node still has a taint of its start, or lacks labels or devices that its kind has.
func (c *Catalog) isStarting(node *corev1.Node, now time.Time) bool {
	if !isYoung(node, now) || isLeaving(node) {
		return false
	}
	ofStart := func(taint corev1.Taint) bool { return isOfStart(taint) || c.isStartupTaint(node, taint) }
	if slices.ContainsFunc(node.Spec.Taints, ofStart) || isUninitialized(node) {
		return true
	}
	model := c.modelOf(node)
	if model == nil {
		return false
	}
	unlabelled := now.Sub(node.CreationTimestamp.Time) < labelTime &&
		len(labels.Merge(model.Node.Labels, node.Labels)) > len(node.Labels)
	return unlabelled || offers(node) < offers(model.Node) || len(c.missingSlices(node, model)) > 0
}

// starting returns the nodes that are not ready yet, as they will be, with the ResourceSlices that they will get.
func (c *Catalog) starting(state *evaluator.Cluster, now time.Time) (objects []runtime.Object) {
	for _, slot := range state.Live() {
		node := state.Object(slot)
		if !c.isStarting(node, now) {
			continue
		}
		ready := node.DeepCopy()
		ready.Spec.Taints = slices.DeleteFunc(ready.Spec.Taints, func(taint corev1.Taint) bool {
			return isPassing(taint) || c.isStartupTaint(node, taint)
		})
		ready.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		objects = append(objects, ready)
		model := c.modelOf(node)
		if model == nil {
			continue
		}
		// Daemons add labels, resources and devices.
		ready.Labels = labels.Merge(model.Node.Labels, node.Labels)
		ready.Status.Allocatable = model.Node.Status.Allocatable.DeepCopy()
		for name, amount := range node.Status.Allocatable {
			if !amount.IsZero() && ready.Status.Allocatable != nil {
				ready.Status.Allocatable[name] = amount
			}
		}
		objects = append(objects, c.missingSlices(node, model)...)
	}
	return objects
}

// modelOf returns the example that says what a node will have, or nil.
func (c *Catalog) modelOf(node *corev1.Node) *evaluator.ExampleNode {
	if seen := c.seen[c.nameOf(node)]; seen != nil {
		return c.seenExample(seen)
	}
	for _, e := range c.given {
		if matches(e.Selector, node) {
			return e
		}
	}
	return nil
}

// missingSlices returns the ResourceSlices that a node would have if it were like its model, from the drivers that
// have published none for it yet.
func (c *Catalog) missingSlices(node *corev1.Node, model *evaluator.ExampleNode) []runtime.Object {
	published := map[string]bool{}
	for _, object := range c.attached[node.Name] {
		if slice, isSlice := object.(*resourcev1.ResourceSlice); isSlice {
			published[slice.Spec.Driver] = true
		}
	}
	bare := evaluator.ExampleNode{Node: model.Node, Attached: model.Attached}
	return slices.DeleteFunc(bare.Objects(node.Name), func(object runtime.Object) bool {
		slice, isSlice := object.(*resourcev1.ResourceSlice)
		return !isSlice || published[slice.Spec.Driver]
	})
}

// isStartupTaint reports whether a node's NodePool says that a daemon will remove a taint.
func (c *Catalog) isStartupTaint(node *corev1.Node, taint corev1.Taint) bool {
	pool := c.nodePoolOf(node)
	return pool != nil && slices.ContainsFunc(pool.Spec.Template.Spec.StartupTaints, func(t corev1.Taint) bool {
		return t.MatchTaint(&taint)
	})
}

// isUninitialized reports whether Karpenter still waits for a node to be ready and to have what it was bought for.
func isUninitialized(node *corev1.Node) bool {
	return node.Labels["karpenter.sh/registered"] == "true" && node.Labels["karpenter.sh/initialized"] != "true"
}

// offers counts the resources of which a node has some.
func offers(node *corev1.Node) (resources int) {
	for _, amount := range node.Status.Allocatable {
		if !amount.IsZero() {
			resources++
		}
	}
	return resources
}

func isYoung(node *corev1.Node, now time.Time) bool {
	return now.Sub(node.CreationTimestamp.Time).Abs() < startTime
}

func isLeaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, isOfRemoval)
}

func isOfStart(taint corev1.Taint) bool {
	prefixes := []string{
		corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized",
		"karpenter.sh/unregistered", "readiness.k8s.io/",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	}
	return strings.HasSuffix(taint.Key, "/agent-not-ready") ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

func isOfRemoval(taint corev1.Taint) bool {
	return taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "karpenter.sh/disrupted"
}

// isPassing reports whether a taint tells of one node's state, and so says nothing of its pool.
func isPassing(taint corev1.Taint) bool {
	prefixes := []string{
		"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/",
		"DeletionCandidateOfClusterAutoscaler",
	}
	return isOfStart(taint) || isOfRemoval(taint) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

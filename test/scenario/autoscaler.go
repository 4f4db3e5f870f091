package scenario

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

const (
	// boughtLabel on a node names the pool that the stand-in took it from.
	boughtLabel = "bought"
	// scanInterval is how often the stand-in looks. Cluster Autoscaler looks every 10 s.
	scanInterval = 2 * time.Second
	maxBought    = 20
)

// autoscaler stands in for the scale-up of Cluster Autoscaler and Karpenter, and is as blind to policies. It acts on
// pods that are Unschedulable and not nominated, and knows only requests, node affinity and taints.
type autoscaler struct {
	pools  []Object
	bought int
}

// scan returns the nodes to add: for each pod that fits no other, one of the first pool that suits it.
func (a *autoscaler) scan(nodes []corev1.Node, pods []corev1.Pod) (added []Object) {
	on := map[string][]*corev1.Pod{}
	var waiting []*corev1.Pod
	for i := range pods {
		pod := &pods[i]
		_, unschedulable := refusal(pod)
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.Spec.NodeName != "":
			on[pod.Spec.NodeName] = append(on[pod.Spec.NodeName], pod)
		case pod.Status.NominatedNodeName != "":
			on[pod.Status.NominatedNodeName] = append(on[pod.Status.NominatedNodeName], pod)
		case unschedulable && pod.DeletionTimestamp == nil:
			waiting = append(waiting, pod)
		}
	}
	for _, pod := range waiting {
		fits := func(node corev1.Node) bool { return fitsByDefaultRules(pod, &node, on[node.Name]) }
		if i := slices.IndexFunc(nodes, fits); i >= 0 {
			on[nodes[i].Name] = append(on[nodes[i].Name], pod)
			continue
		}
		for _, pool := range a.pools {
			o := Object(runtime.DeepCopyJSON(pool))
			o.fill(pool.name(), "metadata", "labels", boughtLabel)
			o["metadata"].(map[string]any)["name"] = fmt.Sprint(pool.name(), "-new-", a.bought)
			o.fillDefaults()
			var node corev1.Node
			if runtime.DefaultUnstructuredConverter.FromUnstructured(o, &node) == nil && fits(node) &&
				a.bought < maxBought {
				a.bought++
				added, nodes, on[node.Name] = append(added, o), append(nodes, node), []*corev1.Pod{pod}
				break
			}
		}
	}
	return added
}

func fitsByDefaultRules(pod *corev1.Pod, node *corev1.Node, others []*corev1.Pod) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations,
		repels, false)
	if !matches || repelled || node.Spec.Unschedulable {
		return false
	}
	for name, sum := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		for _, other := range others {
			sum.Add(resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{})[name])
		}
		if sum.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// runOn scans a real cluster until ctx ends. A request that fails shows in the count of the nodes bought.
func (a *autoscaler) runOn(ctx context.Context, c *Cluster) {
	for ; ctx.Err() == nil; sleep(ctx, scanInterval) {
		pods, podsErr := c.pods(ctx, "")
		nodes, nodesErr := c.nodes(ctx)
		if podsErr != nil || nodesErr != nil {
			continue
		}
		for _, o := range a.scan(nodes, pods) {
			var node corev1.Node
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o, &node) // scan has converted it
			_, _ = c.Client.CoreV1().Nodes().Create(ctx, &node, metav1.CreateOptions{})
		}
	}
}

func (c *Cluster) nodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (m *memory) nodes(context.Context) (nodes []corev1.Node, _ error) {
	for _, node := range memcluster.List[*corev1.Node](m.Cluster) {
		nodes = append(nodes, *node)
	}
	return nodes, nil
}

// autoscale scans the cluster in memory, if that is due.
func (m *memory) autoscale(ctx context.Context) {
	if len(m.autoscaler.pools) == 0 || m.Now().Before(m.nextScan) {
		return
	}
	m.nextScan = m.Now().Add(scanInterval)
	pods, _ := m.pods(ctx, "")
	nodes, _ := m.nodes(ctx)
	for _, node := range m.autoscaler.scan(nodes, pods) {
		_ = m.create(ctx, node) // a failure shows in the count of the nodes bought
	}
}

func (e Expectation) checkBought(ctx context.Context, c reader) error {
	nodes, err := c.nodes(ctx)
	got := map[string]int{}
	for _, node := range nodes {
		if pool, bought := node.Labels[boughtLabel]; bought {
			got[pool]++
		}
	}
	if err == nil && !maps.Equal(got, e.Bought) {
		return fmt.Errorf("nodes bought: want %v, got %v", e.Bought, got)
	}
	return err
}

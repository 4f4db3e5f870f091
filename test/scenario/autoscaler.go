package scenario

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/standin"
)

const (
	// boughtLabel on a node names the pool that the stand-in took it from.
	boughtLabel = "bought"
	// scanInterval is how often the stand-in looks. Cluster Autoscaler looks every 10 s.
	scanInterval = 2 * time.Second
	maxBought    = 20
)

// autoscaler adds the nodes that a stand-in for Cluster Autoscaler wants. They are ready at once.
type autoscaler struct {
	pools  []Object
	bought int
}

// nodeOf returns the next node of a pool.
func (a *autoscaler) nodeOf(pool Object) Object {
	o := Object(runtime.DeepCopyJSON(pool))
	o.fill(pool.name(), "metadata", "labels", boughtLabel)
	o["metadata"].(map[string]any)["name"] = fmt.Sprint(pool.name(), "-new-", a.bought)
	o.fillDefaults()
	return o
}

// scan returns the nodes to add.
func (a *autoscaler) scan(nodes []corev1.Node, pods []corev1.Pod) (added []Object) {
	var decider standin.Autoscaler
	for _, pool := range a.pools {
		node := &corev1.Node{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(a.nodeOf(pool), node) != nil {
			return nil // which shows in the count of the nodes bought
		}
		decider.Pools = append(decider.Pools, node)
	}
	for _, pool := range decider.ScaleUp(standin.Cluster{Nodes: pointers(nodes), Pods: pointers(pods)}) {
		if a.bought < maxBought {
			added = append(added, a.nodeOf(a.pools[pool]))
			a.bought++
		}
	}
	return added
}

func pointers[T any](values []T) (all []*T) {
	for i := range values {
		all = append(all, &values[i])
	}
	return all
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

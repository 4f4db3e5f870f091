package memcluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
)

// maxUnused is how many nodes may be bought for one pod and get no pod at all. It makes every run end.
const maxUnused = 3

// Market has a cluster add the nodes that its loop asks for. It needs Options.Loop.Autoscaler.
type Market struct {
	// BootTime is how long a node takes to come.
	BootTime time.Duration
	// IdleTime, unless it is zero, is how long a node of a pool stays once it has only DaemonSets' pods.
	IdleTime time.Duration
}

// Purchase is a node that was bought.
type Purchase struct {
	Name string `json:"name"`
	Pool string `json:"pool"`
	// Labels are those by which it was asked for.
	Labels      map[string]string   `json:"labels"`
	Allocatable corev1.ResourceList `json:"allocatable"`
}

// market implements autoscale.Market.
type market struct {
	Market
	cluster *Cluster
	pools   *autoscale.Catalog

	bought    []Purchase
	ordered   map[string]int
	boughtFor map[string]types.UID // by node, until it has a pod
	unused    map[types.UID]int    // by pod, how many such nodes there have been
	workloads map[string]int       // by node, its pods that did not come with it
	belong    map[string]map[key]runtime.Object
	removals  map[string]*timer
}

func newMarket(c *Cluster) *market {
	return &market{
		Market: *c.opts.Market, cluster: c, pools: autoscale.NewCatalog(*c.opts.Loop.Autoscaler),
		ordered: map[string]int{}, boughtFor: map[string]types.UID{}, unused: map[types.UID]int{},
		workloads: map[string]int{}, belong: map[string]map[key]runtime.Object{}, removals: map[string]*timer{},
	}
}

// Purchases returns the nodes that the Market has added, oldest first.
func (c *Cluster) Purchases() []Purchase {
	if c.market == nil {
		return nil
	}
	return c.market.bought
}

func (m *market) Ordered() map[string]int { return m.ordered }

func (m *market) Buy(requests []*evaluator.NodeRequest) {
	coming := maps.Clone(m.ordered)
	for _, request := range requests {
		example, pod := request.Example.Name, request.Pods[0].UID
		if coming[example]--; coming[example] >= 0 || m.unused[pod] >= maxUnused {
			continue
		}
		m.ordered[example]++
		m.unused[pod]++
		m.cluster.At(m.cluster.now.Add(m.BootTime), func() { m.deliver(request) })
	}
}

func (m *market) deliver(request *evaluator.NodeRequest) {
	e := request.Example
	m.ordered[e.Name]--
	name := fmt.Sprint("new-", len(m.bought)+1)
	for m.cluster.Lookup("Node", "", name) != nil {
		name += "x"
	}
	objects := e.Objects(name, request.Pods...)
	node := objects[0].(*corev1.Node)
	node.CreationTimestamp = metav1.NewTime(m.cluster.now)
	if policyTime := m.cluster.opts.Loop.Evaluator.Now; policyTime != nil {
		node.CreationTimestamp = metav1.NewTime(policyTime())
	}
	m.bought = append(m.bought, Purchase{name, e.Pool, request.Selector, node.Status.Allocatable})
	m.boughtFor[name] = request.Pods[0].UID
	m.cluster.Set(objects...)
}

// track takes in a change. Either object may be nil.
func (m *market) track(before, after runtime.Object) {
	if node, own := autoscale.NodeOf(before); own {
		delete(m.belong[node], keyOf(before))
	} else if node != "" {
		m.workloads[node]--
		defer m.watch(node)
	}
	if node, own := autoscale.NodeOf(after); own {
		if m.belong[node] == nil {
			m.belong[node] = map[key]runtime.Object{}
		}
		m.belong[node][keyOf(after)] = after
	} else if node != "" {
		m.workloads[node]++
		if pod, fresh := m.boughtFor[node]; fresh {
			m.unused[pod]--
			delete(m.boughtFor, node)
		}
		m.watch(node)
	}
	if node, isNode := after.(*corev1.Node); isNode {
		m.watch(node.Name)
	}
}

// watch starts or stops the time until a node is removed.
func (m *market) watch(node string) {
	if m.workloads[node] > 0 {
		m.cluster.timeline.cancel(m.removals[node])
		delete(m.removals, node)
	} else if m.IdleTime > 0 && m.removals[node] == nil {
		m.removals[node] = m.cluster.timeline.add(m.cluster.now.Add(m.IdleTime), func() { m.remove(node) })
	}
}

func (m *market) remove(name string) {
	delete(m.removals, name)
	node := Get[*corev1.Node](m.cluster, "", name)
	if node == nil || len(m.cluster.State().Ledger.On(name)) > 0 {
		return
	}
	if _, pool := m.pools.PoolOf(node); pool == "" {
		return
	}
	for _, object := range slices.Collect(maps.Values(m.belong[name])) {
		m.cluster.Delete(object)
	}
	m.cluster.Delete(node)
	delete(m.belong, name)
	delete(m.workloads, name)
}

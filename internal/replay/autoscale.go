package replay

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// idleTime is how long an empty node stays. It is Cluster Autoscaler's default.
const idleTime = 10 * time.Minute

// Nodes is what the nodes of a run with an autoscaler came to.
type Nodes struct {
	Bought int `json:"bought"`
	// Hours is the sum over all nodes, from the start to the end. PoolHours leaves out those that are in no pool.
	Hours     float64            `json:"hours"`
	PoolHours map[string]float64 `json:"poolHours"`
}

// fleet has a run's own autoscaler take the place of the one in the history, and counts the nodes.
type fleet struct {
	pools  *autoscale.Catalog
	byPool gauges
}

// newFleet sets a cluster's options up for an autoscaler. It returns nil if opts name none.
func newFleet(h *History, opts Options, cluster *memcluster.Options) *fleet {
	if opts.Autoscaler.Kind == "" {
		return nil
	}
	autoscaler := opts.Autoscaler
	autoscaler.Seen = nil
	for _, e := range h.events { // a pool may have its first node late in the history
		if node, isNode := cmp.Or(e.create, e.edit).(*corev1.Node); isNode {
			autoscaler.Seen = append(autoscaler.Seen, autoscale.Seen{Node: node, At: h.start})
		}
	}
	cluster.Loop.Autoscaler = &autoscaler
	cluster.Market = &memcluster.Market{BootTime: opts.BootTime, IdleTime: idleTime}
	return &fleet{pools: autoscale.NewCatalog(opts.Autoscaler), byPool: gauges{}}
}

// replaces reports whether an event is about a node of a pool, or about a pod that comes with a node. f may be nil.
func (f *fleet) replaces(e *event) bool {
	if f == nil {
		return false
	}
	switch o := cmp.Or(e.create, e.edit, e.remove).(type) {
	case *corev1.Node:
		_, pool := f.pools.PoolOf(o)
		return pool != ""
	case *corev1.Pod:
		return autoscale.ComesWithNode(o)
	}
	return false
}

// count takes in a node that came (+1) or went (-1). f may be nil.
func (f *fleet) count(at float64, node *corev1.Node, sign float64) {
	if f != nil {
		_, pool := f.pools.PoolOf(node)
		f.byPool.add(at, map[string]float64{pool: 1}, sign)
	}
}

func (f *fleet) result(seconds float64, bought int) *Nodes {
	if f == nil {
		return nil
	}
	nodes := &Nodes{Bought: bought, PoolHours: map[string]float64{}}
	for pool, g := range f.byPool {
		hours := rounded(g.means(seconds, 1)[0] * seconds / time.Hour.Seconds())
		if nodes.Hours = rounded(nodes.Hours + hours); pool != "" {
			nodes.PoolHours[pool] = hours
		}
	}
	return nodes
}

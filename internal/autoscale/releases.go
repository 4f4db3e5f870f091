package autoscale

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// turnTime is how long a node is released at a stretch. If it is still there then, its refuges get their turn.
const turnTime = 10 * time.Minute

// releases records which unmarked node counts on which others for its pods.
//
// Karpenter replaces several nodes at once by a cheaper one, which the policies may refuse. So a node that is
// released is no refuge, and a refuge serves only one node and is kept meanwhile.
type releases struct {
	byNode  map[string]release
	serving map[string]string // by refuge, the node that counts on it
}

type release struct {
	refuges []string
	since   time.Time
}

// refugesFor returns what a node may count on. vacating are the nodes that are being emptied.
func (rs releases) refugesFor(node string, vacating map[string]bool) evaluator.NodeRefuges {
	return evaluator.NodeRefuges{Nodes: rs.byNode[node].refuges, Taken: func(other string) bool {
		_, released := rs.byNode[other]
		served, serves := rs.serving[other]
		return released || vacating[other] || serves && served != node
	}}
}

// turnIsOver reports whether a node has been released for long enough.
func (rs releases) turnIsOver(node string, now time.Time) bool {
	r, released := rs.byNode[node]
	return released && now.Sub(r.since) >= turnTime
}

// set replaces the refuges of a node, and returns the earlier ones.
func (rs releases) set(node string, refuges []string, now time.Time) []string {
	before, released := rs.byNode[node]
	for _, refuge := range before.refuges {
		delete(rs.serving, refuge)
	}
	for _, refuge := range refuges {
		rs.serving[refuge] = node
	}
	switch {
	case len(refuges) == 0:
		delete(rs.byNode, node)
	case released:
		rs.byNode[node] = release{refuges, before.since}
	default:
		rs.byNode[node] = release{refuges, now}
	}
	return before.refuges
}

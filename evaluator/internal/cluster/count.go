package cluster

import (
	"encoding/binary"
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
)

// Count answers one question for every node. It is valid as long as its View.
type Count struct {
	// Common is the answer without the fields that differ from node to node.
	Common facts.Answer

	view        *View
	tally       *tally
	topology    *topology
	scope       *scope
	byDomain    []int64 // nil if all are 0
	allocatable []int64 // by domain
	lowest      *lowest // nil until a trial needs it

	feasibleKnown bool
}

// stepPods is how many pods Prepare visits in one call, which takes about 10 ms.
const stepPods = 5000

// Prepare does a bounded part of the work that a new question needs, and reports whether none is left.
// Count does the rest, however long it takes.
func (v *View) Prepare(q facts.Question) (ready bool) {
	return v.state.tallies.find(v.state, &q, v.pod.Namespace, stepPods) != nil
}

// Count answers a question on behalf of the view's pod.
func (v *View) Count(q facts.Question) *Count {
	s := v.state
	c := &Count{
		view:     v,
		tally:    s.tallies.find(s, &q, v.pod.Namespace, math.MaxInt),
		topology: s.topology(q.TopologyKey),
		scope:    s.scope(&q, v.Input.Pod),
	}
	if q.HonorTaints && len(v.Repelling) > 0 {
		c.scope = c.scope.without(v.Repelling)
	}
	totals := s.totalsOf(c.scope, c.topology, &q)
	c.Common = facts.Answer{
		Domains: totals.domains, Nodes: totals.nodes, Allocatable: totals.allocatable,
		Self: c.tally.picks(s, v.pod), Groups: c.sumGroups(),
	}
	c.allocatable = totals.byDomain
	c.sumDomains()
	c.addReplacements()
	c.countExpected()
	return c
}

// domainSums is a tally's last sums. They hold for one version of it, on the nodes in over.
type domainSums struct {
	over       eligibleNodes
	version    uint64
	byDomain   []int64
	total, min int64
}

// sumDomains reuses the tally's last sums if it can. Those are kept only where the domains are fewer than the nodes.
func (c *Count) sumDomains() {
	if len(c.tally.slots) == 0 {
		return
	}
	c.byDomain = c.view.Zeros(c.topology.Classes())
	over, last := eligibleNodes{c.scope, c.topology, c.view.state.objectLog.now}, &c.tally.summed
	if last.over == over && last.version == c.tally.version {
		copy(c.byDomain, last.byDomain)
		c.Common.Total, c.Common.Min = last.total, last.min
		return
	}
	c.sumNodes()
	if len(c.byDomain) < len(c.tally.slots) {
		*last = domainSums{over, c.tally.version, append(last.byDomain[:0], c.byDomain...), c.Common.Total, c.Common.Min}
	}
}

func (c *Count) sumNodes() {
	var occupied int64 // the number of domains with a pod
	for i, slot := range c.tally.slots {
		domain := c.topology.Class[slot]
		if domain != intern.None && c.scope.admits[slot] {
			if c.byDomain[domain] == 0 {
				occupied++
			}
			c.byDomain[domain] = facts.Plus(c.byDomain[domain], c.tally.values[i])
			c.Common.Total = facts.Plus(c.Common.Total, c.tally.values[i])
		}
	}
	if occupied > 0 && occupied == c.Common.Domains {
		c.Common.Min = math.MaxInt64
		for _, count := range c.byDomain {
			if count > 0 {
				c.Common.Min = min(c.Common.Min, count)
			}
		}
	}
}

// At returns the whole answer for one node.
func (c *Count) At(slot int32) facts.Answer {
	answer := c.Common
	domain := c.topology.Class[slot]
	answer.OnNode = c.tally.get(slot)
	answer.HasDomain = domain != intern.None
	if answer.HasDomain {
		answer.Here = c.in(domain)
		answer.HereAllocatable = c.allocatableIn(domain)
	}
	return answer
}

func (c *Count) in(domain int32) int64 {
	if c.byDomain == nil {
		return 0
	}
	return c.byDomain[domain]
}

// SetFeasible fills in the fields that describe the nodes that passed the filters.
// Further calls do nothing until ForgetFeasible is called.
func (c *Count) SetFeasible(slots []int32) {
	if c.feasibleKnown {
		return
	}
	c.feasibleKnown = true
	var domains, nodes, keyless int64
	seen := c.view.Zeros(c.topology.Classes())
	for _, slot := range slots {
		if !c.scope.admits[slot] {
			continue
		}
		nodes++
		if domain := c.topology.Class[slot]; domain == intern.None {
			keyless++
		} else if seen[domain] == 0 {
			seen[domain] = 1
			domains++
		}
	}
	c.Common.FeasibleDomains = domains
	c.Common.FeasibleNodes = nodes
	c.Common.FeasibleKeyless = keyless
}

// ForgetFeasible lets SetFeasible describe other nodes.
func (c *Count) ForgetFeasible() { c.feasibleKnown = false }

// NodeFields names the fields of an answer that differ from node to node.
var NodeFields = []string{"here", "on_node", "has_domain", "here_allocatable"}

// Column returns one of NodeFields for each of slots, with 1 for true. It returns nil for all zeros.
func (c *Count) Column(field string, slots []int32) []int64 {
	if field == "here" && c.byDomain == nil || field == "on_node" && len(c.tally.slots) == 0 {
		return nil
	}
	column := c.view.Zeros(len(slots))
	domains := c.topology.Class
	switch field {
	case "here":
		for i, slot := range slots {
			if domain := domains[slot]; domain != intern.None {
				column[i] = c.byDomain[domain]
			}
		}
	case "on_node":
		bySlot := c.view.Zeros(len(domains))
		for i, slot := range c.tally.slots {
			bySlot[slot] = c.tally.values[i]
		}
		for i, slot := range slots {
			column[i] = bySlot[slot]
		}
	case "here_allocatable":
		for i, slot := range slots {
			column[i] = c.allocatableIn(domains[slot])
		}
	case "has_domain":
		for i, slot := range slots {
			if domains[slot] != intern.None {
				column[i] = 1
			}
		}
	}
	return column
}

// AppendVersion appends a value that changes whenever a node's answer may have
// changed though the node itself has not.
func (c *Count) AppendVersion(key []byte) []byte {
	if len(c.tally.slots) == 0 {
		return append(key, 0)
	}
	return binary.AppendUvarint(binary.AppendUvarint(key, c.tally.version), c.view.state.objectLog.now)
}

package cluster

import (
	"encoding/binary"
	"maps"
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// byNamespace is the value of group_by that is no label.
const byNamespace = "metadata.namespace"

// groups splits a tally by one label of its pods, or by their namespace.
type groups struct {
	by     string
	onNode map[string]*perNode

	// sums is the latest answer, which is good for the nodes in over. Only the stale groups have changed since.
	sums  map[string]int64
	over  eligibleNodes
	stale map[string]struct{}
}

// eligibleNodes identifies the nodes that a question counts on.
type eligibleNodes struct {
	scope    *scope
	topology *topology
	objects  uint64 // see Stamp
}

func newGroups(by string) *groups {
	if by == "" {
		return nil
	}
	return &groups{by: by, onNode: map[string]*perNode{}, stale: map[string]struct{}{}}
}

// of returns a pod's group. A pod without the label has none, and nor has any pod if g is nil.
func (g *groups) of(pod *Pod) (name string, grouped bool) {
	switch {
	case g == nil:
		return "", false
	case g.by == byNamespace:
		return pod.Namespace, true
	}
	name, grouped = pod.Labels[g.by]
	return name, grouped
}

// regroup updates a pod's group after the pod, which has a share in the tally, came or went.
func (t *tally) regroup(s *State, pod *Pod, change int64) {
	name, grouped := t.groups.of(pod)
	if !grouped {
		return
	}
	counts := t.groups.onNode[name]
	if counts == nil {
		counts = &perNode{}
	}
	value := counts.get(pod.node.slot)
	switch {
	case change > 0:
		value = facts.Plus(value, change)
	case value == math.MaxInt64: // a sum that has saturated cannot be subtracted from
		value = t.recountGroups(s, pod.node.pods)[name]
	default:
		value += change
	}
	counts.set(pod.node.slot, value)
	lookup.Put(t.groups.onNode, name, counts, len(counts.slots) > 0)
	t.groups.stale[name] = struct{}{}
	if len(t.groups.stale) > len(t.groups.onNode) { // nobody asks, and groups come and go
		t.groups.over = eligibleNodes{}
		clear(t.groups.stale)
	}
}

func (t *tally) recountGroups(s *State, pods []*Pod) map[string]int64 {
	sums := map[string]int64{}
	for _, pod := range pods {
		if name, grouped := t.groups.of(pod); grouped {
			sums[name] = facts.Plus(sums[name], t.share(s, pod))
		}
	}
	return sums
}

// sumGroups returns each group's count over the eligible nodes. The map is read-only.
func (c *Count) sumGroups() map[string]int64 {
	g := c.tally.groups
	if g == nil {
		return nil
	}
	over := eligibleNodes{c.scope, c.topology, c.view.state.objectLog.now}
	switch {
	case g.over != over:
		g.sums = make(map[string]int64, len(g.onNode))
		for name := range g.onNode {
			c.sumGroup(name)
		}
	case len(g.stale) > 0:
		g.sums = maps.Clone(g.sums)
		for name := range g.stale {
			c.sumGroup(name)
		}
	}
	g.over = over
	clear(g.stale)
	return g.sums
}

func (c *Count) sumGroup(name string) {
	var sum int64
	if counts := c.tally.groups.onNode[name]; counts != nil {
		for i, slot := range counts.slots {
			if c.eligible(slot) {
				sum = facts.Plus(sum, counts.values[i])
			}
		}
	}
	lookup.Put(c.tally.groups.sums, name, sum, sum > 0)
}

func (c *Count) eligible(slot int32) bool {
	return c.scope.admits[slot] && c.topology.Class[slot] != intern.None
}

// AddPreemptors counts the other pods for which room is being cleared as if they were on their nodes, in all but
// on_node and min. Otherwise each waiting pod of a team would reclaim the same share. A hold is not use.
func (c *Count) AddPreemptors() {
	s := c.view.state
	c.Common.Groups = maps.Clone(c.Common.Groups)
	for e := range s.Ledger.All() {
		if slot, exists := s.Slot(e.Node); exists && !e.Hold && e.Replaces == "" && e.UID != c.view.pod.UID &&
			c.eligible(slot) {
			c.add(e.Pod, slot)
		}
	}
}

func (c *Count) add(pod *Pod, slot int32) {
	share := c.tally.share(c.view.state, pod)
	if share == 0 {
		return
	}
	if c.byDomain == nil {
		c.byDomain = c.view.Zeros(c.topology.Classes())
	}
	domain := c.topology.Class[slot]
	c.byDomain[domain] = facts.Plus(c.byDomain[domain], share)
	c.Common.Total = facts.Plus(c.Common.Total, share)
	if name, grouped := c.tally.groups.of(pod); grouped {
		c.Common.Groups[name] = facts.Plus(c.Common.Groups[name], share)
	}
}

// AppendShare appends what a placed pod adds to the parts of the answer that are the same for every node, but for min.
func (c *Count) AppendShare(key []byte, pod *Pod) []byte {
	share := c.tally.share(c.view.state, pod)
	if share == 0 || !c.eligible(pod.node.slot) {
		return append(key, 0)
	}
	name, grouped := c.tally.groups.of(pod)
	return facts.AppendText(facts.AppendBool(binary.AppendVarint(key, share), grouped), name)
}

// allocatableIn returns what a domain's eligible nodes offer of the summed resource.
func (c *Count) allocatableIn(domain int32) int64 {
	if domain == intern.None || int(domain) >= len(c.allocatable) {
		return 0
	}
	return c.allocatable[domain]
}

// Watch tells whether the answer to a question may have changed. Unlike a Count, it outlives its View.
type Watch struct {
	tally   *tally
	version uint64
	objects uint64
}

// Watch returns a watch on the answer as it is now.
func (c *Count) Watch() Watch { return Watch{c.tally, c.tally.version, c.view.state.objectLog.now} }

// Changed reports whether the counted pods, or any Node object, have changed since w was made.
func (s *State) Changed(w Watch) bool {
	return w.tally.version != w.version || s.objectLog.now != w.objects
}

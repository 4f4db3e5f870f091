package cluster

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
)

// shortByMoves lists the controllers of the moved pods that have been evicted, and whose replacements have no node.
func shortByMoves(s *State) (controllers []types.UID) {
	for e := range s.Ledger.Moves() {
		if moved := s.Placed(e.Replaces); moved == nil || moved.Terminating {
			controllers = append(controllers, e.Pod.Controller())
		}
	}
	return controllers
}

// Expecting runs ask while the view shows each domain as it will be once some entries' pods have come, and those
// that they replace have gone. That bears on selected_by, and on the here and min of a Count that is made meanwhile.
// Each node's own pods stay as they are.
func (v *View) Expecting(entries []*Entry, ask func()) {
	v.expected, v.selected = entries, false
	defer func() { v.expected, v.selected = nil, false }()
	ask()
}

// selectExpected adds the terms of the expected pods to those that select the view's pod.
func (v *View) selectExpected() {
	for _, e := range v.expected {
		slot, exists := v.state.Slot(e.Node)
		for _, own := range e.Pod.terms {
			if !exists || !newMatcher(own.match).matches(v.state, v.pod) {
				continue
			}
			s := v.selection(own.kind, own.topologyKey)
			if domain := s.topology.Class[slot]; domain != intern.None {
				s.byDomain[domain] += own.weight
			}
		}
	}
}

// countExpected takes the moved pods out of their domains, and puts the expected ones in theirs.
func (c *Count) countExpected() {
	s, changed := c.view.state, false
	shift := func(pod *Pod, slot int32, sign int64) {
		share := c.tally.share(s, pod)
		if share == 0 || !c.eligible(slot) {
			return
		}
		if c.byDomain == nil {
			c.byDomain = c.view.Zeros(c.topology.Classes())
		}
		domain := c.topology.Class[slot]
		c.byDomain[domain], changed = adjusted(c.byDomain[domain], sign*share), true
	}
	for _, e := range c.view.expected {
		slot, exists := s.Slot(e.Node)
		if !exists {
			continue
		}
		if moved := s.Placed(e.Replaces); moved != nil {
			shift(moved, moved.Slot(), -1)
		}
		shift(e.Pod, slot, +1)
	}
	if changed {
		c.Common.Min = c.minBesides(intern.None)
	}
}

// addReplacements keeps a moved pod in total and groups from its eviction until its replacement has a node.
// Otherwise a waiting pod could take its share of a quota, and leave the replacement with no place.
func (c *Count) addReplacements() {
	s := c.view.state
	for e := range s.Ledger.Moves() {
		slot, exists := s.Slot(e.Node)
		moved, share := s.Placed(e.Replaces), c.tally.share(s, e.Pod)
		if share == 0 || !exists || !c.eligible(slot) || e.UID == c.view.pod.UID ||
			moved != nil && c.tally.share(s, moved) > 0 {
			continue
		}
		c.Common.Total = facts.Plus(c.Common.Total, share)
		if name, grouped := c.tally.groups.of(e.Pod); grouped {
			c.Common.Groups = maps.Clone(c.Common.Groups)
			c.Common.Groups[name] = facts.Plus(c.Common.Groups[name], share)
		}
	}
}

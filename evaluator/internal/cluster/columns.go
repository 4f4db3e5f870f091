package cluster

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"

// amountFields gives the node-scope maps of amounts, by their name in the input.
var amountFields = map[string]func(*node) facts.Amounts{
	"allocatable":       func(n *node) facts.Amounts { return n.allocatable },
	"node_images":       func(n *node) facts.Amounts { return n.images },
	"requested":         func(n *node) facts.Amounts { return n.sums[requests] },
	"requested_limits":  func(n *node) facts.Amounts { return n.sums[limits] },
	"scoring_requested": func(n *node) facts.Amounts { return n.sums[scoring] },
}

// IsAmounts reports whether Amounts knows a field of the input.
func IsAmounts(field string) bool { return amountFields[field] != nil }

type amountColumn struct {
	values []int64
	synced Stamp
}

// Amounts returns, by slot, the entry under key in one of the nodes' maps of amounts, or -1 where
// there is none. The column catches up with changed nodes when asked for, and is valid until the next change.
func (s *State) Amounts(field, key string) []int64 {
	s.layouts.key = append(facts.AppendText(s.layouts.key[:0], field), key...)
	c, known := s.layouts.amounts.Get(s.layouts.key)
	if !known {
		c = &amountColumn{values: make([]int64, len(s.slots))}
		s.layouts.amounts.Put(s.layouts.key, c)
	}
	c.values = append(c.values, make([]int64, len(s.slots)-len(c.values))...)
	s.layouts.changed = s.ChangedNodes(s.layouts.changed[:0], c.synced)
	of := amountFields[field]
	for _, slot := range s.layouts.changed {
		if c.values[slot] = -1; s.Exists(slot) {
			if amount, ok := of(s.slots[slot])[key]; ok {
				c.values[slot] = amount
			}
		}
	}
	c.synced = s.Stamp()
	return c.values
}

package cluster

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// IsAmounts reports whether Amounts knows a field of the input.
func IsAmounts(field string) bool {
	wants := catalog.byName[field]
	return wants != 0 && wants.first().amounts != nil
}

type amountColumn struct {
	values []int64
	bounds column.Bounds[int64] // of all values that nodes have had
	synced Stamp
}

// Amounts returns, by slot, the entry under key in one of the nodes' maps of amounts, or -1 where
// there is none. The column catches up with changed nodes when asked for, and is valid until the next change.
func (s *Nodes) Amounts(field, key string) column.Operand[int64] {
	s.layouts.key = append(facts.AppendText(s.layouts.key[:0], field), key...)
	c, known := s.layouts.amounts.Get(s.layouts.key)
	if !known {
		c = &amountColumn{values: make([]int64, len(s.slots))}
		s.layouts.amounts.Put(s.layouts.key, c)
	}
	c.values = append(c.values, make([]int64, len(s.slots)-len(c.values))...)
	s.layouts.changed = s.ChangedNodes(s.layouts.changed[:0], c.synced)
	amountsOf := catalog.byName[field].first().amounts
	for _, slot := range s.layouts.changed {
		c.values[slot] = -1
		if !s.Exists(slot) {
			continue
		}
		if amount, ok := amountsOf(s.slots[slot])[key]; ok {
			c.values[slot] = amount
		}
		column.Widen(&c.bounds, c.values[slot])
	}
	c.synced = Stamp{Nodes: s.nodeLog.now}
	return column.Each(c.values).Within(c.bounds)
}

// RoomColumn answers State.Room for many nodes, with no look-up for each. It is valid until the next change.
type RoomColumn struct {
	state              *State
	resource           string
	offered, requested []int64
}

// RoomColumn returns that of a resource.
func (s *State) RoomColumn(resource string) RoomColumn {
	return RoomColumn{s, resource, s.Amounts("allocatable", resource).Values(), s.Amounts("requested", resource).Values()}
}

// At is State.Room.
func (c *RoomColumn) At(slot int32) (offered, requested int64) {
	if c.offered[slot] <= 0 { // the node's devices may supply it
		return c.state.Room(slot, c.resource)
	}
	return c.offered[slot], max(c.requested[slot], 0)
}

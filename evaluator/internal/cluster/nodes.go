package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Nodes is the part of a State that numbers the nodes and logs their changes.
//
// A node has a slot, a small number that indexes columns of per-node values. It
// keeps the slot for as long as its object exists or any pod names it, so pods
// still use a node's room when it is registered late, or again.
type Nodes struct {
	slots  []*node // nil where free
	free   []int32
	byName map[string]*node
	live   []int32 // slots that have a Node object, ascending

	layouts   layouts
	objectLog changeLog // Node objects added, changed or deleted
	nodeLog   changeLog // those, and changes to a node's pods
}

// Live returns the slots of the existing nodes. It is read-only, and valid until the next change.
func (s *Nodes) Live() []int32 { return s.live }

// Slots returns a bound on the slot numbers.
func (s *Nodes) Slots() int { return len(s.slots) }

// Exists reports whether slot holds an existing node.
func (s *Nodes) Exists(slot int32) bool { return s.slots[slot] != nil && s.slots[slot].object != nil }

// existing returns the node of that name, or nil if it has no Node object.
func (s *Nodes) existing(name string) *node {
	n := s.byName[name]
	if n == nil || n.object == nil {
		return nil
	}
	return n
}

// Slot finds an existing node.
func (s *Nodes) Slot(name string) (int32, bool) {
	if n := s.existing(name); n != nil {
		return n.slot, true
	}
	return 0, false
}

// Name returns the name of the node in slot.
func (s *Nodes) Name(slot int32) string { return s.slots[slot].name }

// claimSlot returns the entry for a node name, making one if need be.
func (s *Nodes) claimSlot(name string) *node {
	if n := s.byName[name]; n != nil {
		return n
	}
	n := newNode(name, int32(len(s.slots)))
	if last := len(s.free) - 1; last >= 0 {
		n.slot = s.free[last]
		s.free = s.free[:last]
	} else {
		s.slots = append(s.slots, nil)
	}
	s.slots[n.slot] = n
	s.byName[name] = n
	return n
}

func (s *Nodes) releaseIfUnused(n *node) {
	if n.object == nil && len(n.pods) == 0 {
		delete(s.byName, n.name)
		s.slots[n.slot] = nil
		s.free = append(s.free, n.slot)
	}
}

func (s *Nodes) setLive(slot int32, live bool) {
	i, found := slices.BinarySearch(s.live, slot)
	switch {
	case live && !found:
		s.live = slices.Insert(s.live, i, slot)
	case found && !live:
		s.live = slices.Delete(s.live, i, i+1)
	}
}

// PodsOn returns a node's pods, by namespace and name. It is read-only, and valid until the next change.
func (s *Nodes) PodsOn(slot int32) []*Pod { return s.slots[slot].pods }

// Label returns the value of an existing node's label.
func (s *Nodes) Label(slot int32, key string) (value string, has bool) {
	value, has = s.slots[slot].object.Labels[key]
	return value, has
}

// Usage returns copies of what a node offers and of what its pods request. Both are nil if there is no such node.
func (s *Nodes) Usage(name string) (allocatable, requested facts.Amounts) {
	if n := s.existing(name); n != nil {
		return maps.Clone(n.allocatable), maps.Clone(n.sums[requests])
	}
	return nil, nil
}

// Object returns the Node in a slot that Exists.
func (s *Nodes) Object(slot int32) *corev1.Node { return s.slots[slot].object }

// ObjectVersion changes whenever the Node in a slot does.
func (s *Nodes) ObjectVersion(slot int32) uint64 { return s.objectLog.latest[slot] }

// Touch logs a change to the facts that depend on a node's pods.
func (s *Nodes) Touch(slot int32) { s.nodeLog.record(slot) }

// TouchObject logs a change to what a node offers.
func (s *Nodes) TouchObject(slot int32) {
	s.objectLog.record(slot)
	s.nodeLog.record(slot)
}

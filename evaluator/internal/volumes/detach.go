package volumes

import (
	"iter"
	"maps"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Detach says which VolumeAttachments are taken to be gone. A volume stays attached
// for a while after its last pod has left, and holds its slot until then.
type Detach int

const (
	// DetachNone keeps them all.
	DetachNone Detach = iota
	// DetachVictims drops those of the pods that were taken off the node.
	DetachVictims
	// DetachUnused drops all that no pod on the node uses.
	DetachUnused
)

// Detaching reports whether a node has an attached volume, of a driver that the pod uses, that no pod there needs.
func (r *Request) Detaching(node string) bool {
	if !r.Attaches() {
		return false
	}
	attached := r.store.attachedTo(node)
	used := r.store.handlesOf(maps.Keys(r.store.usedOn[node]))
	for driver := range r.handles {
		if len(attached[driver]) > len(used[driver]) {
			return true
		}
	}
	return false
}

// AttachmentsBeside is Attachments for a node that has these pods in place of its own.
func (r *Request) AttachmentsBeside(node string, pods iter.Seq[*Use], detach Detach) map[string]facts.Attachments {
	if !r.Attaches() {
		return nil
	}
	s := r.store
	attached := s.handlesOf(pods)
	switch {
	case s.detached[node] > 0:
	case detach == DetachNone:
		s.addAttachments(attached, node)
	case detach == DetachVictims:
		used := s.handlesOf(maps.Keys(s.usedOn[node]))
		for driver, ids := range s.attachedTo(node) {
			for id := range ids {
				if _, inUse := used[driver][id]; !inUse {
					attached.add(handle{driver, id})
				}
			}
		}
	}
	return s.attachmentFacts(r.handles, attached, node)
}

// DetachAll takes the volumes that no pod on a node uses to be detached, until restore is called.
func (s *Store) DetachAll(node string) (restore func()) {
	if len(s.attachedToNode[node]) == 0 {
		return func() {}
	}
	change := func(by int) {
		lookup.Put(s.detached, node, s.detached[node]+by, s.detached[node]+by > 0)
		delete(s.attached, node)
		s.version++
	}
	change(+1)
	return func() { change(-1) }
}

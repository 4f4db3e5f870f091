package cluster

import "slices"

// Stamp names a moment in a State's history. The zero Stamp is before everything.
type Stamp struct {
	Objects uint64 // grows when a Node object changes
	Nodes   uint64 // grows then too, and when a node's pods change
	World   uint64 // grows when anything else changes
}

// Stamp returns the present moment. A what-if moves it, so that caches follow the what-if.
func (s *State) Stamp() Stamp {
	world := s.world + s.Owners.version + s.Succeeded.version + s.services.version +
		s.Volumes.Version() + s.Devices.Version() + s.Ledger.Version() + s.Bars.Version()
	return Stamp{Objects: s.objectLog.now, Nodes: s.nodeLog.now, World: world}
}

// Epoch grows with every lasting change. A what-if leaves it as it was.
func (s *State) Epoch() uint64 {
	stamp := s.Stamp()
	return stamp.Nodes + stamp.World - s.passing
}

// Rewind sets Epoch back to an earlier value, once every change since has been undone.
func (s *State) Rewind(epoch uint64) { s.passing += s.Epoch() - epoch }

// ChangedObjects appends, once each, the slots whose Node object changed after since.
// They include slots that no longer hold a node.
func (s *Nodes) ChangedObjects(slots []int32, since Stamp) []int32 {
	return s.objectLog.appendSince(slots, since.Objects)
}

// ChangedNodes is like ChangedObjects, but also has the slots whose pods changed.
func (s *Nodes) ChangedNodes(slots []int32, since Stamp) []int32 {
	return s.nodeLog.appendSince(slots, since.Nodes)
}

// changeLog lets any number of readers catch up at the cost of what they missed.
// Only a slot's latest change matters, so the log never outgrows the cluster.
type changeLog struct {
	now     uint64
	latest  []uint64 // by slot
	entries []change // ascending by time
}

type change struct {
	at   uint64
	slot int32
}

func (l *changeLog) record(slot int32) {
	for int(slot) >= len(l.latest) {
		l.latest = append(l.latest, 0)
	}
	l.now++
	l.latest[slot] = l.now
	l.entries = append(l.entries, change{l.now, slot})
	if len(l.entries) > 2*len(l.latest)+16 {
		l.entries = slices.DeleteFunc(l.entries, l.superseded)
	}
}

func (l *changeLog) superseded(c change) bool { return l.latest[c.slot] != c.at }

func (l *changeLog) appendSince(slots []int32, since uint64) []int32 {
	first := len(l.entries)
	for first > 0 && l.entries[first-1].at > since {
		first--
	}
	for _, c := range l.entries[first:] {
		if !l.superseded(c) {
			slots = append(slots, c.slot)
		}
	}
	return slots
}

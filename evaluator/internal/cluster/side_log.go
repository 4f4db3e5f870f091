package cluster

// SideLog records changes to values that belong to nodes and are kept elsewhere, such as a feed's entries.
// It keeps the State's time, but only readers that ask for its changes see them. The zero value is empty.
type SideLog struct{ log changeLog }

// RecordBeside notes that a node's value has changed. It does nothing if there is no such node.
func (s *Nodes) RecordBeside(side *SideLog, node string) {
	slot, exists := s.Slot(node)
	if !exists {
		return
	}
	side.log.now = s.nodeLog.now
	side.log.record(slot)
	s.nodeLog.now = side.log.now
}

// Changed appends, once each, the slots whose value changed after since.
func (l *SideLog) Changed(slots []int32, since Stamp) []int32 {
	return l.log.appendSince(slots, since.Nodes)
}

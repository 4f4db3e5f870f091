package cluster

// Detach says which VolumeAttachments a Trial takes to be gone. A volume stays attached
// for a while after its last pod has left, and holds its slot until then.
type Detach int

const (
	// DetachNone keeps them all.
	DetachNone Detach = iota
	// DetachVictims drops those of the pods that the trial took off the node.
	DetachVictims
	// DetachUnused drops all that no pod of the trial uses.
	DetachUnused
)

// UsesVolumes reports whether the pod has a volume that takes an attach slot.
func (v *View) UsesVolumes() bool { return len(v.handles) > 0 }

// Detaching reports whether a node has an attached volume, of a driver that the pod uses, that no pod there needs.
func (v *View) Detaching(slot int32) bool {
	if !v.UsesVolumes() {
		return false
	}
	n := v.state.slots[slot]
	attached := v.state.storage.attachedTo(n)
	used := v.state.storage.handlesOf(n.pods)
	for driver := range v.handles {
		if len(attached[driver]) > len(used[driver]) {
			return true
		}
	}
	return false
}

func (st *storage) handlesOf(pods []*Pod) handles {
	all := handles{}
	for _, pod := range pods {
		st.addHandles(all, pod)
	}
	return all
}

// listAttached works out the volumes on the trial's node, where they are not simply its pods' and its attachments'.
func (t *Trial) listAttached() {
	if t.Detach == DetachNone || t.node.attached != nil || !t.view.UsesVolumes() {
		return
	}
	st := &t.view.state.storage
	t.node.attached = st.handlesOf(t.node.pods)
	if t.Detach == DetachUnused {
		return
	}
	used := st.handlesOf(t.real.pods)
	for driver, ids := range st.attachedTo(t.real) {
		for id := range ids {
			if _, inUse := used[driver][id]; !inUse {
				t.node.attached.add(handle{driver, id})
			}
		}
	}
}

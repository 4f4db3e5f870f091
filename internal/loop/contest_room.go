package loop

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// clearing is the room of one round, as it was when that began.
type clearing struct {
	priority int32 // of the promises
	nodes    map[string]bool
	present  map[types.UID]bool // the pods that were on the nodes, or were promised room there
}

// survey notes the pods of a contest that have promises, and returns their room.
func (cs *contests) survey(c *contest) *clearing {
	room := &clearing{nodes: map[string]bool{}, present: map[types.UID]bool{}}
	c.pods = nil
	for e := range cs.state.Ledger.All() {
		if cs.of(e.Pod.Object, &e.Terms) == c {
			c.pods, room.priority, room.nodes[e.Node] = append(c.pods, e.UID), e.Priority, true
		}
	}
	for node := range room.nodes {
		pods, _ := cs.occupants(node)
		for _, pod := range pods {
			room.present[pod.UID] = true
		}
	}
	return room
}

// lostFairly reports whether a more important pod has come for some room, or a node of it has gone,
// and no other scheduler has taken any of it back. No nominee would have helped, so such a round does not count.
func (cs *contests) lostFairly(room *clearing) (fairly bool) {
	for node := range room.nodes {
		pods, exists := cs.occupants(node)
		fairly = fairly || !exists
		for _, pod := range pods {
			switch {
			case room.present[pod.UID]:
			case schedulinghelpers.PodPriority(pod) > room.priority:
				fairly = true
			case !cs.serves(pod):
				return false
			}
		}
	}
	return fairly
}

// occupants returns the pods that are on a node, or are promised room there.
func (cs *contests) occupants(node string) (pods []*corev1.Pod, exists bool) {
	slot, exists := cs.state.Slot(node)
	if !exists {
		return nil, false
	}
	for _, pod := range cs.state.PodsOn(slot) {
		pods = append(pods, pod.Object)
	}
	for _, e := range cs.state.Ledger.On(node) {
		pods = append(pods, e.Pod.Object)
	}
	return pods, true
}

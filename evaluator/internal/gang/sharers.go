package gang

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// findSharers returns the pods, on any node, that have a shared device which a member could use.
// It frees the devices of those that have left.
func (s *search) findSharers() map[*cluster.Pod]bool {
	var shared devices.Shared
	for _, r := range s.roles {
		shared = append(shared, s.state.SharedDevices(r.first.pod())...)
	}
	if len(shared) == 0 {
		return nil
	}
	users, departed := s.state.Sharers(shared)
	for _, uid := range departed {
		s.whatIf.Remove(uid)
	}
	sharers := map[*cluster.Pod]bool{}
	for _, pod := range users {
		sharers[pod] = true
	}
	return sharers
}

// sharersBy returns, in order, the sharers that are gone at a step.
func (h *holding) sharersBy(t *timeline, step int) (gone []ending) {
	for _, e := range t.endings[:t.steps[step]] {
		if h.sharers[e.pod] {
			gone = append(gone, e)
		}
	}
	return gone
}

// removeSharers takes off those that are still on their nodes.
func (h *holding) removeSharers(sharers []ending) {
	for _, e := range sharers {
		if h.search.state.Placed(e.pod.UID) != nil {
			h.search.remove(e.pod)
		}
	}
}

// sharersInTheWay returns as few of the first sharers as must end too, once the pods that are awaited on the members'
// own nodes have. It leaves the what-if as it was.
func (h *holding) sharersInTheWay(found *arrangement, awaited map[int32][]ending, sharers []ending) []ending {
	if len(sharers) == 0 {
		return nil
	}
	s := h.search
	defer s.whatIf.RollBack(s.whatIf.Mark())
	for slot, pods := range awaited {
		h.empty(slot, pods)
	}
	needed := firstTrue(0, len(sharers), func(count int) bool {
		defer s.whatIf.RollBack(s.whatIf.Mark())
		h.removeSharers(sharers[:count])
		return !slices.ContainsFunc(s.members, func(m *member) bool {
			slot, held := s.state.Slot(found.members[m.index].Node)
			if !held {
				return false
			}
			placed, _ := s.place(m, pass{layout: layout{Domain: roster.Domain{Slots: []int32{slot}}}, pick: s.byFit})
			return !placed
		})
	})
	return sharers[:min(needed, len(sharers))]
}

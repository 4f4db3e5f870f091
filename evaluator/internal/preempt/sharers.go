package preempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
)

// maxSharers bounds the pods of other nodes that are candidates for one node.
const maxSharers = 64

// pool is some devices that several nodes reach, and those of their users that are candidates.
type pool struct {
	devices devices.Shared
	sharers []*cluster.Pod
}

// podsFor returns the pods whose eviction could help on a node: its own, and those elsewhere that have devices
// which it lacks. The list is a copy, since victims outlive a what-if's changes to the node.
func (s *search) podsFor(slot int32) []*cluster.Pod {
	pods := slices.Clone(s.session.State.PodsOn(slot))
	for _, pod := range s.sharersFor(slot) {
		if pod.Slot() != slot {
			pods = append(pods, pod)
		}
	}
	return pods
}

// sharersFor returns pods in reach, on any node, that have devices which the pod could get on a node.
// It returns none if their eviction would not help there.
func (s *search) sharersFor(slot int32) []*cluster.Pod {
	shared := s.session.View.SharedOn(slot)
	if len(shared) == 0 {
		return nil
	}
	i := slices.IndexFunc(s.pools, func(p pool) bool { return slices.Equal(p.devices, shared) })
	if i < 0 {
		sharers, _ := s.session.State.Sharers(shared)
		i, s.pools = len(s.pools), append(s.pools, pool{shared, s.cheapest(slot, sharers)})
	}
	if len(s.pools[i].sharers) == 0 || !s.filter.NeedsSharers(slot, s.reaches) {
		return nil
	}
	return s.pools[i].sharers
}

// cheapest returns those of pods that are in reach. Of too many it takes the cheapest that the rules would let go.
func (s *search) cheapest(slot int32, pods []*cluster.Pod) []*cluster.Pod {
	pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return !s.reaches(pod) })
	if len(pods) <= maxSharers {
		return pods
	}
	h, chosen := hearing{rules: s.rules, slot: slot}, map[*cluster.Pod]bool{}
	for _, v := range slices.Backward(h.candidates(slices.Clone(pods))) {
		if evictable, _ := h.hear(&v); !evictable {
			continue
		}
		for _, pod := range v.Pods {
			chosen[pod] = true
		}
		if len(chosen) >= maxSharers {
			break
		}
	}
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return !chosen[pod] })
}

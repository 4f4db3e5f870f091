package gang

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// ending is a pod that a hold may wait for.
type ending struct {
	pod *cluster.Pod
	end int64 // Unix seconds; 0 if it is not known
}

// timeline is the order in which a hold expects some nodes to free. First go the pods that say when they end, by that
// time. Then the others go, node by node from the least busy, and last the sharers on other nodes.
type timeline struct {
	state   *cluster.State
	slots   []int32
	endings []ending
	steps   []int         // how many of endings are gone at each step; the first has none
	busy    []int         // by slot, each node's place, from the least busy
	least   facts.Amounts // what every member requests, of the resources that some node offers
}

func (h *holding) timelineOf(slots []int32) *timeline {
	s := h.search
	t := &timeline{state: s.state, slots: slots, steps: []int{0}, least: facts.Amounts{}}
	t.busy = make([]int, s.state.Slots())
	for resource, amount := range s.demand {
		for _, r := range s.roles {
			amount = min(amount, r.requests[resource])
		}
		offers := func(slot int32) bool {
			offered, _ := s.state.Room(slot, resource)
			return offered > 0
		}
		if amount > 0 && slices.ContainsFunc(slots, offers) {
			t.least[resource] = amount
		}
	}
	for place, slot := range h.leastBusyFirst(slots) {
		t.busy[slot] = place
		for _, pod := range s.state.PodsOn(slot) {
			if h.waitsFor(pod) {
				t.endings = append(t.endings, ending{pod, h.endOf(pod)})
			}
		}
	}
	for pod := range h.sharers {
		if !(roster.Domain{Slots: slots}).Has(pod.Slot()) && h.waitsFor(pod) {
			t.busy[pod.Slot()] = len(slots) + int(pod.Slot())
			t.endings = append(t.endings, ending{pod, h.endOf(pod)})
		}
	}

	byStep := func(a, b ending) int {
		if a.end == 0 && b.end == 0 {
			return t.lessBusy(a.pod.Slot(), b.pod.Slot())
		}
		return cmp.Or(trueFirst(a.end > 0, b.end > 0), cmp.Compare(a.end, b.end))
	}
	slices.SortStableFunc(t.endings, func(a, b ending) int { return cmp.Or(byStep(a, b), a.pod.Age().Compare(b.pod.Age())) })
	for i := range t.endings {
		if i+1 == len(t.endings) || byStep(t.endings[i], t.endings[i+1]) != 0 {
			t.steps = append(t.steps, i+1)
		}
	}
	return t
}

// leastBusyFirst orders nodes by the largest share that is in use of a resource that the gang wants.
// Of equals, those where it was promised room come first.
func (h *holding) leastBusyFirst(slots []int32) []int32 {
	s := h.search
	promised := map[string]bool{}
	for _, m := range s.members {
		promised[m.promised()] = true
	}
	busy := make([]float64, s.state.Slots())
	for _, slot := range slots {
		for resource, amount := range s.demand {
			switch offered, requested := s.state.Room(slot, resource); {
			case amount == 0:
			case offered == 0:
				busy[slot] = math.Inf(1)
			default:
				busy[slot] = max(busy[slot], float64(requested)/float64(offered))
			}
		}
	}
	return slices.SortedFunc(slices.Values(slots), func(a, b int32) int {
		nameA, nameB := s.state.Name(a), s.state.Name(b)
		return cmp.Or(cmp.Compare(busy[a], busy[b]), trueFirst(promised[nameA], promised[nameB]), cmp.Compare(nameA, nameB))
	})
}

func (t *timeline) lessBusy(a, b int32) int { return cmp.Compare(t.busy[a], t.busy[b]) }

// known reports whether the time of a step is known.
func (t *timeline) known(step int) bool { return step > 0 && t.endings[t.steps[step]-1].end > 0 }

// goneBy returns, by slot and in order, the pods that are gone at a step.
func (t *timeline) goneBy(step int) map[int32][]ending {
	gone := map[int32][]ending{}
	for _, e := range t.endings[:t.steps[step]] {
		gone[e.pod.Slot()] = append(gone[e.pod.Slot()], e)
	}
	return gone
}

// takes estimates how many members a node has room for without some pods. It only says where to start
// the search: whether a member fits is for the policies to say.
func (t *timeline) takes(slot int32, gone []ending) int64 {
	members := int64(math.MaxInt32)
	for resource, amount := range t.least {
		offered, requested := t.state.Room(slot, resource)
		for _, e := range gone {
			requested -= e.pod.Request(resource)
		}
		members = min(members, max(offered-max(requested, 0), 0)/amount)
	}
	return members
}

// likeliest returns the first step at which the nodes seem to have room for some members, or else the last.
func (t *timeline) likeliest(members int) int {
	return sort.Search(len(t.steps)-1, func(step int) bool {
		gone, room := t.goneBy(step), int64(0)
		for _, slot := range t.slots {
			room += t.takes(slot, gone[slot])
		}
		return room >= int64(members)
	})
}

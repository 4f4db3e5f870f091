package gang

import (
	"cmp"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// Each member takes the victims that are best for it alone. This file has the second tries, for when that fails
// the gang or breaks more gangs than it must.

// minClearable is how many nodes are compared for each role of a small gang.
const minClearable = 32

// packedIn returns the least harmful evictions of some layouts, or nil. It leaves the choice of nodes to the search in
// free room, and then finds each member's victims on its node.
func (e evicting) packedIn(layouts []layout) (best *eviction) {
	s := e.search
	s.budget, s.usable = searchBudget, nil // usable describes the nodes with their pods on them
	for _, l := range layouts {
		if s.budget <= 0 || s.interrupted() {
			break
		}
		if packed := e.pack(l); packed != nil {
			e.pinned = packed.members
			best = lessHarmful(best, e.in(l))
		}
	}
	return best
}

// pack looks for an arrangement with all evictable pods gone from some nodes: as few as will do, the cheapest first.
// It leaves the what-if as it was.
func (e evicting) pack(l layout) (found *arrangement) {
	s := e.search
	defer s.whatIf.RollBack(s.whatIf.Mark())
	e.removeEarlierVictims()
	nodes := e.clearable(l)
	if len(nodes) == 0 {
		return nil
	}
	share := float64(s.enough) / float64(len(s.members))
	firstTrue(1, len(nodes), func(count int) bool {
		defer s.whatIf.RollBack(s.whatIf.Mark())
		var slots []int32
		for _, node := range nodes[:count] {
			slots = append(slots, node.Slot)
			for _, v := range node.Victims {
				e.evict(victim{Victim: v, by: e.order[0]})
			}
		}
		// Members that ask for less may do where not all are needed.
		if share == 1 && s.gauge(s.demand).roomIn(slots, s.free) < 1-rounding {
			return false
		}
		slices.Sort(slots)
		fits := fitting{search: s, goal: s.enough, pick: s.byFit}.in(l.only(roster.Domain{Slots: slots}.Has), s.budget*3/4)
		found = cmp.Or(fits, found)
		return fits != nil
	})
	return found
}

// clearable returns nodes that could take a member, each with all that may be evicted there, the least harm first.
// It returns nil if a member that is needed has none.
func (e evicting) clearable(l layout) []*preempt.Plan {
	s := e.search
	bySlot := map[int32]*preempt.Plan{}
	asked := map[*role]bool{}
	for _, m := range e.order {
		if asked[m.role] {
			continue
		}
		asked[m.role] = true
		slots := l.of(m).Slots
		a := s.begin(m, roster.Domain{}, len(slots))
		plans := a.Clearable(slots, max(len(s.members), minClearable))
		s.end(a)
		if len(plans) == 0 && !m.role.follows && s.enough == len(s.members) {
			return nil
		}
		for _, plan := range plans {
			if known := bySlot[plan.Slot]; known == nil || len(known.Victims) < len(plan.Victims) {
				bySlot[plan.Slot] = plan
			}
		}
	}
	return slices.SortedFunc(maps.Values(bySlot), func(a, b *preempt.Plan) int {
		return cmp.Or(a.Harm.Compare(b.Harm), cmp.Compare(s.state.Name(a.Slot), s.state.Name(b.Slot)))
	})
}

// breakingOneGang returns some evictions or, if they break several gangs, ones of less harm that break a single gang.
func (e evicting) breakingOneGang(best *eviction) *eviction {
	s := e.search
	broken, vacated := map[string]bool{}, map[string]bool{}
	for _, v := range best.victims {
		if gang := v.Breaks(); gang != nil {
			broken[gang.Key], vacated[v.node] = true, true
		}
	}
	if len(broken) < 2 {
		return best
	}
	// The members on other nodes can stay there.
	kept, displaced := map[int32]bool{}, facts.Amounts{}
	for _, m := range s.members {
		node := best.members[m.index].Node
		if slot, placed := s.state.Slot(node); vacated[node] {
			addTo(displaced, m.role.requests)
		} else if placed {
			kept[slot] = true
		}
	}
	gangs := e.largeEnough(best.layout, displaced)
	for _, gang := range gangs[:min(len(gangs), maxFreshStarts)] {
		if s.budget <= 0 || s.interrupted() {
			break
		}
		found := e.in(best.layout.only(func(slot int32) bool { return kept[slot] || gang.Has(slot) }))
		if lessHarmful(best, found) == found {
			return found
		}
	}
	return best
}

// occupant is what a running gang has on some nodes.
type occupant struct {
	roster.Domain
	pods     []*cluster.Pod
	priority int32 // the highest
}

// largeEnough returns the running gangs whose nodes in a layout seem to have room for a demand without them.
// The lowest priority comes first, and then the smallest.
func (e evicting) largeEnough(l layout, demand facts.Amounts) (gangs []*occupant) {
	s := e.search
	byKey := map[string]*occupant{}
	for _, slot := range l.Slots {
		for _, pod := range s.state.PodsOn(slot) {
			if pod.Priority > s.priority {
				continue
			}
			m := s.decider.Placed.Of(pod).Gang
			if m == nil || m.Key == s.gang.Key {
				continue
			}
			if byKey[m.Key] == nil {
				byKey[m.Key] = &occupant{Domain: roster.Domain{Name: m.Key}, priority: pod.Priority}
			}
			o := byKey[m.Key]
			o.pods, o.priority = append(o.pods, pod), max(o.priority, pod.Priority)
			if !o.Has(slot) {
				o.Slots = append(o.Slots, slot)
			}
		}
	}
	for _, o := range byKey {
		if o.leavesRoomFor(s.state, demand) {
			gangs = append(gangs, o)
		}
	}
	slices.SortFunc(gangs, func(a, b *occupant) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(len(a.pods), len(b.pods)), cmp.Compare(a.Name, b.Name))
	})
	return gangs
}

// leavesRoomFor only narrows the search: whether a member fits is for the policies to say.
func (o *occupant) leavesRoomFor(state *cluster.State, demand facts.Amounts) bool {
	for resource, lacking := range demand {
		for _, pod := range o.pods {
			lacking -= pod.Request(resource)
		}
		for _, slot := range o.Slots {
			offered, requested := state.Room(slot, resource)
			lacking -= max(offered-requested, 0)
		}
		if lacking > 0 {
			return false
		}
	}
	return true
}

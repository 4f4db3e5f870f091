package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// findRoomToHold looks for the nodes that the needed members would get once pods of no higher priority had ended.
// Room that is held for others counts as taken, so two holds never overlap.
func (g *gangTrial) findRoomToHold() *arrangement {
	if g.interrupted() {
		return nil
	}
	domains := g.domainsToWaitFor()
	defer g.rollBack(g.checkpoint())
	g.suspendNominations()
	g.enough = g.gang.needed()
	g.usable = nil // it describes the nodes with their pods on them
	own := maps.Clone(g.gang.running)
	return g.firstOf(domains, func(d *domain) *arrangement { return g.holdIn(d, own) })
}

// holdIn empties the least busy nodes of a domain, twice as many each time, until the gang fits on those.
// So the hold is on the nodes that are nearest to being free, and moves if another gets nearer.
func (g *gangTrial) holdIn(d *domain, ownMembers map[types.UID]int32) *arrangement {
	defer g.rollBack(g.checkpoint())
	ranked := g.leastBusyFirst(d.slots)
	rank := make([]int, g.state.Slots())
	for i, slot := range ranked {
		rank[slot] = i
	}
	// A member keeps its node unless there are less busy ones for all who have yet to be placed.
	keepOrLeastBusy := func(_ *attempt, m *member, feasible []int32) int32 {
		own, nominated := g.state.Slot(m.nominated)
		lessBusy := countFunc(feasible, func(slot int32) bool { return rank[slot] < rank[own] })
		if nominated && slices.Contains(feasible, own) && lessBusy < g.enough-g.placed {
			return own
		}
		return slices.MinFunc(feasible, func(a, b int32) int { return cmp.Compare(rank[a], rank[b]) })
	}
	search := domainSearch{gangTrial: g, goal: g.enough, pick: keepOrLeastBusy}

	for emptied := 0; emptied < len(ranked) && !g.interrupted(); {
		next := min(max(2*emptied, g.enough), len(ranked))
		g.empty(ranked[emptied:next], ownMembers)
		emptied = next
		part := &domain{name: d.name, slots: slices.Sorted(slices.Values(ranked[:emptied]))}
		floor := math.MaxInt // one pass, until there is no node left to add
		if emptied == len(ranked) {
			floor = max(g.budget*3/4, 0)
		}
		if found := search.in(part, floor); found != nil {
			return found
		}
	}
	return nil
}

// empty takes off the nodes the pods that a hold waits for.
func (g *gangTrial) empty(slots []int32, ownMembers map[types.UID]int32) {
	priority := int32(math.MaxInt32)
	for _, m := range g.members {
		priority = min(priority, m.pod().Priority)
	}
	for _, slot := range slots {
		for _, pod := range slices.Clone(g.state.PodsOn(slot)) {
			_, own := ownMembers[pod.UID]
			if pod.Terminating || pod.Priority <= priority && !own && !pod.StaysWithNode() {
				g.suspend(pod.UID)
			}
		}
	}
}

// leastBusyFirst orders nodes by the largest share that is in use of a resource that the gang wants.
// Of equals, those that it is nominated to come first.
func (g *gangTrial) leastBusyFirst(slots []int32) []int32 {
	held := map[string]int{}
	for _, m := range g.members {
		held[m.nominated] = 1
	}
	busy := make([]float64, g.state.Slots())
	for _, slot := range slots {
		allocatable, requested := g.state.Room(slot)
		for resource, amount := range g.demand {
			switch {
			case amount == 0:
			case allocatable[resource] == 0:
				busy[slot] = math.Inf(1)
			default:
				busy[slot] = max(busy[slot], float64(requested[resource])/float64(allocatable[resource]))
			}
		}
	}
	return slices.SortedFunc(slices.Values(slots), func(a, b int32) int {
		nameA, nameB := g.state.Name(a), g.state.Name(b)
		return cmp.Or(cmp.Compare(busy[a], busy[b]), cmp.Compare(held[nameB], held[nameA]), cmp.Compare(nameA, nameB))
	})
}

func countFunc[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

package engine

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// findRoomByEvicting looks for a domain where evictions give enough members a node. A preferred
// domain is worth no eviction, so only the required ones are tried.
func (g *gangTrial) findRoomByEvicting() *arrangement {
	domains := g.domainsToWaitFor()
	nominated := slices.ContainsFunc(g.members, func(m *member) bool { return m.nominated != "" })
	preempts := slices.ContainsFunc(g.closest.members, func(m Decision) bool { return m.Preemption != nil })
	// With one domain and one role, the member that was refused speaks for all.
	if len(domains) == 1 && len(g.roles) == 1 && !nominated && !preempts || g.interrupted() {
		return nil
	}
	return g.firstOf(domains, g.evictIn)
}

// evictIn decides on each member with the earlier ones in place and their victims gone, and then restores the
// cluster. It evicts for no more members than are needed. Refused members are tried again after the others.
func (g *gangTrial) evictIn(d *domain) *arrangement {
	defer g.rollBack(g.checkpoint())
	evicts := g.suspendEarlierVictims()
	needed := g.gang.needed()
	waiting := g.members
	for g.placed < needed {
		var refused []*member
		refusedRoles := map[*role]bool{}
		for _, m := range waiting {
			if g.placed >= needed || g.interrupted() {
				break
			}
			// If every member is needed, one refusal is enough to know that the role must wait for another.
			skipped := refusedRoles[m.role] && needed == len(g.members)
			if skipped || !g.placeOrPreempt(m, d) {
				refused = append(refused, m)
				refusedRoles[m.role] = true
			}
			evicts = evicts || g.decisions[m.index].Preemption != nil
		}
		if g.placed < needed && (len(refused) == len(waiting) || g.interrupted()) {
			return nil
		}
		waiting = refused
	}
	found := g.arrangementIn(d)
	found.evicts = evicts
	return found
}

// placeOrPreempt puts a member on a node, without its victims if it has any, and reports whether it could.
func (g *gangTrial) placeOrPreempt(m *member, d *domain) bool {
	a := g.beginMember(m, len(d.slots))
	a.confine(d)
	decision := a.decide(g.preferred[m.pod().UID])
	node := decision.Node
	reservation := decision.Reservation
	if decision.Preemption != nil {
		node = decision.Preemption.Node
		slot, _ := g.state.Slot(node)
		reservation = a.reservation(slot)
	}
	g.endMember(a)
	if node == "" {
		return false
	}
	if decision.Preemption != nil {
		for _, victim := range decision.Preemption.Victims {
			g.suspend(cluster.PodID(victim))
		}
	}
	g.reserve(m, node, decision, reservation)
	return true
}

// suspendEarlierVictims takes off the terminating victims on the members' nominated nodes, and reports whether there
// were any. It does so before any member is decided, since one member's victim may keep another off a different node.
func (g *gangTrial) suspendEarlierVictims() (found bool) {
	for _, m := range g.members {
		slot, nominated := g.state.Slot(m.nominated)
		if !nominated {
			continue
		}
		for _, pod := range slices.Clone(g.state.PodsOn(slot)) {
			if pod.Preempted && pod.Priority <= m.pod().Priority {
				g.suspend(pod.UID)
				found = true
			}
		}
	}
	return found
}

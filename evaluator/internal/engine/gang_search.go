package engine

import (
	"cmp"
	"slices"
)

const (
	// maxLookedInto is how many refused members of one try are asked why, and whether they have a remedy.
	maxLookedInto = 8
	// maxShortTried is the most members that are tried for room while their gang lacks others.
	maxShortTried = 64
)

// picker chooses among the nodes that pass for a member.
type picker func(a *attempt, m *member, feasible []int32) int32

// byScore chooses as for a lone pod.
func (g *gangTrial) byScore(a *attempt, m *member, feasible []int32) int32 {
	if slot, nominated := g.state.Slot(m.nominated); nominated && slices.Contains(feasible, slot) {
		return slot
	}
	return a.choose(feasible, a.total(feasible, nil), g.preferred[m.pod().UID])
}

// byFit chooses the node with the least room to spare, which leaves the larger gaps to later members.
func (g *gangTrial) byFit(_ *attempt, m *member, feasible []int32) int32 {
	best, least := 0, 0.0
	for i := range feasible {
		room := g.roomIn(feasible[i:i+1], m.role.requests, g.freeOn)
		if i == 0 || room < least {
			best = i
			least = room
		}
	}
	return feasible[best]
}

// allWouldFit reports whether the members of a gang that lacks others all have free room.
func (g *gangTrial) allWouldFit() bool {
	if len(g.members) > maxShortTried {
		return false
	}
	defer g.rollBack(g.checkpoint())
	g.suspendNominations()
	everyone := pass{slots: g.state.Live(), order: g.members, goal: len(g.members), pick: g.byScore}
	g.run(everyone)
	return g.placed == len(g.members)
}

// findFreeRoom looks in the preferred domains, narrowest first, and then in the required ones.
// A confined gang first looks for room for all its members, since the domain binds those left over too.
func (g *gangTrial) findFreeRoom() *arrangement {
	defer g.rollBack(g.checkpoint())
	g.suspendNominations()
	g.survey(g.allowedNodes(g.gang).slots)
	g.budget = searchBudget

	required := g.requiredDomains()
	var levels [][]*domain
	for _, label := range g.gang.preferWithin {
		levels = append(levels, g.preferredDomains(required, label))
	}
	levels = append(levels, required)
	for _, domains := range levels {
		g.measure(domains)
	}

	goals := []int{max(g.gang.needed(), 1)}
	if g.gang.confined() && len(g.members) > goals[0] {
		goals = []int{len(g.members), goals[0]}
	}
	for _, goal := range goals {
		for level, domains := range levels {
			isLast := level == len(levels)-1 && goal == goals[len(goals)-1]
			search := domainSearch{gangTrial: g, goal: goal, pick: g.byScore, explains: isLast}
			if found := search.among(domains); found != nil {
				return found
			}
		}
	}
	return nil
}

// domainSearch looks for an arrangement of at least goal members.
type domainSearch struct {
	*gangTrial
	goal     int
	pick     picker
	explains bool // whether to record the try that comes closest
}

// among gives one pass to each domain that seems to have room. It tries the others while the budget lasts.
func (s domainSearch) among(domains []*domain) *arrangement {
	likely, unlikely := s.byTightness(domains, s.goal)
	for i, d := range slices.Concat(likely, unlikely) {
		if i > 0 && (s.interrupted() || i >= len(likely) && s.budget <= 0) {
			break
		}
		// One domain may use only part of what is left, so that the next get their turn.
		floor := 0
		if i < len(domains)-1 {
			floor = max(s.budget*3/4, 0)
		}
		if found := s.in(d, floor); found != nil {
			return found
		}
	}
	return nil
}

// in tries ever costlier ways to fit the gang in one domain. The first always runs, and the others while
// the budget is above floor. It leaves the cluster as it was.
func (s domainSearch) in(d *domain, floor int) *arrangement {
	start := s.checkpoint()
	defer s.rollBack(start)
	mayGoOn := func() bool { return s.budget > floor && !s.interrupted() }

	// 1) Put each member on its best node.
	try := pass{slots: d.slots, order: s.members, goal: s.goal, pick: s.pick}
	result := s.run(try)
	if s.placed >= s.goal {
		return s.arrangementIn(d)
	}
	if s.explains && (s.closest.refused == nil || s.placed > s.closest.placed) {
		s.recordShortfall(d, result.refused)
	}
	if s.placed == 0 {
		return nil // no member was in another's way
	}
	used := map[int32]bool{}
	s.markUsed(used)

	// 2) If the members differ, pack them tightly, and then again with those that were refused first.
	packed := try
	packed.pick = s.byFit
	for i := 0; len(s.roles) > 1 && i <= len(s.roles) && mayGoOn(); i++ {
		s.rollBack(start)
		refused := s.run(packed).refused
		if s.placed >= s.goal {
			return s.arrangementIn(d)
		}
		packed.order = rolesFirst(packed.order, refused)
	}

	// 3) Start on a node that no try has used, since the first member may tie the others to its zone or its volume.
	try.notFirst = used
	for mayGoOn() {
		s.rollBack(start)
		s.run(try)
		if s.placed >= s.goal {
			return s.arrangementIn(d)
		}
		if s.placed == 0 {
			break
		}
		s.markUsed(used)
	}

	// 4) For a small gang, go through all arrangements.
	s.rollBack(start)
	if len(s.members) <= maxBacktracked && mayGoOn() && s.backtrack(d, result.liftable, mayGoOn) {
		return s.arrangementIn(d)
	}
	return nil
}

func (g *gangTrial) markUsed(used map[int32]bool) {
	for _, decision := range g.decisions {
		if slot, placed := g.state.Slot(decision.Node); placed {
			used[slot] = true
		}
	}
}

// rolesFirst returns order with the members ahead that have the role of one of some.
func rolesFirst(order, some []*member) []*member {
	ahead := map[*role]int{}
	for _, m := range some {
		ahead[m.role] = 1
	}
	return slices.SortedStableFunc(slices.Values(order), func(a, b *member) int {
		return cmp.Compare(ahead[b.role], ahead[a.role])
	})
}

// pass places members one by one, and never moves one that it has placed.
type pass struct {
	slots    []int32
	order    []*member
	goal     int
	pick     picker
	notFirst map[int32]bool // nodes that the first member to be placed must not take
}

type passResult struct {
	refused  []*member
	liftable bool // some refusal depended on where other members were
}

// run leaves the members that it places on their nodes. One that another member could help is tried
// again after the others. It stops once the goal is out of reach.
func (g *gangTrial) run(p pass) passResult {
	var result passResult
	spare := len(p.order) - p.goal
	waiting := p.order
	for len(waiting) > 0 {
		var deferred []*member
		helped := false // whether a member was placed after one was deferred
		for _, m := range waiting {
			if g.placed >= g.enough || g.ctx.Err() != nil {
				return result
			}
			placed, liftable := g.place(m, p)
			result.liftable = result.liftable || liftable
			switch {
			case placed:
				helped = len(deferred) > 0
			case liftable && len(g.roles) > 1 || liftable && len(p.order) <= maxBacktracked:
				deferred = append(deferred, m)
			default:
				result.refused = append(result.refused, m)
			}
			if len(result.refused) > spare {
				return result
			}
		}
		if !helped {
			result.refused = append(result.refused, deferred...)
			break
		}
		waiting = deferred
	}
	return result
}

// place puts a member on a node if one passes. If none does, liftable tells whether another member could change that.
func (g *gangTrial) place(m *member, p pass) (placed, liftable bool) {
	a := g.beginMember(m, len(p.slots))
	feasible := a.filter(p.slots)
	if g.placed == 0 && p.notFirst != nil {
		feasible = slices.DeleteFunc(feasible, func(slot int32) bool { return p.notFirst[slot] })
	}
	if len(feasible) == 0 {
		liftable = slices.ContainsFunc(a.refused, refusal.liftable)
		a.observe()
		g.endMember(a)
		return false, liftable
	}
	chosen := p.pick(a, m, feasible)
	decision := Decision{Revision: g.set.Revision, Node: g.state.Name(chosen)}
	decision.Choice = a.choice(feasible, chosen)
	decision.Reservation = a.reservation(chosen)
	decision.Audits = a.audit(feasible, chosen)
	decision.Errors = a.errors
	a.observe()
	g.endMember(a)
	g.reserve(m, decision.Node, decision, decision.Reservation)
	return true, false
}

// recordShortfall keeps the present try as the closest, with the reasons and remedies of its refused members.
func (g *gangTrial) recordShortfall(d *domain, refused []*member) {
	if len(refused) == 0 {
		return
	}
	g.closest = shortfall{members: slices.Clone(g.decisions), refused: refused[0], placed: g.placed, domain: d.name}
	for _, m := range refused[:min(len(refused), maxLookedInto)] {
		a := g.beginMember(m, len(d.slots))
		a.confine(d)
		a.filter(g.state.Live())
		a.explainRefusal(&g.closest.members[m.index], anyCandidate)
		g.endMember(a)
		if g.interrupted() {
			return
		}
	}
}

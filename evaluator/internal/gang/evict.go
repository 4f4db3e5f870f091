package gang

import (
	"cmp"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// eviction is an arrangement that needs some pods gone.
type eviction struct {
	*arrangement
	layout  layout
	victims []victim
	harm    preempt.Harm
	// shielded tells that a rule kept a member from a victim, after others had been chosen.
	shielded bool
	// crowded tells that a member may have been refused only for where the earlier ones went.
	crowded bool
}

// maxFreshStarts bounds the searches for victims in one layout.
const maxFreshStarts = 8

// victim is one that a member has chosen.
type victim struct {
	preempt.Victim
	by     *member
	node   string // where it made room for that member
	audits []result.Audit
}

// evicting looks for room that evictions would make.
type evicting struct {
	search *search
	now    time.Time
	order  []*member
	// pinned, if not nil, has the only node that each member may take, by member.index.
	pinned []result.Decision
}

// findRoomByEvicting takes the layout where evictions give enough members a node with the least harm.
// It reports whether there is one, and then fills in the decision.
func (s *search) findRoomByEvicting(d *result.GangDecision) bool {
	underWay := len(s.claimant.Cleared) > 0
	// With one layout and one role, the member that was refused speaks for all.
	speaksForAll := !s.gang.Confined() && len(s.roles) == 1
	preempts := slices.ContainsFunc(s.closest.members, func(m result.Decision) bool { return m.Preemption != nil })
	if s.interrupted() || !underWay && (speaksForAll && !preempts || !s.anyInReach()) {
		return false
	}

	// A member of low priority has the fewest pods to evict, so it gets the first pick of the free room.
	e := evicting{search: s, now: s.decider.Cache.Options.Now()}
	e.order = slices.SortedStableFunc(slices.Values(s.members), func(a, b *member) int {
		return cmp.Or(trueFirst(a.had != nil, b.had != nil), cmp.Compare(a.pod().Priority, b.pod().Priority))
	})
	s.enough = max(s.gang.Needed(), 1)
	var best *eviction
	var crowded []layout
	for l := range s.layoutsToWaitFor() {
		found := e.unshielded(l)
		if best = lessHarmful(best, found); found.crowded && len(s.roles) > 1 {
			crowded = append(crowded, l)
		}
		if best != nil && len(best.victims) == 0 {
			break
		}
	}
	if best == nil {
		best = e.packedIn(crowded)
	}
	if best != nil {
		e.fillIn(d, e.breakingOneGang(best), underWay)
	}
	return best != nil
}

// lessHarmful returns found if it has an arrangement, and does less harm than best or that is nil.
func lessHarmful(best, found *eviction) *eviction {
	if found.arrangement != nil && (best == nil || found.harm.Compare(best.harm) < 0) {
		return found
	}
	return best
}

// anyInReach reports whether priorities would let some member evict any pod at all.
func (s *search) anyInReach() bool {
	return slices.ContainsFunc(s.roles, func(r *role) bool {
		a := s.begin(r.first, roster.Domain{}, 0)
		defer s.end(a)
		return a.MayEvict()
	})
}

// unshielded returns the evictions for a layout. The first victim may use up what a rule allows, and so shield
// the one that is needed. The search then starts over without that victim's node.
func (e evicting) unshielded(l layout) *eviction {
	s := e.search
	first := e.in(l)
	found := first
	for starts := 1; found.arrangement == nil; starts++ {
		if !found.shielded || s.budget <= 0 || starts == maxFreshStarts {
			return first
		}
		without, _ := s.state.Slot(found.victims[0].node)
		l = l.only(func(slot int32) bool { return slot != without })
		found = e.in(l)
	}
	clear(s.blamed)
	return found
}

// in decides on each member with the earlier ones in place and their victims gone. It evicts for no more members
// than are needed. Refused members are tried again after the others. The result has no arrangement if the gang
// could not start. It leaves the what-if as it was.
func (e evicting) in(l layout) *eviction {
	found := &eviction{layout: l}
	s := e.search
	defer s.whatIf.RollBack(s.whatIf.Mark())
	e.removeEarlierVictims()
	start := s.whatIf.Mark()

	for waiting := e.order; !s.reached(s.enough); {
		var refused []*member
		refusedRoles := map[*role]bool{}
		before := s.placed
		for _, m := range waiting {
			// If every member is needed, one refusal is enough to know that the role must wait for another.
			hopeless := refusedRoles[m.role] && s.enough == len(s.members)
			if hopeless || !s.wants(m) || s.interrupted() || !e.placeOrPreempt(m, l, found) {
				found.crowded = found.crowded || before == 0 && s.placed > 0 && !refusedRoles[m.role]
				refused = append(refused, m)
				refusedRoles[m.role] = true
			}
		}
		if s.placed == before {
			s.blame(e.order, refused)
			return found
		}
		waiting = refused
	}
	found.arrangement = s.arrangementIn(l)
	touched, doubtful := e.mayBeNeedless(found)
	s.whatIf.RollBack(start)
	if doubtful {
		e.spareNeedless(found, l.only(func(slot int32) bool { return touched[slot] }))
	}
	if !e.offeredToAll(found) {
		found.arrangement = nil
		return found
	}

	tally, violations := s.state.Budgets.Tally(e.now), 0
	victims := make([]preempt.Victim, len(found.victims))
	for i, v := range found.victims {
		victims[i] = v.Victim
		violations += v.Exceeding(tally)
	}
	found.harm = preempt.HarmOf(victims, violations)
	return found
}

// offeredToAll asks allow_eviction again about each victim that it offered, now with all other members counted.
// Otherwise one member within a quota could clear room for a gang that is far beyond it.
func (e evicting) offeredToAll(found *eviction) bool {
	s := e.search
	if !slices.ContainsFunc(found.victims, victim.Offered) {
		return true
	}
	defer s.whatIf.RollBack(s.whatIf.Mark())
	for _, m := range s.members {
		if d := found.members[m.index]; d.Node != "" {
			s.whatIf.Add(m.pod().Object, d.Node, d.Reservation)
		}
	}
	for _, v := range found.victims {
		if v.Offered() {
			a := s.begin(e.evictorOf(v, found), roster.Domain{}, 0)
			offered := a.StillOffered(v.Victim)
			if s.end(a); !offered {
				return false
			}
		}
		e.evict(v)
	}
	return true
}

// removeEarlierVictims takes off the victims that are still on the nodes that were cleared for the gang, or that have
// devices which it could use. It does so before any member is decided on, since one member's victim may keep another off
// a different node.
func (e evicting) removeEarlierVictims() {
	s := e.search
	for node := range s.claimant.Cleared {
		slot, exists := s.state.Slot(node)
		if !exists {
			continue
		}
		for _, pod := range slices.Clone(s.state.PodsOn(slot)) {
			if pod.Preempted && pod.Priority <= s.priority {
				s.remove(pod)
			}
		}
		s.whatIf.Settle(node)
	}
	if len(s.claimant.Cleared) == 0 {
		return
	}
	for pod := range s.findSharers() {
		if pod.Preempted && pod.Priority <= s.priority {
			s.remove(pod)
		}
	}
}

// placeOrPreempt puts a member on a node, after evicting its victims if it has any, and reports whether it could.
func (e evicting) placeOrPreempt(m *member, l layout, found *eviction) bool {
	s := e.search
	domain := l.of(m)
	if e.pinned != nil {
		slot, pinned := s.state.Slot(e.pinned[m.index].Node)
		if domain.Slots = []int32{slot}; !pinned {
			return false
		}
	}
	if len(domain.Slots) < len(s.state.Live()) {
		domain.Outside = cmp.Or(domain.Outside, "node(s) were left out of the search")
	}
	a := s.begin(m, domain, len(domain.Slots))
	decision, plan := a.Decide(s.preferred[m.pod().UID])
	s.end(a)
	if plan == nil {
		if decision.Node != "" {
			s.add(m, decision)
		}
		found.shielded = found.shielded || len(decision.Spared) > 0 && len(found.victims) > 0
		return decision.Node != ""
	}

	start, before := s.whatIf.Mark(), len(found.victims)
	for _, v := range plan.Victims {
		found.victims = append(found.victims, victim{v, m, decision.Preemption.Node, decision.Audits})
		e.evict(found.victims[len(found.victims)-1])
	}
	placed, _ := s.place(m, pass{layout: layout{Domain: roster.Domain{Slots: []int32{plan.Slot}}}, pick: s.byScore})
	if !placed {
		s.whatIf.RollBack(start)
		found.victims = found.victims[:before]
	}
	return placed
}

// evict takes a victim away. On its nodes the members then rank as preemptors.
func (e evicting) evict(v victim) {
	s := e.search
	for _, pod := range v.Pods {
		if s.state.Placed(pod.UID) == nil {
			continue
		}
		node := s.state.Name(pod.Slot())
		s.budget -= removalCost
		s.whatIf.Evict(pod.UID, v.by.pod().Object, e.now)
		s.whatIf.Settle(node)
		if !s.claimant.Cleared[node] {
			s.claimant.Cleared[node] = true
			s.whatIf.OnRollBack(func() { delete(s.claimant.Cleared, node) })
		}
	}
}

// mayBeNeedless reports whether a later member's victims may have made an earlier one's needless: because they share
// a node, are on other nodes too, or leave room for one more member or for others in its place. touched has the members'
// and the victims' nodes.
func (e evicting) mayBeNeedless(found *eviction) (touched map[int32]bool, doubtful bool) {
	s := e.search
	touched, doubtful = map[int32]bool{}, len(s.roles) > 1 && s.placed < len(s.members)
	left := func(_ int32, offered, requested int64) int64 { return max(offered-requested, 0) }
	for _, slot := range s.nodesUsed() {
		takesAnother := func(r *role) bool { return s.gauge(r.requests).roomIn([]int32{slot}, left) >= 1 }
		doubtful = doubtful || touched[slot] || slices.ContainsFunc(s.roles, takesAnother)
		touched[slot] = true
	}
	for _, v := range found.victims {
		doubtful = doubtful || len(v.Pods) > 1 || s.state.Name(v.Pods[0].Slot()) != v.node
		for _, pod := range v.Pods {
			touched[pod.Slot()] = true
		}
	}
	return touched, doubtful && len(found.victims) > 1
}

// spareNeedless drops each victim without which the members still fit in a layout.
func (e evicting) spareNeedless(found *eviction, l layout) {
	s := e.search
	for i := 0; i < len(found.victims) && s.budget > 0 && !s.interrupted(); {
		others := slices.Delete(slices.Clone(found.victims), i, i+1)
		if gang := s.decider.Placed.Of(found.victims[i].Pods[0]).Gang; gang != nil &&
			slices.ContainsFunc(others, func(v victim) bool { return v.WholeGang() == gang.Key }) {
			i++ // it would be left alone
			continue
		}
		start := s.whatIf.Mark()
		for _, v := range others {
			e.evict(v)
		}
		if without := (fitting{search: s, goal: s.enough, pick: s.byFit}).in(l, s.budget*7/8); without != nil {
			found.arrangement, found.victims = without, others
		} else {
			i++
		}
		s.whatIf.RollBack(start)
	}
}

// fillIn promises each member its node, and gives each victim to a member there.
func (e evicting) fillIn(d *result.GangDecision, found *eviction, underWay bool) {
	s := e.search
	d.Domain = found.domain
	if len(found.victims) == 0 && !underWay { // ties between nodes have fallen so that no eviction is needed
		d.Outcome, d.Members, d.Message = result.GangStarts, found.members, ""
		return
	}

	d.Outcome = result.GangPreempts
	for _, m := range s.members {
		if promise := cluster.Nomination(m.pod().Object, found.members[m.index].Node, s.gang.Key); promise != nil {
			promise.Priority = s.priority // so that no victim's replacement takes the room of a spare member
			d.Promises[m.index] = promise
		}
	}
	tally := s.state.Budgets.Tally(e.now)
	evicted := map[*cluster.Pod]bool{}
	for _, v := range found.victims {
		by := e.evictorOf(v, found)
		member := &d.Members[by.index]
		if member.Preemption == nil {
			member.Revision, member.GangKey, member.Audits = s.decider.Cache.Set.Revision, s.gang.Key, v.audits
			member.Preemption = &result.Preemption{Node: found.members[by.index].Node}
		}
		p := member.Preemption
		p.Violations += v.Exceeding(tally)
		for i, pod := range v.Pods {
			if !evicted[pod] {
				evicted[pod] = true
				v.Describe(i, p)
			}
		}
	}
}

// evictorOf returns the member that chose a victim, unless that has no node in the end.
func (e evicting) evictorOf(v victim, found *eviction) *member {
	var best *member
	for _, m := range e.order {
		node := found.members[m.index].Node
		switch {
		case node == "":
		case m == v.by:
			return m
		case best == nil || node == v.node:
			best = m
		}
	}
	return best
}

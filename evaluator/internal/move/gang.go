package move

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

const (
	// maxAskers is how many unlike members of a gang are asked which nodes could be cleared for them.
	maxAskers = 4
	// maxGangTries is how many arrangements are tried, each without a node whose pods had no place in the last.
	maxGangTries = 8
)

// gangRoom is one search for moves that let a gang start.
type gangRoom struct {
	*Planner
	members    []*corev1.Pod
	audit      bool
	candidates []clearing
}

// MakeRoomForGang plans moves after which enough pending members of one gang have a node, or returns nil.
func (p *Planner) MakeRoomForGang(ctx context.Context, members []*corev1.Pod) *Plan {
	w := whatif.Open(p.state)
	defer w.Close()
	for _, pod := range members {
		w.Release(pod.UID)
	}
	return p.planOrAudit(members[0], func(audit bool) *Plan {
		g := gangRoom{Planner: p, members: members, audit: audit}
		g.findCandidates(ctx)
		for range maxGangTries {
			nodes := g.arrange(ctx)
			if nodes == nil {
				break
			}
			plan, unfit := g.clear(ctx, nodes)
			at := slices.IndexFunc(g.candidates, func(c clearing) bool { return p.state.Name(c.slot) == unfit })
			if at < 0 {
				return plan
			}
			g.candidates = slices.Delete(g.candidates, at, at+1)
		}
		return nil
	})
}

// findCandidates lists the nodes that could be cleared for some member, with the fewest victims first.
func (g *gangRoom) findCandidates(ctx context.Context) {
	asked, listed := map[string]bool{}, map[int32]bool{}
	for _, pod := range g.members {
		_, class := g.decider.Prepare(ctx, pod)
		if asked[class] || len(asked) == maxAskers {
			continue
		}
		asked[class] = true
		for _, c := range g.clearings(ctx, pod, g.audit, maxVictims) {
			if !listed[c.slot] {
				listed[c.slot], g.candidates = true, append(g.candidates, c)
			}
		}
	}
	slices.SortStableFunc(g.candidates, fewestVictims)
}

// arrange returns each member's node, or "", once the shortest run of candidates that will do has lost its movable
// pods. It returns nil if none will do.
func (g *gangRoom) arrange(ctx context.Context) (nodes []string) {
	enough := func(cleared int) bool {
		w := whatif.Open(g.state)
		defer w.Close()
		for _, c := range g.candidates[:cleared] {
			for _, pod := range c.movable {
				w.Remove(pod.UID)
			}
			w.Settle(g.state.Name(c.slot))
		}
		g.round.searches++
		found := gang.FreeRoom(ctx, g.decider, g.members)
		if found != nil {
			nodes = found
		}
		return found != nil
	}
	if len(g.candidates) > 0 && enough(len(g.candidates)) {
		sort.Search(len(g.candidates), enough)
	}
	return nodes
}

// clear plans the moves that an arrangement takes. If there is no plan, unfit may name a node that is to blame.
func (g *gangRoom) clear(ctx context.Context, nodes []string) (plan *Plan, unfit string) {
	s := seating{
		gangRoom: g, pl: &placing{Planner: g.Planner, WhatIf: whatif.Open(g.state)},
		plan: &Plan{For: g.members, Promises: make([]*ledger.Terms, len(nodes))}, yieldsTo: map[*cluster.Pod]*corev1.Pod{},
	}
	defer s.pl.Close()
	if unfit := s.seatAll(ctx, nodes); unfit != "" || len(s.yieldsTo) == 0 {
		return nil, unfit
	}
	victims := slices.SortedFunc(maps.Keys(s.yieldsTo), func(a, b *cluster.Pod) int { return cmp.Compare(a.UID, b.UID) })
	s.plan.Cause = roomFor(s.yieldsTo[victims[0]], victims, s.offerer, g.audit)
	if block := s.pl.placeAll(ctx, s.plan, victims); block != nil {
		return nil, block.Pod.Spec.NodeName
	}
	for i, move := range s.plan.Moves {
		move.For = s.yieldsTo[victims[i]]
	}
	// The victims count again now that they have a node, as in a quota.
	for _, pod := range g.members {
		s.pl.Remove(pod.UID)
	}
	if gang.FreeRoom(ctx, g.decider, g.members) == nil {
		return nil, ""
	}
	return s.plan, ""
}

// seating puts the members on their nodes one by one, and takes off only the pods that are in their way.
type seating struct {
	*gangRoom
	pl       *placing
	plan     *Plan
	yieldsTo map[*cluster.Pod]*corev1.Pod // by victim, the member that gets its room
	offerer  string                       // a policy that lets the first victim be moved
}

// seatAll returns the node of a member that it could not seat, or "". One may fit only after another, by its affinity.
func (s *seating) seatAll(ctx context.Context, nodes []string) (unfit string) {
	for progress := true; progress; {
		progress, unfit = false, ""
		for i, node := range nodes {
			switch {
			case node == "" || s.plan.Promises[i] != nil:
			case s.seat(ctx, i, node):
				progress = true
			default:
				unfit = node
			}
		}
	}
	return unfit
}

// seat reports whether a member passes on a node once its victims are gone. If not, it changes nothing.
func (s *seating) seat(ctx context.Context, index int, node string) bool {
	member, start := s.members[index], s.pl.Mark()
	slot, _ := s.state.Slot(node)
	victims, offerer := s.victimsFor(ctx, member, slot)
	for _, victim := range victims {
		s.pl.Remove(victim.UID)
	}
	s.pl.Settle(node)
	a := s.decider.Begin(ctx, cluster.NewSubject(member))
	if a.Yield(); a.Gang == nil || len(a.Filter.Pass([]int32{slot})) == 0 {
		a.End()
		s.pl.RollBack(start)
		return false
	}
	reservation, key := a.Reservation(slot), a.Gang.Key
	a.End()
	s.pl.Add(member, node, reservation)
	s.plan.Promises[index] = cluster.Nomination(member, node, key)
	for _, victim := range victims {
		s.yieldsTo[victim], s.pl.from = member, append(s.pl.from, slot)
		s.offerer = cmp.Or(s.offerer, offerer)
	}
	return true
}

// victimsFor returns the pods that must leave a node for a member, and a policy that lets them.
func (s *seating) victimsFor(ctx context.Context, member *corev1.Pod, slot int32) (_ []*cluster.Pod, offerer string) {
	at := slices.IndexFunc(s.candidates, func(c clearing) bool { return c.slot == slot })
	if at < 0 {
		return nil, ""
	}
	c := clearing{slot: slot}
	for _, pod := range s.candidates[at].movable {
		if s.yieldsTo[pod] != nil {
			continue
		}
		if name := s.offererFor(ctx, member, pod, s.audit); name != "" {
			c.movable, offerer = append(c.movable, pod), cmp.Or(offerer, name)
		}
	}
	a := s.decider.Begin(ctx, cluster.NewSubject(member))
	defer a.End()
	a.Yield()
	c.chooseVictims(a)
	return c.victims, offerer
}

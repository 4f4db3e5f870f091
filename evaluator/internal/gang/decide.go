// Package gang finds room for the pending members of a gang, all together: free room, room that evictions make,
// or room to hold as it frees. It tries each arrangement in a what-if.
package gang

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// maxShortTried is the most members that are tried for room while their gang lacks others.
const maxShortTried = 64

// Decide decides on the pending members of one gang. It leaves the cluster as it was.
// preferred, which may be nil, names the node that wins each pod's ties.
func Decide(
	ctx context.Context, decider *attempt.Decider, pods []*corev1.Pod, preferred map[types.UID]string,
) result.GangDecision {
	t := newTeam(ctx, decider, pods)
	if t == nil {
		return result.GangDecision{Outcome: result.GangStale}
	}
	s := newSearch(ctx, decider, t, preferred)
	defer s.whatIf.Close()

	d := result.GangDecision{
		Needed: t.gang.Needed(), Members: make([]result.Decision, len(pods)), Promises: make([]*result.Promise, len(pods)),
	}
	s.decide(&d)
	d.TimedOut = s.timedOut && d.Outcome != result.GangStarts
	d.Errors = s.errors
	d.PartHasSpares = slices.ContainsFunc(t.parts, func(p *part) bool { return p.pending > p.Lacks() })
	d.NeedsFreedRoom = d.Outcome == result.GangLacksRoom && s.counted && !s.gang.Hold && !s.gang.Confined() &&
		!d.TimedOut && len(d.Errors) == 0 && len(s.claimant.Cleared) == 0 &&
		!decider.Cache.ReadTimeThisMinute() && s.noVictims
	return d
}

// FreeRoom returns a node, or "", for each pending member of one gang, if enough of them have free room that is
// promised to no other pod of any priority. Otherwise it returns nil. It leaves the cluster as it was.
func FreeRoom(ctx context.Context, decider *attempt.Decider, pods []*corev1.Pod) (nodes []string) {
	t := newTeam(ctx, decider, pods)
	if t == nil || t.lacksMembers() != "" {
		return nil
	}
	s := newSearch(ctx, decider, t, nil)
	defer s.whatIf.Close()
	s.enough, s.yields = max(t.gang.Needed(), 1), true
	if found := s.findFreeRoom(); found != nil {
		for i := range found.members {
			nodes = append(nodes, found.members[i].Node)
		}
	}
	return nodes
}

// decide tries, in this order, free room, freeing a claim, evictions, and holding room.
func (s *search) decide(d *result.GangDecision) {
	if d.Message = s.lacksMembers(); d.Message != "" {
		d.Outcome, d.WouldFit = result.GangLacksMembers, s.allWouldFit()
		return
	}
	if found := s.findFreeRoomSparingMoves(); found != nil {
		d.Outcome, d.Members, d.Domain = result.GangStarts, found.members, found.domain
		return
	}

	d.Message = s.lacksRoom()
	for i, member := range s.closest.members {
		if member.Deallocate != nil {
			d.Outcome, d.Members[i] = result.GangDeallocates, member
		}
	}
	if d.Outcome == result.GangDeallocates || s.findRoomByEvicting(d) {
		return
	}
	if m := s.closest.refused; m != nil && s.closest.members[m.index].Preemption != nil {
		d.Message += " preemption: no evictions were found that would let the gang start."
	}
	if s.gang.Hold && s.findRoomToHold(d) {
		d.Outcome = result.GangHolds
		d.Message += " Room is held for the gang as it frees."
	}
}

// findFreeRoomSparingMoves takes the room of moves that the gang outranks only if there is no other.
func (s *search) findFreeRoomSparingMoves() *arrangement {
	if s.claimant.OutranksAMove(s.state) {
		before := *s
		s.claimant.SparesMoves = true
		if found := s.findFreeRoom(); found != nil {
			return found
		}
		*s = before
	}
	return s.findFreeRoom()
}

// allWouldFit reports whether the members of a gang that lacks others all have free room.
func (s *search) allWouldFit() bool {
	if len(s.members) > maxShortTried {
		return false
	}
	defer s.whatIf.RollBack(s.whatIf.Mark())
	everywhere := layout{Domain: roster.Domain{Slots: s.state.Live()}}
	s.run(pass{layout: everywhere, order: s.members, goal: len(s.members), pick: s.byScore})
	return s.placed == len(s.members)
}

// lacksRoom is the message for a gang of which too few members fit. It describes the try that came closest.
func (s *search) lacksRoom() string {
	gang, closest := s.gang, s.closest
	if closest.refused == nil && s.counted && s.decider.Terse {
		return "waiting for gang " + gang.Name + "."
	}
	if closest.refused == nil && gang.Confined() {
		return fmt.Sprintf("waiting for gang %s: no node has the label %s.", gang.Name, strings.Join(s.missingLabels(), ","))
	}
	if closest.refused == nil {
		return fmt.Sprintf("waiting for gang %s: no nodes available to schedule pods", gang.Name)
	}
	where := ""
	if len(gang.Labels) > 0 {
		where = " in " + closest.domain
	}
	if len(gang.Labels) > 0 && !gang.Pinned {
		where += ", the domain that comes closest"
	}
	return fmt.Sprintf("waiting for gang %s: only %d of the %d members that it needs have room%s. For pod %s, %s",
		gang.Name, gang.Placed+gang.Needed()-closest.lacking, gang.Placed+gang.Needed(), where,
		closest.refused.pod().Name, closest.members[closest.refused.index].Message)
}

// missingLabels returns the gang's labels that no node has or, if each is on some node, all of them.
func (s *search) missingLabels() []string {
	missing := slices.DeleteFunc(s.labels(), func(label string) bool { return len(s.state.SplitByLabel(s.state.Live(), label)) > 0 })
	if len(missing) == 0 {
		return s.labels()
	}
	return missing
}

package gang

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// The search is bounded by work and not by time, so that its result does not depend on the machine.
// The unit is one node judged for one member.
const (
	searchBudget = 2_000_000 // for each of free room, evictions and holding
	decisionCost = 1000      // of one member's decision, besides its nodes
	removalCost  = 100       // of taking a pod off its node and putting it back
)

// search builds arrangements of a team in a what-if.
type search struct {
	*team
	ctx       context.Context
	decider   *attempt.Decider
	state     *cluster.State
	whatIf    *whatif.WhatIf
	preferred map[types.UID]string
	claimant  attempt.Claimant // that of every member
	yields    bool             // every entry of the ledger binds the members
	guide     Guide            // nil unless the caller steers the search
	usable    []bool           // by slot, whether some member may pass there; nil if that is not known

	// The arrangement that is being built. The what-if rolls these back too.
	decisions []result.Decision // by member.index
	placed    int
	enough    int // no more members than this are placed

	budget    int
	blamed    map[*part]bool // the parts that had a hand in the failures of the present layout
	closest   shortfall
	counted   bool // the filters let byCounting settle a try
	noVictims bool // and it found no pod that priorities would let the members evict
	timedOut  bool
	errors    []result.PolicyError
}

// arrangement is a place for enough members.
type arrangement struct {
	members []result.Decision
	domain  string
}

// shortfall is a try that placed too few members.
type shortfall struct {
	members []result.Decision // has the full decision on each refused member that was looked into
	refused *member           // the first of those
	placed  int
	lacking int // how many more members the gang and its parts need
	domain  string
}

// newSearch opens a what-if in which the members have no entries in the ledger. The caller closes it.
func newSearch(ctx context.Context, decider *attempt.Decider, t *team, preferred map[types.UID]string) *search {
	state := decider.Cache.State
	s := &search{
		team: t, ctx: ctx, decider: decider, state: state, whatIf: whatif.Open(state), preferred: preferred,
		decisions: make([]result.Decision, len(t.members)), enough: len(t.members), blamed: map[*part]bool{},
	}
	rank := t.gang.Rank(t.priority, t.age)
	s.claimant = attempt.Claimant{Rank: rank, Gang: t.gang.Key, Awaited: t.gang.Awaited(state, rank), Cleared: map[string]bool{}}
	for _, m := range t.members {
		if m.had != nil && !m.had.Hold {
			s.claimant.Cleared[m.had.Node] = true
		}
		s.whatIf.Release(m.pod().UID)
	}
	if failure := t.gang.Unknown; failure != nil {
		note := failure.For(t.gang.Namespace)
		s.errors = []result.PolicyError{
			{Policy: failure.Run.Name, Rule: policy.Gang.String(), Message: note.Err, Redacted: note.Redacted},
		}
	}
	return s
}

// begin starts an attempt for a member that will judge some nodes of a domain. End it with end.
func (s *search) begin(m *member, domain roster.Domain, nodes int) *attempt.Attempt {
	s.budget -= decisionCost + nodes
	a := s.decider.BeginMember(s.ctx, m.subject, attempt.Member{Claimant: s.claimant, Domain: domain, Nominated: m.promised()})
	if s.yields {
		a.Yield()
	}
	return a
}

// end keeps the attempt's time-outs, and the first error of each rule.
func (s *search) end(a *attempt.Attempt) {
	s.timedOut = s.timedOut || a.TimedOut()
	s.errors = result.AddErrors(s.errors, a.Session.Errors...)
	a.End()
}

// interrupted reports whether further tries would be of no use.
func (s *search) interrupted() bool { return s.timedOut || s.ctx.Err() != nil }

// add puts a member on the node of its decision.
func (s *search) add(m *member, decision result.Decision) {
	count := func(change int) {
		s.placed += change
		if m.part != nil {
			m.part.placed += change
		}
	}
	s.whatIf.Add(m.pod().Object, decision.Node, decision.Reservation)
	s.decisions[m.index] = decision
	count(+1)
	s.whatIf.OnRollBack(func() {
		s.decisions[m.index] = result.Decision{}
		count(-1)
	})
}

// remove takes a pod off its node.
func (s *search) remove(pod *cluster.Pod) {
	s.budget -= removalCost
	s.whatIf.Remove(pod.UID)
}

// partsShort counts the members that the parts still lack.
func (s *search) partsShort() (members int) {
	for _, p := range s.parts {
		members += p.short()
	}
	return members
}

// reached reports whether the arrangement has this many members, and each part its minimum.
func (s *search) reached(goal int) bool { return s.placed >= goal && s.partsShort() == 0 }

// wants reports whether to place one more member. It leaves what the parts lack to their own members.
func (s *search) wants(m *member) bool {
	return m.part != nil && m.part.short() > 0 || s.placed+s.partsShort() < s.enough
}

func (s *search) arrangementIn(l layout) *arrangement {
	return &arrangement{members: slices.Clone(s.decisions), domain: l.Name}
}

// nodesUsed returns the slots of the members that are placed.
func (s *search) nodesUsed() (slots []int32) {
	for i := range s.decisions {
		if slot, placed := s.state.Slot(s.decisions[i].Node); placed {
			slots = append(slots, slot)
		}
	}
	return slots
}

package gang

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// picker chooses among the nodes that pass for a member.
type picker func(a *attempt.Attempt, m *member, feasible []int32) int32

// byScore chooses as for a lone pod.
func (s *search) byScore(a *attempt.Attempt, m *member, feasible []int32) int32 {
	if slot, promised := s.state.Slot(m.promised()); promised && slices.Contains(feasible, slot) {
		return slot
	}
	return a.Best(feasible, s.preferred[m.pod().UID])
}

// byFit chooses the node with the least room to spare, which leaves the larger gaps to later members.
func (s *search) byFit(_ *attempt.Attempt, m *member, feasible []int32) int32 {
	best, least := 0, 0.0
	gauge := s.gauge(m.role.requests)
	for i := range feasible {
		if room := gauge.roomIn(feasible[i:i+1], s.free); i == 0 || room < least {
			best, least = i, room
		}
	}
	return feasible[best]
}

// pass places members one by one, and never moves one that it has placed.
type pass struct {
	layout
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
func (s *search) run(p pass) (outcome passResult) {
	defer func() {
		if len(s.parts) > 0 && !s.reached(p.goal) {
			s.blame(p.order, outcome.refused)
		}
	}()
	spare := len(p.order) - p.goal
	mayHelpEachOther := len(s.roles) > 1 || len(p.order) <= maxBacktracked
	for waiting := p.order; len(waiting) > 0; {
		var deferred []*member
		helped := false // whether a member was placed after one was deferred
		for _, m := range waiting {
			if !s.wants(m) || s.ctx.Err() != nil {
				continue
			}
			placed, liftable := s.place(m, p)
			outcome.liftable = outcome.liftable || liftable
			switch {
			case placed:
				helped = len(deferred) > 0
			case liftable && mayHelpEachOther:
				deferred = append(deferred, m)
			default:
				outcome.refused = append(outcome.refused, m)
			}
			if len(outcome.refused) > spare {
				return outcome
			}
		}
		if !helped {
			outcome.refused = append(outcome.refused, deferred...)
			break
		}
		waiting = deferred
	}
	return outcome
}

// place puts a member on a node if one passes. If none does, liftable tells whether another member could change that.
func (s *search) place(m *member, p pass) (placed, liftable bool) {
	slots := p.of(m).Slots
	a := s.begin(m, roster.Domain{}, len(slots))
	feasible := a.Filter.Pass(slots)
	if s.placed == 0 && p.notFirst != nil {
		feasible = slices.DeleteFunc(feasible, func(slot int32) bool { return p.notFirst[slot] })
	}
	if len(feasible) == 0 {
		liftable = a.Filter.AnyLiftable()
		a.Observe()
		if s.guide != nil {
			s.guide.Refused(&a.Filter, slots)
		}
		s.end(a)
		return false, liftable
	}
	if s.guide != nil {
		feasible = s.guide.Narrow(m.index, feasible)
	}
	decision := a.Take(feasible, p.pick(a, m, feasible))
	s.end(a)
	s.add(m, decision)
	return true, false
}

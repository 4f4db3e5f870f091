package gang

import (
	"cmp"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// maxSurveyedRoles bounds the passes over all nodes that come before the search.
const maxSurveyedRoles = 32

// findFreeRoom looks in the preferred domains, narrowest first, and then in the required ones.
// A confined gang first looks for room for all its members, since the domain binds those left over too.
func (s *search) findFreeRoom() *arrangement {
	choosy := s.gang.Confined() || len(s.gang.PreferWithin) > 0
	required := s.requiredDomains()
	if choosy || len(s.roles) > 1 {
		s.survey(required)
	}
	s.order()
	s.budget = searchBudget

	var levels [][]roster.Domain
	for _, label := range s.gang.PreferWithin {
		levels = append(levels, s.preferredDomains(required, label))
	}
	levels = append(levels, required)

	goals := []int{max(s.gang.Needed(), 1)}
	if choosy && s.enough > goals[0] {
		goals = []int{s.enough, goals[0]}
	}
	for _, goal := range goals {
		for level, domains := range levels {
			isLast := level == len(levels)-1 && goal == goals[len(goals)-1]
			if found := (fitting{search: s, goal: goal, pick: s.byScore, explains: isLast}).among(domains); found != nil {
				return found
			}
		}
	}
	return s.inPromisedLayout(goals[len(goals)-1])
}

// inPromisedLayout tries the domains where the members were promised room, which the search may have passed over.
func (s *search) inPromisedLayout(goal int) *arrangement {
	if !s.gang.Confined() || !slices.ContainsFunc(s.members, func(m *member) bool { return m.had != nil }) {
		return nil
	}
	for l := range s.layoutsToWaitFor() {
		return fitting{search: s, goal: goal, pick: s.byScore}.in(l, math.MaxInt)
	}
	return nil
}

// among gives one pass to each domain that seems to have room. It tries the others while the budget lasts.
func (f fitting) among(domains []roster.Domain) *arrangement {
	ordered, likely := f.byTightness(domains, f.demand, float64(f.goal)/float64(len(f.members)))
	for i, d := range ordered {
		outOfBudget := i >= likely && f.budget <= 0
		if i > 0 && (outOfBudget || f.interrupted()) {
			break
		}
		for l := range f.layoutsIn(d, f.tightestFirst, f.free) {
			// One try may use only part of what is left, so that the next get their turn.
			floor := 0
			if i < len(domains)-1 || len(l.parts) > 0 {
				floor = max(f.budget*3/4, 0)
			}
			if found := f.in(l, floor); found != nil {
				return found
			}
		}
	}
	return nil
}

// survey finds the nodes that each role could use, and how hard it is to place.
func (s *search) survey(domains []roster.Domain) {
	inDomain := make([]bool, s.state.Slots())
	for _, d := range domains {
		for _, slot := range d.Slots {
			inDomain[slot] = true
		}
	}
	slots := slices.DeleteFunc(slices.Clone(s.state.Live()), func(slot int32) bool { return !inDomain[slot] })
	s.usable = make([]bool, s.state.Slots())
	for i, r := range s.roles {
		for name, amount := range r.requests {
			r.size = max(r.size, float64(amount)/float64(max(s.demand[name], 1)))
		}
		r.nodes = len(slots)
		if i >= maxSurveyedRoles || s.timedOut {
			s.usable = nil
			continue
		}

		a := s.begin(r.first, roster.Domain{}, len(slots))
		feasible := a.Filter.Pass(slots)
		r.nodes = len(feasible)
		r.follows = len(feasible) == 0 && a.Filter.AnyLiftable()
		for _, slot := range slices.AppendSeq(feasible, a.Filter.Liftable()) {
			s.usable[slot] = true
		}
		s.end(a)
	}
}

// order puts the hardest members first, but those that can only follow another last. One that was promised room goes
// ahead, so that none takes that. The members that a part can do without go after those that it needs.
func (s *search) order() {
	slices.SortStableFunc(s.members, func(a, b *member) int {
		return cmp.Or(
			trueFirst(a.had != nil, b.had != nil),
			trueFirst(!a.role.follows, !b.role.follows),
			cmp.Compare(a.role.nodes, b.role.nodes),
			cmp.Compare(b.role.size, a.role.size),
		)
	})
	if len(s.parts) == 0 {
		return
	}
	seen, spare := map[*part]int{}, map[*member]bool{}
	for _, m := range s.members {
		seen[m.part]++
		spare[m] = m.part != nil && seen[m.part] > m.part.Lacks()
	}
	slices.SortStableFunc(s.members, func(a, b *member) int { return trueFirst(!spare[a], !spare[b]) })
}

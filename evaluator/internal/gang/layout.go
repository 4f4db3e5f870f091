package gang

import (
	"iter"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// layout says which nodes each member may use: the gang's domain, and one within it for each part that keeps to one.
type layout struct {
	roster.Domain
	parts map[*part]roster.Domain
}

// of returns a member's domain.
func (l layout) of(m *member) roster.Domain {
	if d, confined := l.parts[m.part]; confined {
		return d
	}
	return l.Domain
}

// only narrows a layout to some nodes.
func (l layout) only(keep func(slot int32) bool) layout {
	narrow := func(d roster.Domain) roster.Domain {
		d.Slots = slices.DeleteFunc(slices.Clone(d.Slots), func(slot int32) bool { return !keep(slot) })
		return d
	}
	narrower := layout{Domain: narrow(l.Domain), parts: map[*part]roster.Domain{}}
	for p, d := range l.parts {
		narrower.parts[p] = narrow(d)
	}
	return narrower
}

// share is how much of its pending members' demand a part must have.
func (p *part) share() float64 { return float64(p.Lacks()) / float64(max(p.pending, 1)) }

// tightestFirst orders a part's domains for free room. Those with room for all its members come first,
// since the domain binds the ones left over too.
func (s *search) tightestFirst(p *part, choices []roster.Domain) []roster.Domain {
	sorted, _ := s.byTightness(choices, p.demand, 1)
	return sorted
}

// layoutsIn yields the layouts of one domain: each choice of a domain for each part, in the order that sort gives.
// After a layout in which a part's member was refused, it goes on with that part's next domain.
// It yields the first layout whatever the budget.
func (s *search) layoutsIn(d roster.Domain, sort func(*part, []roster.Domain) []roster.Domain) iter.Seq[layout] {
	var parts []*part // in the order in which a pass comes to them
	var choices [][]roster.Domain
	for _, m := range s.members {
		if m.part != nil && len(m.part.Labels) > 0 && !slices.Contains(parts, m.part) {
			parts = append(parts, m.part)
			choices = append(choices, sort(m.part, m.part.Choices(s.state, d)))
		}
	}
	return func(yield func(layout) bool) {
		if slices.ContainsFunc(choices, func(domains []roster.Domain) bool { return len(domains) == 0 }) {
			return
		}
		chosen := make([]int, len(parts))
		for {
			l := layout{Domain: d, parts: map[*part]roster.Domain{}}
			for i, p := range parts {
				l.parts[p] = choices[i][chosen[i]]
			}
			s.lastRefused = nil
			if !yield(l) || s.budget <= 0 || s.interrupted() {
				return
			}

			next := len(parts) - 1
			if s.lastRefused != nil && slices.Contains(parts, s.lastRefused.part) {
				next = slices.Index(parts, s.lastRefused.part)
			}
			for next >= 0 && chosen[next] == len(choices[next])-1 {
				next--
			}
			if next < 0 {
				return
			}
			chosen[next]++
			clear(chosen[next+1:])
		}
	}
}

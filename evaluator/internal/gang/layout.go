package gang

import (
	"iter"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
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

// roomOf says how much of a resource on a node the members could get.
type roomOf func(slot int32, offered, requested int64) int64

// layoutsIn yields the layouts of one domain: each choice of a domain for each part, in the order that sort gives,
// but for the domains that earlier parts seem to fill. After a layout that failed, it goes on with the next domain
// of the last part that had a hand in that. It yields the first layout whatever the budget.
func (s *search) layoutsIn(d roster.Domain, sort func(*part, []roster.Domain) []roster.Domain, room roomOf) iter.Seq[layout] {
	var parts []*part // in the order in which a pass comes to them
	var choices [][]roster.Domain
	for _, m := range s.members {
		if m.part != nil && len(m.part.Labels) > 0 && !slices.Contains(parts, m.part) {
			parts = append(parts, m.part)
			choices = append(choices, sort(m.part, m.part.Choices(s.state, d)))
		}
	}
	return func(yield func(layout) bool) {
		chosen := map[*part]roster.Domain{}
		// vary tries the domains of parts[i:]. It returns the index of the part whose domain must change next, or -1.
		var vary func(i int) int
		vary = func(i int) int {
			if i == len(parts) {
				clear(s.blamed)
				if !yield(layout{d, maps.Clone(chosen)}) || s.budget <= 0 || s.interrupted() {
					return -1
				}
				return s.lastBlamed(parts)
			}
			defer delete(chosen, parts[i])
			for _, domain := range s.crowdedLast(parts[i], choices[i], chosen, room) {
				chosen[parts[i]] = domain
				if next := vary(i + 1); next < i {
					return next
				}
			}
			return i - 1
		}
		if !slices.ContainsFunc(choices, func(domains []roster.Domain) bool { return len(domains) == 0 }) {
			vary(0)
		}
	}
}

// crowdedLast moves to the end the domains that seem too small for a part beside the others that have chosen them.
func (s *search) crowdedLast(p *part, domains []roster.Domain, chosen map[*part]roster.Domain, room roomOf) []roster.Domain {
	var roomy, crowded []roster.Domain
	for _, d := range domains {
		var demand facts.Amounts
		for other, taken := range chosen {
			if taken.Name == d.Name {
				demand = other.addNeed(demand)
			}
		}
		if demand != nil && s.gauge(p.addNeed(demand)).roomIn(d.Slots, room) < 1-rounding {
			crowded = append(crowded, d)
		} else {
			roomy = append(roomy, d)
		}
	}
	return append(roomy, crowded...)
}

// addNeed adds to a sum, which may be nil, the share of its demand that a part must have.
func (p *part) addNeed(sum facts.Amounts) facts.Amounts {
	if sum == nil {
		sum = facts.Amounts{}
	}
	for name, amount := range p.demand {
		sum[name] = facts.Plus(sum[name], amount/int64(max(p.pending, 1))*int64(p.Lacks()))
	}
	return sum
}

// blame notes the parts that had a hand in a try that fell short: that of the first refused member that could not
// be done without, and those of the members before it.
func (s *search) blame(order, refused []*member) {
	needed := slices.IndexFunc(refused, func(m *member) bool { return m.part == nil || m.part.short() > 0 })
	if needed >= 0 {
		order = order[:slices.Index(order, refused[needed])+1]
	}
	for _, m := range order {
		s.blamed[m.part] = true
	}
}

// lastBlamed returns the index of the last of parts that blame has noted, or else of the last of all.
func (s *search) lastBlamed(parts []*part) int {
	for i, p := range slices.Backward(parts) {
		if s.blamed[p] {
			return i
		}
	}
	return len(parts) - 1
}

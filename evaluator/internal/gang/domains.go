package gang

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// requiredDomains returns the domains of which the gang must take one.
func (s *search) requiredDomains() []roster.Domain {
	return s.gang.Choices(s.state, roster.Domain{Slots: s.state.Live()})
}

// preferredDomains divides the required domains by a narrower label. If members are
// placed already, it returns only the part that most of them are in.
func (s *search) preferredDomains(required []roster.Domain, label string) (narrower []roster.Domain) {
	near := roster.Near(s.state, label, s.gang.Nodes)
	for _, d := range required {
		narrower = append(narrower, near.Choices(s.state, d)...)
	}
	return slices.DeleteFunc(narrower, func(d roster.Domain) bool { return len(d.Slots) == 0 })
}

// free counts what is left of a resource on a node that some member could use.
func (s *search) free(slot int32, offered, requested int64) int64 {
	if s.usable != nil && !s.usable[slot] {
		return 0
	}
	return max(offered-requested, 0)
}

// whole counts all that a node offers.
func whole(_ int32, offered, _ int64) int64 { return offered }

// gauge measures nodes against a demand. It is valid until the what-if changes.
type gauge []demanded

// demanded is an amount of one resource, and what the nodes have of that.
type demanded struct {
	amount int64
	nodes  cluster.RoomColumn
}

func (s *search) gauge(demand facts.Amounts) (g gauge) {
	for resource, amount := range demand {
		if amount != 0 {
			g = append(g, demanded{amount, s.state.RoomColumn(resource)})
		}
	}
	return g
}

// roomIn divides the demand into what the nodes have, for the scarcest resource. At 1 it would just fit. It only orders
// the search: whether a member fits is for the policies to say. It passes over a resource that none of the nodes
// offers, since that may come from devices that they share.
func (g gauge) roomIn(slots []int32, has roomOf) float64 {
	room := math.Inf(1)
	for _, resource := range g {
		sum, listed := 0.0, false
		for _, slot := range slots {
			offered, requested := resource.nodes.At(slot)
			sum += float64(has(slot, offered, requested))
			listed = listed || offered > 0
		}
		if listed {
			room = min(room, sum/float64(resource.amount))
		}
	}
	return room
}

// rounding is what a share of a demand may be off by.
const rounding = 1e-9

// measured is a domain with its free room, and the class that it is sorted by first.
type measured struct {
	roster.Domain
	room  float64
	class int
}

// sortDomains orders domains by a class that may depend on their free room. Within the class 0 the tightest comes
// first, and within the others the roomiest. It also returns how many are of class 0.
func (s *search) sortDomains(domains []roster.Domain, demand facts.Amounts, classOf func(measured) int) ([]roster.Domain, int) {
	if len(domains) < 2 {
		return domains, len(domains)
	}
	all, gauge := make([]measured, len(domains)), s.gauge(demand)
	for i, d := range domains {
		all[i] = measured{Domain: d, room: gauge.roomIn(d.Slots, s.free)}
		all[i].class = classOf(all[i])
	}
	slices.SortStableFunc(all, func(a, b measured) int {
		if a.class == 0 && b.class == 0 {
			return cmp.Compare(a.room, b.room)
		}
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(b.room, a.room))
	})
	sorted, first := make([]roster.Domain, len(all)), 0
	for i, d := range all {
		if sorted[i] = d.Domain; d.class == 0 {
			first++
		}
	}
	return sorted, first
}

// byTightness puts first the domains that seem to have room for a share of a demand, and says how many do.
func (s *search) byTightness(domains []roster.Domain, demand facts.Amounts, share float64) (sorted []roster.Domain, likely int) {
	return s.sortDomains(domains, demand, func(d measured) int {
		if d.room >= share-rounding {
			return 0
		}
		return 1
	})
}

// byProspect orders domains for members that have no free room. First come those where one was promised room,
// so that the gang does not change its mind. Then come those that are large enough for a share of the demand.
func (s *search) byProspect(domains []roster.Domain, of *part, demand facts.Amounts, share float64) []roster.Domain {
	var promised []int32
	for _, m := range s.members {
		if slot, exists := s.state.Slot(m.promised()); exists && (of == nil || m.part == of) {
			promised = append(promised, slot)
		}
	}
	gauge := s.gauge(demand)
	sorted, _ := s.sortDomains(domains, demand, func(d measured) int {
		switch {
		case slices.ContainsFunc(promised, d.Has):
			return 0
		case gauge.roomIn(d.Slots, whole) >= share-rounding:
			return 1
		}
		return 2
	})
	return sorted
}

// layoutsToWaitFor yields those of the required domains, within a fresh budget. A preferred domain is worth no wait.
func (s *search) layoutsToWaitFor() iter.Seq[layout] {
	share := float64(s.gang.Needed()) / float64(len(s.members))
	domains := s.byProspect(s.requiredDomains(), nil, s.demand, share)
	forPart := func(p *part, choices []roster.Domain) []roster.Domain {
		return s.byProspect(choices, p, p.demand, p.share())
	}
	return func(yield func(layout) bool) {
		s.budget = searchBudget
		for _, d := range domains {
			for l := range s.layoutsIn(d, forPart, whole) {
				if !yield(l) || s.budget <= 0 || s.interrupted() {
					return
				}
			}
		}
	}
}

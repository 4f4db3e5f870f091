package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// domain is a set of nodes that could take a whole gang, such as one rack.
type domain struct {
	name    string  // such as "rack=a"; empty for the whole cluster
	slots   []int32 // ascending
	outside string  // why other nodes are refused; empty if there are none
	// room is the gang's demand divided into what is free, for the scarcest resource. At 1 it would just fit.
	// It only orders the domains: whether a member fits is for the policies to say.
	room float64
}

func (e *Engine) hasLabel(slot int32, label, value string) bool {
	own, has := e.state.Label(slot, label)
	return has && own == value
}

// allowedNodes returns the nodes that a gang's within leaves: its placed members' domain, or all that have the label.
func (e *Engine) allowedNodes(gang *gangSpec) *domain {
	if gang.Within == "" {
		return &domain{slots: e.state.Live()}
	}
	d := &domain{outside: "node(s) didn't have the gang's label " + gang.Within}
	if gang.pinned {
		d = newDomain(gang.Within, gang.Domain)
	}
	for _, slot := range e.state.Live() {
		value, has := e.state.Label(slot, gang.Within)
		if has && (!gang.pinned || value == gang.Domain) {
			d.slots = append(d.slots, slot)
		}
	}
	return d
}

func newDomain(label, value string) *domain {
	name := label + "=" + value
	return &domain{name: name, outside: "node(s) were outside the gang's domain " + name}
}

// confine keeps the pod to a domain, as if the policy that defines its gang had named those nodes.
func (a *attempt) confine(d *domain) {
	r := a.gangRun()
	if r == nil || d.outside == "" {
		return
	}
	names := make([]string, 0, len(d.slots))
	for _, slot := range d.slots {
		if r.admits(a.state.Name(slot)) {
			names = append(names, a.state.Name(slot))
		}
	}
	slices.Sort(names)
	r.names = names
	r.limited = true
	r.outside = d.outside
}

// requiredDomains returns the domains of which the gang must take one.
func (g *gangTrial) requiredDomains() []*domain {
	allowed := g.allowedNodes(g.gang)
	if g.gang.Within == "" || g.gang.pinned {
		return []*domain{allowed}
	}
	return g.split(allowed, g.gang.Within)
}

// preferredDomains divides the required domains by a narrower label. If members are
// placed already, it returns only the part that most of them are in.
func (g *gangTrial) preferredDomains(required []*domain, label string) []*domain {
	var parts []*domain
	for _, d := range required {
		parts = append(parts, g.split(d, label)...)
	}
	value, pinned := g.commonestValue(g.gang.nodes, label)
	return slices.DeleteFunc(parts, func(d *domain) bool { return pinned && !g.hasLabel(d.slots[0], label, value) })
}

// split divides a domain by the values of a label, in order of name. It leaves out the nodes that lack it.
func (g *gangTrial) split(whole *domain, label string) []*domain {
	var parts []*domain
	byValue := map[string]*domain{}
	for _, slot := range whole.slots {
		value, has := g.state.Label(slot, label)
		if !has {
			continue
		}
		part := byValue[value]
		if part == nil {
			part = newDomain(label, value)
			byValue[value] = part
			parts = append(parts, part)
		}
		part.slots = append(part.slots, slot)
	}
	slices.SortFunc(parts, func(a, b *domain) int { return cmp.Compare(a.name, b.name) })
	return parts
}

// freeOn returns what is left of a resource on a node that some member could use.
func (g *gangTrial) freeOn(slot int32, resource string) int64 {
	if g.usable != nil && !g.usable[slot] {
		return 0
	}
	allocatable, requested := g.state.Room(slot)
	return max(allocatable[resource]-requested[resource], 0)
}

// roomIn divides a demand into what the nodes have, for the scarcest resource. It passes
// over a resource that none of them lists, since that may come from devices.
func (g *gangTrial) roomIn(slots []int32, demand facts.Amounts, has func(slot int32, resource string) int64) float64 {
	room := math.Inf(1)
	for resource, amount := range demand {
		if amount == 0 {
			continue
		}
		sum, listed := 0.0, false
		for _, slot := range slots {
			sum += float64(has(slot, resource))
			listed = listed || g.offeredOn(slot, resource) > 0
		}
		if listed {
			room = min(room, sum/float64(amount))
		}
	}
	return room
}

func (g *gangTrial) offeredOn(slot int32, resource string) int64 {
	allocatable, _ := g.state.Room(slot)
	return allocatable[resource]
}

// measure sets the room of each domain, if there is a choice between them.
func (g *gangTrial) measure(domains []*domain) {
	if len(domains) < 2 {
		return
	}
	for _, d := range domains {
		d.room = g.roomIn(d.slots, g.demand, g.freeOn)
	}
}

// byTightness returns the domains that seem to have room for this many members, tightest first, and the others, roomiest first.
func (g *gangTrial) byTightness(domains []*domain, members int) (likely, unlikely []*domain) {
	const rounding = 1e-9
	share := float64(members)/float64(len(g.members)) - rounding
	for _, d := range domains {
		if d.room >= share {
			likely = append(likely, d)
		} else {
			unlikely = append(unlikely, d)
		}
	}
	slices.SortStableFunc(likely, func(a, b *domain) int { return cmp.Compare(a.room, b.room) })
	slices.SortStableFunc(unlikely, func(a, b *domain) int { return cmp.Compare(b.room, a.room) })
	return likely, unlikely
}

// domainsToWaitFor orders the required domains for a gang that has no free room. First comes the one that it
// is nominated to, so that it does not change its mind. Then come those that are large enough, roomiest first.
func (g *gangTrial) domainsToWaitFor() []*domain {
	domains := g.requiredDomains()
	if len(domains) < 2 {
		return domains
	}
	g.measure(domains)
	nominated, isNominated := g.state.Slot(g.members[0].nominated)
	share := float64(g.gang.needed()) / float64(len(g.members))
	tier := map[*domain]int{}
	for _, d := range domains {
		switch {
		case isNominated && slices.Contains(d.slots, nominated):
			tier[d] = 0
		case g.roomIn(d.slots, g.demand, g.offeredOn) >= share:
			tier[d] = 1
		default:
			tier[d] = 2
		}
	}
	slices.SortStableFunc(domains, func(a, b *domain) int {
		return cmp.Or(cmp.Compare(tier[a], tier[b]), cmp.Compare(b.room, a.room))
	})
	return domains
}

// firstOf returns the first arrangement that try finds in one of the domains, within a fresh budget.
func (g *gangTrial) firstOf(domains []*domain, try func(*domain) *arrangement) *arrangement {
	g.budget = searchBudget
	for _, d := range domains {
		if found := try(d); found != nil {
			return found
		}
		if g.budget <= 0 || g.interrupted() {
			break
		}
	}
	return nil
}

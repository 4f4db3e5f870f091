package supply

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// A class of members is offered its best examples: as many as make offeredNodes nodes, but at least fewExamples.
const (
	offeredNodes = 256
	fewExamples  = 4
)

// gangPacker finds the new nodes that let a gang start. It offers more than enough to the scheduler's own search,
// and then takes away all that the search can do without.
type gangPacker struct {
	*packer
	members []member
	pods    []*corev1.Pod // parallel to members
	classes []*class
	counts  map[*class]int
	// withPaused offers the paused examples too.
	withPaused bool
	reasons    []string // why new nodes refused members
}

// purchase is some new nodes, and the places that a gang has with them.
type purchase struct {
	nodes     []offered
	decisions []result.Decision // parallel to the members
}

func newGangPacker(p *packer, members []member) *gangPacker {
	g := &gangPacker{packer: p, members: members, counts: map[*class]int{}}
	onHost := map[string][]*corev1.Pod{}
	for _, m := range members {
		g.pods = append(g.pods, m.pod)
		if g.counts[m.class]++; g.counts[m.class] == 1 {
			g.classes, g.reasons = append(g.classes, m.class), append(g.reasons, m.class.reasons...)
		}
		onHost[m.class.host] = append(onHost[m.class.host], m.pod)
	}
	for _, c := range g.classes {
		if c.host != "" { // its node is chosen for all that share it
			c.hostMates = onHost[c.host]
			c.size, c.alone = amountsOf(Requests(c.hostMates...)), true
		}
	}
	return g
}

// pack places enough members for the gang to start, or none, and returns what those without a place need.
func (g *gangPacker) pack() Need {
	decisions, ready := gang.Arrange(g.ctx, g.decider, g.pods, &offer{packer: g.packer})
	if !ready {
		return Need{}
	}
	if decisions != nil {
		return g.carryOut(&purchase{decisions: decisions})
	}
	switch best := g.cheapest(); {
	case best == nil:
		return g.refusal()
	case len(best.nodes) > g.Limit:
		return Need{Outcome: Oversized, Example: best.nodes[0].example, Nodes: len(best.nodes)}
	case len(g.opened)+len(best.nodes) > g.Limit:
		return Need{Outcome: Capped, Example: best.nodes[0].example}
	default:
		return g.carryOut(best)
	}
}

// refusal returns the need of a gang that no new nodes of the examples in use would start.
func (g *gangPacker) refusal() Need {
	if g.withPaused = len(g.Paused) > 0; g.withPaused {
		if found := g.cheapest(); found != nil {
			for _, n := range found.nodes {
				if g.Paused[n.example.Name] {
					return Need{Outcome: Paused, Example: n.example}
				}
			}
		}
	}
	need := refusedFor(g.reasons)
	need.Gang = true
	return need
}

// carryOut opens the nodes and places the members. Those that the gang can start without follow one by one.
func (g *gangPacker) carryOut(best *purchase) (unmet Need) {
	o := offer{packer: g.packer, nodes: best.nodes}
	o.suppose()
	for i, slot := range o.slots {
		g.keep(&newNode{best.nodes[i].example, slot})
	}
	spare := map[*class][]member{}
	for i, m := range g.members {
		if d := best.decisions[i]; d.Node != "" {
			slot, _ := g.state.Slot(d.Node)
			g.assign(m, slot, d.Reservation)
		} else {
			spare[m.class] = append(spare[m.class], m)
		}
	}
	for _, c := range g.classes {
		if need := g.packClass(spare[c]); need.Outcome > unmet.Outcome {
			unmet = need
		}
	}
	return unmet
}

// cheapest returns the purchase in the domain where the fewest nodes must be asked for, or nil.
func (g *gangPacker) cheapest() (best *purchase) {
	for _, d := range g.domains() {
		if found := g.buyIn(d); found != nil && (best == nil || g.cost(found) < g.cost(best)) {
			best = found
		}
	}
	return best
}

// cost counts the new nodes that are not on their way. One of an overdue example outweighs all others.
func (g *gangPacker) cost(found *purchase) (cost int) {
	taken := map[string]int{}
	for _, n := range found.nodes {
		name := n.example.Name
		if taken[name]++; g.Overdue[name] {
			cost += len(g.members) + 1
		} else if g.taken[name]+taken[name] > g.Ordered[name] {
			cost++
		}
	}
	return cost
}

// domain is the examples that have some values of some labels. The zero value has all.
type domain map[string]string

// domains lists those of the examples, the best example's first. If a part has a domain of its own, the last has
// all examples, since the parts may need different ones.
func (g *gangPacker) domains() (domains []domain) {
	mayDiffer := false
	for _, c := range g.classes {
		mayDiffer = mayDiffer || c.partConfined
		for _, e := range g.examplesFor(c, nil) {
			d := domain{}
			for _, label := range c.within {
				d[label] = e.Node.Labels[label]
			}
			if e.matches(d) && !slices.ContainsFunc(domains, func(known domain) bool { return maps.Equal(known, d) }) {
				domains = append(domains, d)
			}
		}
	}
	if mayDiffer && len(domains) > 1 && !slices.ContainsFunc(domains, func(d domain) bool { return len(d) == 0 }) {
		domains = append(domains, nil)
	}
	return domains
}

// examplesFor returns those of a domain that could take a member of a class, the best first.
func (g *gangPacker) examplesFor(c *class, d domain) (examples []*Example) {
	confining := domain{}
	for _, label := range c.within {
		if value, given := d[label]; given {
			confining[label] = value
		}
	}
	for _, choice := range g.choices(c, g.counts[c], g.taken) {
		if choice.matches(confining) && (g.withPaused || !choice.paused) {
			examples = append(examples, choice.Example)
		}
	}
	return examples
}

// buyIn returns a purchase of a domain's examples, or nil. Of several hosts the search would take the tightest,
// whatever their scores. So members that share a host are first offered their best examples one at a time.
func (g *gangPacker) buyIn(d domain) *purchase {
	if slices.ContainsFunc(g.classes, func(c *class) bool { return c.host != "" }) {
		for rank := range fewExamples {
			if found := g.buy(g.plenty(d, rank, rank+1)); found != nil {
				return found
			}
		}
	}
	return g.buy(g.plenty(d, 0, offeredNodes))
}

// plenty returns a node of each example for each member. Members that share a host get one between them, of the
// examples whose ranks are from first up to end. It returns nil if they have none of those.
func (g *gangPacker) plenty(d domain, first, end int) (nodes []offered) {
	hosts := 0
	for _, c := range g.classes {
		examples, copies := g.examplesFor(c, d), g.counts[c]
		if c.host != "" {
			examples, copies = examples[min(first, len(examples)):min(end, len(examples))], 1
			hosts += len(examples)
		}
		for _, e := range examples[:min(len(examples), max(fewExamples, offeredNodes/copies))] {
			nodes = append(nodes, slices.Repeat([]offered{{e, c}}, copies)...)
		}
	}
	if first > 0 && hosts == 0 {
		return nil
	}
	return nodes
}

// buy returns a purchase of some of these nodes that has none to spare, or nil.
func (g *gangPacker) buy(nodes []offered) *purchase {
	best, fits := g.useAll(nodes, false)
	emptyFirst := best == nil && fits // the empty nodes counted, as for a share of a pool
	if emptyFirst {
		best, _ = g.useAll(nodes, true)
	}
	for needed := map[offered]bool{}; best != nil; {
		i := slices.IndexFunc(best.nodes, func(n offered) bool { return !needed[n] })
		if i < 0 {
			break
		}
		if fewer, _ := g.useAll(slices.Delete(slices.Clone(best.nodes), i, i+1), emptyFirst); fewer != nil {
			best = fewer
		} else {
			needed[best.nodes[i]] = true
		}
	}
	return best
}

// useAll searches again without the nodes that stayed empty, until none does: they would not be there to sway the
// counts. fits tells whether the first search succeeded.
func (g *gangPacker) useAll(nodes []offered, emptyFirst bool) (found *purchase, fits bool) {
	for len(nodes) > 0 && g.ctx.Err() == nil {
		decisions, used := g.search(nodes, emptyFirst)
		if decisions == nil {
			break
		}
		if len(used) == len(nodes) {
			return &purchase{nodes, decisions}, true
		}
		nodes, fits = used, true
	}
	return nil, fits
}

// search returns the members' places in the cluster with some new nodes, or nil, and those of the nodes that they use.
func (g *gangPacker) search(nodes []offered, emptyFirst bool) (decisions []result.Decision, used []offered) {
	defer g.whatIf.RollBack(g.whatIf.Mark())
	o := &offer{packer: g.packer, members: g.members, nodes: nodes, emptyFirst: emptyFirst}
	o.suppose()
	if decisions, _ = gang.Arrange(g.ctx, g.decider, g.pods, o); decisions == nil {
		g.reasons = append(g.reasons, o.reasons...)
	}
	names := map[string]bool{}
	for i := range decisions {
		names[decisions[i].Node] = true
	}
	for i, slot := range o.slots {
		if names[g.state.Name(slot)] {
			used = append(used, nodes[i])
		}
	}
	return decisions, used
}

package supply

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// domain is the nodes that have some values of some labels. The zero value has all nodes.
type domain struct{ labels, values []string }

func (d domain) has(node *corev1.Node) bool {
	for i, label := range d.labels {
		if value, has := node.Labels[label]; !has || value != d.values[i] {
			return false
		}
	}
	return true
}

// domainsOf lists the domains of some examples, in their order.
func domainsOf(examples []candidate, labels []string) (domains []domain) {
	if len(labels) == 0 {
		return []domain{{}}
	}
	for _, e := range examples {
		d := domain{labels: labels}
		for _, label := range labels {
			d.values = append(d.values, e.Node.Labels[label])
		}
		if d.has(e.Node) && !slices.ContainsFunc(domains, func(known domain) bool { return known.has(e.Node) }) {
			domains = append(domains, d)
		}
	}
	return domains
}

// packGang places enough members for the gang to start, or none, and returns what those without a place need.
// It takes the domain in which the fewest nodes must be asked for.
func (p *packer) packGang(members []member) Need {
	a := p.decider.Begin(p.ctx, members[0].class.sample)
	if a.Gang == nil || len(members) < a.Gang.Needed() {
		a.End()
		return Need{}
	}
	needed := a.Gang.Needed()
	// The first member that is placed settles the host.
	labels := slices.DeleteFunc(slices.Clone(a.Gang.Labels), func(label string) bool {
		return label == corev1.LabelHostname
	})
	a.End()
	sizeSharedHost(members)

	unmet := Need{Outcome: Refused, Reasons: members[0].class.reasons}
	var best *domain
	var least int
	for _, d := range domainsOf(members[0].class.candidates, labels) {
		mark, before := p.whatIf.Mark(), len(p.placed)
		lacking := p.packMembers(members, d)
		enough, cost := len(p.placed)-before >= needed, p.cost()
		p.whatIf.RollBack(mark)
		if enough && (best == nil || cost < least) {
			best, least = &d, cost
		}
		if lacking.Outcome >= unmet.Outcome {
			unmet = lacking
		}
	}
	if best == nil {
		return unmet
	}
	return p.packMembers(members, *best)
}

// sizeSharedHost has the node of members that must share one chosen for all of them at once.
func sizeSharedHost(members []member) {
	var pods []*corev1.Pod
	for _, m := range members {
		if m.class.oneHost {
			pods = append(pods, m.pod)
		}
	}
	size := amountsOf(Requests(pods...))
	for _, m := range members {
		if m.class.oneHost {
			m.class.size, m.class.alone = size, true
		}
	}
}

// packMembers gives a second try to members that had no place, since they may have to follow a later one.
func (p *packer) packMembers(members []member, d domain) (unmet Need) {
	for range 2 {
		var left []member
		stuck := map[*class]bool{}
		for i, m := range members {
			if !stuck[m.class] {
				need, placed := p.place(m, d, len(members)-i)
				if placed {
					continue
				}
				unmet, stuck[m.class] = need, true
			}
			left = append(left, m)
		}
		members = left
	}
	return unmet
}

// cost counts the new nodes that are not on their way. One of an overdue example outweighs all others.
func (p *packer) cost() (cost int) {
	for name, count := range p.taken {
		if p.Overdue[name] {
			cost += count * (p.Limit + 1)
		} else {
			cost += max(count-p.Ordered[name], 0)
		}
	}
	return cost
}

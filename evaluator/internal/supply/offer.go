package supply

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// offered is a new node that a gang may use. It is there for the members of one class, though others may take it.
type offered struct {
	example *Example
	class   *class
}

// offer is some new nodes in the packer's what-if. As a gang.Guide, it has a search use as few of them as it can.
type offer struct {
	packer  *packer
	members []member
	nodes   []offered
	slots   []int32           // parallel to nodes
	bySlot  map[int32]offered // the same
	// emptyFirst has the search fill the new nodes before any other.
	emptyFirst bool
	// reasons say why new nodes that were still empty refused a member.
	reasons []string
}

// suppose adds the nodes, under the names that they would have if the packer opened them next.
func (o *offer) suppose() {
	p := o.packer
	o.bySlot = make(map[int32]offered, len(o.nodes))
	for i, n := range o.nodes {
		pods := n.class.hostMates
		if pods == nil {
			pods = []*corev1.Pod{n.class.sample.Object()}
		}
		slot := n.example.add(p.whatIf, p.state, len(p.opened)+i, pods...)
		o.slots, o.bySlot[slot] = append(o.slots, slot), n
	}
}

// isEmpty reports whether a node is a new one that has no member yet.
func (o *offer) isEmpty(slot int32) bool {
	n, isNew := o.bySlot[slot]
	return isNew && len(o.packer.state.PodsOn(slot)) == len(n.example.Daemons)
}

// Worth passes over the domains that the offer adds nothing to.
func (o *offer) Worth(d roster.Domain) bool {
	return len(o.slots) == 0 || slices.ContainsFunc(d.Slots, o.isEmpty)
}

// Narrow prefers the nodes that cost nothing more, and then the best example.
func (o *offer) Narrow(member int, feasible []int32) []int32 {
	var inUse []int32
	empty := map[*Example][]int32{}
	for _, slot := range feasible {
		if o.isEmpty(slot) {
			e := o.bySlot[slot].example
			empty[e] = append(empty[e], slot)
		} else {
			inUse = append(inUse, slot)
		}
	}
	if len(empty) == 0 || len(inUse) > 0 && !o.emptyFirst {
		return inUse
	}
	p, c := o.packer, o.members[member].class
	left, taken := 0, maps.Clone(p.taken)
	for _, m := range o.members {
		if m.class == c && p.state.Placed(cluster.PodID(m.pod)) == nil {
			left++
		}
	}
	for i, slot := range o.slots {
		if !o.isEmpty(slot) {
			taken[o.nodes[i].example.Name]++
		}
	}
	for _, choice := range p.choices(c, left, taken) {
		if slots := empty[choice.Example]; slots != nil {
			return slots
		}
	}
	return feasible
}

// Refused notes the reasons of the empty nodes.
func (o *offer) Refused(filter *attempt.Filter, slots []int32) {
	if len(o.reasons) > 0 {
		return
	}
	if slots = slices.DeleteFunc(slices.Clone(slots), func(slot int32) bool { return !o.isEmpty(slot) }); len(slots) > 0 {
		filter.Pass(slots)
		o.reasons = filter.Reasons()
	}
}

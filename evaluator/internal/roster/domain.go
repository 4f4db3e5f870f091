package roster

import (
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// Domain is a set of nodes that some members must keep to, such as one rack.
type Domain struct {
	Name    string  // such as "rack=a"; empty if no value is settled
	Slots   []int32 // ascending
	Outside string  // why other nodes are refused; empty if there are none
}

// Has reports whether a node is in the domain.
func (d Domain) Has(slot int32) bool {
	_, found := slices.BinarySearch(d.Slots, slot)
	return found
}

// Confinement keeps some members to nodes that agree on some labels.
type Confinement struct {
	Labels []string
	// Pinned tells that placed members have settled the labels' values. Value has those, with commas between.
	Pinned bool
	Value  string

	ofPart bool // the members are those of one part, and not the whole gang
}

// whose names the members in a message.
func (c *Confinement) whose() string {
	if c.ofPart {
		return "the gang part's"
	}
	return "the gang's"
}

// Near returns the confinement to the value of a label that most of these nodes have.
func Near(state *cluster.State, label string, nodes []int32) Confinement {
	c := Confinement{Labels: []string{label}}
	c.pin(state, nodes)
	return c
}

// ValueOn returns a node's values of the labels, and whether it has them all.
func (c *Confinement) ValueOn(state *cluster.State, slot int32) (string, bool) {
	var values string
	for i, label := range c.Labels {
		value, has := state.Label(slot, label)
		if !has {
			return "", false
		}
		if i > 0 {
			values += ","
		}
		values += value
	}
	return values, true
}

// pin settles on the value that most of these nodes have; of equals, the first by name.
func (c *Confinement) pin(state *cluster.State, nodes []int32) {
	if len(c.Labels) == 0 {
		return
	}
	times := map[string]int{}
	for _, slot := range nodes {
		value, has := c.ValueOn(state, slot)
		if !has {
			continue
		}
		times[value]++
		if !c.Pinned || times[value] > times[c.Value] || times[value] == times[c.Value] && value < c.Value {
			c.Pinned, c.Value = true, value
		}
	}
}

// Admits reports whether a node has the labels, and the settled values if there are any.
func (c *Confinement) Admits(state *cluster.State, slot int32) bool {
	value, has := c.ValueOn(state, slot)
	return has && (!c.Pinned || value == c.Value)
}

// Narrow returns the nodes of a domain that the confinement admits.
func (c *Confinement) Narrow(state *cluster.State, whole Domain) Domain {
	if len(c.Labels) == 0 {
		return whole
	}
	d := Domain{Name: whole.Name, Outside: "node(s) didn't have " + c.whose() + " label " + strings.Join(c.Labels, ",")}
	if c.Pinned {
		d = c.domain(c.Value)
	}
	for _, slot := range whole.Slots {
		if c.Admits(state, slot) {
			d.Slots = append(d.Slots, slot)
		}
	}
	return d
}

// Choices returns the parts of a domain that the members could keep to, in order of name.
func (c *Confinement) Choices(state *cluster.State, whole Domain) []Domain {
	if len(c.Labels) == 0 || c.Pinned {
		return []Domain{c.Narrow(state, whole)}
	}
	groups := [][]int32{whole.Slots}
	for _, label := range c.Labels {
		var narrower [][]int32
		for _, slots := range groups {
			narrower = append(narrower, state.SplitByLabel(slots, label)...)
		}
		groups = narrower
	}
	choices := make([]Domain, 0, len(groups))
	for _, slots := range groups {
		if value, has := c.ValueOn(state, slots[0]); has {
			d := c.domain(value)
			d.Slots = slots
			choices = append(choices, d)
		}
	}
	slices.SortFunc(choices, func(a, b Domain) int { return strings.Compare(a.Name, b.Name) })
	return choices
}

func (c *Confinement) domain(value string) Domain {
	name := strings.Join(c.Labels, ",") + "=" + value
	return Domain{Name: name, Outside: "node(s) were outside " + c.whose() + " domain " + name}
}

package cluster

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Wants is a set of facts: those that a rule reads. Bit i stands for entry i of the catalog.
type Wants uint64

const maxFacts = 64 // the bits of Wants

// factIndex is the declared facts, arranged for look-up.
type factIndex struct {
	facts      []fact
	byName     map[string]Wants
	nodeFacts  Wants     // those with a fillNode
	pairFacts  Wants     // those with a fillPair
	identities []*source // the distinct sources that have an identity
}

var catalog factIndex

// A variable's initializer may not refer to itself, as this one would through the fill functions.
func init() {
	var err error
	catalog, err = indexFacts(declareFacts(), facts.Schema)
	if err != nil {
		panic(err)
	}
}

// indexFacts fails unless the entries and the input's fields match one to one.
func indexFacts(declared []fact, input *facts.Type) (factIndex, error) {
	index := factIndex{facts: declared, byName: map[string]Wants{}}
	if len(declared) > maxFacts {
		return index, fmt.Errorf("there are more than %d facts; widen Wants", maxFacts)
	}
	for i, f := range declared {
		field := input.Field(f.name)
		switch {
		case field == nil:
			return index, fmt.Errorf("fact %s is no field of the input", f.name)
		case field.Scope != f.scope:
			return index, fmt.Errorf("fact %s is declared with scope %s, but its field has %s", f.name, f.scope, field.Scope)
		case index.byName[f.name] != 0:
			return index, fmt.Errorf("fact %s is declared twice", f.name)
		case slices.Contains(f.version, nil):
			return index, fmt.Errorf("fact %s has a nil version", f.name)
		}
		index.add(f, Wants(1)<<i)
	}
	for _, field := range input.Fields {
		if index.byName[field.Name] == 0 {
			return index, fmt.Errorf("the input's field %s has no entry in declareFacts", field.Name)
		}
	}
	return index, nil
}

func (x *factIndex) add(f fact, bit Wants) {
	x.byName[f.name] = bit
	if f.fillNode != nil {
		x.nodeFacts |= bit
	}
	if f.fillPair != nil {
		x.pairFacts |= bit
	}
	for _, part := range f.version {
		if part.identity != nil && !slices.Contains(x.identities, part) {
			x.identities = append(x.identities, part)
		}
	}
}

// WantsOf returns the facts that reads, which start at the root of the input, can reach.
func WantsOf(reads ...*facts.Reads) Wants {
	var wants Wants
	for _, r := range reads {
		if r.Whole {
			return Wants(1)<<len(catalog.facts) - 1
		}
		for _, branch := range r.Members {
			wants |= catalog.byName[branch.Name]
		}
	}
	return wants
}

// WantsField returns the one fact called name.
func WantsField(name string) Wants { return catalog.byName[name] }

// Has reports whether the fact called name is wanted.
func (w Wants) Has(name string) bool { return w&catalog.byName[name] != 0 }

// Storage reports whether a wanted pair-scope fact must be filled in node by node, as those about
// volumes and devices must. Only counts and selected_by come as columns.
func (w Wants) Storage() bool { return w&catalog.pairFacts&^catalog.byName["selected_by"] != 0 }

// first returns the earliest fact of a set that is not empty.
func (w Wants) first() *fact { return &catalog.facts[bits.TrailingZeros64(uint64(w))] }

func (w Wants) withoutFirst() Wants { return w & (w - 1) }

// changesWithPods reports whether pods that come and go can change what reads, from the root of the input, covers.
func changesWithPods(reads *facts.Reads) bool {
	for rest := WantsOf(reads); rest != 0; rest = rest.withoutFirst() {
		if rest.first().changesWithPods(reads) {
			return true
		}
	}
	return false
}

// OnlyObject reports whether these node-scope reads are untouched by pods that come and go.
func OnlyObject(reads *facts.Reads) bool { return !changesWithPods(reads) }

// CountsPods reports whether these reads of counts cover a part of an answer that depends on other pods.
func CountsPods(reads *facts.Reads) bool { return changesWithPods(reads) }

// Evictable reports whether taking pods off a node can change what a rule with these reads sees there.
func Evictable(reads ...*facts.Reads) bool { return slices.ContainsFunc(reads, changesWithPods) }

// FillNode sets the wanted node-scope fields of in. They are valid until the next change.
func (s *State) FillNode(in *facts.Input, slot int32, wants Wants) {
	s.fillFrom(in, s.slots[slot], wants)
}

func (s *State) fillFrom(in *facts.Input, n *node, wants Wants) {
	for rest := wants & catalog.nodeFacts; rest != 0; rest = rest.withoutFirst() {
		rest.first().fillNode(in, s, n)
	}
}

// Fill sets the wanted node-scope and pair-scope fields of in, other than counts.
func (v *View) Fill(in *facts.Input, slot int32, wants Wants) {
	v.fillFrom(in, v.state.slots[slot], wants)
}

func (v *View) fillFrom(in *facts.Input, n *node, wants Wants) {
	v.state.fillFrom(in, n, wants)
	for rest := wants & catalog.pairFacts; rest != 0; rest = rest.withoutFirst() {
		rest.first().fillPair(in, v, n)
	}
}

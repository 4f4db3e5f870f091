package devices

import (
	"cmp"
	"encoding/binary"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Overlay is how the devices of one node would be used if some pods left it and others came.
// It changes nothing in the store. A nil Overlay stands for the node as it is.
type Overlay struct {
	freed map[lookup.Name]bool // the claims whose devices are free again
	extra []hold               // those of the pods that come

	// fits has the search's results under it.
	fits map[overlaidFit]*facts.DeviceFit
}

type overlaidFit struct {
	stamp   uint64 // of the class of nodes
	demand  *demand
	touched string // names the node's slices that the overlay bears on
}

// apply returns the holds on a device under the overlay.
func (o *Overlay) apply(id deviceID, holds []hold) []hold {
	if o == nil {
		return holds
	}
	holds = slices.DeleteFunc(slices.Clone(holds), func(h hold) bool { return o.freed[h.claim] })
	for _, h := range o.extra {
		if h.device() == id {
			holds = append(holds, h)
		}
	}
	return holds
}

// touches reports whether the overlay frees or takes a device of a pool.
func (o *Overlay) touches(s *Store, id poolID) bool {
	inPool := func(h hold) bool { return h.device().pool == id }
	for name := range o.freed {
		if slices.ContainsFunc(s.holdsByClaim[name], inPool) {
			return true
		}
	}
	return slices.ContainsFunc(o.extra, inPool)
}

// Change says who leaves a node and who comes.
type Change struct {
	Gone []types.UID
	// Leaving are on their way out. The pods that come may count on their devices, but the searching pod may not.
	Leaving []types.UID
	Coming  []Arrival
}

// Arrival is a pod that comes to a node: the one that changes, or another that shares devices with it.
type Arrival struct {
	Pod
	Slot int32
}

// Overlay works out a change to a node, for the search's pod. It returns nil if no device is concerned.
func (p *Search) Overlay(slot int32, change Change) *Overlay {
	if !slices.ContainsFunc(change.Coming, func(a Arrival) bool { return a.Slot != slot }) {
		return p.overlay(change)
	}
	// All the nodes that share some devices see the same change.
	slices.SortFunc(change.Coming, func(a, b Arrival) int { return cmp.Compare(a.UID, b.UID) })
	var key []byte
	for _, pods := range [][]types.UID{change.Gone, change.Leaving} {
		for _, pod := range slices.Sorted(slices.Values(pods)) {
			key = facts.AppendText(key, string(pod))
		}
		key = facts.AppendText(key, "")
	}
	for _, a := range change.Coming {
		key = binary.AppendVarint(facts.AppendText(key, string(a.UID)), int64(a.Slot))
	}
	o, known := p.overlays[string(key)]
	if !known {
		if o = p.overlay(change); p.overlays == nil {
			p.overlays = map[string]*Overlay{}
		}
		p.overlays[string(key)] = o
	}
	return o
}

func (p *Search) overlay(change Change) *Overlay {
	s := p.store
	o := &Overlay{freed: p.freedBy(change.Gone)}
	forComing := &Overlay{freed: p.freedBy(slices.Concat(change.Gone, change.Leaving))}
	for _, pod := range change.Coming {
		theirs := s.podDevices(pod.Pod)
		if len(theirs.facts) == 0 {
			continue
		}
		claims := slices.DeleteFunc(theirs.toAllocate(s.nodes.Object(pod.Slot)), func(claim *resourcev1.ResourceClaim) bool {
			name := lookup.NameOf(claim)
			return p.uses(name) || slices.ContainsFunc(forComing.extra, func(h hold) bool { return h.claim == name })
		})
		if len(claims) == 0 {
			continue
		}
		allocations, timedOut, _ := p.allocateInTime(s.offer(pod.Slot, forComing), claims) // one that gets nothing holds nothing
		if timedOut {
			// What is promised on the node is unknown. No time is left, so a search under this overlay fails too.
			p.timedOut = true
			return o
		}
		for i := range allocations {
			forComing.extra = appendHolds(forComing.extra, lookup.NameOf(claims[i]), &allocations[i])
		}
	}
	o.extra = forComing.extra
	if len(o.freed)+len(o.extra) == 0 {
		return nil
	}
	return o
}

// freedBy returns the claims that only these pods use, and that the search's pod does not name.
func (p *Search) freedBy(pods []types.UID) (freed map[lookup.Name]bool) {
	for _, pod := range pods {
		for name := range p.store.claimsOf[pod] {
			if p.uses(name) || !p.store.usedOnlyBy(name, func(user types.UID) bool { return slices.Contains(pods, user) }) {
				continue
			}
			if freed == nil {
				freed = map[lookup.Name]bool{}
			}
			freed[name] = true
		}
	}
	return freed
}

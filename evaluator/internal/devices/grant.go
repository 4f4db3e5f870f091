package devices

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Grant gives a pod its devices. It must be written, and take effect, before the pod is bound.
type Grant struct {
	// Devices are all the pod's ResourceClaims, each with the allocation that it has or is to get.
	Devices []*resourcev1.ResourceClaim
	// Allocating names those of Devices whose allocation is not stored yet.
	Allocating []string
	// Extended is set if one of Devices is to be created, for the pod's extended resources. It goes in the pod's status.
	Extended *corev1.PodExtendedResourceClaimStatus
	// BindingTimeout is how long after their allocation the devices' binding conditions must be true.
	BindingTimeout time.Duration

	pod     types.UID
	made    time.Time
	writing bool // see Keep
}

// Grant returns what the pod gets on a node. It prefers the devices with higher scores, which are parallel to
// Store.On, and those that the overlay leaves free. Both may be nil.
func (p *Search) Grant(slot int32, scores []float64, overlay *Overlay, now time.Time) Grant {
	g := Grant{pod: p.pod, made: now}
	for _, claim := range p.claims {
		if allocated(claim) {
			g.Devices = append(g.Devices, claim)
		}
	}
	claims := p.allocateOn(slot, scores, overlay)
	extended, mappings := p.extended.claimOn(p.store.nodes.Object(slot))
	for i, claim := range claims {
		if extended != nil && i == len(claims)-1 {
			claim.Name = uniqueClaimName(claim.Name, g.pod, p.store.version)
			g.Extended = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name, RequestMappings: mappings}
		}
		if hasBindingConditions(claim) {
			claim.Status.Allocation.AllocationTimestamp = &metav1.Time{Time: now}
		}
		g.Devices = append(g.Devices, claim)
	}
	for _, claim := range g.Devices {
		if !allocated(p.store.claims[lookup.NameOf(claim)]) {
			g.Allocating = append(g.Allocating, claim.Name)
		}
	}
	return g
}

// creates reports whether a claim of the grant is yet to be made.
func (g *Grant) creates(claim *resourcev1.ResourceClaim) bool {
	return g.Extended != nil && g.Extended.ResourceClaimName == claim.Name
}

// Promise makes later pods see the grant's devices as taken.
func (s *Store) Promise(g *Grant) {
	for _, claim := range g.Devices {
		name := lookup.NameOf(claim)
		lookup.Add(s.granted, name, g)
		if stored := s.claims[name]; g.creates(claim) || stored != nil && !allocated(stored) {
			s.promised.Add(name, g, claim)
			s.setClaim(name, stored)
		}
	}
	s.version++
}

// Withdraw tells that the grant's pod is no longer assumed. Its devices are free again, unless Keep was called.
func (s *Store) Withdraw(g *Grant) {
	for _, claim := range g.Devices {
		lookup.Remove(s.granted, lookup.NameOf(claim), g)
	}
	s.version++ // even with no promise left, a claim that it was to use may now be freed
	if !g.writing {
		s.Release(g)
	}
}

// Keep holds a grant's devices, even if its pod goes, until the watch shows them reserved for it
// or Release is called. Nothing but this memory stops a device from being allocated twice.
func (s *Store) Keep(g *Grant) { g.writing = true }

// Release ends a grant's hold on devices that the watch does not show allocated, and reports whether it had any.
func (s *Store) Release(g *Grant) (held bool) {
	for _, claim := range g.Devices {
		if name := lookup.NameOf(claim); s.promised.Remove(name, g) {
			held = true
			s.setClaim(name, s.claims[name])
			s.version++
		}
	}
	return held
}

// Promised calls visit with the pod of each promise.
func (s *Store) Promised(visit func(types.UID)) { s.promised.Makers(func(g *Grant) { visit(g.pod) }) }

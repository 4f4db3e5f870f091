package devices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Pod is a pod that has no node yet.
type Pod struct {
	UID    types.UID
	Object *corev1.Pod
	// Extended lists, sorted, the extended resources that it requests.
	Extended []string
	// Minor is the cluster's release of Kubernetes, such as 34.
	Minor int64
}

// podDevices is what one pod asks of dynamic resource allocation.
type podDevices struct {
	facts []facts.DeviceClaim
	// claims are those of the pod's claims that exist, with any allocation that they have been promised.
	claims []*resourcev1.ResourceClaim
	// selectors is parallel to claims. An entry is nil unless the claim has devices that only some nodes reach.
	selectors []*nodeaffinity.LazyErrorNodeSelector
	extended  extendedResources
}

func (s *Store) podDevices(pod Pod) podDevices {
	object := pod.Object
	var p podDevices
	for i := range object.Spec.ResourceClaims {
		reference := &object.Spec.ResourceClaims[i]
		name, mustOwn, err := resourceclaim.Name(object, reference)
		if err != nil {
			p.facts = append(p.facts, facts.DeviceClaim{Name: reference.Name})
			continue
		}
		if name == nil || p.uses(lookup.In(object.Namespace, *name)) {
			continue
		}
		claim := s.expectedClaim(lookup.In(object.Namespace, *name))
		if claim == nil {
			p.facts = append(p.facts, facts.DeviceClaim{Name: *name})
			continue
		}
		fact := s.claimFact(claim, object)
		fact.Foreign = mustOwn && lookup.ControllerOf(claim) != object.UID
		p.facts = append(p.facts, fact)
		p.add(claim)
	}
	s.addExtendedResources(&p, pod)
	return p
}

func (p *podDevices) uses(name lookup.Name) bool {
	return slices.ContainsFunc(p.claims, func(claim *resourcev1.ResourceClaim) bool { return lookup.NameOf(claim) == name })
}

func (p *podDevices) add(claim *resourcev1.ResourceClaim) {
	var selector *nodeaffinity.LazyErrorNodeSelector
	if allocated(claim) && claim.Status.Allocation.NodeSelector != nil {
		selector = nodeaffinity.NewLazyErrorNodeSelector(claim.Status.Allocation.NodeSelector)
	}
	p.claims = append(p.claims, claim)
	p.selectors = append(p.selectors, selector)
}

// reaches reports whether a node can use what claims[index] has been allocated, if anything.
func (p *podDevices) reaches(index int, n *corev1.Node) bool {
	if p.claims[index] == p.extended.stored && !p.extended.suits(n) {
		return false
	}
	if p.selectors[index] == nil {
		return true
	}
	matches, _ := p.selectors[index].Match(n) // a term that does not parse matches nothing
	return matches
}

func (p *podDevices) reachesAll(n *corev1.Node) bool {
	for i := range p.claims {
		if !p.reaches(i, n) {
			return false
		}
	}
	return true
}

// toAllocate returns the claims that need devices on a node. A claim for extended resources comes last.
func (p *podDevices) toAllocate(n *corev1.Node) []*resourcev1.ResourceClaim {
	claims := slices.DeleteFunc(slices.Clone(p.claims), func(claim *resourcev1.ResourceClaim) bool {
		return allocated(claim) || claim == p.extended.stored
	})
	if claim, _ := p.extended.claimOn(n); claim != nil {
		claims = append(claims, claim)
	}
	return claims
}

// expectedClaim returns a claim as it will be once the writes under way have landed, or nil.
func (s *Store) expectedClaim(name lookup.Name) *resourcev1.ResourceClaim {
	stored := s.claims[name]
	if promised, ok := s.promised.Get(name); ok && !allocated(stored) {
		return promised
	}
	return stored
}

func (s *Store) claimFact(claim *resourcev1.ResourceClaim, pod *corev1.Pod) facts.DeviceClaim {
	full := len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize
	_, failure := bindingProgress(claim)
	return facts.DeviceClaim{
		Name:          claim.Name,
		Found:         true,
		Terminating:   claim.DeletionTimestamp != nil,
		Allocated:     allocated(claim),
		BindingFailed: failure != nil,
		Full:          full && !reservedFor(claim, pod.UID),
		Requests:      s.requestsOf(claim),
	}
}

func (s *Store) requestsOf(claim *resourcev1.ResourceClaim) []facts.DeviceRequest {
	var requests []facts.DeviceRequest
	add := func(name, class string, count int64, capacity *resourcev1.CapacityRequirements) {
		request := facts.DeviceRequest{Name: name, Class: class, ClassFound: s.classes[class] != nil, Count: count}
		if capacity != nil {
			request.Capacity = facts.Amounts{}
			for name, quantity := range capacity.Requests {
				request.Capacity[string(name)] = baseUnits(quantity)
			}
		}
		requests = append(requests, request)
	}
	for _, request := range claim.Spec.Devices.Requests {
		if exact := request.Exactly; exact != nil {
			add(request.Name, exact.DeviceClassName, exact.Count, exact.Capacity)
		}
		for _, choice := range request.FirstAvailable {
			add(request.Name+"/"+choice.Name, choice.DeviceClassName, choice.Count, choice.Capacity)
		}
	}
	return requests
}

// appendChoices appends the firstAvailable choices that an allocation of the claim meets.
func appendChoices(
	choices []facts.DeviceChoice, claim *resourcev1.ResourceClaim, allocation *resourcev1.AllocationResult,
) []facts.DeviceChoice {
	for _, request := range claim.Spec.Devices.Requests {
		for rank, choice := range request.FirstAvailable {
			name := request.Name + "/" + choice.Name
			met := slices.ContainsFunc(allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
				return r.Request == name
			})
			if met {
				choices = append(choices, facts.DeviceChoice{Request: name, Rank: int64(rank)})
			}
		}
	}
	return choices
}

// StuckClaim returns a claim whose devices keep the pod off one of slots, and that no other pod uses.
// Giving those devices back lets the pod start afresh. It returns nil if there is none.
func (p *Search) StuckClaim(slots []int32) *resourcev1.ResourceClaim {
	s := p.store
	for i, claim := range p.claims {
		_, failure := bindingProgress(claim)
		inTheWay := slices.ContainsFunc(slots, func(slot int32) bool {
			return failure != nil || !p.reaches(i, s.nodes.Object(slot))
		})
		name := lookup.NameOf(claim)
		beingWritten := len(s.promised[name])+len(s.granted[name]) > 0
		if inTheWay && !beingWritten && s.usedOnlyBy(name, func(user types.UID) bool { return user == p.pod }) {
			return claim
		}
	}
	return nil
}

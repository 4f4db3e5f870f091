package devices

import (
	"cmp"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// recountUsers follows a change to a claim, or to the promises about it.
func (s *Store) recountUsers(name lookup.Name) {
	var users []types.UID
	if claim := s.claims[name]; allocated(claim) {
		for _, consumer := range claim.Status.ReservedFor {
			users = append(users, consumer.UID)
		}
	}
	for _, promise := range s.promised[name] {
		if !slices.Contains(users, promise.By.pod) {
			users = append(users, promise.By.pod)
		}
	}
	before := s.users[name]
	lookup.Put(s.users, name, users, len(users) > 0)
	for _, pod := range before {
		lookup.Remove(s.claimsOf, pod, name)
	}
	for _, pod := range users {
		lookup.Add(s.claimsOf, pod, name)
	}
	for _, pod := range before {
		if len(s.claimsOf[pod]) == 0 {
			delete(s.departed, pod)
		}
	}
	if len(before) > 0 {
		s.nodes.RecountDevices(before[0])
	}
	for i, pod := range users {
		if i == 0 || !slices.Contains(before, pod) {
			s.nodes.RecountDevices(pod)
		}
	}
}

// HasClaims reports whether a pod uses an allocated claim, or is about to.
func (s *Store) HasClaims(pod types.UID) bool { return len(s.claimsOf[pod]) > 0 }

// usedOnlyBy reports whether every pod that uses a claim, or is about to, passes the test.
func (s *Store) usedOnlyBy(name lookup.Name, test func(types.UID) bool) bool {
	for g := range s.granted[name] {
		if !test(g.pod) {
			return false
		}
	}
	return !slices.ContainsFunc(s.users[name], func(pod types.UID) bool { return !test(pod) })
}

// Depart tells that a pod has left its node for good. Its devices stay taken until a controller frees its claims.
func (s *Store) Depart(pod types.UID, node string) {
	if s.HasClaims(pod) {
		s.departed[pod] = node
		s.version++
	}
}

// Departed returns the pods that have left a node and whose claims are yet to be freed.
func (s *Store) Departed(node string) (pods []types.UID) {
	for pod, from := range s.departed {
		if from == node {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Free does to a pod's claims what the controllers will once the pod is gone, until restore is called.
// A claim that no other pod uses loses its devices, and one that was made for its extended resources is deleted.
func (s *Store) Free(pod types.UID) (restore func()) {
	if !s.HasClaims(pod) {
		return func() {}
	}
	claims := map[lookup.Name]*resourcev1.ResourceClaim{}
	promises := maps.Clone(s.promised)
	node, departed := s.departed[pod]
	for name := range s.claimsOf[pod] {
		claims[name] = s.claims[name]
	}
	for name := range claims {
		s.promised.RemoveFunc(name, func(g *Grant) bool { return g.pod == pod })
		s.setClaim(name, s.without(name, pod))
	}
	s.version++
	return func() {
		for name, claim := range claims {
			lookup.Put(s.promised, name, promises[name], len(promises[name]) > 0)
			s.setClaim(name, claim)
		}
		lookup.Put(s.departed, pod, node, departed)
		s.version++
	}
}

// without returns a stored claim as it will be once a pod is gone, or nil if it will not exist.
func (s *Store) without(name lookup.Name, pod types.UID) *resourcev1.ResourceClaim {
	stored := s.claims[name]
	if owner, extended := extendedClaimOwner(stored); stored == nil || extended && owner == pod {
		return nil
	}
	claim := *stored
	isPod := func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod }
	claim.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), isPod)
	if s.usedOnlyBy(name, func(user types.UID) bool { return user == pod }) {
		claim.Status = resourcev1.ResourceClaimStatus{}
	}
	return &claim
}

// OwnClaims returns the allocated claims that a pod alone uses, but for one that stands for its extended resources.
func (s *Store) OwnClaims(pod types.UID) (claims []*resourcev1.ResourceClaim) {
	for name := range s.claimsOf[pod] {
		claim := s.claims[name]
		if _, extended := extendedClaimOwner(claim); claim != nil && !extended && len(s.users[name]) == 1 {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b *resourcev1.ResourceClaim) int { return cmp.Compare(a.Name, b.Name) })
	return claims
}

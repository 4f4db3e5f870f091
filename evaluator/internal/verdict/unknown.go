package verdict

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

var ownersPath = facts.Path{{Name: "owners"}}

// failsForUnreadOwner fails a policy that reads the pod's owners, if one of them is in a feed that has not been read.
func (s *Session) failsForUnreadOwner(r *Run) bool {
	owner, unread := s.State.Owners.UnreadOwner(s.Subject.Pod())
	if !unread {
		return false
	}
	for _, rule := range r.Rules {
		if rule != nil && rule.Pod.Reaches(ownersPath) {
			const format = "the pod's owner %s %s is not known, since the feed of that kind has not been read yet"
			r.Broken = &Note{Err: fmt.Sprintf(format, owner.Kind, owner.Name)}
			s.Report(r, rule.Kind, "", r.Broken)
			return true
		}
	}
	return false
}

// mayLackNeighborFacts reports whether neighborFailure can find anything for a rule.
func (s *Session) mayLackNeighborFacts(rule *link.Rule) bool {
	return s.DescribesNeighbors && readsOfNeighbors(rule, "gang") ||
		s.State.Owners.UnreadOwnerFeeds() > 0 && readsOfNeighbors(rule, "owners")
}

// neighborFailure says why a rule cannot judge a node, or returns nil.
// A neighbor whose gang or owner is unknown must not pass for one that has none.
func (s *Session) neighborFailure(rule *link.Rule, slot int32) *Note {
	if s.State.Owners.UnreadOwnerFeeds() > 0 && readsOfNeighbors(rule, "owners") {
		for _, pod := range s.State.PodsOn(slot) {
			if owner, unread := s.State.Owners.UnreadOwner(pod); unread {
				const format = "a neighbor's owner is not known, since the feed of the kind %s has not been read yet"
				return &Note{Err: fmt.Sprintf(format, owner.Kind)}
			}
		}
	}
	if s.DescribesNeighbors && readsOfNeighbors(rule, "gang") {
		return s.Placed.FailureOn(slot)
	}
	return nil
}

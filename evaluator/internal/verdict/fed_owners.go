package verdict

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

var ownersPath = facts.Path{{Name: "owners"}}

// failsForUnreadOwner fails a policy that reads the pod's owners, if one of them is in a feed that has not been read.
func (s *Session) failsForUnreadOwner(r *Run) bool {
	owner, unread := s.State.UnreadOwner(s.Subject.Pod())
	if !unread {
		return false
	}
	for _, rule := range r.Rules {
		if rule != nil && rule.Pod.Reaches(ownersPath) {
			const format = "the pod's owner %s %s is not known, since the feed of that kind has not been read yet"
			r.Broken = &Note{Err: fmt.Sprintf(format, owner.Kind, owner.Name)}
			s.Report(r, rule.Kind, "", r.Broken.Err)
			return true
		}
	}
	return false
}

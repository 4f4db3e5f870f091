package engine

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

var ownersPath = facts.Path{{Name: "owners"}}

// failsForUnreadOwner fails a policy that reads the pod's owners, if one of them is in a feed that has not been read.
func (a *attempt) failsForUnreadOwner(r *run) bool {
	owner, unread := a.state.UnreadOwner(a.subject.Pod())
	if !unread {
		return false
	}
	for _, rule := range r.Rules {
		if rule != nil && rule.Pod.Reaches(ownersPath) {
			const format = "the pod's owner %s %s is not known, since the feed of that kind has not been read yet"
			r.broken = &note{err: fmt.Sprintf(format, owner.Kind, owner.Name)}
			a.report(r, rule.Kind, "", r.broken.err)
			return true
		}
	}
	return false
}

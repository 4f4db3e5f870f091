package link

import (
	"errors"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// MayQuoteOthers reports whether an error of the rule may hold text from an object outside the pod's namespace.
func (r *Rule) MayQuoteOthers(err error) bool {
	if _, neverRan := errors.AsType[failingProgram](err); neverRan {
		return false
	}
	return len(r.Feeds) > 0 || r.Pair.Reaches(facts.Path{{Name: "victim"}}) ||
		r.Node.Reaches(facts.Path{{Name: "neighbors"}}) || r.Node.Reaches(facts.Path{{Name: "used_disks"}}) ||
		r.readsGroups()
}

// readsGroups reports whether the rule reads the groups of some count, which other pods' labels or namespaces name.
func (r *Rule) readsGroups() bool {
	groups := facts.Path{{Name: "groups"}}
	counts := r.Counts.Member("counts")
	if counts == nil {
		return false
	}
	for _, answer := range counts.Members {
		if answer.Reaches(groups) {
			return true
		}
	}
	return counts.Whole || counts.Each.Reaches(groups) || counts.Computed.Reaches(groups)
}

package evaluator

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// slimmedAway are the parts of the input that differ for a pod that has been through Slim.
var slimmedAway = []facts.Path{
	{{Name: "pod"}, {Name: "spec"}},
	{{Name: "pod"}, {Name: "status"}},
	{{Name: "pod"}, {Name: "metadata"}, {Name: "finalizers"}},
	{{Name: "images"}},
	{{Name: "device_claims"}},
}

// NeedsWholePods reports whether a policy finds a pod's gang in a field that Slim clears. Gang rules are
// also asked about the pods that are on nodes, so with such a set no pod may be slimmed.
func (s *PolicySet) NeedsWholePods() bool {
	readsSlimmed := func(rule *link.Rule) bool {
		return rule != nil && slices.ContainsFunc(slimmedAway, rule.Pod.Reaches)
	}
	for _, profile := range s.set.Profiles {
		for _, p := range profile.Policies {
			if p.Rules[policy.Gang] == nil || p.Mode != policy.Enforce {
				continue
			}
			if readsSlimmed(p.Rules[policy.Gang]) || readsSlimmed(p.Rules[policy.Applies]) {
				return true
			}
		}
	}
	return false
}

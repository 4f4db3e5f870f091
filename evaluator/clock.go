package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// FollowsClock reports whether the passing of time alone can change a refusal, because a rule reads the time.
func (s *PolicySet) FollowsClock() bool {
	for _, profile := range s.set.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Rules {
				if rule == nil || p.Mode != policy.Enforce || rule.Pod.Member("now") == nil {
					continue
				}
				if role := rule.Kind.Role(); role != policy.Scores && role != policy.Ranks && role != policy.Prices {
					return true
				}
			}
		}
	}
	return false
}

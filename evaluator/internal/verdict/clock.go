package verdict

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// noteTime is called where a rule's result is used, and may have come from reading the time.
// It is safe for concurrent use.
func (s *Session) noteTime(rule *link.Rule) {
	if rule.Pod.Member("now") == nil {
		return
	}
	if role := rule.Kind.Role(); role != policy.Scores && role != policy.Ranks && role != policy.Prices {
		s.timeRead.Store(s.View.Input.Now)
	}
}

// ReadTimeThisMinute reports whether a refusal of this minute may have depended on the time. A verdict that
// may have come of reading the time has it in its cache key, so each minute runs its rule afresh.
func (c *Cache) ReadTimeThisMinute() bool {
	return c.timeRead.Load() == cluster.Minute(c.Options.Now())
}

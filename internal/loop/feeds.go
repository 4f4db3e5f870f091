package loop

import "github.com/policyscheduler/policy-scheduler/evaluator"

// UpdateFeed changes what rules see of a feed, from the next attempt. Any goroutine may call it, after
// SetPolicies has been given a set with that feed. The update's map and list must not change afterwards.
func (l *Loop) UpdateFeed(update evaluator.FeedUpdate) {
	l.inbox.post(func() { l.updateFeed(update) })
}

func (l *Loop) updateFeed(update evaluator.FeedUpdate) {
	effect := l.evaluator.UpdateFeed(update)
	if effect.Ranks {
		l.queue.Rerank()
	}
	if effect.Decisions {
		l.changed()
	}
}

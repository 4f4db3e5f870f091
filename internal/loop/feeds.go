package loop

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Fed is an update to a feed, with the objects of its entries as owners of pods.
type Fed struct {
	evaluator.FeedUpdate
	Owners map[string]*evaluator.FedOwner // by the keys of Set; nil for a query or a default
}

// Feed changes what rules see of a feed, from the next attempt. Any goroutine may call it, after
// SetPolicies has been given a set with that feed. The update's maps and list must not change afterwards.
func (l *Loop) Feed(update Fed) {
	l.inbox.post(func() { l.feed(update) })
}

// useFeeds follows a change of policies. first is the content of the set's new feeds, as far as it is known.
func (l *Loop) useFeeds(set *evaluator.PolicySet, first []Fed) {
	kinds := map[string]schema.GroupKind{}
	for _, f := range set.Feeds() {
		if f.Objects != nil {
			kinds[ownersKey(f)] = schema.FromAPIVersionAndKind(f.Objects.APIVersion, f.Objects.Kind).GroupKind()
		}
	}
	l.state.Owners.SetFedKinds(kinds)
	for _, update := range first {
		l.feed(update)
	}
}

// ownersKey names a feed of objects to the cluster state. One that comes to select other objects is a new, unread one.
func ownersKey(f evaluator.Feed) string { return fmt.Sprint(f.Key, *f.Objects) }

func (l *Loop) feed(update Fed) {
	switch {
	case update.Owners == nil:
	case update.Replace:
		l.state.Owners.ReplaceFedOwners(ownersKey(update.Feed), update.Owners)
	default:
		l.state.Owners.UpdateFedOwners(ownersKey(update.Feed), update.Owners, update.Delete)
	}
	effect := l.evaluator.UpdateFeed(update.FeedUpdate)
	if effect.Ranks {
		l.queue.Rerank()
	}
	if effect.Decisions {
		l.rulesChanged()
	}
}

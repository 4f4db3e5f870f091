package loop

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Fed is an update to a feed, with the objects of its entries as owners of pods.
type Fed struct {
	evaluator.FeedUpdate
	Owners map[string]*evaluator.FedOwner // by the keys of Set; empty for a query
}

// Feed is UpdateFeed for objects that may also own pods. Any goroutine may call it.
func (l *Loop) Feed(update Fed) {
	l.inbox.post(func() { l.feed(update) })
}

// useFeeds follows a change of policies. first is the content of the set's new feeds, as far as it is known.
func (l *Loop) useFeeds(set *evaluator.PolicySet, first []Fed) {
	kinds := map[string]schema.GroupKind{}
	for _, f := range set.Feeds() {
		if f.Objects != nil {
			kinds[f.Key] = schema.FromAPIVersionAndKind(f.Objects.APIVersion, f.Objects.Kind).GroupKind()
		}
	}
	l.state.SetFedKinds(kinds)
	for _, update := range first {
		l.feed(update)
	}
}

func (l *Loop) feed(update Fed) {
	stamp := l.state.Stamp()
	if update.Replace {
		l.state.ReplaceFedOwners(update.Feed.Key, update.Owners)
	} else {
		l.state.UpdateFedOwners(update.Feed.Key, update.Owners, update.Delete)
	}
	if l.state.Stamp() != stamp {
		l.changed()
	}
	l.updateFeed(update.FeedUpdate)
}

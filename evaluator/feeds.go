package evaluator

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// Feed says where one top-level key of data comes from. Exactly one of Objects and Prometheus is set.
// The evaluator does no I/O, so its caller reads each feed and calls UpdateFeed.
type Feed struct {
	Key        string // the values are at data[Key]
	File       string // that defines the feed, as errors name it
	Objects    *ObjectFeed
	Prometheus *PrometheusFeed
	Every      time.Duration // how often to poll: at least a second, and 30 seconds unless the file says
	Default    string        // a JSON object, or "" if the file gives none; see DefaultUpdate
	ByNode     bool          // some rule looks its entries up by the node's name
}

// ObjectFeed selects objects of one kind. An empty Namespace or Selector selects all.
type ObjectFeed struct{ APIVersion, Kind, Namespace, Selector string }

// PrometheusFeed is an instant query. The label called Key names each result's entry.
type PrometheusFeed struct{ Query, Key string }

// Same reports whether two feeds put the same values under the same key. Their File, Every and ByNode may differ.
func (f Feed) Same(other Feed) bool { return f.internal().Same(other.internal()) }

func (f Feed) internal() feed.Feed {
	return feed.Feed{
		Key: f.Key, Default: f.Default,
		Objects: (*feed.Objects)(f.Objects), Prometheus: (*feed.Prometheus)(f.Prometheus),
	}
}

// DefaultUpdate returns what to give UpdateFeed if a feed's server is down before it has ever been read.
// It reports false if the feed has no default.
func (f Feed) DefaultUpdate() (FeedUpdate, bool) {
	value, _, err := yamldoc.Read(policy.File{Name: "default", Text: []byte(f.Default)})
	entries, isMap := value.(map[string]any)
	update := FeedUpdate{Feed: f, Replace: true, Default: true, Set: map[string]FeedEntry{}}
	for name, entry := range entries {
		update.Set[name] = FeedEntry{rego.NewFedEntry(entry)}
	}
	return update, isMap && err == nil
}

// Feeds lists the set's feeds, by key.
func (s *PolicySet) Feeds() []Feed {
	var feeds []Feed
	for _, f := range s.set.SortedFeeds() {
		one := Feed{Key: f.Key, File: f.File, Every: f.Every, Default: f.Default, ByNode: s.set.ReadsByNode(f.Key)}
		if f.Objects != nil {
			one.Objects = new(ObjectFeed(*f.Objects))
		} else {
			one.Prometheus = new(PrometheusFeed(*f.Prometheus))
		}
		feeds = append(feeds, one)
	}
	return feeds
}

// FeedEntry is one value of a feed, such as an object. It is read-only. The zero value is null.
type FeedEntry struct{ entry *policy.FedEntry }

// MaxFeedDepth is how deep the objects and lists of an entry may nest.
const MaxFeedDepth = yamltree.MaxDepth

// NewFeedEntry converts a JSON value to the forms that rules read. Any goroutine may call it.
func NewFeedEntry(text []byte) (FeedEntry, error) {
	if !json.Valid(text) {
		return FeedEntry{}, errors.New("the entry is not valid JSON")
	}
	value, _, err := yamldoc.Read(policy.File{Name: "entry", Text: text})
	if err != nil {
		return FeedEntry{}, err
	}
	return FeedEntry{rego.NewFedEntry(value)}, nil
}

// FeedUpdate changes the entries of one feed.
type FeedUpdate struct {
	Feed    Feed
	Replace bool // Set is the whole feed
	Set     map[string]FeedEntry
	Delete  []string // a name that is also in Set stays
	Unread  bool     // takes all values away, so that the rules that read the feed fail again
	Default bool     // Set is the feed's default, for which no pod is moved
}

// UpdateFeed changes what rules see of a feed. Until the first update with Replace, a rule that reads the feed fails.
// The values then stay for as long as each set in use has the Same feed. An update for any other feed is ignored.
func (e *Evaluator) UpdateFeed(update FeedUpdate) FeedEffect {
	entries := make(map[string]*policy.FedEntry, len(update.Set))
	for name, value := range update.Set {
		if value.entry == nil {
			value.entry = rego.NewFedEntry(nil)
		}
		entries[name] = value.entry
	}
	given := verdict.FeedUpdate{
		Feed: update.Feed.internal(), Replace: update.Replace, Set: entries, Delete: update.Delete, Unread: update.Unread,
		Default: update.Default,
	}
	defer e.decider.Placed.Follow()
	return e.cache.UpdateFeed(given)
}

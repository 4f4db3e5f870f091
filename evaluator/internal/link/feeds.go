package link

import (
	"errors"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// addFeeds defines the keys of a feed file. They are at the top of data, whatever the file's folder.
func (b *Bundle) addFeeds(file policy.File) error {
	feeds, err := feed.Parse(file)
	if err != nil {
		return err
	}
	var errs []error
	for _, f := range feeds {
		from := origin{file, f.Key}
		if first, known := b.data.origins[f.Key]; known {
			errs = append(errs, from.pos().Errorf("data.%s is already defined; see %s", f.Key, first.pos()))
			continue
		}
		b.data.origins[f.Key] = from
		b.data.addFeed(f)
	}
	return errors.Join(errs...)
}

// warnOfFeedsAsData reports a feed in a file with the wrong name. Rules would take its definition for its values.
func (b *Bundle) warnOfFeedsAsData(file policy.File, content any) {
	members, _ := content.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if feed.IsDefinition(members[key]) {
			pos := origin{file, key}.pos()
			b.warnings = append(b.warnings, pos.Findingf("the file is read as data; it looks like feeds, so name it *.feed.yaml"))
			return
		}
	}
}

// addFeed defines a key as an empty map, which is what tests and checks see of a feed.
func (d data) addFeed(f feed.Feed) {
	d.root[f.Key] = map[string]any{}
	d.feeds[f.Key] = f
}

// layerFeeds adds one source's feeds to those of earlier sources. Any key that it defines replaces theirs.
func layerFeeds(feeds map[string]feed.Feed, d data) {
	for key := range d.root {
		delete(feeds, key)
	}
	maps.Copy(feeds, d.feeds)
}

// SortedFeeds lists the feeds in force, by key.
func (s *Set) SortedFeeds() []feed.Feed {
	var feeds []feed.Feed
	for _, key := range slices.Sorted(maps.Keys(s.Feeds)) {
		feeds = append(feeds, s.Feeds[key])
	}
	return feeds
}

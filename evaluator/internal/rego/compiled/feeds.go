package compiled

import (
	"slices"
	"sync/atomic"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// NodeFeed is one version of a feed, of which a rule reads only each node's own entry.
// A term that looks into it serves all versions, and is redone only for the nodes whose entries change.
type NodeFeed struct {
	Lineage uint64 // not zero, and the same for all versions
	Entries value.Value
}

// Follow returns b with other versions of some feeds, by their keys in data. It shares b's terms.
func (b *Bound) Follow(feeds map[string]NodeFeed) *Bound {
	next := &Bound{Program: b.Program, id: b.id, version: lastBoundID.Add(1), params: b.params, data: slices.Clone(b.data)}
	next.constants = make([]atomic.Pointer[value.Value], len(b.constants))
	for i, key := range b.dataKeys {
		if feed, follows := feeds[key]; follows {
			next.data[i] = feed.Entries
			next.feeds = append(next.feeds, feed)
		}
	}
	return next
}

// lineageOf returns the lineage of v if that is a feed which b follows, and otherwise 0.
func (b *Bound) lineageOf(v value.Value) uint64 {
	for _, feed := range b.feeds {
		if v.Is(feed.Entries) {
			return feed.Lineage
		}
	}
	return 0
}

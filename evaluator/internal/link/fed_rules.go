package link

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// FeedRead is what a rule reads of one feed.
type FeedRead struct {
	Feed  feed.Feed
	Reads *facts.Reads // starts at the feed's map of entries
}

// feedReadsOf lists, by key, the feeds that a rule can read.
func feedReadsOf(rule *policy.Rule, feeds map[string]feed.Feed) []FeedRead {
	var found []FeedRead
	for _, key := range slices.Sorted(maps.Keys(feeds)) {
		fr := FeedRead{Feed: feeds[key], Reads: &facts.Reads{}}
		reached := false
		for _, read := range rule.Reads {
			switch {
			case !read.Data, len(read.Path) == 0 && !read.Whole:
				continue
			case len(read.Path) == 0 || read.Path[0].Kind != facts.Member:
				fr.Reads.Add(nil, true)
			case read.Path[0].Name != key:
				continue
			default:
				path := beforeNumeral(read.Path[1:])
				fr.Reads.Add(path, read.Whole || len(path) < len(read.Path)-1)
			}
			reached = true
		}
		if reached {
			found = append(found, fr)
		}
	}
	return found
}

// beforeNumeral cuts a path at a key such as "0", which in data OPA may take for an index.
func beforeNumeral(path facts.Path) facts.Path {
	for i, step := range path {
		if _, err := strconv.Atoi(step.Name); err == nil {
			return path[:i]
		}
	}
	return path
}

// appendFeeds appends the definitions of the feeds that a rule reads.
func appendFeeds(id []byte, reads []FeedRead) []byte {
	for _, read := range reads {
		id = fmt.Appendf(id, "%q %q %#v %#v", read.Feed.Key, read.Feed.Default, read.Feed.Objects, read.Feed.Prometheus)
	}
	return id
}

// Sees reports whether a change can make a difference to the rule.
func (r FeedRead) Sees(change policy.FedChange) bool {
	if r.Reads.Whole {
		return true
	}
	for _, reads := range []*facts.Reads{r.Reads.Member(change.Name), r.Reads.Each, r.Reads.Computed} {
		if reads == nil {
			continue
		}
		if change.Before == nil || change.After == nil || reads.Whole {
			return true
		}
		if !bytes.Equal(reads.AppendKey(nil, facts.Free(change.Before.Value)), reads.AppendKey(nil, facts.Free(change.After.Value))) {
			return true
		}
	}
	return false
}

// FeedRead returns what the rule reads of a feed, if anything.
func (r *Rule) FeedRead(key string) (FeedRead, bool) {
	i := slices.IndexFunc(r.Feeds, func(read FeedRead) bool { return read.Feed.Key == key })
	if i < 0 {
		return FeedRead{}, false
	}
	return r.Feeds[i], true
}

// WithFeeds returns a linked rule as it is with the values of its feeds. It fails if data lacks any of them.
// Rules of one version share their cached verdicts.
func (r *Rule) WithFeeds(data *policy.Data, version uint64) *Rule {
	fed := *r
	fed.FeedVersion = version
	sum := sha256.Sum256(binary.AppendUvarint(r.LinkedID[:], version))
	fed.ID = [16]byte(sum[:16])
	for _, read := range r.Feeds {
		if data.Feeds[read.Feed.Key] == nil {
			name := facts.Path{{Name: "data"}, {Name: read.Feed.Key}}.String()
			fed.Program = failingProgram{fmt.Sprintf("the feed %s has not been read yet", name)}
			fed.OnColumns = nil
			fed.ByNode = nil
			fed.Node = &facts.Reads{} // so that one evaluation serves all nodes
			return &fed
		}
	}
	fed.bind(r.ownData(data))
	return fed.Follow(data)
}

// ownData joins the rule's data files, which for a kept rule are not the set's, with the feeds that it reads.
func (r *Rule) ownData(data *policy.Data) *policy.Data {
	feeds := map[string]*policy.Fed{}
	for _, read := range r.Feeds {
		if values := data.Feeds[read.Feed.Key]; values != nil {
			feeds[read.Feed.Key] = values
		}
	}
	return r.files.WithFeeds(feeds)
}

// Follow returns a result of WithFeeds for data that differs only in the feeds that the rule reads by node.
func (r *Rule) Follow(data *policy.Data) *Rule {
	next := *r
	next.Values = r.ownData(data)
	if follower, ok := r.Program.(policy.Follower); ok && len(r.ByNode) > 0 {
		next.Program = follower.Follow(next.Values, r.ByNode)
		next.OnColumns, _ = next.Program.(policy.ColumnProgram)
	}
	return &next
}

// WithRules returns a copy of a set that has other data, and what replace gives for each rule that reads a feed.
func (s *Set) WithRules(data *policy.Data, replace func(*Rule) *Rule) *Set {
	next := s.Clone()
	next.Data = data
	for _, profile := range next.Profiles {
		for i, p := range profile.Policies {
			for kind, rule := range p.Rules {
				if rule == nil || len(rule.Feeds) == 0 {
					continue
				}
				if profile.Policies[i] == p {
					profile.Policies[i] = new(*p)
				}
				profile.Policies[i].Rules[kind] = replace(rule)
			}
		}
	}
	return next
}

// ReadsByNode reports whether some rule looks a feed's entries up by the node's name.
func (s *Set) ReadsByNode(key string) bool {
	for _, profile := range s.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Rules {
				if rule != nil && slices.Contains(rule.ByNode, key) {
					return true
				}
			}
		}
	}
	return false
}

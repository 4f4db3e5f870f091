package verdict

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// FeedUpdate is an evaluator.FeedUpdate whose entries are converted.
type FeedUpdate struct {
	Feed    feed.Feed
	Replace bool
	Set     map[string]*policy.FedEntry
	Delete  []string
	Unread  bool
	Default bool
}

// withFeeds returns a linked set with the values that are known of its feeds.
// A rule that is in force already keeps its version, and so its cached verdicts.
func (c *Cache) withFeeds(linked *link.Set) *link.Set {
	c.linked = map[[16]byte]*link.Rule{}
	values := map[string]*policy.Fed{}
	for key, fed := range c.Set.Data.Feeds {
		if c.Set.Feeds[key].Same(linked.Feeds[key]) {
			values[key] = fed
		} else {
			delete(c.fedNodes, key)
		}
	}
	if len(linked.Feeds) == 0 {
		return linked
	}
	versions := map[[16]byte]uint64{}
	c.Set.WithRules(nil, func(rule *link.Rule) *link.Rule {
		versions[rule.LinkedID] = rule.FeedVersion
		return rule
	})
	data := linked.Data.WithFeeds(values)
	return linked.WithRules(data, func(rule *link.Rule) *link.Rule {
		c.linked[rule.LinkedID] = rule
		if versions[rule.LinkedID] == 0 {
			versions[rule.LinkedID] = c.newStamp()
		}
		return rule.WithFeeds(data, versions[rule.LinkedID])
	})
}

func (c *Cache) newStamp() uint64 {
	c.stamps++
	return c.stamps
}

// UpdateFeed changes a feed's values. It ignores a feed that is not in force, and a partial update before the first whole one.
func (c *Cache) UpdateFeed(update FeedUpdate) (effect result.FeedEffect) {
	key := update.Feed.Key
	definition, inForce := c.Set.Feeds[key]
	before, wasRead := c.Set.Data.Feeds[key]
	if !inForce || !definition.Same(update.Feed) || !wasRead && !update.Replace {
		return effect
	}
	if !wasRead {
		before = policy.NewFed()
		c.fedNodes[key] = &cluster.SideLog{}
	}
	changes := update.changesTo(before)
	if update.Replace && c.defaulted[key] != update.Default {
		c.defaulted[key], wasRead = update.Default, false // the same values now count for more, or for less
	}
	if wasRead && len(changes) == 0 && !update.Unread {
		return effect
	}
	for _, change := range changes {
		c.State.RecordBeside(c.fedNodes[key], change.Name)
	}
	values := maps.Clone(c.Set.Data.Feeds)
	values[key] = before.Apply(changes)
	if update.Unread {
		delete(values, key)
	}
	data := c.Set.Data.Files().WithFeeds(values)

	replaced := map[[16]byte]*link.Rule{} // profiles may share a rule
	c.Set = c.Set.WithRules(data, func(rule *link.Rule) *link.Rule {
		if known := replaced[rule.LinkedID]; known != nil {
			return known
		}
		next := rule
		read, reads := rule.FeedRead(key)
		affected := reads && (!wasRead || update.Unread || slices.ContainsFunc(changes, read.Sees))
		switch {
		case slices.Contains(rule.ByNode, key) && !update.Unread: // even if it is not affected, since it shares columns with rules that are
			next = rule.Follow(data)
		case affected:
			next = c.linked[rule.LinkedID].WithFeeds(data, c.newStamp())
		}
		effect.Decisions = effect.Decisions || affected
		effect.Ranks = effect.Ranks || affected && c.bearsOnRanks(rule)
		replaced[rule.LinkedID] = next
		return next
	})
	c.prepareSet()
	return effect
}

// ReadsDefault reports whether one of a policy's rules sees a feed's default in place of its values.
func (c *Cache) ReadsDefault(p *link.Policy) bool {
	for key, defaulted := range c.defaulted {
		for _, rule := range p.Rules {
			if rule == nil || !defaulted {
				continue
			}
			if _, reads := rule.FeedRead(key); reads {
				return true
			}
		}
	}
	return false
}

// bearsOnRanks reports whether a rule in force is a queue_rank, or one that it depends on.
func (c *Cache) bearsOnRanks(rule *link.Rule) bool {
	if rule.Kind != policy.QueueRank && rule.Kind != policy.Applies && rule.Kind != policy.Counts {
		return false
	}
	for _, profile := range c.Set.Profiles {
		for _, p := range profile.Policies {
			if own := p.Rules[rule.Kind]; p.Mode == policy.Enforce && p.Rules[policy.QueueRank] != nil && own != nil && own.LinkedID == rule.LinkedID {
				return true
			}
		}
	}
	return false
}

// changesTo lists the entries in which an update differs from a feed's values.
func (u FeedUpdate) changesTo(fed *policy.Fed) []policy.FedChange {
	var changes []policy.FedChange
	for name, after := range u.Set {
		if before := fed.Entries[name]; before == nil || before.Digest != after.Digest {
			changes = append(changes, policy.FedChange{Name: name, Before: before, After: after})
		}
	}
	deleted := u.Delete
	if u.Replace {
		deleted = slices.Collect(maps.Keys(fed.Entries))
	}
	for _, name := range deleted {
		if before := fed.Entries[name]; before != nil && u.Set[name] == nil {
			changes = append(changes, policy.FedChange{Name: name, Before: before})
		}
	}
	return changes
}

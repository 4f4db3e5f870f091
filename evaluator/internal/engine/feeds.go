package engine

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// FeedUpdate is the engine's side of evaluator.FeedUpdate, which documents the fields.
type FeedUpdate struct {
	Feed    feed.Feed
	Replace bool
	Set     map[string]*policy.FedEntry
	Delete  []string
}

// FeedEffect is the engine's side of evaluator.FeedEffect, which documents the fields.
type FeedEffect struct{ Decisions, Ranks bool }

// withFeeds returns a linked set with the values that are known of its feeds.
// A rule that is in force already keeps its version, and so its cached verdicts.
func (e *Engine) withFeeds(linked *link.Set) *link.Set {
	e.linked = map[[16]byte]*link.Rule{}
	values := map[string]*policy.Fed{}
	for key, fed := range e.set.Data.Feeds {
		if e.set.Feeds[key].Same(linked.Feeds[key]) {
			values[key] = fed
		} else {
			delete(e.fedNodes, key)
		}
	}
	if len(linked.Feeds) == 0 {
		return linked
	}
	versions := map[[16]byte]uint64{}
	e.set.WithRules(nil, func(rule *link.Rule) *link.Rule {
		versions[rule.LinkedID] = rule.FeedVersion
		return rule
	})
	data := linked.Data.WithFeeds(values)
	return linked.WithRules(data, func(rule *link.Rule) *link.Rule {
		e.linked[rule.LinkedID] = rule
		if versions[rule.LinkedID] == 0 {
			versions[rule.LinkedID] = e.newStamp()
		}
		return rule.WithFeeds(data, versions[rule.LinkedID])
	})
}

func (e *Engine) newStamp() uint64 {
	e.stamps++
	return e.stamps
}

// UpdateFeed changes a feed's values. It ignores a feed that is not in force, and a partial update before the first whole one.
func (e *Engine) UpdateFeed(update FeedUpdate) (effect FeedEffect) {
	key := update.Feed.Key
	definition, inForce := e.set.Feeds[key]
	before, wasRead := e.set.Data.Feeds[key]
	if !inForce || !definition.Same(update.Feed) || !wasRead && !update.Replace {
		return effect
	}
	if !wasRead {
		before = policy.NewFed()
		e.fedNodes[key] = &cluster.SideLog{}
	}
	changes := update.changesTo(before)
	if wasRead && len(changes) == 0 {
		return effect
	}
	for _, change := range changes {
		e.state.RecordBeside(e.fedNodes[key], change.Name)
	}
	values := maps.Clone(e.set.Data.Feeds)
	values[key] = before.Apply(changes)
	data := e.set.Data.Files().WithFeeds(values)

	replaced := map[[16]byte]*link.Rule{} // profiles may share a rule
	e.set = e.set.WithRules(data, func(rule *link.Rule) *link.Rule {
		if known := replaced[rule.LinkedID]; known != nil {
			return known
		}
		next := rule
		read, reads := rule.FeedRead(key)
		affected := reads && (!wasRead || slices.ContainsFunc(changes, read.Sees))
		switch {
		case slices.Contains(rule.ByNode, key): // even if it is not affected, since it shares columns with rules that are
			next = rule.Follow(data)
		case affected:
			next = e.linked[rule.LinkedID].WithFeeds(data, e.newStamp())
		}
		effect.Decisions = effect.Decisions || affected
		effect.Ranks = effect.Ranks || affected && e.bearsOnRanks(rule)
		replaced[rule.LinkedID] = next
		return next
	})
	e.prepareSet()
	return effect
}

// bearsOnRanks reports whether a rule in force is a queue_rank, or one that it depends on.
func (e *Engine) bearsOnRanks(rule *link.Rule) bool {
	if rule.Kind != policy.QueueRank && rule.Kind != policy.Applies && rule.Kind != policy.Counts {
		return false
	}
	for _, profile := range e.set.Profiles {
		for _, p := range profile.Policies {
			if own := p.Rules[rule.Kind]; ranks(p) && own != nil && own.LinkedID == rule.LinkedID {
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

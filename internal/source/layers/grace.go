package layers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// maxCompileWait bounds the wait, after a grace period, for sources that are compiling.
// One whose data changes faster than it loads is never done.
const maxCompileWait = time.Minute

// The methods here need the Registry's lock, unless they say otherwise.

// handOver works out the set in force from what the layers link to.
func (r *Registry) handOver() {
	now := r.opts.Now()
	r.forgetMissing(now)
	terms := evaluator.HandoverTerms{
		Now:      now,
		Keep:     func(kept evaluator.KeptFilter) bool { return r.mayKeep(kept, now) },
		Required: r.opts.Required,
		Awaited:  r.awaited(),
		Missing:  r.describeMissing(),
	}
	for _, l := range r.layers {
		if l.brokenWithNothing() {
			data := evaluator.WithheldData{Source: l.name, Keys: l.data.keys, Unreadable: l.data.unreadable}
			terms.Withheld = append(terms.Withheld, data)
		}
	}
	before, wasMissing := r.outcome, r.holdsForMissing
	r.holdsForMissing = len(r.missing) > 0
	r.outcome = r.handover.Next(r.linked, terms)
	r.handedOver = now
	r.failing.forget(r.outcome.Set, now)
	r.costly.forget(r.outcome.Set, now)
	r.forgetEdits(now)

	// Pods carry the revision in force, so each one must be in the log.
	revision := r.outcome.Set.Revision()
	switch {
	case r.outcome.Set == before.Set:
	case len(r.outcome.Kept) > 0:
		kept := strings.Join(describeKept(r.outcome.Kept), ", ")
		r.log.Info("Old filters are kept in force for now", "kept", kept, "revision", revision)
	case len(before.Kept) > 0:
		r.log.Info("No old filter is kept any more", "revision", revision)
	case wasMissing && !r.holdsForMissing:
		r.log.Info("No old filter is awaited any more", "revision", revision)
	}
}

// mayKeep reports whether an old filter could still turn up in some source.
func (r *Registry) mayKeep(kept evaluator.KeptFilter, now time.Time) bool {
	age := now.Sub(kept.Since)
	return age < r.opts.Grace || slices.ContainsFunc(r.layers, func(l *Layer) bool {
		compiling := l.loading && age < r.opts.Grace+maxCompileWait
		return (l.broken() || compiling) && r.mayHaveMoved(kept, l)
	})
}

// mayHaveMoved reports whether a layer has an edit that is not in force, from about the time that a filter lapsed.
func (r *Registry) mayHaveMoved(kept evaluator.KeptFilter, to *Layer) bool {
	return slices.ContainsFunc(to.edits, func(edit time.Time) bool { return r.near(edit, kept.Since) })
}

func (r *Registry) near(a, b time.Time) bool { return a.Sub(b).Abs() < r.opts.Grace }

// forgetEdits drops the times that can no longer prolong a grace period.
func (r *Registry) forgetEdits(now time.Time) {
	for _, l := range r.layers {
		l.edits = slices.DeleteFunc(l.edits, func(edit time.Time) bool {
			prolongs := func(kept evaluator.KeptFilter) bool { return r.near(edit, kept.Since) }
			return !l.broken() && !l.loading || !r.near(edit, now) && !slices.ContainsFunc(r.lapsed(), prolongs)
		})
	}
}

// untilNextExpiry returns how long the present state can last if no source changes. It takes the lock.
func (r *Registry) untilNextExpiry() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.opts.Now()
	ends := append(r.failing.expiries(), r.costly.expiries()...)
	for _, kept := range r.lapsed() {
		ends = append(ends, kept.Since.Add(r.opts.Grace), kept.Since.Add(r.opts.Grace+maxCompileWait))
	}
	wait := time.Hour
	for _, end := range ends {
		// An end that has passed since the last handover is due at once.
		if end.After(r.handedOver) {
			wait = min(wait, end.Sub(now))
		}
	}
	return wait
}

// keptFor describes the kept filters that a layer gave, or may have been meant to take over.
// The warnings name the broken layers that prolong their time.
func (r *Registry) keptFor(l *Layer) (descriptions, warnings []string) {
	concerned := slices.DeleteFunc(slices.Clone(r.outcome.Kept), func(kept evaluator.KeptFilter) bool {
		return kept.Source != l.name && !r.mayHaveMoved(kept, l)
	})
	for _, other := range r.layers {
		if prolonged := r.prolongedBy(other, concerned); prolonged != "" {
			warnings = append(warnings, fmt.Sprintf(
				"old rules stay in force while %s is broken, and a restart would place no pod: %s", other.name, prolonged))
		}
	}
	return describeKept(concerned), warnings
}

// prolongedBy describes those of some kept filters that stay for as long as a layer is broken. It is "" if none does.
func (r *Registry) prolongedBy(l *Layer, filters []evaluator.KeptFilter) string {
	prolonged := slices.DeleteFunc(slices.Clone(filters), func(kept evaluator.KeptFilter) bool {
		return !l.broken() || !r.mayHaveMoved(kept, l)
	})
	return strings.Join(describeKept(prolonged), ", ")
}

func describeKept(filters []evaluator.KeptFilter) (descriptions []string) {
	for _, kept := range filters {
		descriptions = append(descriptions, fmt.Sprintf("policy %s (from %s)", kept.Policy, kept.Source))
	}
	slices.Sort(descriptions)
	return slices.Compact(descriptions)
}

// awaited names the layers that hold every pod back. A layer that has once stopped doing so never does again.
func (r *Registry) awaited() (names []string) {
	for _, l := range r.layers {
		if l.awaited = l.awaited && l.brokenWithNothing(); l.awaited {
			names = append(names, l.name)
		}
	}
	return names
}

// refusals describes why pods are refused that the sources' own rules might allow.
func (r *Registry) refusals() []string {
	var reasons []string
	for _, l := range r.layers {
		if l.awaited {
			reasons = append(reasons, describeAwaited(l))
		}
	}
	if len(r.missing) > 0 {
		reasons = append(reasons, "no pod is placed: "+r.describeMissing())
	}
	for _, filter := range r.outcome.Blocked {
		reasons = append(reasons, describeBlocked(filter))
	}
	for _, unmet := range r.outcome.Unmet {
		reasons = append(reasons, "--require is not met, so no pod is placed: "+unmet)
	}
	return reasons
}

// refusalsOf is the part of refusals that has to do with one layer.
func (r *Registry) refusalsOf(l *Layer) (reasons []string) {
	if l.awaited {
		reasons = append(reasons, describeAwaited(l))
	}
	if r.prolongedBy(l, r.missing) != "" {
		reasons = append(reasons, "no pod is placed: "+r.describeMissing())
	}
	for _, filter := range r.outcome.Blocked {
		if filter.Source == l.name || filter.BrokenSource == l.name {
			reasons = append(reasons, describeBlocked(filter))
		}
	}
	return reasons
}

func describeAwaited(l *Layer) string {
	return "no pod is placed until " + l.name +
		" is mended or deleted, because it was broken at the start and has no usable last good copy"
}

func describeBlocked(filter evaluator.BlockedFilter) string {
	return fmt.Sprintf("policy %s fails: %s", filter.Policy, filter.Reason)
}

package layers

import (
	"fmt"
	"maps"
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
	terms := evaluator.HandoverTerms{
		Keep:     func(part evaluator.Lingering) bool { return r.mayLinger(part, now) },
		Required: r.opts.Required,
	}
	for _, l := range r.layers {
		if l.brokenWithNothing() {
			data := evaluator.WithheldData{Source: l.name, Keys: l.data.keys, Unreadable: l.data.unreadable}
			terms.Withheld = append(terms.Withheld, data)
		}
	}
	before := r.outcome
	r.outcome = r.handover.Next(r.linked, terms)
	r.handedOver = now
	r.failing.forget(r.outcome.Set, now)

	vanished := map[string]time.Time{}
	for _, part := range r.outcome.Lingering {
		since, known := r.vanished[part.Name]
		if !known {
			since = now
		}
		vanished[part.Name] = since
	}
	r.vanished = vanished

	// Pods carry the revision in force, so each one must be in the log.
	revision := r.outcome.Set.Revision()
	switch {
	case r.outcome.Set == before.Set:
	case len(vanished) > 0:
		parts := strings.Join(slices.Sorted(maps.Keys(vanished)), ", ")
		r.log.Info("Parts of the old policies stay in force for now", "parts", parts, "revision", revision)
	case len(before.Lingering) > 0:
		r.log.Info("No part of the old policies is in force any more", "revision", revision)
	}
}

// mayLinger reports whether a part that no source gives could still turn up in one.
func (r *Registry) mayLinger(part evaluator.Lingering, now time.Time) bool {
	var age time.Duration
	if since, known := r.vanished[part.Name]; known {
		age = now.Sub(since)
	}
	compiling := slices.ContainsFunc(r.layers, func(l *Layer) bool { return l.loading })
	switch {
	case age < r.opts.Grace:
		return true
	case compiling && age < r.opts.Grace+maxCompileWait:
		return true
	case part.AwaitsData:
		return false // its new version takes over, and fails if a broken source has the data
	default:
		return slices.ContainsFunc(r.layers, (*Layer).brokenWithNothing)
	}
}

// untilNextExpiry returns how long the present state can last if no source changes. It takes the lock.
func (r *Registry) untilNextExpiry() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.opts.Now()
	ends := r.failing.expiries()
	for _, since := range r.vanished {
		ends = append(ends, since.Add(r.opts.Grace), since.Add(r.opts.Grace+maxCompileWait))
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

// heldBackBy describes the filters that linger or fail for as long as some layer is broken,
// if this layer is the broken one or gave the filter.
func (r *Registry) heldBackBy(l *Layer) []string {
	var notes []string
	for _, filter := range r.outcome.Blocked {
		if filter.Source == l.name || filter.BrokenSource == l.name {
			notes = append(notes, describeBlocked(filter))
		}
	}
	var broken, kept []string
	for _, other := range r.layers {
		if other.brokenWithNothing() {
			broken = append(broken, other.name)
		}
	}
	for _, part := range r.outcome.Lingering {
		if !part.AwaitsData && (l.brokenWithNothing() || part.Source == l.name) {
			kept = append(kept, fmt.Sprintf("%s (from %s)", part.Name, part.Source))
		}
	}
	if len(broken) > 0 && len(kept) > 0 {
		notes = append(notes, fmt.Sprintf("what has vanished stays in force while %s is broken, or until a restart: %s",
			strings.Join(broken, " or "), strings.Join(kept, ", ")))
	}
	return notes
}

// refusals describes why pods are refused that the sources' own rules might allow.
func (r *Registry) refusals() []string {
	var reasons []string
	for _, filter := range r.outcome.Blocked {
		reasons = append(reasons, describeBlocked(filter))
	}
	for _, unmet := range r.outcome.Unmet {
		reasons = append(reasons, "--require is not met, so no pod is placed: "+unmet)
	}
	return reasons
}

func describeBlocked(filter evaluator.BlockedFilter) string {
	return fmt.Sprintf("policy %s fails, and refuses every node: %s", filter.Policy, filter.Reason)
}

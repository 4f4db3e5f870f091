// Package handover turns what the sources give into what is put in force, so that no filter fails open on the way.
//
// Sources change one at a time, so a filter, or a setting or data that it reads, can be in neither its old place
// nor its new one. The old filter is then kept: it runs whole, as it was linked, beside the new content. Nothing is
// merged, and the new content is always in force at once. Where there is no old filter to keep, pods are held back.
//
// No pod is moved while anything is kept. So a policy that asks for moves is kept too, if it has lost a setting or data.
//
// A filter here is an enforced policy with a rule for which link.Guards holds.
package handover

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// Handover follows a sequence of linked sets. The zero value is ready. It is not safe for concurrent use.
type Handover struct {
	present version
	kept    []keptFilter
	inputs  string // describes all but the linked set that last was made from
	last    Outcome
}

// Terms are what a Handover needs to know besides the sources' content.
type Terms struct {
	Now time.Time
	// Keep says whether an old filter may still run. Nil keeps none.
	Keep func(Kept) bool
	// Withheld lists the data of the sources that are broken and have nothing in force.
	Withheld []WithheldData
	// Required lists the policies, and the paths that start with "data.", without which no pod is placed.
	Required []string
	// Awaited lists the broken sources without which no pod is placed.
	Awaited []string
	// Missing, unless empty, says which old filters cannot be kept. No pod is placed.
	Missing string
}

// Kept is an old version of a filter that runs beside the present policies.
type Kept struct {
	Filter
	Since time.Time // when it lapsed
}

// Filter names one version of a policy that can be kept.
type Filter struct {
	Policy string `json:"policy"`
	Source string `json:"source"` // that defines it
	// Version changes with the rules, files, settings and data that the policy has, but not with their content.
	Version string `json:"version"`
}

// Filters lists the policies of a linked set that can be kept.
func Filters(linked *link.Set) (filters []Filter) {
	v := version{linked, linked.Outlines()}
	for _, p := range v.watched(v) {
		filters = append(filters, v.filter(p))
	}
	return slices.Compact(filters)
}

type keptFilter struct {
	Kept
	from version
}

// Outcome is the set to put in force, and how it differs from what the sources give.
type Outcome struct {
	Set     *link.Set
	Kept    []Kept // oldest first
	Blocked []Blocked
	Unmet   []string // why the requirements are not met
}

// Next returns what to put in force now that the sources give linked. Call it again whenever the
// terms change. If nothing has changed, it returns the same Set as before.
func (h *Handover) Next(linked *link.Set, terms Terms) Outcome {
	changed := linked != h.present.Set
	if changed {
		h.moveTo(version{linked, linked.Outlines()}, terms.Now)
	}
	h.kept = slices.DeleteFunc(h.kept, func(k keptFilter) bool { return terms.Keep == nil || !terms.Keep(k.Kept) })
	var kept []Kept
	for _, k := range h.kept {
		kept = append(kept, k.Kept)
	}
	if inputs := fmt.Sprint(kept, terms.Withheld, terms.Required, terms.Awaited, terms.Missing); changed || inputs != h.inputs {
		h.inputs = inputs
		h.last = Outcome{Kept: kept, Unmet: h.unmet(terms.Required)}
		h.last.Set, h.last.Blocked = h.blockReaders(linked, terms.Withheld)
		for _, k := range h.kept {
			h.last.Set = k.beside(h.last.Set)
		}
		h.last.Set = holdBack(h.last.Set, h.last.Unmet, terms)
	}
	return h.last
}

// moveTo keeps the present filters that lapse in next, and lets go of the kept ones that next makes whole again.
func (h *Handover) moveTo(next version, now time.Time) {
	for _, p := range h.present.watched(next) {
		h.kept = append(h.kept, keptFilter{Kept{h.present.filter(p), now}, h.present})
	}
	h.kept = slices.DeleteFunc(h.kept, func(k keptFilter) bool {
		lapsed := k.from.behaviour(k.Policy) != "" && lapses(k.Policy, k.from, next)
		return !lapsed && !movesBySlip(k.Policy, k.from, next)
	})
	h.present = next
}

// beside returns a set in which the old filter comes after all other policies, and neither scores nor evicts.
// Its feeds go on being read, unless the set has another feed under the same key.
func (k keptFilter) beside(set *link.Set) *link.Set {
	next := derive(set, "keep "+k.Policy+" of "+k.from.Revision)
	next.HasKept = true
	next.Feeds = maps.Clone(set.Feeds)
	keepFeed := func(f feed.Feed) {
		if _, taken := next.Feeds[f.Key]; !taken {
			next.Feeds[f.Key] = f
		}
	}
	for _, f := range k.from.Feeds {
		if f.Objects != nil && k.from.readsFedOwners(k.Policy) {
			keepFeed(f)
		}
	}
	for _, profile := range next.Profiles {
		old := find(k.from.Profile(profile.Name), k.Policy)
		if !isFilter(old) {
			continue
		}
		kept := *old
		kept.Kept = true
		kept.Preempt = new(false)
		kept.Rules = filterRules(old)
		for _, rule := range kept.Rules {
			if rule == nil {
				continue
			}
			for _, read := range rule.Feeds {
				keepFeed(read.Feed)
			}
		}
		profile.Policies = append(profile.Policies, &kept)
	}
	return next
}

// derive returns a copy of a set whose lists of policies may be changed. The change goes into its revision.
func derive(set *link.Set, change string) *link.Set {
	next := set.Clone()
	revision := sha256.Sum256([]byte(set.Revision + change))
	next.Revision = hex.EncodeToString(revision[:])[:len(set.Revision)]
	next.Structure = sha256.Sum256(append(set.Structure[:], change...))
	return next
}

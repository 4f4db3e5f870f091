package link

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Handover passes from each linked set to the next without a moment in which a filter is off.
// Sources change one at a time, so a filter, or a setting or data that it depends on, can be
// in neither its old place nor its new one. The Handover keeps such parts in force until they
// come back or its caller lets them go. The zero value is ready; it is not safe for concurrent use.
type Handover struct {
	linked *Set            // what the sources gave at the last call of Next
	held   map[string]part // by name
	joined *Set            // the two together
	inputs string          // describes the parts and terms that last was made from
	last   Outcome
}

// Terms are what a Handover needs to know besides the sources' content.
type Terms struct {
	// Keep says whether a part may still stay in force. Nil keeps nothing.
	Keep func(Lingering) bool
	// Withheld lists the data of the sources that are broken and have nothing in force.
	Withheld []WithheldData
	// Required lists the policies, and the paths that start with "data.", without which no pod is placed.
	Required []string
}

// Lingering is a filter, a setting or some data that is in force although no source gives it any more.
type Lingering struct {
	Name   string // such as "policy nospot" or "data.blocked"
	Source string // that last gave it
	// AwaitsData marks the old version of a filter whose new version reads data that does not exist yet.
	AwaitsData bool
}

// WithheldData is the data that a source would give if it were not broken.
type WithheldData struct {
	Source     string
	Keys       []string // top-level
	Unreadable bool     // a data file cannot be read, so it may define any key
}

// Blocked is a filter that fails, because it reads a key that a broken source withholds.
type Blocked struct {
	Policy       string
	Source       string // of the policy
	BrokenSource string
	Reason       string
}

// Outcome is the set to put in force, and how it differs from what the sources give.
type Outcome struct {
	Set       *Set
	Lingering []Lingering // by name
	Blocked   []Blocked
	Unmet     []string // why the requirements are not met
}

// Next returns what to put in force now that the sources give linked. Call it again whenever the
// terms change. If nothing has changed, it returns the same Set as before.
func (h *Handover) Next(linked *Set, terms Terms) Outcome {
	held := h.toHold(linked, terms.Keep)
	names := slices.Sorted(maps.Keys(held))
	inputs := fmt.Sprint(names, terms.Withheld, terms.Required)
	if linked == h.linked && inputs == h.inputs {
		return h.last
	}

	var outcome Outcome
	var parts []part
	for _, name := range names {
		parts = append(parts, held[name])
		outcome.Lingering = append(outcome.Lingering, held[name].describe(linked))
	}
	set, err := restoreParts(linked, parts)
	if err != nil {
		// The new sources do not fit what lingers, as when they set a param that a lingering
		// filter lacks. All of the old set stays in force until that part goes.
		set = h.joined
	}
	h.joined = set
	set, outcome.Blocked = blockReaders(set, terms.Withheld)
	outcome.Unmet = unmetRequirements(set, terms.Required)
	if len(outcome.Unmet) > 0 {
		set = refuseAll(set, strings.Join(outcome.Unmet, "; "))
	}
	outcome.Set = set

	h.linked = linked
	h.held = held
	h.inputs = inputs
	h.last = outcome
	return outcome
}

// toHold returns the parts that are in force, that next lacks, and that may stay.
func (h *Handover) toHold(next *Set, keep func(Lingering) bool) map[string]part {
	held := map[string]part{}
	if h.linked == nil || keep == nil {
		return held
	}
	// A part that is held already goes on being compared with the set that it was last in.
	candidates := map[string]part{}
	if next != h.linked {
		for _, p := range partsOf(h.linked, h.joined, next) {
			candidates[p.name()] = p
		}
	}
	maps.Copy(candidates, h.held)

	// The filters come first, because they decide which settings and data still matter.
	wereInForce := h.joined.filters()
	current := next.filters()
	for name := range wereInForce {
		if p := next.definition(name); p != nil {
			current[name] = p
		}
	}
	lingering := filterSet{}
	for name, candidate := range candidates {
		f, isFilter := candidate.(*filterPart)
		if !isFilter || wereInForce[f.policy.Name] == nil || !f.missingFrom(next) || !keep(f.describe(next)) {
			continue
		}
		held[name] = f
		lingering[f.policy.Name] = f.policy
		delete(current, f.policy.Name)
	}
	for name, candidate := range candidates {
		d, isDependency := candidate.(dependency)
		if !isDependency || !d.missingFrom(next) {
			continue
		}
		if d.neededByLingering(lingering) || d.neededBy(current) && keep(d.describe(next)) {
			held[name] = d
		}
	}
	return held
}

// restoreParts lays parts over a set.
func restoreParts(set *Set, parts []part) (*Set, error) {
	if len(parts) == 0 {
		return set, nil
	}
	root := set.Data.Root
	var overlays []*Bundle
	for _, p := range parts {
		overlay := p.overlay(root)
		overlays = append(overlays, overlay)
		root = maps.Clone(root)
		maps.Copy(root, overlay.data.root)
	}
	joined, err := linkOverlaid(slices.Concat(set.bundles, overlays), set.profiles)
	if err != nil {
		return nil, err
	}
	joined.Warnings = set.Warnings // a warning is about what the sources say
	return joined, nil
}

// newOverlay returns an empty bundle, to be laid over the sources. Its identity goes into the revision.
func newOverlay(source string, identity ...any) *Bundle {
	return &Bundle{name: source, data: newData(), content: digestOfText(fmt.Sprint(identity...))}
}

// Provenance returns the source of a policy, or "" if there is no such policy. The fingerprint
// changes whenever the policy's rules do, or the params or data that they read.
func (s *Set) Provenance(name string) (source, fingerprint string) {
	for _, profile := range s.Profiles {
		for _, p := range profile.Policies {
			if p.Name != name {
				continue
			}
			source = cmp.Or(source, p.Source)
			for _, rule := range p.Rules {
				if rule != nil {
					fingerprint += string(rule.ID[:])
				}
			}
		}
	}
	return source, fingerprint
}

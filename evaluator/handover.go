package evaluator

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/link"

// Handover passes from each PolicySet to the next without a moment in which a filter is off.
// Sources change one at a time, so a filter, or a setting or data that it depends on, can be in
// neither its old place nor its new one. A Handover keeps such parts in force until they come back,
// or its caller lets them go. The zero value is ready. It is not safe for concurrent use.
type Handover struct {
	handover link.Handover
	inForce  *PolicySet
}

// HandoverTerms are what a Handover needs to know besides the sources' content.
type HandoverTerms struct {
	// Keep says whether a part may still stay in force. Nil keeps nothing.
	Keep func(Lingering) bool
	// Withheld lists the data of the sources that are broken and have nothing in force.
	// A filter fails if it reads an undefined key that one of them may define.
	Withheld []WithheldData
	// Required lists policies, and paths that start with "data.". Every node is refused
	// unless the policies are enforced in some profile and the paths exist.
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

// BlockedFilter is a filter that fails, because it reads a key that a broken source withholds.
type BlockedFilter struct {
	Policy       string
	Source       string // of the policy
	BrokenSource string
	Reason       string
}

// HandoverOutcome is the set to put in force, and how it differs from what the sources give.
type HandoverOutcome struct {
	Set       *PolicySet
	Lingering []Lingering // sorted by name
	Blocked   []BlockedFilter
	Unmet     []string // why the requirements are not met
}

// Next returns what to put in force now that the sources give linked. Call it again whenever
// the terms change. If nothing has changed, the outcome has the same Set as before.
func (h *Handover) Next(linked *PolicySet, terms HandoverTerms) HandoverOutcome {
	given := link.Terms{Required: terms.Required}
	if terms.Keep != nil {
		given.Keep = func(part link.Lingering) bool { return terms.Keep(Lingering(part)) }
	}
	for _, data := range terms.Withheld {
		given.Withheld = append(given.Withheld, link.WithheldData(data))
	}
	next := h.handover.Next(linked.set, given)
	if h.inForce == nil || h.inForce.set != next.Set {
		h.inForce = &PolicySet{set: next.Set}
	}
	outcome := HandoverOutcome{Set: h.inForce, Unmet: next.Unmet}
	for _, part := range next.Lingering {
		outcome.Lingering = append(outcome.Lingering, Lingering(part))
	}
	for _, filter := range next.Blocked {
		outcome.Blocked = append(outcome.Blocked, BlockedFilter(filter))
	}
	return outcome
}

// Provenance returns the name of the source that defines a policy, or "" if none does.
// The fingerprint changes whenever the policy's rules do, or the params or data that they read.
func (s *PolicySet) Provenance(policy string) (source, fingerprint string) {
	return s.set.Provenance(policy)
}

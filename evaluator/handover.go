package evaluator

import (
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/handover"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// Handover passes from each PolicySet to the next without a moment in which a filter is off.
// When a filter vanishes, or loses a file, a setting or data that it read, its old version is kept: it runs whole
// beside the new policies until it is back, or the caller lets it go. It never leads to an eviction.
// The zero value is ready. It is not safe for concurrent use.
type Handover struct {
	handover handover.Handover
	inForce  *PolicySet
}

// HandoverTerms are what a Handover needs to know besides the sources' content. Its fields are:
//
//	Now      time.Time
//	Keep     func(KeptFilter) bool // says whether an old filter may still run; nil keeps none
//	Withheld []WithheldData        // a filter fails if it reads an undefined key that one of these may define
//	Required []string              // policies and data.KEY paths without which every node is refused
//	Awaited  []string              // broken sources without which every node is refused
//	Missing  string                // unless empty, says which old filters cannot be kept, and every node is refused
type HandoverTerms = handover.Terms

// KeptFilter is an old version of a filter that runs beside the present policies. Its fields are:
//
//	Filter
//	Since time.Time // when it lapsed
type KeptFilter = handover.Kept

// Filter names one version of a policy that a Handover can keep. Its fields are:
//
//	Policy  string
//	Source  string // that defines it
//	Version string // changes with the rules, files, settings and data that the policy has, but not with their content
type Filter = handover.Filter

// Filters lists the policies of a linked set that a Handover can keep.
func (s *PolicySet) Filters() []Filter { return handover.Filters(s.set) }

// WithheldData is the data that a source would give if it were not broken. Its fields are:
//
//	Source     string
//	Keys       []string // top-level
//	Unreadable bool     // a data file cannot be read, so it may define any key
type WithheldData = handover.WithheldData

// BlockedFilter is a filter that fails, because it reads a key that a broken source withholds. Its fields are:
//
//	Policy       string
//	Source       string // of the policy
//	BrokenSource string
//	Reason       string
type BlockedFilter = handover.Blocked

// HandoverOutcome is the set to put in force, and how it differs from what the sources give.
type HandoverOutcome struct {
	Set     *PolicySet
	Kept    []KeptFilter // oldest first
	Blocked []BlockedFilter
	Unmet   []string // why the requirements are not met
}

// Next returns what to put in force now that the sources give linked. Call it again whenever
// the terms change. If nothing has changed, the outcome has the same Set as before.
func (h *Handover) Next(linked *PolicySet, terms HandoverTerms) HandoverOutcome {
	next := h.handover.Next(linked.set, terms)
	if h.inForce == nil || h.inForce.set != next.Set {
		h.inForce = &PolicySet{set: next.Set}
	}
	return HandoverOutcome{Set: h.inForce, Kept: next.Kept, Blocked: next.Blocked, Unmet: next.Unmet}
}

// KeptPolicyIn returns the name of the kept policy that a pending pod's message tells of, or "".
func KeptPolicyIn(message string) string {
	_, rest, _ := strings.Cut(message, link.KeptNotice)
	name, _, _ := strings.Cut(rest, " ")
	return strings.TrimSuffix(name, ".")
}

// Provenance returns the name of the source that defines a policy, or "" if none does.
// The fingerprint changes whenever the policy's rules do, or the params or data that they read.
func (s *PolicySet) Provenance(policy string) (source, fingerprint string) {
	return s.set.Provenance(policy)
}

// SwitchedOff describes each filter of a source that another source's settings take out of force.
func (s *PolicySet) SwitchedOff(source string) []string { return s.set.SwitchedOff(source) }

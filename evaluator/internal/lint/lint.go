// Package lint finds what loads but is probably a slip: files under the wrong name, data that no source defines,
// and checks of the kubelet that no policy makes. It also finds comparisons that params or data make sure to be wrong.
package lint

import (
	"cmp"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
)

// Warning is something that is allowed, but is probably a slip.
type Warning struct {
	// Source names the source that holds the slip. It is empty if none does, as for a profile's settings.
	Source string
	// Pos has no line if the warning is about a whole file, and no file if it is about the whole set.
	Pos     policy.Pos
	Message string
	// MissingData is the path, such as data.prices, if the warning is that no source defines it.
	MissingData string
}

// Warnf makes a warning.
func Warnf(source string, pos policy.Pos, format string, args ...any) Warning {
	return Warning{Source: source, Pos: pos, Message: pos.Findingf(format, args...).Message}
}

// String gives the place and the message.
func (w Warning) String() string {
	if w.Pos.File == "" {
		return w.Message
	}
	return w.Pos.String() + ": " + w.Message
}

// Sorted sorts warnings by place, in place, and drops repeats.
func Sorted(warnings []Warning) []Warning {
	slices.SortFunc(warnings, func(a, b Warning) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Column, b.Pos.Column), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Source, b.Source))
	})
	return slices.Compact(warnings)
}

// Profile is the linked sources, as one scheduler name has them.
type Profile struct {
	Name     string
	Sources  []*Source // later over earlier
	Policies []Policy  // one for each name
	Data     map[string]any
}

// Source is a folder, a ConfigMap or the embedded policies.
type Source struct {
	Name      string
	Policies  []*policy.Policy // also those that a later source replaces
	Overrides []Override
	DataFiles []string // their names
	Misfiled  []Misfiled
	Rego      *rego.Bundle // nil if it has no Rego
}

// Override is one policy's entry in a settings file.
type Override struct {
	Policy   string
	Settings policy.Settings
	Pos      policy.Pos
}

// Policy is a policy that no later source replaces.
type Policy struct {
	*policy.Policy
	Source *Source
	Mode   policy.Mode
	Scoped bool               // its percent or namespace_selector leaves pods out
	Runs   [policy.Kinds]bool // the rules that it has, and that no setting turns off
}

// Warnings lists the profile's slips.
func (p *Profile) Warnings() []Warning {
	return slices.Concat(p.unreadMisfiled(), p.missingData(), p.unchecked())
}

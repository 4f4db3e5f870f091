package link

import (
	"cmp"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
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

// String gives the place and the message.
func (w Warning) String() string {
	if w.Pos.File == "" {
		return w.Message
	}
	return w.Pos.String() + ": " + w.Message
}

// lint adds the warnings that are not about one policy's settings.
func (l *linker) lint(profile *Profile) {
	for layer, b := range l.bundles {
		for _, warning := range b.warnings {
			l.warn(layer, warning.Pos, "%s", warning.Message)
		}
	}
	l.warnMisfiled()
	l.warnMissingData(profile)
	l.warnUnchecked(profile)
}

// warn records a warning about the bundle at layer, or about none if that is -1.
func (l *linker) warn(layer int, pos policy.Pos, format string, args ...any) {
	w := Warning{Pos: pos, Message: pos.Findingf(format, args...).Message}
	if layer >= 0 {
		w.Source = l.bundles[layer].name
	}
	l.warnings = append(l.warnings, w)
}

// sortedWarnings drops the repeats that several profiles give.
func (l *linker) sortedWarnings() []Warning {
	slices.SortFunc(l.warnings, func(a, b Warning) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Column, b.Pos.Column), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Source, b.Source))
	})
	return slices.Compact(l.warnings)
}

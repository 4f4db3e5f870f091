package evaluator

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// Warning is something that is allowed but is probably a slip. Its fields are:
//
//	Source      string // the name of the Source that holds it; empty if none does
//	Pos         Pos    // without a line for a whole file, and without a file for the whole set
//	Message     string
//	MissingData string // the path, such as data.prices, if the warning is that no source defines it
type Warning = link.Warning

// Warnings lists what is allowed but probably not meant, as "file:line:column: message".
func (s *PolicySet) Warnings() []string {
	var lines []string
	for _, warning := range s.set.Warnings {
		lines = append(lines, warning.String())
	}
	return lines
}

// WarningDetails is Warnings with the source and the place apart from the message, in the same order.
func (s *PolicySet) WarningDetails() []Warning { return slices.Clone(s.set.Warnings) }

// SniffSize is how much of the start of a file LooksLikePolicy needs.
const SniffSize = link.SniffSize

// LooksLikePolicy reports whether a file that Load does not read was probably meant as a policy, such as x.rego.txt.
// Put such a file in the Source, with just its start, and the set will warn of it.
func LooksLikePolicy(name string, start []byte) bool { return link.LooksLikePolicy(name, start) }

// IsDataFile reports whether Load reads a file of this name as data.
func IsDataFile(name string) bool { return link.IsDataFile(name) }

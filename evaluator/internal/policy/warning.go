package policy

import "fmt"

// maxFindingBytes bounds a message that quotes names from a file.
const maxFindingBytes = 600

// Findingf returns a finding at p, which the caller reports as a warning or an error.
func (p Pos) Findingf(format string, args ...any) *Error {
	return &Error{Pos: p, Message: Tidy(fmt.Sprintf(format, args...), maxFindingBytes)}
}

// RuleNames lists the rules that a policy may have.
func RuleNames() []string {
	var names []string
	for kind := range Kinds {
		names = append(names, kind.String())
	}
	return names
}

package policy

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Pos is a place in a file. Line and Column count from 1; 0 is unknown.
type Pos struct {
	File         string
	Line, Column int
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, max(p.Column, 1))
}

// Error is a mistake at a place. Several are combined with errors.Join.
type Error struct {
	Pos     Pos
	Message string
}

func (e *Error) Error() string { return e.Pos.String() + ": " + e.Message }

// Errorf returns an *Error at p.
func (p Pos) Errorf(format string, args ...any) error {
	return &Error{Pos: p, Message: fmt.Sprintf(format, args...)}
}

// Suggest returns `; did you mean x?` if one of known is close to name, and "" otherwise.
func Suggest(name string, known []string) string {
	best := textfile.Closest(name, known)
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

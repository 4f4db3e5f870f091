package verdict

import (
	"cmp"
	"fmt"
	"math"
)

// NoScore is the score of a node for which the rule is undefined or failed.
const NoScore = math.MinInt64

// Result is what deny or score said of one node.
type Result struct {
	Score float64
	Note  *Note // nil for most results
}

// Note holds the text of a result. It is shared and read-only.
type Note struct {
	Reasons []string
	Err     string
	// Redacted, if set, stands in for Err wherever the pod's owner can read it, since Err may quote another namespace.
	Redacted string
	TimedOut bool
	Prints   []string
}

// Refuses reports whether a note, which may be nil, has a reason or an error.
func (n *Note) Refuses() bool { return n != nil && (len(n.Reasons) > 0 || n.Err != "") }

// PublicErr returns the error as the pod's owner may read it.
func (n *Note) PublicErr() string { return cmp.Or(n.Redacted, n.Err) }

// Refusal is one policy's no. The zero value is none.
type Refusal struct {
	Run  *Run
	Note *Note
}

// Refuses reports whether there is a refusal.
func (r Refusal) Refuses() bool { return r.Note != nil }

// Messages returns the reasons, or the error in their place, as the pod's owner may read them.
func (r Refusal) Messages() []string { return r.messages(r.Note.PublicErr()) }

// WholeMessages is Messages for the operator.
func (r Refusal) WholeMessages() []string { return r.messages(r.Note.Err) }

func (r Refusal) messages(err string) []string {
	if err != "" {
		return []string{fmt.Sprintf("policy %s failed: %s", r.Run.Name, err)}
	}
	return r.Note.Reasons
}

func (n *Note) bytes() int {
	if n == nil {
		return 0
	}
	size := 112 + len(n.Err) + len(n.Redacted)
	for _, texts := range [][]string{n.Reasons, n.Prints} {
		for _, text := range texts {
			size += 16 + len(text)
		}
	}
	return size
}

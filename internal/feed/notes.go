package feed

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// A note says what is amiss with a feed that has been read. Each function here returns "" if nothing is.

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func noteCutObjects(keys map[string]bool) string {
	if len(keys) == 0 {
		return ""
	}
	return fmt.Sprintf("what is nested more than %d deep reads as null, as in %s",
		evaluator.MaxFeedDepth, slices.Min(slices.Collect(maps.Keys(keys))))
}

// NodeTest reports whether a node has a name. While no node is known, it is true of every name.
type NodeTest func(name string) bool

// noteStrayKeys is for a feed that rules read by node name. A nil test finds nothing amiss.
func (isNode NodeTest) noteStrayKeys(keys iter.Seq[string]) string {
	first := ""
	for key := range keys {
		if isNode == nil || isNode(key) {
			return ""
		}
		if first == "" || key < first {
			first = key
		}
	}
	if first == "" {
		return ""
	}
	return fmt.Sprintf("rules look its entries up by node name, but no key names a node; the first is %.100q", first)
}

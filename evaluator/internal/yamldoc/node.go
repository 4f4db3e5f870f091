// Package yamldoc reads YAML and JSON files into a tree that remembers where
// each value was written.
package yamldoc

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Limits on one file.
const (
	MaxDepth        = 100      // levels of maps and lists
	MaxAliasedNodes = 200_000  // values that aliases may add
	MaxAliasedBytes = 16 << 20 // text that aliases may add
)

// Node is a map, a list or a scalar. It is read-only.
type Node struct {
	file         *policy.File
	line, column int32
	value        any    // []Entry, []*Node or a scalar
	spelling     string // of a scalar that is no string
}

// Entry is one key of a map.
type Entry struct {
	Key   string
	Pos   policy.Pos // of the key
	Value *Node
}

// Pos returns where the value starts. For an alias, that is where its anchor is.
func (n *Node) Pos() policy.Pos {
	return policy.Pos{File: n.file.Name, Line: int(n.line), Column: int(n.column)}
}

// Value returns a fresh copy, made of the types that facts.Free accepts.
func (n *Node) Value() any {
	switch content := n.value.(type) {
	case []Entry:
		members := make(map[string]any, len(content))
		for _, entry := range content {
			members[entry.Key] = entry.Value.Value()
		}
		return members
	case []*Node:
		items := make([]any, len(content))
		for i, item := range content {
			items[i] = item.Value()
		}
		return items
	}
	return n.value
}

// Text returns a string's value, or another scalar as it was written. It is
// false for a map or a list.
func (n *Node) Text() (string, bool) {
	switch value := n.value.(type) {
	case []Entry, []*Node:
		return "", false
	case string:
		return value, true
	}
	return n.spelling, true
}

// Entries returns a map's entries in the order written. Null is an empty map.
func (n *Node) Entries() ([]Entry, error) {
	entries, ok := n.value.([]Entry)
	if !ok && n.value != nil {
		return nil, n.Pos().Errorf("expected a map, found %s", n.describe())
	}
	return entries, nil
}

// Fields returns a map's entries by key, and refuses any key that is not known.
func (n *Node) Fields(known ...string) (map[string]Entry, error) {
	entries, err := n.Entries()
	if err != nil {
		return nil, err
	}
	fields := make(map[string]Entry, len(entries))
	for _, entry := range entries {
		if !slices.Contains(known, entry.Key) {
			hint := cmp.Or(policy.Suggest(entry.Key, known), "; use "+strings.Join(known, ", "))
			return nil, entry.Pos.Errorf("unknown key %q%s", policy.Tidy(entry.Key, 100), hint)
		}
		fields[entry.Key] = entry
	}
	return fields, nil
}

// Items returns a list's items. Null is an empty list.
func (n *Node) Items() ([]*Node, error) {
	items, ok := n.value.([]*Node)
	if !ok && n.value != nil {
		return nil, n.Pos().Errorf("expected a list, found %s", n.describe())
	}
	return items, nil
}

func (n *Node) describe() string {
	switch n.value.(type) {
	case []Entry:
		return "a map"
	case []*Node:
		return "a list"
	}
	return policy.Describe(n.value)
}

// keySet returns the keys of a map, none of which may repeat.
func keySet(entries []Entry) (map[string]int, error) {
	lines := make(map[string]int, len(entries))
	for _, entry := range entries {
		if line, seen := lines[entry.Key]; seen {
			return nil, entry.Pos.Errorf("key %q is already set on line %d", policy.Tidy(entry.Key, 100), line)
		}
		lines[entry.Key] = entry.Pos.Line
	}
	return lines, nil
}

// setFloat stores a number; a whole one becomes an int64 however it was spelled.
func (n *Node) setFloat(f float64) error {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return n.Pos().Errorf("the number is not finite; quote it if it is text")
	case f == math.Trunc(f) && math.Abs(f) < 1<<63:
		n.value = int64(f)
	default:
		n.value = f
	}
	return nil
}

func (n *Node) tooDeep() error {
	return n.Pos().Errorf("maps and lists nest more than %d deep", MaxDepth)
}

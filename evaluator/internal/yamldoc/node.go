// Package yamldoc reads YAML and JSON files, and tells where each value was written.
package yamldoc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// Limits on one file.
const (
	MaxAliasedNodes = 200_000  // values that aliases may add
	MaxAliasedBytes = 16 << 20 // text that aliases may add
)

// Node is a view of a map, a list or a scalar in a file that Parse has accepted.
type Node struct {
	file string
	yaml *yaml.Node // never an alias
}

// Entry is one key of a map.
type Entry struct {
	Key   string
	Pos   policy.Pos // of the key
	Value *Node
}

func newNode(file string, y *yaml.Node) *Node { return &Node{file: file, yaml: yamltree.Target(y)} }

func isNull(y *yaml.Node) bool { return y.Kind == yaml.ScalarNode && y.Tag == nullTag }

func posOf(file string, y *yaml.Node) policy.Pos {
	return policy.Pos{File: file, Line: y.Line, Column: y.Column}
}

// Pos returns where the value starts. For an alias, that is where its anchor is.
func (n *Node) Pos() policy.Pos { return posOf(n.file, n.yaml) }

// Value returns a fresh copy, made of the types that facts.Free accepts.
func (n *Node) Value() any {
	value, _ := new(reader).value(n.yaml) // Parse has read it once
	return value
}

// Text returns a string's value, or another scalar as it was written. It is
// false for a map or a list.
func (n *Node) Text() (string, bool) { return n.yaml.Value, n.yaml.Kind == yaml.ScalarNode }

// Entries returns a map's entries in the order written, and then those of its << key. Null is an empty map.
func (n *Node) Entries() ([]Entry, error) {
	if n.yaml.Kind != yaml.MappingNode && !isNull(n.yaml) {
		return nil, n.Pos().Errorf("expected a map, found %s", describe(n.Value()))
	}
	var entries []Entry
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		key := newNode(n.file, pair[0])
		entries = append(entries, Entry{Key: fmt.Sprint(key.Value()), Pos: key.Pos(), Value: newNode(n.file, pair[1])})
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
	if n.yaml.Kind != yaml.SequenceNode && !isNull(n.yaml) {
		return nil, n.Pos().Errorf("expected a list, found %s", describe(n.Value()))
	}
	var items []*Node
	for _, item := range n.yaml.Content {
		items = append(items, newNode(n.file, item))
	}
	return items, nil
}

// EntriesOf returns the entries of the map under key, and none if there is no such map.
func (n *Node) EntriesOf(key string) []Entry {
	entries, _ := n.Entries()
	for _, entry := range entries {
		if entry.Key == key {
			inner, _ := entry.Value.Entries()
			return inner
		}
	}
	return nil
}

// ParamWarnings looks in a policy's settings for a default such as an unquoted no.
// That is text, which a rule takes for true.
func (n *Node) ParamWarnings() (warnings []*policy.Error) {
	limited := n.EntriesOf(policy.AllowedKey)
	for _, param := range n.EntriesOf("params") {
		y := param.Value.yaml
		meaning, isWord := policy.BooleanWord(y.Value)
		isLimited := slices.ContainsFunc(limited, func(entry Entry) bool { return entry.Key == param.Key })
		if isWord && y.Tag == stringTag && y.Style == 0 && !isLimited {
			warnings = append(warnings, param.Value.Pos().Findingf(
				"the default of %s is the text %q, not a boolean; write %t, or put it in quotes", param.Key, y.Value, meaning))
		}
	}
	return warnings
}

func describe(value any) string {
	if _, isList := value.([]any); isList {
		return "a list"
	}
	return policy.Describe(value)
}

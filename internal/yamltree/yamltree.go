// Package yamltree parses YAML into trees that are safe to walk: their depth and all that their aliases repeat are
// within limits, no anchor contains itself, and merge keys have been replaced by the entries that they bring in.
package yamltree

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// MaxDepth bounds the nesting of lists and maps.
const MaxDepth = 100

// Error is a fault at a place in the text. Line and Column count from 1.
type Error struct {
	Line, Column int
	Message      string
	// Syntax marks an error of the parser. Text is then the line, if it could be found.
	Syntax bool
	Text   string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// ErrorAt returns an error at a node.
func ErrorAt(node *yaml.Node, format string, args ...any) *Error {
	return &Error{Line: node.Line, Column: node.Column, Message: fmt.Sprintf(format, args...)}
}

// Target returns the node that an alias stands for, and any other node itself.
func Target(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// Reader parses texts within limits that hold across all of them.
type Reader struct {
	// MaxAliasedValues and MaxAliasedBytes bound what aliases repeat.
	MaxAliasedValues, MaxAliasedBytes int

	aliased size
	anchors map[*yaml.Node]size // those that have been walked to their end
}

// size measures a value with its aliases expanded.
type size struct{ values, bytes, levels int }

// Read returns the value of each document in text.
func (r *Reader) Read(text []byte) ([]*yaml.Node, *Error) {
	roots, err := parse(text)
	if err != nil {
		return nil, locate(text, err)
	}
	return roots, r.Prepare(roots...)
}

// Prepare does for trees from another parser what Read does after parsing. It changes them.
func (r *Reader) Prepare(roots ...*yaml.Node) *Error {
	r.anchors = map[*yaml.Node]size{}
	defer func() { r.anchors = nil }()
	for _, root := range roots {
		if _, err := r.walk(root, 0); err != nil {
			return err
		}
	}
	return nil
}

// walk visits each node once, so its time does not depend on what aliases expand to.
func (r *Reader) walk(node *yaml.Node, depth int) (size, *Error) {
	total := size{values: 1, bytes: len(node.Value)}
	if node.Kind == yaml.AliasNode {
		var err *Error
		if total, err = r.charge(node); err != nil {
			return total, err
		}
	}
	if depth+total.levels > MaxDepth {
		return total, ErrorAt(node, "nested deeper than the limit of %d levels", MaxDepth)
	}
	for _, child := range node.Content {
		part, err := r.walk(child, depth+1)
		if err != nil {
			return total, err
		}
		total = size{total.values + part.values, total.bytes + part.bytes, max(total.levels, part.levels+1)}
	}
	if node.Anchor != "" {
		r.anchors[node] = total
	}
	if node.Kind == yaml.MappingNode {
		return total, merge(node)
	}
	return total, nil
}

// charge counts what an alias repeats.
func (r *Reader) charge(alias *yaml.Node) (size, *Error) {
	repeated, ended := r.anchors[alias.Alias]
	if !ended {
		return repeated, ErrorAt(alias, "anchor %.60q contains itself", alias.Value)
	}
	r.aliased.values += repeated.values
	r.aliased.bytes += repeated.bytes
	if r.aliased.values > r.MaxAliasedValues || r.aliased.bytes > r.MaxAliasedBytes {
		return repeated, ErrorAt(alias, "aliases expand to more than the limit of %d values or %d MiB",
			r.MaxAliasedValues, r.MaxAliasedBytes>>20)
	}
	return repeated, nil
}

func isMergeKey(node *yaml.Node) bool { return Target(node).Tag == "!!merge" }

// merge replaces a map's << keys by entries at its end. The map's own keys win, and then those of earlier sources.
// A key that one map repeats stays repeated, for the caller to report.
func merge(mapping *yaml.Node) *Error {
	if !slices.ContainsFunc(mapping.Content, isMergeKey) {
		return nil
	}
	var entries, sources []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch value := Target(pair[1]); {
		case !isMergeKey(pair[0]):
			entries = append(entries, pair...)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, pair[1])
		}
	}
	taken, marked := map[string]bool{}, 0
	for _, source := range sources {
		if value := Target(source); value.Kind != yaml.MappingNode && value.Tag != "!!null" {
			return ErrorAt(source, "<< needs a map, or a list of maps")
		}
		for ; marked < len(entries); marked += 2 {
			taken[Target(entries[marked]).Value] = true
		}
		for pair := range slices.Chunk(Target(source).Content, 2) {
			if !taken[Target(pair[0]).Value] {
				entries = append(entries, pair...)
			}
		}
	}
	mapping.Content = entries
	return nil
}

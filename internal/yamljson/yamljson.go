// Package yamljson turns a YAML document into JSON for a JSON decoder to read.
//
// Unlike sigs.k8s.io/yaml, it keeps every value on its line, so that errors can name one.
// It also keeps repeated keys, for the decoder to report, leaves names such as n and y as
// text, refuses what follows the document instead of dropping it, and bounds aliases.
package yamljson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth bounds the nesting of lists and mappings.
	MaxDepth = 100
	// MaxAliasValues bounds the values that aliases repeat, in all of a Converter's documents.
	MaxAliasValues = 2_000_000
)

// Error is a fault in the YAML. Line counts from the start of the text that was given.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorAt(node *yaml.Node, format string, args ...any) *Error {
	return &Error{Line: node.Line, Message: fmt.Sprintf(format, args...)}
}

// Converter converts documents within limits that hold across them. The zero value is ready.
type Converter struct {
	aliasValues int

	out     []byte
	line    int          // on which out ends
	aliases []*yaml.Node // being expanded, outermost first
}

// Convert returns the JSON for one document, which is null if it has no content.
func (c *Converter) Convert(document []byte) ([]byte, *Error) {
	root, err := parse(document)
	if err != nil {
		return nil, syntaxError(document, err)
	}
	if len(root.Content) == 0 {
		return []byte("null"), nil
	}
	c.out = make([]byte, 0, len(document))
	c.line = 1
	fault := c.write(root.Content[0], 0)
	return c.out, fault
}

func (c *Converter) write(node *yaml.Node, depth int) *Error {
	if err := c.charge(node, depth); err != nil {
		return err
	}
	c.moveTo(node)
	switch node.Kind {
	case yaml.AliasNode:
		return c.follow(node, func() *Error { return c.write(node.Alias, depth) })
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err := c.writeMembers(node, nil, depth+1)
		c.end('}')
		return err
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range node.Content {
			if err := c.write(item, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
		c.end(']')
	default:
		c.writeScalar(node)
	}
	return nil
}

func (c *Converter) moveTo(node *yaml.Node) {
	for ; c.line < node.Line; c.line++ {
		c.out = append(c.out, '\n')
	}
}

// end closes a list or mapping in place of its last comma.
func (c *Converter) end(bracket byte) {
	c.out = append(bytes.TrimSuffix(c.out, []byte(",")), bracket)
}

func (c *Converter) charge(node *yaml.Node, depth int) *Error {
	if depth > MaxDepth {
		return errorAt(node, "nested deeper than the limit of %d levels", MaxDepth)
	}
	if len(c.aliases) == 0 {
		return nil
	}
	const bytesPerValue = 64 // a long text costs as much as many short values
	c.aliasValues += 1 + len(node.Value)/bytesPerValue
	if c.aliasValues > MaxAliasValues {
		return errorAt(c.aliases[0], "aliases expand to more than the limit of %d values", MaxAliasValues)
	}
	return nil
}

// follow calls write with alias on the stack of those being expanded.
func (c *Converter) follow(alias *yaml.Node, write func() *Error) *Error {
	if slices.Contains(c.aliases, alias) {
		return errorAt(alias, "anchor %q contains itself", alias.Value)
	}
	c.aliases = append(c.aliases, alias)
	defer func() { c.aliases = c.aliases[:len(c.aliases)-1] }()
	return write()
}

// writeMembers writes a mapping's own members, and then those that << merges in.
// taken is nil, or holds the keys of the mapping that this one is merged into, which win.
func (c *Converter) writeMembers(mapping *yaml.Node, taken map[string]bool, depth int) *Error {
	var keys []string
	var merged []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if err := c.charge(key, depth); err != nil {
			return err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAt(key, "a key must be text; if this is a template, render it first")
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !taken[key.Value]:
			keys = append(keys, key.Value)
			c.moveTo(key)
			c.writeText(key.Value)
			c.out = append(c.out, ':')
			if err := c.write(value, depth); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	if taken == nil && len(merged) == 0 {
		return nil
	}
	if taken == nil {
		taken = map[string]bool{}
	}
	for _, key := range keys {
		taken[key] = true
	}
	return c.merge(merged, taken, depth)
}

// merge writes the members of sources that are not taken. Earlier sources win.
func (c *Converter) merge(sources []*yaml.Node, taken map[string]bool, depth int) *Error {
	for _, source := range sources {
		err := c.charge(source, depth)
		switch {
		case err != nil:
		case source.Kind == yaml.AliasNode:
			err = c.follow(source, func() *Error { return c.merge([]*yaml.Node{source.Alias}, taken, depth) })
		case source.Kind == yaml.SequenceNode:
			err = c.merge(source.Content, taken, depth)
		case source.Kind == yaml.MappingNode:
			err = c.writeMembers(source, taken, depth)
		default:
			err = errorAt(source, "<< needs a mapping")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Converter) writeScalar(node *yaml.Node) {
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float":
		if json.Valid([]byte(node.Value)) {
			c.out = append(c.out, node.Value...)
			return
		}
		var value any // the library knows the notations, such as ~, True, 0644 and .5
		if node.Decode(&value) == nil {
			if text, err := json.Marshal(value); err == nil {
				c.out = append(c.out, text...)
				return
			}
		}
	}
	c.writeText(node.Value)
}

func (c *Converter) writeText(text string) {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(text) // text always encodes
		c.out = append(c.out, quoted...)
		return
	}
	c.out = append(append(append(c.out, '"'), text...), '"')
}

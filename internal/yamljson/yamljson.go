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

	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// These bound what aliases repeat, in all of a Converter's documents.
const (
	MaxAliasValues = 2_000_000
	maxAliasBytes  = 128 << 20
)

// Error is a fault in the YAML. Line counts from the start of the text that was given.
type Error = yamltree.Error

// Converter converts documents within limits that hold across them. The zero value is ready.
type Converter struct {
	reader yamltree.Reader

	out  []byte
	line int // on which out ends
}

// Convert returns the JSON for one document, which is null if it has no content.
func (c *Converter) Convert(document []byte) ([]byte, *Error) {
	c.reader.MaxAliasedValues, c.reader.MaxAliasedBytes = MaxAliasValues, maxAliasBytes
	roots, fault := c.reader.Read(document)
	switch {
	case fault != nil && fault.Syntax:
		fault.Message = "invalid YAML: " + fault.Message
		if fault.Text != "" { // quoting the line shows up tabs and no-break spaces
			fault.Message += fmt.Sprintf(", in %.80q", fault.Text)
		}
		return nil, fault
	case fault != nil:
		return nil, fault
	case len(roots) == 0:
		return []byte("null"), nil
	case len(roots) > 1:
		return nil, yamltree.ErrorAt(roots[1], "invalid YAML: a second document starts without a --- line")
	}
	c.out = make([]byte, 0, len(document))
	c.line = 1
	fault = c.write(roots[0])
	return c.out, fault
}

func (c *Converter) write(node *yaml.Node) *Error {
	c.moveTo(node)
	switch node = yamltree.Target(node); node.Kind {
	case yaml.MappingNode:
		return c.writeMembers(node)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range node.Content {
			if err := c.write(item); err != nil {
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

func (c *Converter) writeMembers(mapping *yaml.Node) *Error {
	c.out = append(c.out, '{')
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := yamltree.Target(pair[0])
		if key.Kind != yaml.ScalarNode {
			return yamltree.ErrorAt(key, "a key must be text; if this is a template, render it first")
		}
		c.moveTo(key)
		c.writeText(key.Value)
		c.out = append(c.out, ':')
		if err := c.write(pair[1]); err != nil {
			return err
		}
		c.out = append(c.out, ',')
	}
	c.end('}')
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

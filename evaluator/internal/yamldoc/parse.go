package yamldoc

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// Parse reads a YAML or JSON file; one named *.json must be JSON. An empty file
// is null. Several documents must all be maps, and are read as one. Scalars
// follow YAML 1.2, so yes and off are strings. Errors are *policy.Error.
func Parse(file policy.File) (*Document, error) {
	root, err := parseTree(file)
	if err != nil {
		return nil, err
	}
	r := reader{file: file.Name}
	value, err := r.value(root)
	if err != nil {
		return nil, err
	}
	return &Document{Node: newNode(file.Name, root), value: value, warnings: r.warnings}, nil
}

// Document is a whole file. It is read-only.
type Document struct {
	*Node
	value    any
	warnings []*policy.Error
}

// Value returns the file's content, made of the types that facts.Free accepts.
func (d *Document) Value() any { return d.value }

// Warnings lists the keys that are not read as they are written, such as 1.10.
func (d *Document) Warnings() []*policy.Error { return d.warnings }

func parseTree(file policy.File) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: 1, Column: 1}
	reader := yamltree.Reader{MaxAliasedValues: MaxAliasedNodes, MaxAliasedBytes: MaxAliasedBytes}
	switch {
	case len(bytes.TrimSpace(file.Text)) == 0:
		return root, nil
	case json.Valid(file.Text):
		root, err := parseJSON(file)
		if err != nil {
			return nil, err
		}
		return root, placed(file, reader.Prepare(root))
	case isJSONName(file.Name):
		return nil, jsonError(file)
	}
	documents, fault := reader.Read(file.Text)
	if fault != nil {
		return nil, placed(file, fault)
	}
	for _, document := range documents {
		switch next := yamltree.Target(document); {
		case isNull(next):
		case isNull(root):
			root = next
		case root.Kind == yaml.MappingNode && next.Kind == yaml.MappingNode:
			joined := *root
			joined.Content = slices.Concat(root.Content, next.Content)
			root = &joined
		default:
			return nil, posOf(file.Name, next).Errorf("the file has several documents, so each must be a map")
		}
	}
	return root, nil
}

// unquotedOperator finds a line whose value YAML cannot take for plain text.
var unquotedOperator = regexp.MustCompile(`: (!|'[^']*' *[^'\s#]|[\[{].*[\]}] *[^\s#,\]}])`)

// placed names the file of a fault, and adds advice on expressions that need quotes. fault may be nil.
func placed(file policy.File, fault *yamltree.Error) error {
	if fault == nil {
		return nil
	}
	message := fault.Message
	if strings.HasPrefix(message, "mapping values are not allowed") {
		message += `; check the indentation, and quote a value that holds ": "`
	} else if unquotedOperator.MatchString(fault.Text) {
		message += "; quote a value that starts with ! or an apostrophe, or goes on after ] or }"
	}
	return policy.Pos{File: file.Name, Line: fault.Line, Column: fault.Column}.Errorf("%s", policy.Tidy(message, 300))
}

package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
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
	value, err := r.value(root, 0, nil)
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
	switch {
	case len(bytes.TrimSpace(file.Text)) == 0:
		return root, nil
	case json.Valid(file.Text):
		return parseJSON(file.Text)
	case strings.EqualFold(path.Ext(file.Name), ".json"):
		return nil, jsonError(file)
	}
	documents, err := decode(file.Text)
	if err != nil {
		return nil, syntaxError(file, err)
	}
	for _, document := range documents {
		switch next := resolve(document.Content[0]); {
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

func decode(text []byte) (documents []*yaml.Node, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable YAML: %v", cause)
		}
	}()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

var errorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// unquotedOperator finds a line whose value YAML cannot take for plain text.
var unquotedOperator = regexp.MustCompile(`: (!|'[^']*' *[^'\s#]|[\[{].*[\]}] *[^\s#,\]}])`)

// maxBisected is the largest file that is parsed again to place an error.
const maxBisected = 256 << 10

// syntaxError places a parser's error. The parser names the line where the
// enclosing block starts, if any, so look for the shortest prefix that fails alike.
func syntaxError(file policy.File, cause error) error {
	message, line := cause.Error(), 1
	if match := errorPrefix.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		line, _ = strconv.Atoi(match[1])
	}
	lines := bytes.SplitAfter(file.Text, []byte("\n"))
	if len(file.Text) <= maxBisected {
		line = 1 + sort.Search(len(lines), func(i int) bool {
			_, err := decode(bytes.Join(lines[:i+1], nil))
			return err != nil && err.Error() == cause.Error()
		})
	}
	line = min(max(line, 1), len(lines))
	indent := len(lines[line-1]) - len(bytes.TrimLeft(lines[line-1], " "))
	if strings.HasPrefix(message, "mapping values are not allowed") {
		message += `; check the indentation, and quote a value that holds ": "`
	} else if unquotedOperator.Match(lines[line-1]) {
		message += "; quote a value that starts with ! or an apostrophe, or goes on after ] or }"
	}
	return policy.Pos{File: file.Name, Line: line, Column: indent + 1}.Errorf("%s", policy.Tidy(message, 300))
}

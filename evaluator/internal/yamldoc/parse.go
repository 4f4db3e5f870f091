package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Parse reads a YAML or JSON file; one named *.json must be JSON. An empty file
// is null. Several documents must all be maps, and are read as one. Scalars
// follow YAML 1.2, so yes and off are strings. Errors are *policy.Error.
func Parse(file policy.File) (*Node, error) {
	root := &Node{file: &file, line: 1, column: 1}
	if len(bytes.TrimSpace(file.Text)) == 0 {
		return root, nil
	}
	if json.Valid(file.Text) {
		return parseJSON(&file)
	}
	if strings.HasSuffix(file.Name, ".json") {
		return nil, jsonError(&file)
	}
	documents, err := decode(file.Text)
	if err != nil {
		return nil, syntaxError(file, err)
	}
	c := converter{file: &file}
	for _, document := range documents {
		next, err := c.convert(document.Content[0], 0, nil)
		if err != nil {
			return nil, err
		}
		if root, err = join(root, next); err != nil {
			return nil, err
		}
	}
	if entries, ok := root.value.([]Entry); ok && len(documents) > 1 {
		if _, err := keySet(entries); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func join(root, next *Node) (*Node, error) {
	if next.value == nil {
		return root, nil
	}
	if root.value == nil {
		return next, nil
	}
	entries, ok := root.value.([]Entry)
	more, alsoOK := next.value.([]Entry)
	if !ok || !alsoOK {
		return nil, next.Pos().Errorf("the file has several documents, so each must be a map")
	}
	root.value = append(entries, more...)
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

// converter expands aliases, and counts what they add.
type converter struct {
	file                       *policy.File
	aliasedNodes, aliasedBytes int
}

// convert copies y. alias is the outermost alias that led to it, if any.
func (c *converter) convert(y *yaml.Node, depth int, alias *Node) (n *Node, err error) {
	n = &Node{file: c.file, line: int32(y.Line), column: int32(y.Column)}
	if depth > MaxDepth {
		return nil, n.tooDeep()
	}
	if alias != nil {
		c.aliasedNodes, c.aliasedBytes = c.aliasedNodes+1, c.aliasedBytes+len(y.Value)
		if c.aliasedNodes > MaxAliasedNodes || c.aliasedBytes > MaxAliasedBytes {
			return nil, alias.Pos().Errorf("aliases expand to more than %d values or %d MiB", MaxAliasedNodes, MaxAliasedBytes>>20)
		}
	}
	switch y.Kind {
	case yaml.AliasNode:
		if alias == nil {
			alias = n
		}
		return c.convert(y.Alias, depth, alias)
	case yaml.MappingNode:
		n.value, err = c.entries(y.Content, depth+1, alias)
	case yaml.SequenceNode:
		items := make([]*Node, len(y.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = c.convert(y.Content[i], depth+1, alias)
		}
		n.value = items
	default:
		err = n.setScalar(y)
	}
	return n, err
}

func (c *converter) entries(content []*yaml.Node, depth int, alias *Node) ([]Entry, error) {
	entries := make([]Entry, 0, len(content)/2)
	var merged []*Node
	for i := 0; i+1 < len(content); i += 2 {
		key, err := c.convert(content[i], depth, alias)
		if err != nil {
			return nil, err
		}
		value, err := c.convert(content[i+1], depth, alias)
		if err != nil {
			return nil, err
		}
		if content[i].Tag == "!!merge" {
			sources, ok := value.value.([]*Node)
			if !ok {
				sources = []*Node{value}
			}
			merged = append(merged, sources...)
			continue
		}
		switch key.value.(type) {
		case string, bool, int64, float64:
			entries = append(entries, Entry{Key: fmt.Sprint(key.value), Pos: key.Pos(), Value: value})
		default:
			return nil, key.Pos().Errorf("a key is %s; use a string", key.describe())
		}
	}
	return merge(entries, merged)
}

// merge adds the entries of a map's << key. Its own keys win, then earlier sources.
func merge(entries []Entry, sources []*Node) ([]Entry, error) {
	keys, err := keySet(entries)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		more, err := source.Entries()
		if err != nil {
			return nil, err
		}
		for _, entry := range more {
			if _, set := keys[entry.Key]; !set {
				keys[entry.Key] = entry.Pos.Line
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

func (n *Node) setScalar(y *yaml.Node) error {
	switch y.Tag {
	case "!!str", "!!timestamp", "!!merge":
		n.value = y.Value
		return nil
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		return n.Pos().Errorf("YAML reads %q as a tag; quote a value that starts with !", policy.Tidy(y.Tag, 60))
	}
	n.spelling = y.Value
	var value any
	if err := y.Decode(&value); err != nil {
		return n.Pos().Errorf("%s", policy.Tidy(strings.TrimPrefix(err.Error(), "yaml: "), 300))
	}
	switch v := value.(type) {
	case int:
		n.value = int64(v)
	case uint64:
		return n.setFloat(float64(v))
	case float64:
		return n.setFloat(v)
	default:
		n.value = v
	}
	return nil
}

package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// parseJSON gives valid JSON the tree that YAML has. The YAML parser would
// refuse some of it: tabs, surrogate pairs and long keys.
func parseJSON(file policy.File) (*yaml.Node, error) {
	text := file.Text
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	c := cursor{rest: text, at: Place{1, 1}}
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	for len(document.Content) == 0 || len(open) > 1 {
		c.moveTo(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n,:"))
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := nodeOf(token)
		node.Line = int(c.at.Line)
		node.Column = int(c.at.Column)
		if number, isNumber := token.(json.Number); isNumber {
			if _, ok := facts.Number(number); !ok {
				return nil, posOf(file.Name, node).Errorf("the number is too large or too long; quote it if it is text")
			}
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return document.Content[0], nil
}

func nodeOf(token json.Token) *yaml.Node {
	switch value := token.(type) {
	case json.Delim:
		if value == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Value: value, Style: yaml.DoubleQuotedStyle}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: boolTag, Value: strconv.FormatBool(value)}
	case json.Number:
		if _, err := value.Int64(); err == nil {
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: intTag, Value: value.String()}
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: floatTag, Value: value.String()}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Value: "null"}
}

func jsonError(file policy.File) error {
	err := json.Unmarshal(file.Text, new(json.RawMessage))
	c := cursor{rest: file.Text, at: Place{1, 1}}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		c.moveTo(file.Text[max(syntax.Offset-1, 0):])
	}
	return policy.Pos{File: file.Name, Line: int(c.at.Line), Column: int(c.at.Column)}.Errorf("invalid JSON: %v", err)
}

// moveTo goes forward until only rest is left.
func (c *cursor) moveTo(rest []byte) {
	for len(c.rest) > len(rest) {
		c.next()
	}
}

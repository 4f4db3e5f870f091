package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

type shape uint8

const (
	nullShape shape = iota
	boolShape
	numberShape
	stringShape
	listShape
	mappingShape
)

// value is parsed YAML or JSON that remembers its line.
type value struct {
	shape    shape
	unquoted bool // a YAML word such as yes, which kubectl takes for a boolean
	line     int
	key      string   // set on the members of a mapping
	text     string   // of a scalar
	children []*value // of a list or mapping, in the order written
}

// member returns a mapping's last member with the key, or nil.
func (v *value) member(key string) *value {
	if v != nil && v.shape == mappingShape {
		for _, child := range slices.Backward(v.children) {
			if child.key == key {
				return child
			}
		}
	}
	return nil
}

// memberText returns the text of a scalar member, or "".
func (v *value) memberText(key string) string {
	if child := v.member(key); child != nil {
		return child.text
	}
	return ""
}

// String describes the value for an error message.
func (v *value) String() string {
	switch v.shape {
	case nullShape:
		return "nothing"
	case boolShape:
		return "the boolean " + v.text
	case numberShape:
		return fmt.Sprintf("the number %.60s", v.text)
	case stringShape:
		return fmt.Sprintf("the text %.60q", v.text)
	case listShape:
		return "a list"
	default:
		return "a mapping"
	}
}

// plain returns the value in the form that encoding/json marshals.
func (v *value) plain() any {
	switch v.shape {
	case boolShape:
		return v.text == "true"
	case numberShape:
		if json.Valid([]byte(v.text)) {
			return json.Number(v.text)
		}
		if number, err := strconv.ParseFloat(v.text, 64); err == nil {
			return number // YAML also allows .5 and +1.
		}
		return v.text
	case stringShape:
		return v.text
	case listShape:
		list := make([]any, len(v.children))
		for i, child := range v.children {
			list[i] = child.plain()
		}
		return list
	case mappingShape:
		mapping := make(map[string]any, len(v.children))
		for _, child := range v.children {
			mapping[child.key] = child.plain()
		}
		return mapping
	default:
		return nil
	}
}

// parser turns text into values, within limits that hold across files.
type parser struct {
	values      int
	aliasValues int
}

// parse returns the documents of a file, leaving out empty ones.
func (p *parser) parse(file string, text []byte) ([]*value, error) {
	start := bytes.TrimSpace(text)
	if !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return p.parseYAML(file, text)
	}
	asJSON := *p
	documents, jsonErr := asJSON.parseJSON(file, text)
	if jsonErr == nil {
		*p = asJSON
		return documents, nil
	}
	if asJSON.values > MaxValues {
		return nil, jsonErr
	}
	// YAML in flow style starts the same way.
	documents, err := p.parseYAML(file, text)
	if err != nil && meantAsJSON(file, start) {
		return nil, jsonErr
	}
	return documents, err
}

func meantAsJSON(file string, text []byte) bool {
	if strings.EqualFold(filepath.Ext(file), ".json") {
		return true
	}
	quotedKey := bytes.HasPrefix(bytes.TrimLeft(text, "[{ \t\n"), []byte(`"`))
	return quotedKey && !bytes.Contains(text, []byte("\n---"))
}

// count admits one more value at the given depth.
func (p *parser) count(depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
	}
	if p.values++; p.values > MaxValues {
		return fmt.Errorf("the input has more than the limit of %d values", MaxValues)
	}
	return nil
}

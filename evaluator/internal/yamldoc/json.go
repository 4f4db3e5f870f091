package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// jsonReader walks text that is known to be valid JSON. The YAML parser would
// refuse some of it (tabs, surrogate pairs, long keys), and is many times slower.
type jsonReader struct {
	file         *policy.File
	offset       int
	line, column int32
}

func parseJSON(file *policy.File) (*Node, error) {
	return (&jsonReader{file: file, line: 1, column: 1}).value(0)
}

func jsonError(file *policy.File) error {
	err := json.Unmarshal(file.Text, new(json.RawMessage))
	r := jsonReader{file: file, line: 1, column: 1}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		r.advance(max(int(syntax.Offset)-1, 0))
	}
	return r.node().Pos().Errorf("invalid JSON: %v", err)
}

func (r *jsonReader) node() *Node { return &Node{file: r.file, line: r.line, column: r.column} }

// advance moves on by n bytes and returns them.
func (r *jsonReader) advance(n int) []byte {
	text := r.file.Text[r.offset : r.offset+n]
	r.offset += n
	for _, b := range text {
		if b == '\n' {
			r.line, r.column = r.line+1, 1
		} else if utf8.RuneStart(b) {
			r.column++
		}
	}
	return text
}

// peek skips blanks and separators, and returns the byte after them.
func (r *jsonReader) peek() byte {
	for strings.IndexByte(" \n\t\r,:", r.file.Text[r.offset]) >= 0 {
		r.advance(1)
	}
	return r.file.Text[r.offset]
}

func (r *jsonReader) value(depth int) (n *Node, err error) {
	first := r.peek()
	n = r.node()
	if depth > MaxDepth {
		return nil, n.tooDeep()
	}
	switch first {
	case '{':
		n.value, err = r.entries(depth + 1)
	case '[':
		n.value, err = r.items(depth + 1)
	case '"':
		n.value, err = r.text()
	default:
		err = r.literal(n)
	}
	return n, err
}

func (r *jsonReader) entries(depth int) (entries []Entry, err error) {
	for r.advance(1); r.peek() != '}'; {
		entry := Entry{Pos: r.node().Pos()}
		if entry.Key, err = r.text(); err != nil {
			return nil, err
		}
		if entry.Value, err = r.value(depth); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	r.advance(1)
	_, err = keySet(entries)
	return entries, err
}

func (r *jsonReader) items(depth int) (items []*Node, err error) {
	for r.advance(1); r.peek() != ']'; {
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	r.advance(1)
	return items, nil
}

func (r *jsonReader) text() (text string, err error) {
	rest, end, escaped := r.file.Text[r.offset:], 1, false
	for ; rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := r.advance(end + 1)
	if !escaped {
		return string(quoted[1:end]), nil
	}
	err = json.Unmarshal(quoted, &text)
	return text, err
}

func (r *jsonReader) literal(n *Node) error {
	end := bytes.IndexAny(r.file.Text[r.offset:], " \n\t\r,]}")
	if end < 0 {
		end = len(r.file.Text) - r.offset
	}
	n.spelling = string(r.advance(end))
	switch word := n.spelling; word {
	case "null":
	case "true", "false":
		n.value = word == "true"
	default:
		if whole, err := strconv.ParseInt(word, 10, 64); err == nil {
			n.value = whole
			return nil
		}
		f, _ := strconv.ParseFloat(word, 64) // out of range gives an infinity, which setFloat refuses
		return n.setFloat(f)
	}
	return nil
}

package policytest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

// fragment is a part of a file of cases, as JSON that has the lines of the file.
type fragment struct {
	text      []byte
	firstLine int    // of text
	key       string // if it is a member of a mapping
	keyLine   int
}

// parseFragments returns the documents of a file, leaving out empty ones.
func parseFragments(file string, text []byte) ([]fragment, error) {
	var documents []fragment
	var converter yamljson.Converter
	for document, err := range yamljson.Split(bytes.NewReader(text), manifest.MaxYAMLBytes) {
		if err != nil {
			return nil, place{file, document.Line}.errorf("%v", err)
		}
		asJSON := document.Text
		if !json.Valid(asJSON) { // JSON has escapes that the YAML parser does not know
			var fault *yamljson.Error
			asJSON, fault = converter.Convert(document.Text)
			if fault != nil {
				return nil, place{file, document.Line + fault.Line - 1}.errorf("%s", fault.Message)
			}
		}
		value := bytes.TrimLeft(asJSON, " \t\n")
		if !bytes.HasPrefix(value, []byte("null")) {
			blank := asJSON[:len(asJSON)-len(value)]
			documents = append(documents, fragment{text: value, firstLine: document.Line + countLines(blank)})
		}
	}
	return documents, nil
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// Line returns the line of the fragment, or of its key.
func (f fragment) Line() int {
	if f.keyLine > 0 {
		return f.keyLine
	}
	return f.firstLine
}

// Key returns the key of a mapping's member.
func (f fragment) Key() string { return f.key }

// Plain returns a fresh copy, in the form that encoding/json marshals.
func (f fragment) Plain() any {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(f.text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // the text is valid
	return value
}

// Text returns a scalar as text. It is false for anything else.
func (f fragment) Text() (string, bool) {
	switch value := f.Plain().(type) {
	case string, bool, json.Number:
		return fmt.Sprint(value), true
	}
	return "", false
}

// Items returns a list's items. It is false for anything else.
func (f fragment) Items() ([]fragment, bool) { return f.children('[') }

// Members returns a mapping's members in the order written. It is false for anything else.
func (f fragment) Members() ([]fragment, bool) { return f.children('{') }

func (f fragment) children(bracket json.Delim) ([]fragment, bool) {
	decoder := json.NewDecoder(bytes.NewReader(f.text))
	if start, _ := decoder.Token(); start != bracket {
		return nil, false
	}
	currentLine := func() int { return f.firstLine + countLines(f.text[:decoder.InputOffset()]) }
	var children []fragment
	for decoder.More() {
		var child fragment
		if bracket == '{' {
			key, _ := decoder.Token()
			child.key = fmt.Sprint(key)
			child.keyLine = currentLine()
		}
		if decoder.Decode((*json.RawMessage)(&child.text)) != nil {
			return nil, false
		}
		child.firstLine = currentLine() - countLines(child.text)
		children = append(children, child)
	}
	return children, true
}

// String describes the fragment for an error message.
func (f fragment) String() string { return yamljson.Describe(f.Plain()) }

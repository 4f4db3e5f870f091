package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
)

// jsonStream reads JSON tokens and keeps track of the line.
type jsonStream struct {
	*parser
	decoder *json.Decoder
	text    []byte
	offset  int // how far line has been counted
	line    int
}

// parseJSON reads any number of JSON values, one after another.
func (p *parser) parseJSON(file string, text []byte) ([]*value, error) {
	s := jsonStream{parser: p, decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	s.decoder.UseNumber()
	var documents []*value
	for end := len(bytes.TrimRight(text, " \t\n")); s.offset < end; {
		document, err := s.value(0)
		if err != nil {
			return nil, place{file: file, document: len(documents) + 1, line: s.line}.errorf("invalid JSON: %w", err)
		}
		if document.shape != nullShape {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

func (s *jsonStream) token() (json.Token, error) {
	token, err := s.decoder.Token()
	offset := int(s.decoder.InputOffset())
	s.line += bytes.Count(s.text[s.offset:offset], []byte("\n"))
	s.offset = offset
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends in the middle of a document")
	}
	return token, err
}

func (s *jsonStream) value(depth int) (*value, error) {
	token, err := s.token()
	if err != nil {
		return nil, err
	}
	if err := s.count(depth); err != nil {
		return nil, err
	}
	v := &value{line: s.line}
	switch token := token.(type) {
	case bool:
		v.shape, v.text = boolShape, strconv.FormatBool(token)
	case json.Number:
		v.shape, v.text = numberShape, token.String()
	case string:
		v.shape, v.text = stringShape, token
	case json.Delim:
		v.shape = listShape
		if token == '{' {
			v.shape = mappingShape
		}
		err = s.children(v, depth+1)
	}
	return v, err
}

// children reads up to and including the closing bracket.
func (s *jsonStream) children(parent *value, depth int) error {
	for s.decoder.More() {
		var key string
		if parent.shape == mappingShape {
			token, err := s.token()
			if err != nil {
				return err
			}
			key, _ = token.(string) // the decoder allows nothing else here
		}
		child, err := s.value(depth)
		if err != nil {
			return err
		}
		child.key = key
		parent.children = append(parent.children, child)
	}
	_, err := s.token()
	return err
}

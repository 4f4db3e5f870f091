package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// lookAhead is how much of a file must be JSON for it to be read as JSON.
const lookAhead = 64 << 10

var errObjectTooLarge = fmt.Errorf("larger than the limit of %d MiB for one object", MaxObjectBytes>>20)

// startsAsJSON tells JSON from YAML, which in flow style starts with a bracket too. head starts with no space.
func startsAsJSON(head []byte) bool {
	if len(head) == 0 || (head[0] != '{' && head[0] != '[') {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(head)).Decode(new(json.RawMessage))
	return err == nil || errors.Is(err, io.ErrUnexpectedEOF)
}

// readJSONDocuments reads objects and lists for as long as they follow one another,
// and returns the rest of the text. It leaves from at the start of that rest.
func (r *reader) readJSONDocuments(from *origin, text io.Reader) (rest io.Reader, err error) {
	s := newJSONStream(from.at, text)
	for s.nextByte() == '{' || s.nextByte() == '[' {
		from.at.Document++
		s.start = from.at
		if err := r.readValue(*from, s); err != nil {
			return nil, err
		}
	}
	from.at = s.placeOf(s.ahead())
	return io.MultiReader(bytes.NewReader(s.ahead()), text), nil
}

// jsonStream is a JSON decoder that knows its line, and bounds the size of one value.
type jsonStream struct {
	decoder *jsontext.Decoder
	input   *meter
	start   inventory.Place
}

func newJSONStream(start inventory.Place, text io.Reader) *jsonStream {
	input := &meter{text: text}
	return &jsonStream{decoder: newDecoder(input), input: input, start: start}
}

// newDecoder leaves repeated names to reader.decode, and the encoding to package textfile.
func newDecoder(text io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// meter counts what the decoder reads.
type meter struct {
	text  io.Reader
	lines int
	bytes int   // since the last whole value
	err   error // that of the latest read of text
}

func (m *meter) Read(buffer []byte) (n int, _ error) {
	const step = 16 << 10 // a small read-ahead keeps jsonStream.place cheap
	if m.bytes > MaxObjectBytes {
		return 0, errObjectTooLarge
	}
	n, m.err = m.text.Read(buffer[:min(len(buffer), step)])
	m.bytes += n
	m.lines += countLines(buffer[:n])
	return n, m.err
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// place returns how far the decoder has come.
func (s *jsonStream) place() inventory.Place { return s.placeOf(s.decoder.UnreadBuffer()) }

// placeOf returns where the last bytes that have been read from the input begin.
func (s *jsonStream) placeOf(tail []byte) inventory.Place {
	return s.start.OnLine(s.start.Line + s.input.lines - countLines(tail))
}

// ahead returns what has been read from the input, from the next token on. It is valid until the next call of a method.
func (s *jsonStream) ahead() []byte {
	s.decoder.PeekKind() // reads past white space
	return bytes.TrimLeft(s.decoder.UnreadBuffer(), " \t\r\n")
}

// nextByte returns the first byte of the next document, or 0 at the end.
func (s *jsonStream) nextByte() byte {
	if ahead := s.ahead(); len(ahead) > 0 {
		return ahead[0]
	}
	return 0
}

// more reports whether an array has another item, or an object another member. A fault shows with the next token.
func (s *jsonStream) more() bool {
	next := s.decoder.PeekKind()
	return next != jsontext.KindInvalid && next != jsontext.KindEndArray && next != jsontext.KindEndObject
}

// token returns the next token, which is valid until the stream is read again.
func (s *jsonStream) token() (jsontext.Token, error) {
	token, err := s.decoder.ReadToken()
	return token, s.explain(err)
}

// value returns the text of the next value, and where it starts. The text is valid until the stream is read again.
func (s *jsonStream) value() ([]byte, inventory.Place, error) {
	text, err := s.decoder.ReadValue()
	if err != nil {
		return nil, s.start, s.explain(err)
	}
	s.input.bytes = 0
	at := s.place()
	at.Line -= countLines(text)
	return text, at, nil
}

func (s *jsonStream) explain(err error) error {
	if err == nil {
		return nil
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return s.place().Errorf("invalid JSON: the file ends in the middle of a document")
	case errors.Is(err, errObjectTooLarge):
		return s.place().Errorf("%w", errObjectTooLarge)
	case !isSyntax:
		return fileError(s.start.File, cmp.Or(s.input.err, err))
	}
	unread := s.decoder.UnreadBuffer()
	sound := min(max(syntax.ByteOffset-s.decoder.InputOffset(), 0), int64(len(unread)))
	return s.placeOf(unread[sound:]).Errorf("invalid JSON: %w", syntax.Err)
}

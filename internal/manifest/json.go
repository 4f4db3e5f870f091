package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// lookAhead is how much of a file must be JSON for it to be read as JSON.
const lookAhead = 64 << 10

var errObjectTooLarge = fmt.Errorf("larger than the limit of %d MiB for one object", MaxObjectBytes>>20)

// startsAsJSON tells JSON from YAML, which in flow style starts with a bracket too.
func startsAsJSON(text *bufio.Reader) bool {
	head, _ := text.Peek(lookAhead) // an error comes again when the text is read
	head = bytes.TrimSpace(head)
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
	from.at = s.place()
	return io.MultiReader(s.decoder.Buffered(), text), nil
}

// jsonStream is a JSON decoder that knows its line, and bounds the size of one value.
type jsonStream struct {
	decoder *json.Decoder
	input   *meter
	start   inventory.Place
}

func newJSONStream(start inventory.Place, text io.Reader) *jsonStream {
	input := &meter{text: text}
	return &jsonStream{decoder: json.NewDecoder(input), input: input, start: start}
}

// meter counts what the decoder reads.
type meter struct {
	text  io.Reader
	lines lineCounter
	bytes int // since the last whole value
}

func (m *meter) Read(buffer []byte) (int, error) {
	const step = 16 << 10 // a small read-ahead keeps jsonStream.place cheap
	if m.bytes > MaxObjectBytes {
		return 0, errObjectTooLarge
	}
	n, err := m.text.Read(buffer[:min(len(buffer), step)])
	m.bytes += n
	_, _ = m.lines.Write(buffer[:n])
	return n, err
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

// place returns how far the decoder has come.
func (s *jsonStream) place() inventory.Place {
	var ahead lineCounter
	_, _ = io.Copy(&ahead, s.decoder.Buffered()) // from memory to a counter, which cannot fail
	return s.start.OnLine(s.start.Line + int(s.input.lines-ahead))
}

// nextByte returns the first byte of the next token, or 0 at the end.
func (s *jsonStream) nextByte() byte {
	s.decoder.More() // skips white space
	var next [1]byte
	_, _ = s.decoder.Buffered().Read(next[:])
	return next[0]
}

func (s *jsonStream) token() (json.Token, error) {
	token, err := s.decoder.Token()
	return token, s.explain(err)
}

// value returns the text of the next value, and where it starts.
func (s *jsonStream) value() (json.RawMessage, inventory.Place, error) {
	var text json.RawMessage
	if err := s.decoder.Decode(&text); err != nil {
		return nil, s.start, s.explain(err)
	}
	s.input.bytes = 0
	at := s.place()
	at.Line -= bytes.Count(text, []byte("\n"))
	return text, at, nil
}

func (s *jsonStream) explain(err error) error {
	if err == nil {
		return nil
	}
	at := s.place()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return at.Errorf("invalid JSON: the file ends in the middle of a document")
	case errors.Is(err, errObjectTooLarge):
		return at.Errorf("%w", err)
	case !errors.As(err, new(*json.SyntaxError)):
		return fileError(at.File, err)
	}
	// The decoder stands at the start of the broken value. Its error's offset leaves out the tokens before.
	broken, _ := io.ReadAll(s.decoder.Buffered())
	alone, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(broken, new(json.RawMessage)))
	if ok && alone.Error() == err.Error() {
		at.Line += bytes.Count(broken[:max(alone.Offset-1, 0)], []byte("\n"))
	}
	return at.Errorf("invalid JSON: %w", err)
}

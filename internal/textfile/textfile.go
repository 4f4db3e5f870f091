// Package textfile reads text as editors and shells save it, and makes
// untrusted text safe to print.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text that NewReader gives for data.
func Decode(data []byte) ([]byte, error) {
	return io.ReadAll(NewReader(bytes.NewReader(data)))
}

// NewReader returns a reader of UTF-8 with LF line ends and no byte order mark.
// The input is UTF-8, or UTF-16 if it starts with that encoding's mark. Anything
// else gives an error that names the line; the caller adds the file's name.
func NewReader(in io.Reader) io.Reader {
	toUTF8 := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	buffered := bufio.NewReader(in)
	first, _ := buffered.Peek(1) // an error comes again when the text is read
	return &reader{
		text:    transform.NewReader(buffered, toUTF8),
		isUTF16: len(first) > 0 && first[0] >= 0xfe,
		line:    1,
	}
}

type reader struct {
	text    io.Reader
	isUTF16 bool // the input starts with a byte that only this encoding's marks have
	afterCR bool // the last byte read was a carriage return
	line    int
	err     error
}

func (r *reader) Read(buffer []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.text.Read(buffer)
	text := r.unixLines(buffer[:n])
	var cause string
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		cause = "the text is not valid UTF-8; save the file as UTF-8"
	}
	if i := bytes.IndexByte(text, 0); i >= 0 {
		text = text[:i]
		cause = "found a NUL byte; save the file as UTF-8 text"
	}
	// The library writes the replacement character for UTF-16 that does not decode.
	if r.isUTF16 && bytes.ContainsRune(text, utf8.RuneError) {
		text = text[:bytes.IndexRune(text, utf8.RuneError)]
		cause = "the text is not valid UTF-16; save the file as UTF-8"
	}
	r.line += bytes.Count(text, []byte("\n"))
	r.err = err
	if cause != "" {
		r.err = fmt.Errorf("line %d: %s", r.line, cause)
	}
	return len(text), r.err
}

// unixLines turns CRLF and CR into LF, in place.
func (r *reader) unixLines(text []byte) []byte {
	if !r.afterCR && bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	kept := text[:0]
	for _, b := range text {
		switch {
		case b == '\r':
			kept = append(kept, '\n')
		case b != '\n' || !r.afterCR:
			kept = append(kept, b)
		}
		r.afterCR = b == '\r'
	}
	return kept
}

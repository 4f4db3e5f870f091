package yamljson

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

// ErrTooLarge is given in place of a document that is past the limit.
var ErrTooLarge = errors.New("the document is too large")

// Document is the text of one YAML document.
type Document struct {
	Text []byte
	Line int // of the text's first line in the stream
}

// Split cuts a stream at its document markers, and drops the parts that hold only comments
// or directives. It stops reading as soon as a document is longer than limit bytes.
func Split(stream io.Reader, limit int) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, limit)
		lines.Split(scanLinesOnce())
		document := Document{Line: 1}
		hasContent := false
		for number := 1; len(document.Text) <= limit && lines.Scan(); number++ {
			line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")) // files joined with cat keep their marks
			content := line
			if isMarker(line) {
				if hasContent && !yield(document, nil) {
					return
				}
				document = Document{Line: number}
				hasContent = false
				content = line[3:]
				if line[0] == '.' {
					line = content
				}
			}
			content = bytes.TrimSpace(content)
			hasContent = hasContent || (len(content) > 0 && content[0] != '#' && line[0] != '%')
			document.Text = append(append(document.Text, line...), '\n')
		}
		switch err := lines.Err(); {
		case len(document.Text) > limit, errors.Is(err, bufio.ErrTooLong):
			yield(document, ErrTooLarge)
		case err != nil, hasContent:
			yield(document, err)
		}
	}
}

// scanLinesOnce is bufio.ScanLines, which after each read would search a long line again from its start.
func scanLinesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || line[3] == ' ' || line[3] == '\t')
}

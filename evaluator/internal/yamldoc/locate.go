package yamldoc

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Place is a line and a column, both counted from 1.
type Place struct{ Line, Column int32 }

// Locator finds where the characters of a file's scalars were written.
type Locator struct {
	text  []byte
	lines []int // the offset at which each starts
}

// NewLocator indexes the lines of a file.
func NewLocator(file policy.File) *Locator {
	l := &Locator{text: file.Text}
	offset := 0
	for line := range bytes.Lines(file.Text) {
		l.lines = append(l.lines, offset)
		offset += len(line)
	}
	return l
}

// Places returns the place of each rune of n.Text(), and one more for its end.
// It refuses a scalar that starts with "! ", since YAML drops that in silence.
//
// Folding and indentation change only blanks, so the other runes of the value
// and of the source correspond one to one, once escapes are undone.
func (l *Locator) Places(n *Node) ([]Place, error) {
	start := n.Pos()
	c := cursor{at: Place{int32(start.Line), 1}}
	if start.Line >= 1 && start.Line <= len(l.lines) {
		c.rest = l.text[l.lines[start.Line-1]:]
	}
	for int(c.at.Column) < start.Column && len(c.rest) > 0 {
		c.next()
	}
	if !c.skipProperties() {
		return nil, n.Pos().Errorf("YAML reads ! as a tag; quote a value that starts with it")
	}
	c.open()
	text, _ := n.Text()
	places, after := make([]Place, 0, len(text)+1), c.at
	for _, r := range text {
		if unicode.IsSpace(r) {
			places = append(places, after)
			continue
		}
		at := c.at
		for len(c.rest) > 0 && unicode.IsSpace(c.decode()) {
			at = c.at
		}
		places, after = append(places, at), c.at
	}
	return append(places, after), nil
}

type cursor struct {
	rest  []byte
	at    Place
	quote rune // around the scalar, if any
}

func (c *cursor) peek() rune {
	r, _ := utf8.DecodeRune(c.rest)
	return r
}

func (c *cursor) next() rune {
	r, size := utf8.DecodeRune(c.rest)
	c.rest = c.rest[size:]
	c.at.Column++
	if r == '\n' {
		c.at = Place{c.at.Line + 1, 1}
	}
	return r
}

func (c *cursor) skip(while func(rune) bool) {
	for len(c.rest) > 0 && while(c.peek()) {
		c.next()
	}
}

func inLine(r rune) bool { return r != '\n' }

// skipProperties passes anchors, tags and comments. It is false at a lone "!".
func (c *cursor) skipProperties() bool {
	for {
		switch first := c.peek(); first {
		case '#':
			c.skip(inLine)
		case '&', '!':
			if c.next(); first == '!' && unicode.IsSpace(c.peek()) {
				return false
			}
			c.skip(func(r rune) bool { return !unicode.IsSpace(r) })
		default:
			return true
		}
		c.skip(unicode.IsSpace)
	}
}

// open passes a scalar's opening quote or block header.
func (c *cursor) open() {
	switch c.peek() {
	case '|', '>':
		c.skip(inLine)
	case '\'', '"':
		c.quote = c.next()
	}
}

// decode passes the spelling of one rune. Of an escape, it tells only whether it is a blank.
func (c *cursor) decode() rune {
	r := c.next()
	if r == '\'' && c.quote == r {
		c.next()
	}
	if r != '\\' || c.quote != '"' {
		return r
	}
	r = c.next()
	if strings.ContainsRune("ntrvfN_LP", r) {
		return ' '
	}
	digits := min(map[rune]int{'x': 2, 'u': 4, 'U': 8}[r], len(c.rest))
	if digits == 0 {
		return r
	}
	code, _ := strconv.ParseInt(string(c.rest[:digits]), 16, 32)
	for range digits {
		c.next()
	}
	if code >= 0xdc00 && code <= 0xdfff { // the second half of a surrogate pair adds no rune
		return ' '
	}
	return rune(code)
}

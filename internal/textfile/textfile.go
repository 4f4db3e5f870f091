// Package textfile reads text however an editor or shell saved it, and makes
// untrusted text safe to print.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	bomUTF8    = "\xef\xbb\xbf"
	bomUTF16LE = "\xff\xfe"
	bomUTF16BE = "\xfe\xff"
	bomUTF32LE = "\xff\xfe\x00\x00"
	bomUTF32BE = "\x00\x00\xfe\xff"
)

// Decode returns data as UTF-8 with LF line ends and no leading byte order
// mark. It accepts UTF-8 and UTF-16 of either byte order, with or without a
// mark, and CRLF or CR line ends. Anything else is an error, which names the
// line where it can; the caller adds the file's name.
//
// Decode never changes data, but the result may share its memory.
func Decode(data []byte) ([]byte, error) {
	if hasPrefix(data, bomUTF32LE) || hasPrefix(data, bomUTF32BE) {
		return nil, errors.New("the text is UTF-32; save it as UTF-8")
	}
	if order := utf16Order(data); order != nil {
		var err error
		if data, err = fromUTF16(data, order); err != nil {
			return nil, err
		}
	}
	for hasPrefix(data, bomUTF8) {
		data = data[len(bomUTF8):]
	}
	data = unixLines(data)
	if err := checkUTF8(data); err != nil {
		return nil, err
	}
	return data, nil
}

func hasPrefix(data []byte, prefix string) bool {
	return bytes.HasPrefix(data, []byte(prefix))
}

// utf16Order returns the byte order of UTF-16 text, or nil for other data.
// Without a mark it relies on source text being mostly ASCII, which leaves a
// zero in every other byte.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case hasPrefix(data, bomUTF16LE):
		return binary.LittleEndian
	case hasPrefix(data, bomUTF16BE):
		return binary.BigEndian
	}
	const sampleUnits = 512
	units := min(len(data)/2, sampleUnits)
	var little, big int
	for i := range units {
		switch first, second := data[2*i], data[2*i+1]; {
		case first != 0 && second == 0:
			little++
		case first == 0 && second != 0:
			big++
		}
	}
	switch {
	case 2*little > units:
		return binary.LittleEndian
	case 2*big > units:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 refuses what utf16.Decode would silently replace with U+FFFD.
func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	out := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r := rune(order.Uint16(data))
		data = data[2:]
		if utf16.IsSurrogate(r) {
			var low rune
			if len(data) >= 2 {
				low, data = rune(order.Uint16(data)), data[2:]
			}
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				return nil, fmt.Errorf("line %d: invalid UTF-16: unpaired surrogate", lastLine(out))
			}
		}
		out = utf8.AppendRune(out, r)
	}
	if len(data) != 0 {
		return nil, fmt.Errorf("line %d: invalid UTF-16: the text ends in the middle of a character", lastLine(out))
	}
	return out, nil
}

func unixLines(data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

func checkUTF8(data []byte) error {
	if i := bytes.IndexByte(data, 0); i >= 0 {
		return fmt.Errorf("line %d: found a NUL byte; this is not a text file", lastLine(data[:i]))
	}
	if utf8.Valid(data) {
		return nil
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size <= 1 {
			return fmt.Errorf("line %d: byte 0x%02x is not valid UTF-8; save the file as UTF-8", lastLine(data[:i]), data[i])
		}
		i += size
	}
}

// lastLine returns the number of the line on which text ends.
func lastLine(text []byte) int {
	return bytes.Count(unixLines(text), []byte("\n")) + 1
}

// Printable returns s as one line that a terminal shows literally. Control
// characters (tabs and line ends too), text-direction controls and invalid
// UTF-8 become Go escapes such as \n, \x1b and \u202e. The rest, backslashes
// included, is unchanged, so applying it twice is harmless.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, needsEscape) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if needsEscape(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func needsEscape(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

package textfile

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

func encode16(s string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestDecode(t *testing.T) {
	const want = "name: café 🚀\nkind: Pod\n"
	crlf := strings.ReplaceAll(want, "\n", "\r\n")
	for name, in := range map[string]string{
		"UTF-8":              want,
		"UTF-8 with mark":    "\ufeff" + want,
		"CRLF":               crlf,
		"CR":                 strings.ReplaceAll(want, "\n", "\r"),
		"UTF-16LE with mark": encode16("\ufeff"+crlf, binary.LittleEndian),
		"UTF-16BE with mark": encode16("\ufeff"+want, binary.BigEndian),
		"UTF-16LE":           encode16(want, binary.LittleEndian),
		"UTF-16BE":           encode16(crlf, binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := Decode([]byte(in)); err != nil || string(got) != want {
				t.Errorf("Decode() = %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestDecodeRefuses(t *testing.T) {
	for in, want := range map[string]string{
		"a\r\ncaf\xe9\n":             "line 2: byte 0xe9 is not valid UTF-8",
		"some text\nand \x00":        "line 2: found a NUL byte",
		"\xff\xfea\x00\n\x00b":       "line 2: invalid UTF-16: the text ends",
		"\xff\xfea\x00\x00\xd8b\x00": "line 1: invalid UTF-16: unpaired surrogate",
		bomUTF32LE + "a\x00\x00\x00": "UTF-32",
	} {
		if _, err := Decode([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q) error = %v; want %q", in, err, want)
		}
	}
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		`café 🚀 "a\b"`:   `café 🚀 "a\b"`,
		"a\x1b[2Jb":      `a\x1b[2Jb`,
		"a\tb\r\n":       `a\tb\r\n`,
		"a\u202eb\u009b": `a\u202eb\u009b`,
		"a\xffb":         `a\xffb`,
	} {
		if got := Printable(in); got != want {
			t.Errorf("Printable(%q) = %q; want %q", in, got, want)
		}
	}
}

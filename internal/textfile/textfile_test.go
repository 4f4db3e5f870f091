package textfile

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"testing/iotest"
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
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := Decode([]byte(in)); err != nil || string(got) != want {
				t.Errorf("Decode() = %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestLineEndSplitBetweenReads(t *testing.T) {
	got, err := io.ReadAll(iotest.OneByteReader(NewReader(strings.NewReader("a\r\n\r\nb\r\rc"))))
	if err != nil || string(got) != "a\n\nb\n\nc" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCut(t *testing.T) {
	for in, want := range map[string]string{"abcdef": "abcdef", "abcdefg": "abc...", "ab🚀c": "ab...", "a\xff": "a\uFFFD"} {
		if got := Cut(in, 6, "..."); got != want {
			t.Errorf("Cut(%q) = %q; want %q", in, got, want)
		}
	}
}

func TestClosest(t *testing.T) {
	for in, want := range map[string]string{"Weight": "weight", "wieght": "weight", "mod": "mode", "x": "", "priority": ""} {
		if got := Closest(in, []string{"mode", "weight", "a"}); got != want {
			t.Errorf("Closest(%q) = %q; want %q", in, got, want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for in, want := range map[string]string{
		"a\r\ncaf\xe9\n":                "line 2: the text is not valid UTF-8",
		"some text\nand \x00":           "line 2: found a NUL byte",
		"\xff\xfea\x00\n\x00b":          "line 2: the text is not valid UTF-16",
		"\xff\xfea\x00\x00\xd8b\x00":    "line 1: the text is not valid UTF-16",
		"\xff\xfe\x00\x00a\x00\x00\x00": "line 1: found a NUL byte", // UTF-32
		"a\x00b\x00":                    "line 1: found a NUL byte", // UTF-16 with no mark
		"\ufeffcaf\xe9":                 "line 1: the text is not valid UTF-8",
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

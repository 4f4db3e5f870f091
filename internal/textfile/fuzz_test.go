package textfile

import (
	"bytes"
	"testing"
	"unicode/utf8"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\ufeffé", "\xff\xfea\x00\x3d\xd8\x00\xde", "\x00a\x00\r\x00\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		text, err := Decode(data)
		if !bytes.Equal(data, before) {
			t.Fatal("Decode changed its input")
		}
		if err != nil {
			return
		}
		if !utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00") {
			t.Fatalf("got %q", text)
		}
	})
}

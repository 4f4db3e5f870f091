package report

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

var sample = []Placement{
	{Namespace: "default", Name: "café", Node: "a"},
	{Namespace: "shop", Name: "x\x1b[2J", Message: "cpu < 2\n\u009b\u202e"},
}

func render(t *testing.T, format Format, placements []Placement) string {
	t.Helper()
	var out strings.Builder
	if err := Placements(&out, format, placements); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableAlignsAndEscapes(t *testing.T) {
	const want = `NAMESPACE   POD        NODE        MESSAGE
default     café       a
shop        x\x1b[2J   <pending>   cpu < 2\n\u009b\u202e

1 placed, 1 pending
`
	if got := render(t, Table, sample); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestJSONKeepsTheTextWithoutRawControls(t *testing.T) {
	text := render(t, JSON, sample)
	var got struct{ Pods []Placement }
	if err := json.Unmarshal([]byte(text), &got); err != nil || !slices.Equal(got.Pods, sample) {
		t.Errorf("parsed %+v, %v; want %+v", got.Pods, err, sample)
	}
	if strings.ContainsAny(text, "\x1b\u009b\u202e") {
		t.Errorf("raw control character in %q", text)
	}
}

func TestJSONWithNoPodsHasAnEmptyList(t *testing.T) {
	if got, want := render(t, JSON, nil), "{\n  \"pods\": []\n}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package yamldoc

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func TestValues(t *testing.T) {
	type m = map[string]any
	for text, want := range map[string]any{
		"":                          nil,
		"# note\n":                  nil,
		"[010, -010, 0, 1_000, 09]": []any{int64(8), int64(-8), int64(0), int64(1000), int64(9)},
		"[1, 2.0, 2.5, 0x10, 1e19, yes, true, ~, 2026-01-02, '1']": []any{int64(1), int64(2), 2.5, int64(16), 1e19, "yes", true, nil, "2026-01-02", "1"},
		"{1: a, true: b}":                                       m{"1": "a", "true": "b"},
		"a: x\n---\n---\nb: y\n---\n":                           m{"a": "x", "b": "y"},
		"a: &a {x: p, y: p}\nb: {y: q, <<: [*a, {x: r, z: r}]}": m{"a": m{"x": "p", "y": "p"}, "b": m{"x": "p", "y": "q", "z": "r"}},
		"{\n\t\"a\\/\": [9007199254740993, 1e2, null, {}, []],\n\t\"b\": \"\\ud83d\\ude00\"\n}": m{
			"a/": []any{int64(9007199254740993), int64(100), nil, m{}, []any{}}, "b": "😀",
		},
	} {
		n, err := Parse(policy.File{Name: "f.yaml", Text: []byte(text)})
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := n.Value(); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v", text, got)
		}
		if got, _, err := Read(policy.File{Name: "f.yaml", Text: []byte(text)}); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: Read gives %#v, %v", text, got, err)
		}
	}
}

func TestErrors(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range [][2]string{
		{"a: 1\nb: 2\na: 3", `f.yaml:3:1: key "a" is already set on line 1`},
		{"a: 1\n---\na: 2", `f.yaml:3:1: key "a" is already set on line 1`},
		{"a: 1\n---\n- b", "f.yaml:3:1: the file has several documents"},
		{"a:\n  b: 1\n  c: 2\n  - d\ne: 1", "f.yaml:4:3: did not find expected key"},
		{"a:\n  b: x ? y : z\n", "f.yaml:2:3: mapping values are not allowed"},
		{"a: 1\nb: *c\nd: 1", "f.yaml:2:1: unknown anchor"},
		{"a: .inf", "f.yaml:1:4: the number is not finite"},
		{"[a]: b", "f.yaml:1:1: a key is a list"},
		{"a: &a [*a]", "f.yaml:1:8: anchor \"a\" contains itself"},
		{"a: {<<: b}", "f.yaml:1:9: << needs a map"},
		{bomb, "f.yaml:16:18: aliases expand"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "f.json:1:102: nested deeper than"},
		{"{\n\t\"é\": 1, \"é\": 2}", `f.json:2:10: key "é" is already set`},
		{`{"a": 1e999}`, "f.json:1:7: the number is too large"},
		{`{"a": 1e-999999999}`, "f.json:1:7: the number is too large or too long"},
		{`{"a:\"": 1, "a:\"": 2}`, `f.json:1:13: key "a:\"" is already set`},
		{"{\n\"a\": 1,\n}", "f.json:3:1: invalid JSON"},
	} {
		name, _, _ := strings.Cut(test[1], ":")
		if _, _, err := Read(policy.File{Name: name, Text: []byte(test[0])}); err == nil || !strings.HasPrefix(err.Error(), test[1]) {
			t.Errorf("%.40q: got %v, want %s", test[0], err, test[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &a {b: [1, 2.5]}\nc: {<<: *a}\n---\nd: |\n  e", `{"a": ["\u00e9", -1e3]}`, "a: 'b''c'\nd: \"\\x41\""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file := policy.File{Name: "f.yaml", Text: text}
		n, err := Parse(file)
		if err != nil {
			if placed, ok := errors.AsType[*policy.Error](err); !ok || placed.Pos.Line < 1 {
				t.Fatalf("no position: %v", err)
			}
			return
		}
		if value := n.Value(); !reflect.DeepEqual(facts.Free(value).Plain(), value) {
			t.Fatalf("facts.Free does not accept %#v", value)
		}
		// Files reach this package as valid UTF-8.
		if quick, _, err := Read(file); utf8.Valid(text) && !reflect.DeepEqual(quick, n.Value()) {
			t.Fatalf("Read gives %#v, %v; Parse gives %#v", quick, err, n.Value())
		}
		entries, _ := n.Entries()
		for _, entry := range entries {
			scalar, _ := entry.Value.Text()
			if places, err := NewLocator(file).Places(entry.Value); err == nil && len(places) != len([]rune(scalar))+1 {
				t.Fatalf("%d places for %q", len(places), scalar)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, line := range map[string]string{"f.yaml": "node-%d: {price: 1.25, zone: a},\n", "f.json": `"node-%d": {"price": 1.25, "zone": "a"},`} {
		text := []byte("{")
		for i := range 50_000 {
			text = fmt.Appendf(text, line, i)
		}
		text = append(text, `"end": 1}`...)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, _, err := Read(policy.File{Name: name, Text: text}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

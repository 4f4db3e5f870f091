package yamltree

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func spell(node *yaml.Node) string {
	node = Target(node)
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	var parts []string
	for _, child := range node.Content {
		parts = append(parts, spell(child))
	}
	return "(" + strings.Join(parts, " ") + ")"
}

func newReader() *Reader { return &Reader{MaxAliasedValues: 100, MaxAliasedBytes: 1 << 20} }

func TestMergeKeysBecomeEntries(t *testing.T) {
	for text, want := range map[string]string{
		"{<<: {a: 1, b: 1}, b: 2}":                    "(b 2 a 1)",
		"{<<: [{a: 1}, {a: 2, b: 2}]}":                "(a 1 b 2)",
		"[&x {a: 1}, &y {<<: *x, b: 2}, {<<: *y}]":    "((a 1) (b 2 a 1) (b 2 a 1))",
		"[&list [{a: 1}, {b: 2}], {<<: *list, b: 3}]": "(((a 1) (b 2)) (b 3 a 1))",
		"{<<: null, '<<': text, a: <<}":               "(<< text a <<)",
		"{a: 1, a: 2, <<: {a: 3}}":                    "(a 1 a 2)",
	} {
		roots, err := newReader().Read([]byte(text))
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := spell(roots[0]); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestErrorsHaveTheirPlace(t *testing.T) {
	nest := func(levels int, inner string) string {
		return strings.Repeat("[", levels) + inner + strings.Repeat("]", levels)
	}
	for _, c := range [][2]string{
		{"a:\n  b: 1\n  c: 2\n  - d\ne: 1", "4:3: did not find expected key"},
		{"a: 1\nb: *c\nd: 1", "2:1: unknown anchor"},
		{"a: &a [*a]", `1:8: anchor "a" contains itself`},
		{"a: {<<: b}", "1:9: << needs a map"},
		{nest(MaxDepth+1, "x"), "1:102: nested deeper"},
		{"a: &a " + nest(60, "x") + "\nb: " + nest(40, "*a"), "2:44: nested deeper"},
		{"a: &a [1, 2, 3, 4, 5, 6]\nb: &b [*a, *a, *a, *a, *a]\nc: [*b, *b]", "3:9: aliases expand"},
		{"a: &a " + strings.Repeat("x", 1<<19+1) + "\nb: [*a, *a]", "2:9: aliases expand"},
	} {
		_, err := newReader().Read([]byte(c[0]))
		if err == nil || !strings.HasPrefix(fmt.Sprintf("%d:%d: %s", err.Line, err.Column, err.Message), c[1]) {
			t.Errorf("%.40q: got %v, want %s", c[0], err, c[1])
		}
	}
}

func TestLimitsHoldAcrossTexts(t *testing.T) {
	r, text := newReader(), []byte("[&a ["+strings.Repeat("x, ", 60)+"], *a]")
	if _, err := r.Read(text); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Read(text); err == nil {
		t.Error("the second text got a fresh limit")
	}
}

//go:build linux

package limits

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const regoFile, celFile = "p.rego", "p.cel.yaml"

// rego returns a policy that denies the pod hit if body holds.
func rego(body string, rules ...string) string {
	return "package scheduler.p\napplies if input.pod.metadata.name == \"hit\"\ndeny contains \"no\" if {\n" + body + "\n}\n" + strings.Join(rules, "\n")
}

// cel returns a policy that denies the pod hit if when holds.
func cel(when string, more ...string) string {
	return fmt.Sprintf("p:\n  applies: pod.metadata.name == 'hit'\n  deny:\n  - {when: %q, message: denied}\n%s", when, strings.Join(more, "\n"))
}

func nest(n int, before, core, after string) string {
	return strings.Repeat(before, n) + core + strings.Repeat(after, n)
}

// chain repeats a line n times, with $ as its number and @ as the one before.
func chain(n int, line string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.NewReplacer("$", fmt.Sprint(i+1), "@", fmt.Sprint(i)).Replace(line) + "\n")
	}
	return b.String()
}

func TestFilesAreRefused(t *testing.T) {
	const deep, parts = "nested more than 100", "more than 1000000 parts"
	aliases := "a0: &a0 [x, x]\n" + chain(40, "a$: &a$ [*a@, *a@]")
	for name, c := range map[string]struct{ file, content, want string }{
		"large Rego":           {regoFile, rego("true") + strings.Repeat("#\n", 1<<20), "1 MiB"},
		"large CEL":            {celFile, cel("true") + strings.Repeat("#\n", 1<<20), "1 MiB"},
		"large data":           {"d.json", strings.Repeat(" ", 9<<20), "8 MiB|8388608 bytes"},
		"deep Rego arrays":     {regoFile, rego(nest(100_000, "[", "1", "]")), deep},
		"deep Rego sets":       {regoFile, rego(nest(5000, "{", "1", "}")), deep},
		"long Rego sum":        {regoFile, rego(strings.Repeat("input.now + ", 5000) + "1"), "more than 2000 expressions"},
		"long Rego body":       {regoFile, rego("x0 := 1\n" + chain(5000, "x$ := x@")), "more than 2000 expressions"},
		"doubling rules":       {regoFile, rego("r40 == r40", "r0 := 1", chain(40, "r$ := [r@, r@]")), parts},
		"doubling variables":   {regoFile, rego("x0 := input.now\n" + chain(40, `x$ := {"a": x@, "b": x@}`) + "x40 == x40"), parts},
		"doubling results":     {regoFile, rego("f40(1)", "f0(x) := x", chain(40, "f$(x) := [f@(x), f@(x)]")), parts},
		"doubling branches":    {regoFile, rego("r40 == r40", "r0 := 1", chain(40, `r$ := [r@] if input.now > 1 else := {"a": r@}`)), parts},
		"doubling sets":        {regoFile, rego("r40 == r40", "r0 := 1", chain(40, "r$ contains [r@]\nr$ contains {1: r@}")), parts},
		"doubling members":     {regoFile, rego("r40 == r40", "r0 := 1", chain(40, "r$.a := r@\nr$.b := r@")), parts},
		"deep comprehensions":  {regoFile, rego(nest(90, "[", "1", " | true]")), "more than 8 deep"},
		"deep every":           {regoFile, rego(nest(90, "every _ in [1] {", "true", "}")), "more than 8 deep"},
		"deep CEL":             {celFile, cel(nest(5000, "(", "true", ")")), "recursion"},
		"long CEL":             {celFile, cel(strings.Repeat("true && ", 5000) + "true"), "longer than 16384 bytes"},
		"many CEL lists":       {celFile, cel("[" + strings.Repeat("[1], ", 200) + "] == []"), "128 lists and maps"},
		"deep YAML":            {"d.yaml", "a: " + nest(5000, "[", "", "]"), "100"},
		"very deep YAML":       {"d.yaml", "a: " + nest(1_000_000, "[", "", "]"), "depth"},
		"deep JSON":            {"d.json", nest(5000, `{"a":`, "1", "}"), "100"},
		"very deep JSON":       {"d.json", nest(1_000_000, "[", "", "]"), "100|depth"},
		"aliases in data":      {"d.yaml", aliases, "aliases expand"},
		"aliases in settings":  {"settings.yaml", aliases, "aliases expand"},
		"aliases in CEL":       {celFile, aliases, "aliases expand"},
		"aliases of long text": {"d.yaml", "a: &a " + strings.Repeat("x", 1<<20) + "\n" + chain(999, "a$: *a"), "aliases expand"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, status := simulate(t, c.file, c.content)
			if status != 2 || !regexp.MustCompile(regexp.QuoteMeta(c.file)+".*("+c.want+")").MatchString(out) {
				t.Errorf("got status %d and %.600s\nwant status 2, the file's name and %q", status, out, c.want)
			}
		})
	}
}

func TestRulesAreStopped(t *testing.T) {
	const large, literal, collects, cost = "larger than 8 MiB", "larger than 32 MiB", "collects more than 128 MiB", "cost limit"
	const twice = "x == y"
	both := func(term string) string { return "x := " + term + "\ny := " + term + "\n" + twice }
	doubled := "  variables:\n  - {name: v0, expression: '[1]'}\n" + chain(40, "  - {name: v$, expression: '[variables.v@, variables.v@]'}")
	for name, c := range map[string]struct{ file, content, want string }{
		"endless Rego":       {regoFile, rego("r := numbers.range(1, 9999); r[_] + r[_] + r[_] < 0"), "timed out"},
		"endless calls":      {regoFile, rego("f40(1) < 0", "f0(x) := x", chain(40, "f$(x) := f@(x * 2) + f@((x * 2) + 1)")), "timed out"},
		"doubling function":  {regoFile, rego(both(nest(32, "f(", "1", ")")), "f(x) := [x, x]"), literal},
		"doubling arguments": {regoFile, rego("f40(1)", "f0(x) := count({x, [x]})", chain(40, "f$(x) := f@([x, x])")), literal},
		"doubling by concat": {regoFile, rego(both(nest(32, "f(", "1", ")")), "f(x) := array.concat([x], [x])"), literal},
		"doubling by loop":   {regoFile, rego(both(nest(32, "f(", "1", ")")), "f(x) := [x | some _ in [1, 2]]"), collects},
		"doubling by keys":   {regoFile, rego("count({r40, [r40]}) > 0", "r0 := 1", chain(40, "r$[k] := r@ if some k in [1, 2]")), collects},
		"accumulated text":   {regoFile, rego(`count([sprintf("%999999d", [i]) | some i in numbers.range(1, 99999)]) > 0`), collects},
		"numbers.range":      {regoFile, rego("count(numbers.range(1, 1e9)) > 0"), large},
		"sprintf":            {regoFile, rego(`sprintf("%999999999d", [1]) != ""`), large},
		"concat":             {regoFile, rego(nest(40, "f(", `"x"`, ")"), `f(x) := concat("", [x, x])`), large},
		"bits.lsh":           {regoFile, rego("bits.lsh(1, 10000000000) > 0"), "1000 digits"},
		"squaring":           {regoFile, rego(nest(40, "f(", "9", ")"), "f(x) := x * x"), "1000 digits"},
		"print":              {regoFile, rego("print("+nest(18, "f(", "1", ")")+")", "f(x) := [x, x]"), large},
		"large Rego result":  {regoFile, rego("false", "node_names := "+nest(18, "f(", "1", ")"), "f(x) := [x, x]"), large},
		"long Rego message":  {regoFile, rego("false", `deny contains sprintf("%0999999d", [1])`), `0\.\.\.`},
		"many Rego messages": {regoFile, rego("false", `deny contains sprintf("r%d", [i]) if some i in numbers.range(1, 9999)`), "1 r1,"},
		"endless CEL":        {celFile, cel("lists.range(9999).all(a, lists.range(9999).all(b, a + b >= 0))"), cost},
		"lists.range":        {celFile, cel("size(lists.range(1000000000)) > 0"), cost},
		"CEL replace":        {celFile, cel("'aaaaaaaaaa'" + strings.Repeat(".replace('a', 'aaaaaaaaaa')", 12) + " == ''"), cost},
		"CEL doubling":       {celFile, cel("variables.v40 == variables.v40", doubled), cost},
		"CEL doubling maps":  {celFile, cel("[1]" + strings.Repeat(".map(x, {'a': x, 'b': x})", 32) + " == []"), cost},
		"large CEL result":   {celFile, cel("false", "  node_names: dyn(variables.v40)", doubled), cost},
		"long CEL message":   {celFile, strings.Replace(cel("true"), "denied", strings.Repeat("m", 9999), 1), `m\.\.\.`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A slow machine must meet the limit under test before that on time.
			timeout, wantStatus := "--policy-timeout=4m", 0
			if c.want == "timed out" {
				timeout, wantStatus = "--policy-timeout=2s", 1
			}
			out, status := simulate(t, c.file, c.content, timeout)
			stopped := regexp.MustCompile(`(?m)^\S+ +hit .*(` + c.want + ")").MatchString(out)
			if status != wantStatus || !stopped || !regexp.MustCompile(`other +only`).MatchString(out) {
				t.Errorf("got status %d and %.900s\nwant hit refused with %q, and other placed", status, out, c.want)
			}
		})
	}
}

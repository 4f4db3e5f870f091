package rego

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func file(name, text string) policy.File { return policy.File{Name: name, Text: []byte(text)} }

var libraries = []policy.File{file("lib_nodes.rego", library)}

// mustCompile compiles rules, which start on line 2 of p.rego, beside other files.
func mustCompile(t testing.TB, rules string, others ...policy.File) *Bundle {
	t.Helper()
	b, err := Compile(append(others, file("p.rego", "package scheduler.p\n"+rules)), libraries)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestCompileErrors(t *testing.T) {
	const p, meta = "package scheduler.p\n", "# METADATA\n# custom:\n"
	for _, c := range []struct{ name, text, want string }{
		{"empty", "", "p.rego:1:1: empty module"},
		{"syntax", p + "score := := 1", "p.rego:2:10: unexpected assign"},
		{"unsafe variable", p + "score := x", "p.rego:2:10: var x is unsafe"},
		{"recursion", p + "score := a\na := score", "is recursive"},
		{"misspelt field", p + "score := 1 if input.node.sepc", `p.rego:2:15: undefined ref: input.node.sepc: there is no field "sepc"; did you mean spec?`},
		{"wrong type", p + `score := 1 if input.now == "noon"`, "p.rego:2:15: match error"},
		{"near miss", p + `denny contains "a"`, "p.rego:2:1: policy p has no known rule, only denny; did you mean deny?"},
		{"no rule", p + "other := true", "p.rego:1:1: policy p has no known rule; define one of applies,"},
		{"nested package", "package scheduler.a.b\nscore := 1", "p.rego:1:1: the rules of package scheduler.a.b would never run"},
		{"function", p + "deny(x) if x", `p.rego:2:1: deny is a function; write deny contains "reason" if`},
		{"boolean deny", p + "deny if input.now", "p.rego:2:1: deny is true or undefined; write deny contains"},
		{"map deny", p + `deny[m] if m := "a"`, "p.rego:2:1: deny is a map"},
		{"set score", p + "score contains 1", "p.rego:2:1: score is a set"},
		{"text score", p + `score := "high"`, `p.rego:2:1: score is the string "high"; return a number`},
		{"bad setting", meta + "#   weight: 1.5\n" + p + "score := 1", "p.rego:3:5: weight is 1.5; use a whole number"},
		{"unknown setting", meta + "#   wieght: 1\n" + p + "score := 1", "did you mean weight?"},
		{"setting on a rule", p + meta + "#   weight: 2\nscore := 1", "p.rego:4:5: weight is a setting of the whole policy"},
		{"bad YAML", meta + "#   weight: [\n" + p + "score := 1", "yaml"},
		{"network", p + `score := http.send({}).status_code`, "p.rego:2:10: the built-in http.send is not allowed"},
		{"randomness", p + `score := rand.intn("a", 3)`, "the built-in rand.intn is not allowed"},
		{"runtime", p + `score := count(opa.runtime())`, "the built-in opa.runtime is not allowed"},
		{"refused mock", p + "f(x) := x\nscore := 1 if f(\"a\") with f as uuid.rfc4122", "the built-in uuid.rfc4122 is not allowed"},
		{"amplifier", p + `score := count(net.cidr_expand("10.0.0.0/8"))`, "the built-in net.cidr_expand is not allowed"},
		{"huge literal", p + "score := 1 if 1e2000 > 1", "p.rego:2:15: the number has more than 1000 digits"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Compile([]policy.File{file("p.rego", c.text)}, libraries)
			placed, ok := errors.AsType[*policy.Error](err)
			if !ok || placed.Pos.File != "p.rego" || placed.Pos.Line == 0 || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestPolicySpansFiles(t *testing.T) {
	b := mustCompile(t, `counts := {"b": {}, "a": {"sum": input.params.sum}}`, file("q.rego", `# METADATA
# description: Two files.
# custom:
#   weight: 2
#   params: {sum: cpu, sizes: [1, 2.5]}
package scheduler.p
score := 1`), file("t.rego", "package scheduler.p_test\ntest_a := true"))
	p := b.Policies[0]
	want := policy.Settings{Weight: new(int64(2)), Params: map[string]any{"sum": "cpu", "sizes": []any{int64(1), 2.5}}}
	if len(b.Policies) != 1 || p.Description != "Two files." || !reflect.DeepEqual(p.Settings, want) || p.Rules[policy.Score] == nil {
		t.Errorf("got %+v", p)
	}
	if got := fmt.Sprint(p.CountNames, b.DataRoots); got != "[a b] [lib scheduler]" {
		t.Errorf("count names and data roots are %s", got)
	}
}

func TestCountNames(t *testing.T) {
	for rules, want := range map[string][]string{
		"counts.a := {}\ncounts.b := {} if input.now":            {"a", "b"},
		`counts := {"a": {}} if input.now else := {"b": {}}`:     {"a", "b"},
		"counts.a := {}\ncounts[k] := {} if k := input.params.k": nil,
		"counts := input.params.questions":                       nil,
	} {
		if got := mustCompile(t, rules).Policies[0].CountNames; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", rules, got, want)
		}
	}
}

func TestIdentity(t *testing.T) {
	const rules = "score := 1 if { z := data.lib.nodes.zone; z != \"\" }\napplies := true"
	identity := func(b *Bundle, kind policy.Kind) string { return b.Policies[len(b.Policies)-1].Rules[kind].Identity }
	alone := mustCompile(t, rules)
	beside := mustCompile(t, rules, file("a.rego", "package scheduler.a\nscore := x if x := data.lib.nodes.label(input.node, input.params.k)"))
	ownLibrary := mustCompile(t, rules, file("own.rego", "package lib.nodes\nzone := \"a\""))
	if identity(alone, policy.Score) != identity(beside, policy.Score) || identity(alone, policy.Applies) != identity(ownLibrary, policy.Applies) {
		t.Error("code that the rule cannot reach changed its identity")
	}
	if identity(alone, policy.Score) == identity(ownLibrary, policy.Score) || identity(alone, policy.Score) == identity(alone, policy.Applies) {
		t.Error("different code has the same identity")
	}
}

func TestTests(t *testing.T) {
	b := mustCompile(t, "score := input.now", file("t.rego", `package scheduler.p_test
import data.scheduler.p
test_passes if p.score == "any type" with input as {"now": "any type"}
test_made_up_input if input.extra == 1 with input.extra as 1
test_data if data.limit == 3
test_fails if { print("got", 1); false }
test_false := false
test_twice if true
test_twice if false
test_strict if not to_number("x")
test_cases[name] if { some name, n in {"one": 1, "two": 2}; n == 1 }
test_notes[c.note] if { some c in [{"note": "one", "n": 1}, {"note": "two", "n": 2}]; c.n == 1 }
test_good_cases[name] if { some name in ["a", "b"] }
test_mock if numbers.range(1, 2) == [7] with numbers.range as [7]
todo_test_later if false`))
	var got []string
	for _, r := range b.Test(t.Context(), &policy.Data{Root: map[string]any{"limit": int64(3)}}) {
		got = append(got, strings.ReplaceAll(fmt.Sprint(r.Name, " ", r.Err, r.Output), "data.scheduler.p_test", ""))
	}
	want := []string{
		".test_passes <nil> []",
		".test_made_up_input <nil> []",
		".test_data <nil> []",
		".test_fails t.rego:6:1: .test_fails failed [got 1]",
		".test_false t.rego:7:1: .test_false failed []",
		".test_twice <nil> []",
		`["test_twice#01"] t.rego:9:1: ["test_twice#01"] failed []`,
		`.test_strict t.rego:10:16: to_number: strconv.ParseFloat: parsing "x": invalid syntax []`,
		`.test_cases t.rego:11:1: .test_cases failed for ["two"] []`,
		`.test_notes t.rego:12:1: .test_notes failed for ["two"] []`,
		".test_good_cases <nil> []",
		".test_mock <nil> []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

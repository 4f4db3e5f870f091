package evaluator

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cases"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// fuzzedPolicy reads what fuzzed settings and data files supply.
const fuzzedPolicy = "p:\n  params: {size: 1}\n  score: int(params.size) + int(data.?prices[?node.metadata.name].orValue(0))\n"

// loadAndDecide requires an error that names a file, or else a decision that both paths agree on.
func loadAndDecide(t *testing.T, files ...string) {
	set, err := Compile(t.Context(), nil, source(files...))
	if err != nil {
		if text := err.Error(); !strings.Contains(text, "dir") || strings.Contains(text, "internal error") || strings.Contains(text, "OPA failed") {
			t.Fatalf("unclear error: %v", err)
		}
		return
	}
	decide := func(plain bool) Decision {
		opts := Options{Plain: plain, Timeout: time.Second, Now: func() time.Time { return time.Unix(0, 0) }}
		return evaluatorOf(set, opts, threeNodes()...).Decide(t.Context(), ct.Pod("pod", "app=web", "cpu=1"))
	}
	fast, plain := decide(false), decide(true)
	if fast.Node == "" && fast.Message == "" || !utf8.ValidString(fast.Message) || strings.ContainsFunc(fast.Message, unicode.IsControl) {
		t.Fatalf("unclear refusal: %q", fast.Message)
	}
	if len(fast.Errors)+len(plain.Errors) == 0 && (fast.Node != plain.Node || fast.Message != plain.Message) {
		t.Fatalf("fast: %+v\nplain: %+v", fast, plain)
	}
}

func addSeeds(f *testing.F, shippedExtension string, seeds ...string) {
	for _, file := range Builtin().Files {
		if path.Ext(file.Name) == shippedExtension {
			f.Add(string(file.Data))
		}
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
}

func FuzzRego(f *testing.F) {
	const p = "package scheduler.p\n"
	addSeeds(f, ".rego",
		p+`deny contains $"no {k}" if { some k, v in input.node.metadata.labels; not [k, v] == ["n", "4"] }`,
		p+"f(x) := [x, {x}] if x > 1 else := {x: 1}\nscore := count(f(input.now)) if every y in [input.now] { y >= 0 }",
		p+`score := count({k: [v] | v := object.get(input.node, ["metadata", k], 0); k = "name"})`,
		p+"r[k].a contains 1 if k := input.now\ndefault score := 0\nscore := 1 if r with input as {\"now\": 1}\ntest_a[x] if x := 1")
	f.Fuzz(func(t *testing.T, text string) { loadAndDecide(t, "p.rego", text) })
}

func FuzzCEL(f *testing.F) {
	addSeeds(f, ".yaml", fuzzedPolicy, "p:\n  deny:\n  - {when: \"node.metadata.labels.exists(k, k == 'n')\", message: closed}\n")
	f.Fuzz(func(t *testing.T, text string) { loadAndDecide(t, "p.cel.yaml", text) })
}

func FuzzSettings(f *testing.F) {
	addSeeds(f, "none", "settings: {p: {mode: audit, weight: 3, normalize: max, params: {size: 2}}}", "settings:\n  p: &a {mode: disabled}\n  q: {<<: *a}\n")
	f.Fuzz(func(t *testing.T, text string) { loadAndDecide(t, "p.cel.yaml", fuzzedPolicy, "settings.yaml", text) })
}

func FuzzData(f *testing.F) {
	addSeeds(f, "none", "prices: {a: 1, b: 2.5}\n---\nlist: [&x {k: ~}, *x, .inf]\n", `{"prices": {"c": 1e3}}`, "\xff\xfea\x00:\x00 \x001\x00")
	f.Fuzz(func(t *testing.T, text string) {
		loadAndDecide(t, "p.cel.yaml", fuzzedPolicy, "q.rego", "package scheduler.q\nscore := count(data.prices)", "d.yaml", text)
	})
}

func FuzzCases(f *testing.F) {
	policies, err := cel.Compile(policy.File{Name: "p.cel.yaml", Text: []byte(fuzzedPolicy)})
	if err != nil {
		f.Fatal(err)
	}
	f.Add("p_test:\n- name: a\n  input: {node: {metadata: {name: a}}, requests: {cpu: 1}}\n  params: {size: 2}\n  data: {prices: {a: 1}}\n  expect: {score: 3, deny: [x], error: y}\n")
	f.Fuzz(func(t *testing.T, text string) {
		file := policy.File{Name: "p" + cases.Suffix, Text: []byte(text)}
		parsed, err := cases.Parse(file)
		errs := []error{err}
		for _, c := range parsed {
			errs = append(errs, c.Run(t.Context(), policies[0], nil))
		}
		for _, err := range errs {
			if err != nil && !strings.Contains(err.Error(), file.Name) {
				t.Fatalf("the error names no file: %v", err)
			}
		}
	})
}

func FuzzQuestion(f *testing.F) {
	addSeeds(f, "none", `{"selector": {"app": "web"}, "node_selector": {"n": "1"}}`, `{"namespace_selector": {}}`,
		`{"all_of": [{"selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if json.Valid([]byte(text)) {
			loadAndDecide(t, "p.rego", "package scheduler.p\ncounts := {\"q\": data.q}\nscore := count(input.counts.q)", "d.json", `{"q": `+text+"}")
		}
	})
}

package cases_test

import (
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cases"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func TestFindings(t *testing.T) {
	policies, err := cel.Compile(policy.File{Name: "p.cel.yaml", Text: []byte(`p:
  params: {divisor: 1}
  applies: now == 0
  node_names: "[]"
  counts: {a: "{'selector': {'app': 'web'}}"}
  gang: "{'name': 'g', 'min': 2}"
  deny: [{message: full}]
  score: "params.divisor == 9 ? dyn(2.0 / 3.0) : data.points / params.divisor"
  deny_eviction: [{message: spared}]
  namespace_selector: {stage: test}`)})
	if err != nil {
		t.Fatal(err)
	}
	data := &policy.Data{Root: map[string]any{"points": int64(6)}}
	for body, want := range map[string]string{ // "" passes
		"expect: {score: 6, deny: [full], node_names: [], gang: {name: g, min: 2}}":       "",
		"expect: {counts: {a: {selector: {matchLabels: {app: web}}}}}":                    "",
		"params: {divisor: 2}, data: {points: 8}, expect: {score: 4}":                     "",
		"params: {divisor: 9}, expect: {score: 0}":                                        "",
		"params: {divisor: 9}, expect: {score: 0.66}":                                     "",
		"params: {divisor: 9}, expect: {score: 0.67}":                                     "",
		"params: {divisor: 9}, expect: {score: 0.5}":                                      "expected 0.5",
		"input: {now: 60}, expect: {deny: [], score: null}":                               "",
		"params: {divisor: 0}, expect: {error: by zero}":                                  "",
		"params: {divisor: 0}, expect: {score: 0}":                                        "score failed: p.cel.yaml:8:62: division by zero",
		"params: {divisor: 0}, expect: {error: overflow}":                                 "score failed",
		"expect: {error: by zero}":                                                        "no rule failed",
		"expect: {score: 5}":                                                              "t:2:22: score is 6, expected 5",
		"expect: {deny: []}":                                                              `deny is ["full"], expected []`,
		"expect: {applies: false}":                                                        "applies is true, expected false",
		"expect: {node_names: null}":                                                      "node_names is [], expected null",
		"expect: {counts: {}}":                                                            "expected {}",
		"expect: {queue_rank: null}":                                                      "has no queue_rank rule",
		"expect: {}":                                                                      "expects nothing",
		"input: {pod_namespace: {}}, expect: {applies: false, deny: []}":                  "",
		"input: {pod_namespace: {metadata: {labels: {stage: test}}}}, expect: {score: 6}": "",
		"input: {pod_namespace: {}}, expect: {deny_eviction: [spared]}":                   "",
		"expect: {scor: 1}":                                                               "did you mean score?",
		"expect: {score: high}":                                                           "return a number",
		"input: {pod: {spek: {}}}":                                                        `unknown field "pod.spek"`,
		"input: {params: {divisor: 1}}":                                                   "beside input",
	} {
		parsed, err := cases.Parse(policy.File{Name: "t", Text: []byte("p_test:\n- {name: n, " + body + "}")})
		if err == nil {
			err = parsed[0].Run(t.Context(), policies[0], data)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestFileNeedsCases(t *testing.T) {
	for _, text := range []string{"p: [{name: n, expect: {score: 1}}]", "p_test: []", "p_test: [{expect: {score: 1}}]"} {
		if _, err := cases.Parse(policy.File{Name: "t", Text: []byte(text)}); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

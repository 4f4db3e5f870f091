package cel

import (
	"errors"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// checkError expects err where text has a ‸.
func checkError(t *testing.T, text, want string, err error) {
	t.Helper()
	before, _, _ := strings.Cut(text, "‸")
	lines := strings.Split(before, "\n")
	pos := policy.Pos{File: "p.cel.yaml", Line: len(lines), Column: len([]rune(lines[len(lines)-1])) + 1}
	if got, ok := errors.AsType[*policy.Error](err); !ok || got.Pos != pos || !strings.Contains(got.Message, want) {
		t.Errorf("%.200s\ngot  %v\nwant %s: %s", text, err, pos, want)
	}
}

func TestCompileErrors(t *testing.T) {
	for _, test := range [][2]string{
		{"p:\n  score: 1 + ‸request.cpu", "did you mean requests?"},
		{"p:\n  score: 1 +\n\n     2 + ‸x", "undeclared reference to 'x'"},
		{"p:\n  score: 'size(''é'') + ‸x'", "undeclared"},
		{`p: {score: "size(\"\u00e9\\n\") +\n\t‸x"}`, "undeclared"},
		{"p:\n  score: \"1 + \\\n    ‸x\"", "undeclared"},
		{"p:\n  score: | # note\n    1 + // one\n      2 +\n    ‸x\n", "undeclared"},
		{"p:\n  score: &a !!str >-\n    1 +\n\n      2 +\n    3 + ‸x\n", "undeclared"},
		{"{\n\t\"p\": {\"score\": \"size('\\ud83d\\ude00') + ‸x\"}}", "undeclared"},
		{"p:\n  score: 1 + ‸)", "Syntax error"},
		{"p:\n  score: 'size({‸x: 1})'", "undeclared"},
		{"p:\n  applies: pod.spec‸.nodename == ''", "did you mean nodeName?"},
		{"p:\n  applies: ‸input.pod", "not input.pod"},
		{"p:\n  score: ‸pod.metadata.name", "score has type string; return a number"},
		{"p:\n  node_names: '‸[1]'", "return a list of strings"},
		{"p:\n  score: ‸[1]", "must be an expression"},
		{"p:\n  score:‸", "score is empty"},
		{"p:\n  applies: ‸! has(pod.spec)", "quote"},
		{"p:\n  ‸applies: !has(pod.spec) && true", "quote"},
		{"p:\n  applies: pod.kind.matches(‸'(')", "missing closing )"},
		{"p:\n  score: ‸" + strings.Repeat("1+", MaxExpressionBytes), "longer than"},
		{"p:\n  score: ‸" + strings.Repeat("(", 200) + "1" + strings.Repeat(")", 200), "recursion"},
		{"p:\n  score: ‸size([" + strings.Repeat("[],", MaxContainers) + "])", "move parts to variables"},
		{"p:\n  ‸scor: 1", "did you mean score?"},
		{"‸p:\n  weight: 1\n  deny: []", "has no rule"},
		{"‸score: 1", "indent score under a name"},
		{"‸a b: {score: 1}", "no policy name"},
		{"‸p_test: []", "holds test cases"},
		{"p: {score: 1, weight: ‸-1}", "weight is -1"},
		{"p: {deny: ‸'true'}", "must be a list"},
		{"p: {deny: [‸{when: 'true'}]}", "either message or messageExpression"},
		{"p: {deny: [{‸wen: 'true', message: m}]}", "did you mean when?"},
		{"p: {deny: [{when: ‸now, message: m}]}", "return true or false"},
		{"p: {counts: {a: ‸{selector: {}}}}", "counts.a must be an expression"},
		{"p: {variables: [{name: a, expression: ‸variables.b}, {name: b, expression: 1}]}", "before its first use"},
		{"p: {variables: [{name: free, expression: 1}], score: ‸variables.fre}", "did you mean free?"},
		{"p: {variables: [{name: a, expression: 1}, {name: ‸a, expression: 1}]}", "declared twice"},
		{"p: {variables: [‸{name: a}]}", "needs a name and an expression"},
	} {
		_, err := compileText(strings.Replace(test[0], "‸", "", 1))
		checkError(t, test[0], test[1], err)
	}
}

func TestRunTimeErrors(t *testing.T) {
	for _, test := range [][2]string{
		{"p:\n  score: >\n    1 +\n    2 ‸/ now", "division by zero"},
		{"p:\n  score: 1 + requests‸.gpu", "no such key: gpu"},
		{"p:\n  score: 1 + allocatable‸[pod.metadata.name]", "no such key: web"},
		{"p:\n  score: \"now == 0 ? 1 ‸/ now : null\"", "division by zero"},
		{"p:\n  score: 1 + variables.a.b\n  variables:\n  - name: a\n    expression: data‸.nothing", "no such key: nothing"},
		{"p:\n  score: 1 + int‸(pod.metadata.name)", "conversion"},
		{"p:\n  score: ‸dyn(timestamp(0))", "convert it"},
		{"p: {deny: [{when: ‸data.prices.a, message: m}]}", "when is 3"},
		{"p: {deny: [{messageExpression: ‸params.list}]}", "a list that holds 1"},
	} {
		for _, rule := range mustCompile(t, strings.Replace(test[0], "‸", "", 1)).Rules {
			if rule != nil {
				_, err := rule.Program.Eval(t.Context(), sampleCall(t))
				checkError(t, test[0], test[1], err)
			}
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add("p:\n  score: \"size(node.metadata.labels.filter(k, k in requests))\"")
	f.Add("p:\n  variables: [{name: a, expression: params.list}]\n  deny:\n  - messageExpression: >\n      variables.a.map(x, string(x))")
	f.Fuzz(func(t *testing.T, text string) {
		policies, err := compileText(text)
		if placed, ok := errors.AsType[*policy.Error](err); err != nil && (!ok || placed.Pos.Line == 0) {
			t.Fatalf("no position: %v", err)
		}
		for _, p := range policies {
			for _, rule := range p.Rules {
				if rule == nil {
					continue
				}
				_, err := rule.Program.Eval(t.Context(), sampleCall(t))
				if _, ok := errors.AsType[*policy.Error](err); err != nil && !ok {
					t.Fatalf("no position: %v", err)
				}
			}
		}
	})
}

package cel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

func compileText(text string) ([]*policy.Policy, error) {
	return Compile(policy.File{Name: "p.cel.yaml", Text: []byte(text)})
}

func mustCompile(t testing.TB, text string) *policy.Policy {
	t.Helper()
	policies, err := compileText(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return policies[0]
}

// ruleOf compiles an expression of any type. Variables are called v0, v1 and so on.
func ruleOf(t testing.TB, expression string, variables ...string) *policy.Rule {
	t.Helper()
	text := fmt.Sprintf("p:\n  score: %q\n  variables:\n", "dyn("+expression+")")
	for i, variable := range variables {
		text += fmt.Sprintf("  - {name: v%d, expression: %q}\n", i, variable)
	}
	return mustCompile(t, text).Rules[policy.Score]
}

func sampleCall(t testing.TB) *policy.Call {
	t.Helper()
	document, err := yamldoc.Parse(policy.File{Text: []byte(`
pod:
  metadata: {name: web, labels: {key: zone, app: web}, creationTimestamp: 2026-01-02T03:04:05Z}
  spec:
    containers: [{name: a, resources: {requests: {memory: 1Gi}}, livenessProbe: {httpGet: {port: 80}}}]
node: {metadata: {labels: {zone: a, disk: ssd}}, spec: {taints: [{key: k, effect: NoSchedule}]}}
owners: [{kind: Job, selector: {matchLabels: {app: web}}}]
requests: {cpu: 1000, memory: 1024, pods: 1}
scoring_requests: {cpu: 1000, memory: 1024}
allocatable: {cpu: 4000, memory: 8192, pods: 110}
images: [{name: web, nodes: 1}]
cluster_nodes: 2
`)})
	if err != nil {
		t.Fatal(err)
	}
	input := &facts.Input{}
	if err := policy.DecodeStrict(document.Value(), input); err != nil {
		t.Fatal(err)
	}
	input.Params = map[string]any{"list": []any{int64(1), 2.5, nil}}
	return &policy.Call{Input: input, Data: &policy.Data{Root: map[string]any{"prices": map[string]any{"a": int64(3)}}}}
}

func TestEval(t *testing.T) {
	for _, test := range [][2]string{
		{"[pod.spec.priority, pod.spec.nodeName, pod.spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution]", `[0,"",[]]`},
		{"[has(pod.spec.priority), has(pod.metadata.annotations), pod.spec.?affinity.hasValue()]", `[false,true,false]`},
		{"[pod.metadata.creationTimestamp, pod.spec.containers[0].livenessProbe.httpGet.port]", `["2026-01-02T03:04:05Z",80]`},
		{"{'selector': owners[0].selector}", `{"selector":{"matchLabels":{"app":"web"}}}`},
		{"[owners[0] == owners[0], node.spec.taints[0] in node.spec.taints, owners[0].selector == null]", `[true,true,false]`},
		{"[node.metadata.labels == {'zone': 'a', 'disk': 'ssd'}, {'a': 3} == data.prices, requests == limits]", `[true,true,false]`},
		{"requests.map(k, k) + {'z': 1, 'b': 2, 'm': 3}.transformList(k, v, k)", `["cpu","memory","pods","b","m","z"]`},
		{"[params.list + [1], params.list == [1, 2.5, null], data.prices[node.metadata.labels.zone]]", `[[1,2.5,null,1],true,3]`},
		{"[now > 0 ? 5 : null, now == 0 ? 5 : null, optional.none(), optional.of(2u)]", `[null,5,null,2]`},
		{"cel.bind(x, pod.spec.tolerations, [size(dyn(x) + [1]), size(x)])", `[1,0]`},
		{"quantity(pod.spec.containers[0].resources.requests.memory).add(1).asInteger()", `1073741825`},
		{"[cidr('10.0.0.0/8').containsIP('10.1.2.3'), url('https://a.example/x').getHost(), semver('1.2.3').minor()]", `[true,"a.example",2]`},
		{"[format.dns1123Label().validate('a').hasValue(), 'a1b22'.findAll('[0-9]+'), 'ab'.find(pod.metadata.name + '|b')]", `[false,["1","22"],"b"]`},
		{"[sets.contains([1, 2], [2]), [3, 1].sort(), [1, 2].sum(), 1 < 1.5, '%s-%d'.format(['a', 1]), math.log(1.0)]", `[true,[1,3],3,true,"a-1",0]`},
		{"[timestamp(now).getHours('Asia/Tokyo'), pod.metadata.name.matches('^w.{2}$'), 'abc'.indexOf('c'), [4].indexOf(4)]", `[9,true,2,0]`},
		{"[type(params.list) == list, type(requests) == map, type(pod) == type(node), optional.ofNonZeroValue(limits)]", `[true,true,false,null]`},
		{"[data.prices.a + 1, dyn(timestamp(0)).getFullYear(), '%s'.format([requests])]", `[4,1970,"{cpu: 1000, memory: 1024, pods: 1}"]`},
	} {
		result, err := ruleOf(t, test[0]).Program.Eval(t.Context(), sampleCall(t))
		if got, _ := json.Marshal(result); err != nil || string(got) != test[1] {
			t.Errorf("%s = %s, %v; want %s", test[0], got, err, test[1])
		}
	}
}

func TestRules(t *testing.T) {
	p := mustCompile(t, `p:
  description: All rules.
  weight: 3
  applies: true
  node_names: "now > 0 ? ['a'] : null"
  queue_rank: 1.5
  gang: "{'name': pod.metadata.name, 'min': 2}"
  run_time: 60
  counts: {b: "{'selector': {}}", a: null}
  deny:
  - {when: now > 0, message: never}
  - {message: always}
  - {when: now == 0, messageExpression: "['x', 'y']"}
  - {messageExpression: pod.metadata.name}
`)
	if p.Description != "All rules." || *p.Settings.Weight != 3 || !slices.Equal(p.CountNames, []string{"b", "a"}) || p.Rules[policy.Score] != nil {
		t.Errorf("got %+v", p)
	}
	for kind, want := range []string{"true", "null", `{"a":null,"b":{"selector":{}}}`, "1.5", `{"min":2,"name":"web"}`, "60", `["always","x","y","web"]`} {
		result, err := p.Rules[kind].Program.Eval(t.Context(), sampleCall(t))
		if got, _ := json.Marshal(result); err != nil || string(got) != want {
			t.Errorf("%s = %s, %v; want %s", policy.Kind(kind), got, err, want)
		}
	}
	computed := mustCompile(t, "p:\n  counts: \"requests.transformMap(k, v, {'sum': k})\"")
	if computed.CountNames != nil || computed.Rules[policy.Counts] == nil {
		t.Errorf("computed counts: got %+v", computed)
	}
}

// repeated returns a variable, and 60 more that each apply step to the one before, called X.
func repeated(first, step string) []string {
	variables := []string{first}
	for i := range 60 {
		variables = append(variables, strings.ReplaceAll(step, "X", fmt.Sprint("variables.v", i)))
	}
	return variables
}

func TestVariablesAreLazyAndEvaluatedOnce(t *testing.T) {
	rule := ruleOf(t, "variables.v60", append(repeated("1", "X + X"), "1 / now")...)
	if got, err := rule.Program.Eval(t.Context(), sampleCall(t)); got != int64(1<<60) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestCostLimit(t *testing.T) {
	text := repeated("'aaaaaaaaaaaaaaaa'", "X + X") // v12 has 64 KiB
	shared := repeated("[1]", "[X, X]")
	for expression, variables := range map[string][]string{
		"lists.range(1000000000)": nil,
		"lists.range(9999).all(a, lists.range(9999).all(b, true)) || true":                                 nil,
		"cel.bind(l, lists.range(9999), l.map(a, l.map(b, {'a': {'b': b}})))":                              nil,
		"lists.range(99999).distinct()":                                                                    nil,
		"sets.intersects(lists.range(99999), lists.range(99999))":                                          nil,
		"quantity('1e-999999999')":                                                                         nil,
		"cel.bind(s, 'aaaa', " + strings.Repeat("cel.bind(s, s + s, ", 40) + "s" + strings.Repeat(")", 41): nil,
		"variables.v60": text,
		"variables.v12.replace('', variables.v12)":                                            text,
		"variables.v12.split('').join(variables.v12)":                                         text,
		"variables.v19.split('')":                                                             text,
		"'%s'.format([lists.range(9999).map(i, variables.v12)])":                              text,
		"variables.v16.indexOf(variables.v15 + 'b')":                                          text,
		"variables.v16.matches('(a?){500}b')":                                                 text,
		"variables.v12.findAll('a*b|a')":                                                      text,
		"'a'.matches(variables.v12)":                                                          text,
		"cel.bind(u, url('/' + variables.v12), lists.range(9999).map(i, u.getEscapedPath()))": text,
		"size(variables.v60)":                                                                 repeated("[1]", "X + X"),
		"variables.v60 == variables.v60":                                                      shared,
		"variables.v60.flatten(99)":                                                           shared,
		"[variables.v60]":                                                                     shared,
		"[?dyn(variables.v60)]":                                                               shared,
	} {
		rule := ruleOf(t, expression, variables...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := rule.Program.Eval(t.Context(), sampleCall(t))
		runtime.ReadMemStats(&after)
		if placed, ok := errors.AsType[*policy.Error](err); !ok || placed.Pos.Line == 0 || !strings.Contains(placed.Message, "cost limit") {
			t.Errorf("%s: got %v", expression, err)
		}
		if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; taken > 128 {
			t.Errorf("%s took %d MiB", expression, taken)
		}
	}
}

func TestGrowingTypesAndReadSetsCompile(t *testing.T) {
	ruleOf(t, "variables.v60", repeated("1", "{X: X}")...)
	ruleOf(t, "[1]"+strings.Repeat(".map(x, {x: x})", 35))
	if reads := ruleOf(t, "variables.v60", repeated("data", "now > 0 ? X.a : X.b")...).Reads; len(reads) > 2000 {
		t.Errorf("got %d reads", len(reads))
	}
}

// endingContext ends after it has been asked a few times.
type endingContext struct {
	context.Context
	left int
}

func (c *endingContext) Err() error {
	if c.left--; c.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestContextStopsALoop(t *testing.T) {
	rule := ruleOf(t, "variables.v0 || true", "lists.range(9999).all(a, a >= 0)")
	for _, left := range []int{0, 5} {
		_, err := rule.Program.Eval(&endingContext{t.Context(), left}, sampleCall(t))
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after %d checks: got %v", left, err)
		}
	}
}

func TestPanicIsAnError(t *testing.T) {
	_, err := ruleOf(t, "variables.v0 || true", "now > 0").Program.Eval(t.Context(), &policy.Call{})
	if _, ok := errors.AsType[*policy.Error](err); !ok {
		t.Errorf("got %v", err)
	}
}

func BenchmarkEval(b *testing.B) {
	run := func(name string, rule *policy.Rule, params map[string]any) {
		call := sampleCall(b)
		call.Input.Params = params
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call.Keys = call.Keys[:0]
				if _, err := rule.Program.Eval(b.Context(), call); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("arithmetic", ruleOf(b, "(allocatable.cpu - requests.cpu) * 100 / allocatable.cpu"), nil)
	for _, name := range []string{"resources", "balanced_allocation", "image_locality"} {
		text, err := os.ReadFile("../../../policies/" + name + ".cel.yaml")
		if err != nil {
			b.Fatal(err)
		}
		p := mustCompile(b, string(text))
		for kind, rule := range p.Rules {
			if rule != nil {
				run(name+"/"+policy.Kind(kind).String(), rule, p.Settings.Params)
			}
		}
	}
}

package rego

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func sampleInput() *facts.Input {
	in := &facts.Input{
		Pod: &corev1.Pod{}, Node: &corev1.Node{}, Now: 3600, NodeImages: facts.Amounts{},
		Params: map[string]any{"key": "zone", "absent": "rack", "empty": []any{}},
	}
	in.Node.Name, in.Node.Labels = "n1", map[string]string{"zone": "a", "cores": "8"}
	in.Node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	in.Pod.Spec.NodeSelector = map[string]string{"zone": "a"}
	for i := range 50 {
		in.Node.Labels[fmt.Sprint("label-", i)], in.NodeImages[fmt.Sprint("image-", i)] = "x", int64(i)
	}
	return in
}

func scoreOf(t testing.TB, rules string) policy.Program {
	t.Helper()
	return mustCompile(t, rules).Policies[0].Rules[policy.Score].Program
}

// TestEval runs each case on both paths. score may give anything here; Kind.Convert judges it.
func TestEval(t *testing.T) {
	const large, long = "would be larger than 8 MiB", "more than 1000 digits"
	helpers := `
text(n) := sprintf(sprintf("%%%dd", [n]), [0])
wide(x) := [x | numbers.range(1, 1000)[_]]
shared := wide(wide(1))
double(x) := array.concat(x, x)
square(x) := x * x
same(x) := x`
	data := &policy.Data{Root: map[string]any{"prices": map[string]any{"a": 1.5}}}
	for _, c := range []struct{ term, want string }{
		{`input.node.metadata.labels.rack`, "<nil> <nil>"},
		{`same([1, 0.5, null, {"b", "a"}, {"k": true}])`, "[1 0.5 <nil> [a b] map[k:true]] <nil>"},
		{`data.prices[input.node.metadata.labels[input.params.key]]`, "1.5 <nil>"},
		{`[n | n := to_number(input.node.metadata.labels[lower("cores")])]`, "[8] <nil>"},
		{`time.now_ns() / 1e9`, "3600 <nil>"},
		{`time.clock([time.now_ns(), "Asia/Tokyo"])`, "[10 0 0] <nil>"},
		{`same({1: 2})`, "p.rego:2:1: a map has a key of type number"},
		{`1 / (input.now - 3600)`, "p.rego:2:10: div: divide by zero"},
		{`count(numbers.range(1, 100000))`, "100000 <nil>"},
		{`count(numbers.range_step(0, 1000000000, 100000000))`, "11 <nil>"},
		{`sprintf("%5.2f %s", [1.5, "a"])`, " 1.50 a <nil>"},
		{`[bits.lsh(1, 10), product([2, 3]), units.parse("1E"), to_number("1e3")]`, "[1024 6 1000000000000000000 1000] <nil>"},
		{`numbers.range(1e9, 1)`, "p.rego:2:10: numbers.range: the value " + large},
		{`numbers.range_step(1, 1e9, 2)`, large},
		{`sprintf(concat("", ["%999999d" | numbers.range(1, 99)[_]]), [])`, large},
		{`sprintf(replace(text(99), " ", "%[1]s"), [text(999999)])`, large},
		{`sprintf("%*d", [9, 1])`, "a width must be written in the format"},
		{`concat(text(99999), split(text(999), ""))`, large},
		{`replace(text(99999), "", text(999))`, large},
		{`strings.replace_n({" ": text(999)}, text(99999))`, large},
		{`regex.replace(text(99999), "", text(999))`, large},
		{`regex.find_n(".", text(999999), -1)`, large},
		{`regex.match(text(999), text(99999))`, "too long for this much text"},
		{`split(text(999999), "")`, large},
		{`double(double(numbers.range(1, 100000)))`, large},
		{`json.marshal(shared)`, large},
		{`$"{shared}"`, large},
		{`shared`, "the result is larger than 8 MiB"},
		{`count(wide(shared))`, "the rule collects more than 128 MiB"},
		{`count(same([shared, shared, shared]))`, "the value would be larger than 32 MiB"},
		{`json.patch(yaml.unmarshal("a: 1"), [{"op": "copy", "from": "/a", "path": "/b"}])`, "map[a:1 b:1] <nil>"},
		{`json.patch({"a": []}, wide({"op": "copy", "from": "/a", "path": "/a/-"}))`, large},
		{`yaml.unmarshal(concat("", ["[&a x, *a]", text(2000)]))`, "text with aliases may have at most"},
		{`yaml.marshal(shared)`, large},
		{`net.cidr_merge(["10.0.0.0/9", "10.128.0.0/9"])`, "[10.0.0.0/8] <nil>"},
		{`net.cidr_contains_matches(wide("10.0.0.0/8"), wide("10.0.0.1"))`, large},
		{`bits.lsh(1, 1000000000)`, long},
		{`square(square(square(1e300)))`, long},
		{`product(numbers.range(1, 9999))`, long},
		{`to_number("1e-999999")`, long},
		{`units.parse("1e999999K")`, long},
		{`json.unmarshal("[1e2000]")`, long},
	} {
		t.Run(c.term, func(t *testing.T) {
			program := scoreOf(t, "score := "+c.term+helpers)
			for _, plain := range []bool{false, true} {
				result, err := program.Eval(t.Context(), &policy.Call{Input: sampleInput(), Data: data, Plain: plain})
				if got := fmt.Sprint(result, " ", err); !strings.Contains(got, c.want) {
					t.Errorf("plain=%t: got %.200s, want %s", plain, got, c.want)
				}
			}
		})
	}
}

func TestRecordedKeys(t *testing.T) {
	for body, want := range map[string][]string{
		`input.node.metadata.labels[input.params.absent] == "nowhere"`:             {"rack"},
		`not object.get(input.node.metadata.labels, input.params.key, "") == "a"`:  {"zone"},
		`every k in ["a", "b", "a"] { not input.node_images[k] }`:                  {"a", "b"},
		`input.pod.metadata.labels[input.params.key]`:                              nil,
		`data.lib.nodes.label(input.node, input.params.key); to_number("x") > 0`:   {"zone"},
		`object.get(input.node, ["metadata", "labels", input.params.key], "") > 0`: {"zone"},
	} {
		call := &policy.Call{Input: sampleInput()}
		if _, err := scoreOf(t, "score := 1 if { "+body+" }").Eval(t.Context(), call); !slices.Equal(call.Keys, want) {
			t.Errorf("%s recorded %v (error %v), want %v", body, call.Keys, err, want)
		}
	}
}

func TestEmptyComputedPathFails(t *testing.T) {
	program := scoreOf(t, `score := count(object.get(input.node.metadata.labels, input.params.empty, {}))`)
	for _, plain := range []bool{false, true} {
		if _, err := program.Eval(t.Context(), &policy.Call{Input: sampleInput(), Plain: plain}); err == nil || !strings.Contains(err.Error(), "path into the node is empty") {
			t.Errorf("plain=%t: got %v", plain, err)
		}
	}
}

func TestPrintAndCancel(t *testing.T) {
	program := scoreOf(t, `score := count([1 | print("on", input.node.metadata.name); r := numbers.range(1, 9999); r[_] + r[_] + r[_] < 0])`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var printed string
	_, err := program.Eval(ctx, &policy.Call{Input: sampleInput(), Print: func(line string) { printed = line; cancel() }})
	if printed != "on n1" || !errors.Is(err, context.Canceled) {
		t.Errorf("printed %q, got %v", printed, err)
	}
}

func TestPanicBecomesError(t *testing.T) {
	_, err := scoreOf(t, `score := 1 if print(1)`).Eval(t.Context(), &policy.Call{Input: sampleInput(), Print: func(string) { panic("boom") }})
	if err == nil || err.Error() != "p.rego:2:1: the rule made OPA panic: boom" {
		t.Errorf("got %v", err)
	}
}

func TestAllowedBuiltinsExistAndAreDeterministic(t *testing.T) {
	for name := range unlimited {
		if b := ast.BuiltinMap[name]; b == nil || b.Nondeterministic && name != ast.NowNanos.Name {
			t.Errorf("%s must not be allowed", name)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	policies, in := shipped(b), sampleInput()
	for name, program := range map[string]policy.Program{
		"taints":        policies["taints"].Rules[policy.Deny].Program,
		"node_affinity": policies["node_affinity"].Rules[policy.Deny].Program,
		"image":         scoreOf(b, `score := input.node_images[lower("image-7")]`),
	} {
		for _, plain := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/plain=%t", name, plain), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := program.Eval(b.Context(), &policy.Call{Input: in, Plain: plain}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

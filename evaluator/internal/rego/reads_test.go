package rego

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const library = `package lib.nodes

label(node, key) := node.metadata.labels[key]

zone := input.node.metadata.labels.zone
`

// describeReads marks a read of presence with ?, and a lenient one with ~.
func describeReads(rule *policy.Rule) string {
	var texts []string
	for _, read := range rule.Reads {
		text := read.Path.String()
		if read.Data {
			text = "data:" + text
		}
		if !read.Whole {
			text += "?"
		}
		if read.Lenient {
			text += "~"
		}
		texts = append(texts, text)
	}
	slices.Sort(texts)
	return strings.ReplaceAll(strings.Join(texts, " "), "node.metadata.labels", "L")
}

func TestReads(t *testing.T) {
	for _, c := range []struct{ name, rules, want string }{
		{"constant", `ok := true`, ""},
		{"comparison", `ok if input.requested.cpu > input.requests.cpu`, "requested.cpu requests.cpu"},
		{"bare container", `ok if input.node.spec.taints`, "node.spec.taints?"},
		{"alias", `ok if { l := input.node.metadata.labels; l.zone == "a" }`, "L.zone?"},
		{"import", "import input.node.metadata as m\nok if not m.labels.zone", "L.zone?"},
		{"library rule", `ok if data.lib.nodes.zone == "a"`, "L.zone?"},
		{"constant argument", `ok if data.lib.nodes.label(input.node, "disk")`, "L.disk?"},
		{"computed argument", `ok if data.lib.nodes.label(input.node, input.params.key)`, "L[key]? params.key"},
		{"each caller apart", "ok if { a(input.node); b(input.pod) }\nspec(x) := x.spec\na(x) if spec(x).taints\nb(x) if spec(x).volumes",
			"node.spec.taints? pod.spec.volumes?"},
		{"computed key of the pod", `ok if input.pod.metadata.labels[input.params.key]`, "params.key pod.metadata.labels[*]?"},
		{"unbound key", `ok if input.node.metadata.labels[_] == "a"`, "L[*]?"},
		{"list index", `ok if input.neighbors[input.now].ready`, "neighbors[*].ready? now"},
		{"object.get", `ok if object.get(input.node, ["metadata", "labels"], {}).zone`, "L.zone?"},
		{"object.get by a computed key", `ok if object.get(input.node.metadata.labels, input.params.key, "")`, "L[key] params.key"},
		{"count", `ok if count(input.neighbors) > 1`, "neighbors[*]?"},
		{"count of a string", `ok if count(input.node.metadata.name) > 1`, "node.metadata.name?"},
		{"keys", `ok if "a" in object.keys(input.node.metadata.labels)`, "L[*]?"},
		{"membership", `ok if "a" in input.node.metadata.labels`, "L"},
		{"walk", `ok if walk(input.node.spec, [_, "a"])`, "node.spec"},
		{"every", `ok if every n in input.neighbors { n.ready }`, "neighbors[*].ready?"},
		{"list comprehension", `ok if [n | some n in input.neighbors; n.ready][0].priority`, "neighbors[*].priority? neighbors[*].ready?"},
		{"set comprehension", `ok if count({n.labels | some n in input.neighbors}) > 1`, "neighbors[*].labels"},
		{"destructuring", `ok if { [t] := input.node.spec.taints; t.key == "a" }`, "node.spec.taints[*].key?"},
		{"else", "ok if x.spec.taints\nx := input.node if input.now\nelse := input.pod", "node.spec.taints?~ node? now? pod.spec.taints?~ pod?"},
		{"rival values", "ok if x.cpu\nx := input.requested\nx := input.requests", "requested? requested~ requests? requests~"},
		{"rival solutions", "ok if x.app\nx := n.labels if some n in input.neighbors", "neighbors[*].labels"},
		{"clock", `ok if time.now_ns() > 0`, "now"},
		{"print", `ok if print(input.node.spec)`, "node.spec"},
		{"interpolation", `ok if $"{input.node.spec}" != ""`, "node.spec"},
		{"and, or, not", "import future.keywords.or\nimport future.keywords.and\nimport future.keywords.not\n" +
			"ok if { input.now or input.owners and not input.node.metadata.labels[input.params.key] }", "L[key]? now? owners? params.key"},
		{"data", `ok if data.prices[input.node.metadata.name].spot > 1`, "data:prices[*].spot node.metadata.name"},
		{"dynamic package", `ok if data.lib[input.params.name].zone`, "data:lib[*].zone?~ L.zone params.name"},
		{"replaced input", `ok if data.lib.nodes.zone with input as {"node": input.pod}`, "pod"},
		{"mocked function", "ok if f(input.node.spec) with f as g\nf(x) := true\ng(x) if input.now", "node.spec~ now?~"},
		{"mocked built-in", "ok if f with count as g\nf if count(input.owners) > 0\ng(x) := 1", "owners[*]?~ owners~"},
		{"rule as a replacement", "ok if f with input.params as g\nf if input.params\ng := input.owners", "owners"},
		{"misspelt in a function", "ok if f(input.node)\nf(n) if n.metadata.lables.zone", "node.metadata.lables.zone?"},
		{"misspelt in object.get", `ok if object.get(input.node, "sepc", false)`, "node.sepc?"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := describeReads(mustCompile(t, c.rules+"\nscore := 1 if ok").Policies[0].Rules[policy.Score]); got != c.want {
				t.Errorf("reads %q, want %q", got, c.want)
			}
		})
	}
}

func TestReadsKnowTheirPlace(t *testing.T) {
	reads := mustCompile(t, "score := 1 if f(input.node)\nf(n) if n.sepc").Policies[0].Rules[policy.Score].Reads
	if len(reads) != 1 || reads[0].Pos.String() != "p.rego:3:9" {
		t.Errorf("reads %+v", reads)
	}
}

// Followed naively, these functions have 2^40 contexts.
func TestAnalysisOfManyContextsEnds(t *testing.T) {
	rules := "score := 1 if f40(input.params)\nf0(x) if x.c\n"
	for i := range 40 {
		rules += fmt.Sprintf("f%d(x) if { f%d(x.a); f%[2]d(x.b) }\n", i+1, i)
	}
	got := readSet(mustCompile(t, rules).Policies[0].Rules[policy.Score], func(policy.Read) bool { return true })
	if !strings.Contains(got.String(), "params.b") {
		t.Errorf("reads %s", got)
	}
}

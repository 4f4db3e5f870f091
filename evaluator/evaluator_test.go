package evaluator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// source takes file names and contents in turn.
func source(files ...string) Source {
	s := Source{Name: "dir"}
	for pair := range slices.Chunk(files, 2) {
		s.Files = append(s.Files, File{Name: pair[0], Data: []byte(pair[1])})
	}
	return s
}

func load(t testing.TB, s Source) *Bundle {
	t.Helper()
	bundle, err := Load(t.Context(), s, nil)
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

var loadBuiltin = sync.OnceValues(func() (*Bundle, error) { return Load(context.Background(), Builtin(), nil) })

func builtin(t testing.TB) *Bundle {
	t.Helper()
	bundle, err := loadBuiltin()
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

func setOf(t testing.TB, bundles ...*Bundle) *PolicySet {
	t.Helper()
	set, err := Link(bundles, nil)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// patient has a budget that a loaded test machine cannot use up.
var patient = Options{Timeout: time.Hour}

func evaluatorOf(set *PolicySet, opts Options, objects ...runtime.Object) *Evaluator {
	e := New(NewCluster(objects...), opts)
	e.Use(set)
	return e
}

func threeNodes() []runtime.Object {
	return []runtime.Object{ct.Node("a", "n=1"), ct.Node("b", "n=4"), ct.Node("c", "n=x")}
}

func TestErrorsNeverPassForPermission(t *testing.T) {
	const broken, onNode = `to_number(input.pod.metadata.name)`, `to_number(input.node.metadata.labels.n)`
	for name, c := range map[string]struct {
		rules, settings string
		placed, failed  bool
		message         string
	}{
		"deny, on one node":   {rules: `deny contains "small" if ` + onNode + ` < 9`, message: "1 policy p failed: dir/p.rego:2:"},
		"deny, on every node": {rules: `deny contains "no" if ` + broken, failed: true, message: "3 policy p failed"},
		"deny's type":         {rules: `deny contains input.requests.cpu`, failed: true, message: "return a set or list of strings"},
		"applies":             {rules: "applies if " + broken + "\nscore := 1", failed: true},
		"node_names":          {rules: `node_names := [sprintf("%v", [` + broken + `])]`, failed: true},
		"counts":              {rules: `counts := {"x": {lower("Selecter"): input.pod.metadata.labels}}` + "\nscore := 1", failed: true, message: `unknown field "selecter"`},
		"score":               {rules: "score := " + broken, placed: true},
		"score's range":       {rules: "score := 101", placed: true},
		"negative score":      {rules: "score := -1", settings: "normalize: max", placed: true},
		"audit":               {rules: `deny contains "no" if ` + broken, settings: "mode: audit", placed: true},
	} {
		set := setOf(t, load(t, source("p.rego", "package scheduler.p\n"+c.rules, "settings.yaml", "settings: {p: {"+c.settings+"}}")))
		d := evaluatorOf(set, patient, threeNodes()...).Decide(t.Context(), ct.Pod("pod", "", ""))
		if (d.Node != "") != c.placed || d.Failed != c.failed || !strings.Contains(d.Message, c.message) || len(d.Errors) != 1 || d.Errors[0].Policy != "p" {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestATimeOutIsNotCached(t *testing.T) {
	set := setOf(t, load(t, source("p.rego", `package scheduler.endless
deny contains input.node.metadata.name if {
	some i in numbers.range(1, 100000)
	some j in numbers.range(1, 100000)
	i + j < 0
}`)))
	e := evaluatorOf(set, Options{Timeout: 40 * time.Millisecond}, threeNodes()...)
	for range 2 {
		before := e.cache.Evaluations()
		d := e.Decide(t.Context(), ct.Pod("pod", "", ""))
		if !d.TimedOut || !d.Failed || d.Wait != nil || !strings.Contains(d.Message, "3 policy endless failed: timed out") || e.cache.Evaluations() == before {
			t.Fatalf("after %d evaluations: %+v", e.cache.Evaluations()-before, d)
		}
	}
}

func TestNormalize(t *testing.T) {
	for how, want := range map[string]string{ // raw scores are 10, 40 and undefined
		"none": "[20 80 0]", "max": "[50 200 0]", "max_reversed": "[150 0 0]",
		"spread": "[200 50 0]", "range": "[0 200 0]", "range_reversed": "[200 0 0]",
	} {
		set := setOf(t, load(t, source("p.rego", "package scheduler.p\n"+`score := {"1": 10.1, "4": 40.4}[input.node.metadata.labels.n]`,
			"settings.yaml", "settings: {p: {weight: 2, normalize: "+how+"}}")))
		var totals []int64
		for _, node := range evaluatorOf(set, patient, threeNodes()...).Explain(t.Context(), ct.Pod("pod", "", "")).Nodes {
			totals = append(totals, node.Total)
		}
		if fmt.Sprint(totals) != want {
			t.Errorf("%s gives %v, want %s", how, totals, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	files := []string{
		"early.rego", "package scheduler.early\n" + `deny contains "was a" if input.node.metadata.name == "a"`,
		"late.cel.yaml", `late: {deny: [{when: "true", message: "one\ntwo"}, {when: "true", message: three}]}`,
		"named.rego", "package scheduler.named\n" + `node_names := ["a", "b", "gone"]`,
	}
	for settings, want := range map[string]string{
		"":                       "1 node(s) didn't satisfy policy named, 1 one two, 1 three, 1 was a",
		"late: {order: 1}":       "1 node(s) didn't satisfy policy named, 2 one two, 2 three",
		"named: {filter: false}": "1 was a, 2 one two, 2 three",
		"named: {mode: disabled}, early: {mode: audit}": "3 one two, 3 three",
	} {
		set := setOf(t, load(t, source(append(files, "settings.yaml", "settings: {"+settings+"}")...)))
		d := evaluatorOf(set, patient, threeNodes()...).Decide(t.Context(), ct.Pod("pod", "", ""))
		if want = "0/3 nodes are available: " + want + "."; !strings.HasPrefix(d.Message, want) {
			t.Errorf("with %q:\n got %s\nwant %s", settings, d.Message, want)
		}
	}
}

func TestTiesBreakAtRandom(t *testing.T) {
	e, seen := evaluatorOf(setOf(t, builtin(t)), patient, threeNodes()...), map[string]int{}
	for range 90 {
		seen[e.Decide(t.Context(), ct.Pod("pod", "", "")).Node]++
	}
	if len(seen) != 3 || min(seen["a"], seen["b"], seen["c"]) < 15 {
		t.Errorf("three equal nodes got %v", seen)
	}
}

func TestAuditSaysWhatItWouldChange(t *testing.T) {
	for rule, want := range map[string]string{
		`deny contains "was b" if input.node.metadata.name == "b"`: "Policy trial would have refused node b (was b); the pod would have gone to a",
		`deny contains "no"`:                                       "Policy trial would have refused node b (no); the pod would have stayed pending",
		`score := 100 if input.node.metadata.name == "c"`:          "Policy trial would have preferred another node to b; the pod would have gone to c",
		`deny contains "was c" if input.node.metadata.name == "c"`: "",
	} {
		set := setOf(t, load(t, source("trial.rego", "package scheduler.trial\n"+rule, "settings.yaml", "settings: {trial: {mode: audit}}",
			"base.cel.yaml", `base: {score: "{'a': 20, 'b': 30, 'c': 10}[node.metadata.name]"}`)))
		d := evaluatorOf(set, patient, threeNodes()...).Decide(t.Context(), ct.Pod("pod", "", ""))
		if got := append(d.Audits, Audit{})[0].Message; d.Node != "b" || got != want {
			t.Errorf("%s: placed on %s, with the audit %q", rule, d.Node, got)
		}
	}
}

func TestRewordFollowsTheCluster(t *testing.T) {
	state := NewCluster(ct.Node("a", ""))
	e := New(state, patient)
	e.Use(setOf(t, builtin(t)))
	wait := e.Decide(t.Context(), ct.Pod("big", "", "cpu=9")).Wait
	for pod, twins := range map[string]bool{"cpu=9": true, "cpu=8": false} {
		if other := e.Decide(t.Context(), ct.Pod("other", "", pod)).Wait; (other.Class() == wait.Class()) != twins {
			t.Errorf("a pod of %s: twin is not %v", pod, twins)
		}
	}
	state.Set(ct.Node("b", ""))
	if e.Reword(t.Context(), wait) || !strings.HasPrefix(wait.Message(), "0/2 nodes are available: 2 Insufficient cpu.") {
		t.Errorf("the message is %q", wait.Message())
	}
	if check, wording := e.Behind(wait); check || wording {
		t.Error("the wait is behind right after Reword")
	}
}

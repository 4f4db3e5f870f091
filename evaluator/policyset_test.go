package evaluator

import (
	"errors"
	"strings"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestMistakesAreRefusedAtLoad(t *testing.T) {
	rego := func(body string) []string { return []string{"p.rego", "package scheduler.p\n" + body} }
	for want, files := range map[string][]string{
		"dir/p.rego:2:*input.node.metadata.lables does not exist; did you mean labels?": rego("f(n) if n.metadata.lables.a\ndeny contains \"x\" if f(input.node)"),
		"dir/p.rego:2:*input.node.spec.taint does not exist":                            rego(`score := count(object.get(input.node, ["spec", "taint"], []))`),
		"dir/p.rego:2:*vacate is asked about a node and no pod*input.pod*use move":      rego("vacate contains \"x\" if input.pod.spec.hostPID"),
		"dir/p.rego:2:*applies runs once for a pod*input.node":                          rego("applies if input.node.spec.unschedulable\nscore := 1"),
		"dir/p.rego:3:*input.counts.peer does not exist*did you mean peers?":            rego("counts.peers := {}\nscore := input.counts.peer.here"),
		"dir/p.rego:3:*only score can read it":                                          rego("counts.a := {}\ndeny contains \"x\" if input.counts.a.feasible_domains > 1"),
		"dir/p.rego:2:*input.params.most does not exist":                                rego("score := input.params.most"),
		"dir/p.cel.yaml:1:*params.mosst does not exist; did you mean most?":             {"p.cel.yaml", "p: {params: {most: 1}, score: params.mosst}"},
		"policy p is already defined at dir/p.cel.yaml:1:1":                             append(rego("score := 1"), "p.cel.yaml", "p: {score: '1'}"),
		"dir/settings.yaml:1:*weight is -1":                                             {"settings.yaml", "settings: {p: {weight: -1}}"},
		"dir/settings.yaml:1:*did you mean mode?":                                       {"settings.yaml", "settings: {p: {mod: audit}}"},
		"dir/settings.yaml:1:1: unknown key \"p\"":                                      {"settings.yaml", "p: {mode: audit}"},
		"dir/settings.yaml:1:*has no param \"most\"":                                    append(rego("score := 1"), "settings.yaml", "settings: {p: {params: {most: 1}}}"),
		"dir/b.yaml:1:1: data.x.y is already defined; see dir/a.json:1:2":               {"a.json", `{"x": {"y": 1}}`, "b.yaml", "x: {y: 2}"},
		"dir/a.yaml:1:1: a data file must hold a map":                                   {"a.yaml", "[1]"},
		"dir/a.yaml:1:1: data.scheduler is also the name of Rego packages":              append(rego("score := 1"), "a.yaml", "scheduler: 1"),
		"dir/p.rego: the file has*the limit is 1 MiB":                                   rego(strings.Repeat("#", 1<<20)),
	} {
		_, err := Compile(t.Context(), nil, source(files...))
		if err == nil {
			t.Errorf("loaded, though it should say: %s", want)
			continue
		}
		rest := err.Error()
		for part := range strings.SplitSeq(want, "*") {
			var found bool
			if _, rest, found = strings.Cut(rest, part); !found {
				t.Errorf("got: %v\nwant: %s", err, want)
				break
			}
		}
	}
}

func TestLayers(t *testing.T) {
	const says = "p: {params: {a: default, b: default, c: default}, deny: [{messageExpression: \"[params.a, params.b, params.c, data.top, data.sub.dir.key].join(' ')\"}]}"
	first := source("p.rego", "package scheduler.p\ndeny contains \"replaced\"", "settings.yaml", "settings: {p: {params: {a: first, b: first}}}",
		"top.yaml", "top: first", "sub/dir/any.json", "\ufeff{\"key\": \"nested\"}\r\n")
	second := source("p.cel.yaml", says, "settings.yaml", "settings: {p: {params: {a: second}}, imagelocality: {weight: 0}}", "top.json", `{"top": "second"}`, "README.md", "{{")
	profiles := []Profile{{Name: "one", Settings: map[string]Settings{"p": {Params: map[string]any{"b": "config", "c": "config"}}}}, {Name: "two"}}
	set, err := Compile(t.Context(), profiles, Builtin(), first, second)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"one": "second first config second nested", "two": "second first default second nested"} {
		pod := ct.Pod("pod", "", "")
		pod.Spec.SchedulerName = name
		if d := evaluatorOf(set, patient, ct.Node("a", "")).Decide(t.Context(), pod); !strings.Contains(d.Message, ": 1 "+want+".") {
			t.Errorf("profile %s says %q, want %q", name, d.Message, want)
		}
	}
	if got := strings.Join(set.Warnings(), "\n"); !strings.Contains(got, "no policy imagelocality, so its settings do nothing; did you mean image_locality?") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestAPolicyServesOnlyItsProfiles(t *testing.T) {
	set, err := Compile(t.Context(), []Profile{{Name: "open"}, {Name: "closed"}},
		source("p.cel.yaml", "p: {profiles: [closed], deny: [{when: 'true', message: closed}]}"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"open": "a", "closed": "", "unknown": "a"} {
		pod := ct.Pod("pod", "", "")
		pod.Spec.SchedulerName = name
		if d := evaluatorOf(set, patient, ct.Node("a", "")).Decide(t.Context(), pod); d.Node != want {
			t.Errorf("profile %s: %+v", name, d)
		}
	}
}

func TestRevisionsAndBlame(t *testing.T) {
	one, moved := source("d.yaml", "x: 1\n"), source("d.yaml", "x: 1\r\n")
	moved.Name = "elsewhere"
	if a, b, c := setOf(t, load(t, one)), setOf(t, load(t, moved)), setOf(t, load(t, source("d.yaml", "x: 2\n"))); a.Revision() != b.Revision() || a.Revision() == c.Revision() {
		t.Errorf("revisions %s, %s and %s: want the first two alike and the third not", a.Revision(), b.Revision(), c.Revision())
	}
	_, err := Link([]*Bundle{builtin(t), load(t, source("settings.yaml", "settings: {resources: {params: {stratgy: x}}}"))}, nil)
	if blamed := (*SourceError)(nil); !errors.As(err, &blamed) || blamed.Source != "dir" {
		t.Errorf("the error is %#v", err)
	}
}

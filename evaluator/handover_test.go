package evaluator_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// sourceFiles holds files under "SOURCE/FILE". The sources are layered by name.
type sourceFiles map[string]string

func (s sourceFiles) link(t *testing.T, profiles ...evaluator.Profile) *evaluator.PolicySet {
	t.Helper()
	var sources []evaluator.Source
	for _, path := range slices.Sorted(maps.Keys(s)) {
		name, file, _ := strings.Cut(path, "/")
		if len(sources) == 0 || sources[len(sources)-1].Name != name {
			sources = append(sources, evaluator.Source{Name: name})
		}
		last := &sources[len(sources)-1]
		last.Files = append(last.Files, evaluator.File{Name: file, Data: []byte(s[path])})
	}
	set, err := evaluator.Compile(t.Context(), profiles, sources...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func decideInPool(t *testing.T, set *evaluator.PolicySet, pool string) evaluator.Decision {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pool, Labels: map[string]string{"pool": pool}}}
	e := evaluator.New(evaluator.NewCluster(node), evaluator.Options{})
	e.Use(set)
	return e.Decide(t.Context(), &corev1.Pod{})
}

// closedPools lists those of the pools red and blue that take no pod.
func closedPools(t *testing.T, set *evaluator.PolicySet) string {
	var closed []string
	for _, pool := range []string{"red", "blue"} {
		if decideInPool(t, set, pool).Node == "" {
			closed = append(closed, pool)
		}
	}
	return strings.Join(closed, " ")
}

// closing returns a policy that refuses the nodes whose pool is in a Rego collection.
func closing(name, pools string) string {
	return fmt.Sprintf("package scheduler.%s\n\ndeny contains \"closed\" if input.node.metadata.labels.pool in %s\n", name, pools)
}

func lingeringNames(outcome evaluator.HandoverOutcome) string {
	var names []string
	for _, part := range outcome.Lingering {
		names = append(names, part.Name)
	}
	return strings.Join(names, ", ")
}

var keepAll = evaluator.HandoverTerms{Keep: func(evaluator.Lingering) bool { return true }}

func TestHandover(t *testing.T) {
	const (
		audited   = "# METADATA\n# custom:\n#   mode: audit\n"
		withPools = "# METADATA\n# custom:\n#   params: {pools: [none]}\n"
		scoreOnly = "package scheduler.x\n\nscore := 1\n"
	)
	red := closing("x", `["red"]`)
	blue := closing("x", `["blue"]`)
	for name, test := range map[string]struct {
		before, after sourceFiles
		lingering     string
		closed        string // while they linger
	}{
		"a filter vanishes":    {sourceFiles{"a/x.rego": red}, nil, "policy x", "red"},
		"a filter moves":       {sourceFiles{"a/x.rego": red}, sourceFiles{"b/y.rego": blue}, "", "blue"},
		"a filter is edited":   {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": blue}, "", "blue"},
		"only a score is left": {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": scoreOnly}, "policy x", "red"},
		"a score vanishes":     {sourceFiles{"a/x.rego": scoreOnly}, nil, "", ""},
		"an audit vanishes":    {sourceFiles{"a/x.rego": audited + red}, nil, "", ""},
		"a filter is audited":  {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": audited + red}, "", ""},
		"a filter is disabled": {
			sourceFiles{"a/x.rego": red},
			sourceFiles{"a/x.rego": red, "b/settings.yaml": "settings: {x: {mode: disabled}}"}, "", "",
		},
		"one filter goes and another is edited": {
			sourceFiles{"a/x.rego": red, "a/y.rego": closing("y", `["none"]`)},
			sourceFiles{"a/x.rego": blue}, "policy y", "blue",
		},
		"a replacement vanishes": {sourceFiles{"a/x.rego": blue, "b/x.rego": red}, sourceFiles{"a/x.rego": blue}, "policy x", "red"},
		"one file of a package vanishes": {
			sourceFiles{"a/x.rego": blue, "a/x2.rego": red}, sourceFiles{"a/x.rego": blue}, "policy x", "red blue",
		},
		"a library vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.mine.pools"), "a/lib.rego": "package mine\n\npools := [\"red\"]\n"},
			sourceFiles{"a/x.rego": closing("x", "data.mine.pools")}, "policy x", "red",
		},
		"the setting that enforces vanishes": {
			sourceFiles{"a/x.rego": audited + red, "a/settings.yaml": "settings: {x: {mode: enforce, weight: 2}}"},
			sourceFiles{"a/x.rego": audited + red, "a/settings.yaml": ""}, "setting x.mode", "red",
		},
		"a param vanishes": {
			sourceFiles{"a/x.rego": withPools + closing("x", "input.params.pools"), "b/settings.yaml": "settings: {x: {params: {pools: [red]}}}"},
			sourceFiles{"a/x.rego": withPools + closing("x", "input.params.pools")}, "setting x.params.pools", "red",
		},
		"the setting that disables vanishes": {
			sourceFiles{"a/x.rego": red, "b/settings.yaml": "settings: {x: {mode: disabled}}"}, sourceFiles{"a/x.rego": red}, "", "red",
		},
		"a filter vanishes with its data": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "{pools: [red], unread: 1}"}, nil, "data.pools, policy x", "red",
		},
		"data is edited": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "b/d.yaml": "pools: {a: red, b: blue}"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "b/d.yaml": "pools: {b: blue}"}, "", "blue",
		},
		"a nested key vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.p.one"), "a/y.rego": closing("y", "data.p.two"), "b/d.yaml": "p: {one: [red], two: []}"},
			sourceFiles{"a/x.rego": closing("x", "data.p.one"), "a/y.rego": closing("y", "data.p.two"), "b/d.yaml": "p: {two: [blue]}"},
			"data.p.one", "red blue",
		},
		"data that replaced other data vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "pools: []", "b/d.yaml": "pools: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "pools: []"}, "data.pools", "red",
		},
		"one of a key's files is empty": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/pools/1.yaml": "a: red", "a/pools/2.yaml": "b: none"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/pools/1.yaml": "", "a/pools/2.yaml": "b: blue"},
			"data.pools of a/pools/1.yaml", "red blue",
		},
		"a key is renamed before its reader": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "new: [red]"}, "data.old", "red",
		},
		"a reader is renamed before its key": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.new"), "b/d.yaml": "old: [red]"}, "policy x", "red",
		},
		"both are renamed at once": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "a/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.new"), "a/d.yaml": "new: [blue]"}, "", "blue",
		},
		"new settings do not fit the filter that lingers": {
			sourceFiles{"a/x.rego": red},
			sourceFiles{"b/settings.yaml": "settings: {x: {params: {added: 1}}}"}, "policy x", "red",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var h evaluator.Handover
			before := test.before.link(t)
			after := test.after.link(t)
			h.Next(before, keepAll)
			during := h.Next(after, keepAll)
			if names, closed := lingeringNames(during), closedPools(t, during.Set); names != test.lingering || closed != test.closed {
				t.Errorf("got %q lingering and %q closed, want %q and %q", names, closed, test.lingering, test.closed)
			}
			if h.Next(after, keepAll).Set != during.Set {
				t.Error("the set changed although nothing else did")
			}
			back := h.Next(before, keepAll)
			if test.lingering != "" && back.Set.Revision() != before.Revision() {
				t.Errorf("after the edit was undone, %q lingers", lingeringNames(back))
			}
			h.Next(after, keepAll)
			ended := h.Next(after, evaluator.HandoverTerms{Keep: func(evaluator.Lingering) bool { return false }})
			if ended.Set.Revision() != after.Revision() || len(h.Next(after, keepAll).Lingering) > 0 {
				t.Errorf("%q lingers after it was let go", lingeringNames(ended))
			}
		})
	}
}

func TestLingeringFilterCanBeDisabled(t *testing.T) {
	var h evaluator.Handover
	h.Next(sourceFiles{"a/x.rego": closing("x", `["red"]`)}.link(t), keepAll)
	h.Next(sourceFiles{}.link(t), keepAll)
	outcome := h.Next(sourceFiles{"b/settings.yaml": "settings: {x: {mode: disabled}}"}.link(t), keepAll)
	if closed := closedPools(t, outcome.Set); closed != "" {
		t.Errorf("%s is closed", closed)
	}
}

func TestWithheldDataFailsOnlyItsReaders(t *testing.T) {
	set := sourceFiles{
		"a/x.rego":     closing("x", "data.missing"),
		"a/y.rego":     closing("y", "data.present"),
		"a/z.cel.yaml": "z:\n  score: 'has(data.missing) ? 1 : 0'\n",
		"a/d.yaml":     "present: [red]",
	}.link(t)
	for name, test := range map[string]struct {
		withheld evaluator.WithheldData
		closed   string
	}{
		"the key":            {evaluator.WithheldData{Keys: []string{"missing"}}, "red blue"},
		"an unreadable file": {evaluator.WithheldData{Unreadable: true}, "red blue"},
		"a key in force":     {evaluator.WithheldData{Keys: []string{"present"}}, "red"},
		"another key":        {evaluator.WithheldData{Keys: []string{"other"}}, "red"},
	} {
		test.withheld.Source = "broken"
		outcome := new(evaluator.Handover).Next(set, evaluator.HandoverTerms{Withheld: []evaluator.WithheldData{test.withheld}})
		blocked := len(outcome.Blocked) == 1 && outcome.Blocked[0].Policy == "x" && decideInPool(t, outcome.Set, "blue").Failed
		if closed := closedPools(t, outcome.Set); closed != test.closed || blocked != (test.closed == "red blue") {
			t.Errorf("%s: got %q closed and %+v", name, closed, outcome.Blocked)
		}
	}
}

func TestRequirements(t *testing.T) {
	set := sourceFiles{
		"a/guard.rego":    closing("guard", `["red"]`),
		"a/watched.rego":  closing("watched", "[]"),
		"a/open.rego":     closing("open", "[]"),
		"a/gpu.rego":      closing("gpu", "[]"),
		"a/d.yaml":        "{limits: {cpu: 1}, blank: null}",
		"a/settings.yaml": "settings: {watched: {mode: audit}, open: {filter: false}, gpu: {profiles: [second]}, --require: {mode: disabled}}",
	}.link(t, evaluator.Profile{Name: "first"}, evaluator.Profile{Name: "second"})
	for required, want := range map[string]string{
		"guard,gpu,data.limits,data.limits.cpu": "",
		"guardd":                                "no source defines policy guardd; did you mean guard?",
		"watched":                               "policy watched is not enforced: its mode is audit",
		"open":                                  "policy open is not enforced: its filter is turned off",
		"data.limits.gpu,data.blank":            "no source defines data.limits.gpu; no source defines data.blank",
	} {
		outcome := new(evaluator.Handover).Next(set, evaluator.HandoverTerms{Required: strings.Split(required, ",")})
		decision := decideInPool(t, outcome.Set, "blue")
		if got := strings.Join(outcome.Unmet, "; "); got != want {
			t.Errorf("%s: got %q, want %q", required, got, want)
		}
		if want == "" && decision.Node == "" || want != "" && (!decision.Failed || !strings.Contains(decision.Message, "--require failed: "+want)) {
			t.Errorf("%s: got node %q and the message %q", required, decision.Node, decision.Message)
		}
	}
}

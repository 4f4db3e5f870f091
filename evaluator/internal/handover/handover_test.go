package handover_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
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
	return decide(t, set, &corev1.Pod{}, ct.Node(pool, "pool="+pool))
}

// decide also checks that plain evaluation gives the same answer.
func decide(t *testing.T, set *evaluator.PolicySet, pod *corev1.Pod, objects ...runtime.Object) evaluator.Decision {
	var decisions []evaluator.Decision
	for _, plain := range []bool{false, true} {
		e := evaluator.New(evaluator.NewCluster(objects...), evaluator.Options{Plain: plain})
		e.Use(set)
		decisions = append(decisions, e.Decide(t.Context(), pod))
	}
	if decisions[0].Message != decisions[1].Message {
		t.Errorf("got %q, but %q from plain evaluation", decisions[0].Message, decisions[1].Message)
	}
	return decisions[0]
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

func keptNames(outcome evaluator.HandoverOutcome) string {
	var names []string
	for _, kept := range outcome.Kept {
		names = append(names, kept.Policy)
	}
	return strings.Join(names, ", ")
}

var keepAll = evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return true }}

func TestHandover(t *testing.T) {
	const (
		audited   = "# METADATA\n# custom:\n#   mode: audit\n"
		withPools = "# METADATA\n# custom:\n#   params: {pools: [none]}\n"
		toAudit   = "settings: {x: {mode: audit}}"
		scoreOnly = "package scheduler.x\n\nscore := 1\n"
	)
	red := closing("x", `["red"]`)
	blue := closing("x", `["blue"]`)
	for name, test := range map[string]struct {
		before, after sourceFiles
		kept          string
		closed        string // while they are kept
	}{
		"a filter vanishes":    {sourceFiles{"a/x.rego": red}, nil, "x", "red"},
		"a filter moves":       {sourceFiles{"a/x.rego": red}, sourceFiles{"b/y.rego": blue}, "", "blue"},
		"a filter is edited":   {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": blue}, "", "blue"},
		"only a score is left": {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": scoreOnly}, "x", "red"},
		"a score vanishes":     {sourceFiles{"a/x.rego": scoreOnly}, nil, "", ""},
		"an audit vanishes":    {sourceFiles{"a/x.rego": audited + red}, nil, "", ""},
		"a filter is audited":  {sourceFiles{"a/x.rego": red}, sourceFiles{"a/x.rego": audited + red}, "", ""},
		"a filter is disabled": {
			sourceFiles{"a/x.rego": red},
			sourceFiles{"a/x.rego": red, "b/settings.yaml": "settings: {x: {mode: disabled}}"}, "", "",
		},
		"one filter goes and another is edited": {
			sourceFiles{"a/x.rego": red, "a/y.rego": closing("y", `["none"]`)},
			sourceFiles{"a/x.rego": blue}, "y", "blue",
		},
		"a replacement vanishes": {sourceFiles{"a/x.rego": blue, "b/x.rego": red}, sourceFiles{"a/x.rego": blue}, "x", "red blue"},
		"one file of a package vanishes": {
			sourceFiles{"a/x.rego": blue, "a/x2.rego": red}, sourceFiles{"a/x.rego": blue}, "x", "red blue",
		},
		"a library vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.mine.pools"), "a/lib.rego": "package mine\n\npools := [\"red\"]\n"},
			sourceFiles{"a/x.rego": closing("x", "data.mine.pools")}, "x", "red",
		},
		"the setting that enforces vanishes": {
			sourceFiles{"a/x.rego": audited + red, "a/settings.yaml": "settings: {x: {mode: enforce, weight: 2}}"},
			sourceFiles{"a/x.rego": audited + red, "a/settings.yaml": ""}, "x", "red",
		},
		"a param vanishes": {
			sourceFiles{"a/x.rego": withPools + closing("x", "input.params.pools"), "b/settings.yaml": "settings: {x: {params: {pools: [red]}}}"},
			sourceFiles{"a/x.rego": withPools + closing("x", "input.params.pools")}, "x", "red",
		},
		"the setting that disables vanishes": {
			sourceFiles{"a/x.rego": red, "b/settings.yaml": "settings: {x: {mode: disabled}}"}, sourceFiles{"a/x.rego": red}, "", "red",
		},
		"a filter vanishes with its data": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "{pools: [red], unread: 1}"}, nil, "x", "red",
		},
		"data is edited": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "b/d.yaml": "pools: {a: red, b: blue}"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "b/d.yaml": "pools: {b: blue}"}, "", "blue",
		},
		"a nested key vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.p.one"), "a/y.rego": closing("y", "data.p.two"), "b/d.yaml": "p: {one: [red], two: []}"},
			sourceFiles{"a/x.rego": closing("x", "data.p.one"), "a/y.rego": closing("y", "data.p.two"), "b/d.yaml": "p: {two: [blue]}"},
			"x", "red blue",
		},
		"data that replaced other data vanishes": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "pools: []", "b/d.yaml": "pools: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/d.yaml": "pools: []"}, "x", "red",
		},
		"one of a key's files is empty": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/pools/1.yaml": "a: red", "a/pools/2.yaml": "b: none"},
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "a/pools/1.yaml": "", "a/pools/2.yaml": "b: blue"},
			"x", "red blue",
		},
		"a key is renamed before its reader": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "new: [red]"}, "x", "red",
		},
		"a reader is renamed before its key": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "b/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.new"), "b/d.yaml": "old: [red]"}, "x", "red",
		},
		"a filter is renamed and tightened": {
			sourceFiles{"a/x.rego": red}, sourceFiles{"a/y.rego": closing("y", `["red", "blue"]`)}, "x", "red blue",
		},
		"a filter is tightened as its file is renamed": {
			sourceFiles{"a/x.rego": red}, sourceFiles{"a/z.rego": closing("x", `["red", "blue"]`)}, "x", "red blue",
		},
		"a filter vanishes and its data changes": {
			sourceFiles{"a/x.rego": closing("x", "data.pools"), "b/d.yaml": "pools: [red]"},
			sourceFiles{"a/y.rego": closing("y", "data.pools"), "b/d.yaml": "pools: [blue]"}, "x", "red blue",
		},
		"a setting that only scores depend on vanishes": {
			sourceFiles{"a/x.rego": red, "b/settings.yaml": "settings: {x: {weight: 2}}"}, sourceFiles{"a/x.rego": blue}, "", "blue",
		},
		"the setting that outweighed an audit vanishes": {
			sourceFiles{"a/x.rego": red, "a/settings.yaml": toAudit, "b/settings.yaml": "settings: {x: {mode: enforce}}"},
			sourceFiles{"a/x.rego": red, "a/settings.yaml": toAudit}, "x", "red",
		},
		"both are renamed at once": {
			sourceFiles{"a/x.rego": closing("x", "data.old"), "a/d.yaml": "old: [red]"},
			sourceFiles{"a/x.rego": closing("x", "data.new"), "a/d.yaml": "new: [blue]"}, "", "blue",
		},
		"new settings do not fit the filter that is kept": {
			sourceFiles{"a/x.rego": red},
			sourceFiles{"b/settings.yaml": "settings: {x: {params: {added: 1}}}"}, "x", "red",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var h evaluator.Handover
			before := test.before.link(t)
			after := test.after.link(t)
			h.Next(before, keepAll)
			during := h.Next(after, keepAll)
			if names, closed := keptNames(during), closedPools(t, during.Set); names != test.kept || closed != test.closed {
				t.Errorf("got %q kept and %q closed, want %q and %q", names, closed, test.kept, test.closed)
			}
			if h.Next(after, keepAll).Set != during.Set {
				t.Error("the set changed although nothing else did")
			}
			back := h.Next(before, keepAll)
			var reverse evaluator.Handover // undoing an edit may be a lapse of its own
			reverse.Next(after, keepAll)
			if back.Set.Revision() != reverse.Next(before, keepAll).Set.Revision() {
				t.Errorf("after the edit was undone, %q is kept", keptNames(back))
			}
			h.Next(after, keepAll)
			ended := h.Next(after, evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return false }})
			if ended.Set.Revision() != after.Revision() || len(h.Next(after, keepAll).Kept) > 0 {
				t.Errorf("%q is kept after it was let go", keptNames(ended))
			}
		})
	}
}

func TestKeptFilterCanBeDisabled(t *testing.T) {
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

func TestWithheldDataGivesUpNoRunningPod(t *testing.T) {
	withheld := evaluator.HandoverTerms{Withheld: []evaluator.WithheldData{{Source: "broken", Keys: []string{"exempt"}}}}
	for _, rule := range []string{"allow_eviction", "allow_move", `move contains "old"`, `vacate contains "old"`} {
		set := sourceFiles{"a/x.rego": "package scheduler.x\n\n" + rule + " if not data.exempt[input.node.metadata.name]\n"}.link(t)
		if blocked := new(evaluator.Handover).Next(set, withheld).Blocked; len(blocked) != 1 || blocked[0].Policy != "x" {
			t.Errorf("%s: got %+v", rule, blocked)
		}
	}

	set := sourceFiles{
		"a/x.rego":     "package scheduler.x\n\nallow_eviction if not data.exempt[input.victim.name]\n",
		"a/quiet.rego": "# METADATA\n# custom: {preempt: true}\npackage scheduler.quiet\n\ndeny contains \"busy\" if count(input.neighbors) > 0\n",
	}.link(t)
	evicts := func(set *evaluator.PolicySet) bool {
		return decide(t, set, ct.Pod("new", "", ""), ct.Node("n", ""), ct.On("n", ct.Pod("old", "", ""))).Preemption != nil
	}
	if usually, blocked := evicts(set), evicts(new(evaluator.Handover).Next(set, withheld).Set); !usually || blocked {
		t.Errorf("it evicts with no broken source: %v, and with one: %v", usually, blocked)
	}
}

func TestAFeedOfOwnersIsKeptForTheFiltersThatReadOwners(t *testing.T) {
	const flows = "flows:\n  objects: {apiVersion: example.com/v1, kind: Flow}\n"
	for rule, want := range map[string]string{
		`deny contains "no" if input.owners[_].labels.pci`:                 "x",
		`deny contains "no" if input.neighbors[_].owners[_].labels.pci`:    "x",
		`deny_eviction contains "no" if input.victim.owners[_].labels.pci`: "x",
		`deny contains "no" if input.neighbors[_].labels.pci`:              "",
	} {
		text := "package scheduler.x\n\n" + rule + "\n"
		before := sourceFiles{"a/x.rego": text, "b/f.feed.yaml": flows}.link(t)
		var h evaluator.Handover
		h.Next(before, keepAll)
		during := h.Next(sourceFiles{"a/x.rego": text}.link(t), keepAll)
		if keptNames(during) != want || len(during.Set.Feeds()) != len(want) {
			t.Errorf("%s: %q is kept, with the feeds %v", rule, keptNames(during), during.Set.Feeds())
		}
		if moved := h.Next(sourceFiles{"a/x.rego": text, "c/f.feed.yaml": flows}.link(t), keepAll); keptNames(moved) != "" {
			t.Errorf("%s: %q is kept once the feed is back", rule, keptNames(moved))
		}
	}
}

func TestAShippedFilterKeepsItsFeedOfOwnersLikeAnyOther(t *testing.T) {
	link := func(sources ...evaluator.Source) *evaluator.PolicySet {
		set, err := evaluator.Compile(t.Context(), nil, sources...)
		if err != nil {
			t.Fatal(err)
		}
		return set
	}
	flows := evaluator.Source{Name: "b", Files: []evaluator.File{
		{Name: "f.feed.yaml", Data: []byte("flows: {objects: {apiVersion: example.com/v1, kind: Flow}}")},
	}}
	kept := func(policies evaluator.Source) string {
		var h evaluator.Handover
		h.Next(link(policies, flows), keepAll)
		return keptNames(h.Next(link(policies), keepAll))
	}
	copied := evaluator.Builtin()
	copied.Name = "a"
	if shipped, own := kept(evaluator.Builtin()), kept(copied); shipped != own || !strings.Contains(own, "taints") {
		t.Errorf("%q are kept of the shipped policies, and %q of a copy", shipped, own)
	}
}

func TestRequirements(t *testing.T) {
	set := sourceFiles{
		"a/guard.rego":    closing("guard", `["red"]`),
		"a/watched.rego":  closing("watched", "[]"),
		"a/open.rego":     closing("open", "[]"),
		"a/gpu.rego":      closing("gpu", "[]"),
		"a/none.rego":     "# METADATA\n# custom: {percent: 0}\n" + closing("none", "[]"),
		"a/d.yaml":        "{limits: {cpu: 1}, blank: null}",
		"a/settings.yaml": "settings: {watched: {mode: audit}, open: {filter: false}, gpu: {profiles: [second]}, --require: {mode: disabled}}",
	}.link(t, evaluator.Profile{Name: "first"}, evaluator.Profile{Name: "second"})
	for required, want := range map[string]string{
		"guard,gpu,data.limits,data.limits.cpu": "",
		"guardd":                                "no source defines policy guardd; did you mean guard?",
		"watched":                               "policy watched is not enforced: its mode is audit",
		"none":                                  "policy none is not enforced: its percent is 0",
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

func TestKeptFilterEvictsNobody(t *testing.T) {
	const (
		quiet = "# METADATA\n# custom:\n#   preempt: true\npackage scheduler.quiet\n\n" +
			"deny contains \"busy\" if count(input.neighbors) > 0\n"
		protect = "package scheduler.protect\n\ndeny_eviction contains \"protected\"\n"
		waits   = "settings: {quiet: {preempt: false}}"
	)
	pod := ct.Pod("loud", "", "")
	pod.Spec.Priority = new(int32(100))
	outcomeOf := func(set *evaluator.PolicySet) evaluator.Decision {
		return decide(t, set, pod, ct.Node("n", ""), ct.On("n", ct.Pod("delicate", "", "")))
	}
	evicting := sourceFiles{"a/quiet.rego": quiet}
	if outcomeOf(evicting.link(t)).Preemption == nil {
		t.Fatal("the filter evicts nobody even when it is in force")
	}
	for name, test := range map[string]struct {
		before, after sourceFiles
		kept          string
	}{
		"a filter that evicts vanishes": {evicting, nil, "quiet"},
		"a filter that waits vanishes":  {sourceFiles{"a/quiet.rego": quiet, "a/settings.yaml": waits}, nil, "quiet"},
		"preempt: false vanishes":       {sourceFiles{"a/quiet.rego": quiet, "b/settings.yaml": waits}, evicting, "quiet"},
		"a protection vanishes":         {sourceFiles{"a/quiet.rego": quiet, "b/p.rego": protect}, evicting, "protect"},
	} {
		var h evaluator.Handover
		h.Next(test.before.link(t), keepAll)
		outcome := h.Next(test.after.link(t), keepAll)
		d := outcomeOf(outcome.Set)
		if d.Node != "" || d.Preemption != nil || keptNames(outcome) != test.kept {
			t.Errorf("%s: with %q kept, got %+v", name, keptNames(outcome), d)
		}
		if named := evaluator.KeptPolicyIn(d.Message); test.kept == "quiet" && named != "quiet" {
			t.Errorf("%s: the message %q names %q", name, d.Message, named)
		}
	}
}

func TestKeptGangRuleChoosesNoVictim(t *testing.T) {
	const quiet = "# METADATA\n# custom: {preempt: true}\npackage scheduler.quiet\n\n" +
		"deny contains \"busy\" if count(input.neighbors) > 0\n\n" +
		"deny contains \"far\" if input.node.metadata.name == \"far\"\n"
	gang := func(value string) string {
		return "package scheduler.team\n\ngang := " + value + " if input.pod.metadata.labels.team\n"
	}
	urgent := ct.Pod("urgent", "", "")
	urgent.Spec.Priority = new(int32(100))
	for name, test := range map[string]struct {
		rule, labels string
		before, kept int // victims
	}{
		"it takes the others along": {gang(`{"name": "g", "min": 2, "evict": "whole"}`), "team=a", 2, 0},
		"it names a victim's gang":  {gang(`{"name": "g", "min": 2}`), "team=a", 1, 0},
		"it fails for a victim":     {gang(`{"name": "g", "min": input.pod.metadata.labels.team}`), "team=a", 0, 0},
		"it has no running member":  {gang(`{"name": "g", "min": 2, "evict": "whole"}`), "", 1, 1},
	} {
		cluster := evaluator.NewCluster(ct.Node("near", ""), ct.Node("far", ""),
			ct.On("near", ct.Pod("first", test.labels, "")), ct.On("far", ct.Pod("second", test.labels, "")))
		e := evaluator.New(cluster, evaluator.Options{})
		victims := func(set *evaluator.PolicySet) (count int, waitsFor string) {
			e.Use(set)
			d := e.Decide(t.Context(), urgent)
			if d.Preemption == nil {
				return 0, evaluator.KeptPolicyIn(d.Message)
			}
			return len(d.Preemption.Victims), ""
		}
		var h evaluator.Handover
		before := sourceFiles{"a/quiet.rego": quiet, "b/team.rego": test.rule}.link(t)
		if got, _ := victims(h.Next(before, keepAll).Set); got != test.before {
			t.Errorf("%s: %d victims while it is in force, want %d", name, got, test.before)
		}
		after := sourceFiles{"a/quiet.rego": quiet}.link(t)
		if got, waitsFor := victims(h.Next(after, keepAll).Set); got != test.kept || got == 0 && waitsFor != "team" {
			t.Errorf("%s: %d victims while it is kept, want %d; the pod waits for %q", name, got, test.kept, waitsFor)
		}
		if got, _ := victims(h.Next(after, evaluator.HandoverTerms{}).Set); got != 1 {
			t.Errorf("%s: %d victims once it has gone, want 1", name, got)
		}
	}
}

func TestKeptFilterStandsInForItsPolicyAndData(t *testing.T) {
	terms := keepAll
	terms.Required = []string{"x", "data.pools"}
	terms.Withheld = []evaluator.WithheldData{{Source: "c", Unreadable: true}}
	reader := sourceFiles{"a/x.rego": closing("x", "data.pools")}
	for _, after := range []sourceFiles{reader, nil} {
		var h evaluator.Handover
		h.Next(sourceFiles{"a/x.rego": reader["a/x.rego"], "b/d.yaml": "pools: [red]"}.link(t), terms)
		if closed := closedPools(t, h.Next(after.link(t), terms).Set); closed != "red" {
			t.Errorf("%v: got %q closed, want red", after, closed)
		}
	}
}

func TestAwaitedSourceRefusesEveryNode(t *testing.T) {
	outcome := new(evaluator.Handover).Next(sourceFiles{}.link(t), evaluator.HandoverTerms{Awaited: []string{"configmap/a"}})
	if d := decideInPool(t, outcome.Set, "red"); !d.Failed || !strings.Contains(d.Message, "configmap/a failed") {
		t.Errorf("got %+v", d)
	}
}

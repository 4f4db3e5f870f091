package evaluator

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// fullNode holds four pods of priority 0, of which d is the first to go.
func fullNode() []runtime.Object {
	objects := []runtime.Object{ct.Node("n", "")}
	for i, name := range []string{"a", "b", "c", "d"} {
		objects = append(objects, ct.On("n", ct.Pod(name, fmt.Sprint("team=red cost=", i), "cpu=1")))
	}
	return objects
}

func setWith(t *testing.T, rules, settings string) *PolicySet {
	t.Helper()
	own := source("p.rego", "package scheduler.p\n"+rules, "settings.yaml", "settings: {p: {"+settings+"}}")
	return setOf(t, builtin(t), load(t, own))
}

func TestRulesChooseVictims(t *testing.T) {
	const (
		keepD = `deny_eviction contains "kept" if input.victim.name == "d"`
		cost  = `eviction_cost := to_number(input.victim.labels.cost)`
		floor = `counts.x := {"selector": {}, "group_by": "team"}
			deny_eviction contains "floor" if input.counts.x.groups.red <= 3`
		avoidA = `deny contains "near a" if input.neighbors[_].name == "a"`
	)
	for name, c := range map[string]struct {
		rules, settings string
		priority        int32
		cpu             string
		victims, says   string
	}{
		"a spared pod":            {keepD, "", 1, "1", "c", "policy p spared default/d (kept)"},
		"too many spared":         {keepD, "", 1, "4", "", "preemption: 0/1 nodes are available: 1 kept."},
		"spared, in audit":        {keepD, "mode: audit", 1, "1", "d", "would have evicted default/c on node n, not default/d"},
		"a failing deny_eviction": {`deny_eviction contains "x" if to_number(input.victim.name)`, "", 1, "1", "", "policy p failed"},
		"failing counts":          {"counts.x := to_number(input.pod.metadata.name)\n" + keepD, "", 1, "1", "", "policy p failed"},
		"the cheapest":            {cost, "", 1, "2", "a b", "eviction_cost of policy p was 1"},
		"a failing cost":          {`eviction_cost := to_number(input.victim.name)`, "", 1, "1", "d", ""},
		"down to a floor":         {floor, "", 1, "1", "d", "floor"},
		"not through a floor":     {floor, "", 1, "2", "", "1 floor"},
		"an equal":                {`allow_eviction if input.victim.name == "b"`, "", 0, "1", "b", "allow_eviction of policy p"},
		"an equal, in audit":      {"allow_eviction := true", "mode: audit", 0, "1", "", "would have evicted default/d"},
		"never a higher priority": {"allow_eviction := true", "", -1, "1", "", "No preemption victims"},
		"deny_eviction wins":      {`allow_eviction if input.victim.name == "d"` + "\n" + keepD, "", 0, "1", "", "1 kept"},
		"a filter that may evict": {avoidA, "preempt: true", 1, "1", "a", ""},
		"a filter by default":     {avoidA, "", 1, "1", "", "1 near a"},
	} {
		for _, plain := range []bool{false, true} {
			opts := patient
			opts.Plain = plain
			e := evaluatorOf(setWith(t, c.rules, c.settings), opts, fullNode()...)
			d := e.Decide(t.Context(), ct.WithPriority(c.priority, ct.Pod("pod", "", "cpu="+c.cpu)))
			victims := ""
			says := fmt.Sprint(d.Message, d.Audits)
			if d.Preemption != nil {
				victims = names(d.Preemption.Victims)
				says += strings.Join(d.Preemption.Causes, "\n")
			}
			if victims != c.victims || !strings.Contains(says, c.says) {
				t.Errorf("%s (plain: %v): evicts %q, want %q; says %q, want %q", name, plain, victims, c.victims, says, c.says)
			}
		}
	}
}

func TestAFilterThatEvictionCanLiftIsPointedOut(t *testing.T) {
	const avoid = `deny contains "crowded" if count(input.neighbors) > 3`
	for settings, want := range map[string]bool{"": true, "preempt: false": false, "preempt: true": false} {
		for _, p := range setWith(t, avoid, settings).Policies("") {
			if p.Name == "p" && (p.Rules[0].Liftable != nil) != want {
				t.Errorf("with settings %q the note is %v", settings, p.Rules[0].Liftable)
			}
		}
	}
}

func TestARankReadsNoNode(t *testing.T) {
	const rules = "package scheduler.p\ncounts.x := {\"selector\": {}}\nqueue_rank := input.counts.x.here"
	_, err := overBuiltin(t, []string{"p.rego", rules})
	if err == nil || !strings.Contains(err.Error(), "input.counts.x.here depends on a node") {
		t.Errorf("got %v", err)
	}
}

func TestGroupsFollowTheCluster(t *testing.T) {
	const rules = `counts.x := {"selector": {}, "sum": "cpu", "group_by": "team", "topology_key": "zone"}
		score := count(input.counts.x.groups)`
	state := NewCluster(ct.Node("a", "zone=1"), ct.Node("b", "zone=1"), ct.Node("c", "zone=2"), ct.Node("keyless", ""))
	e := New(state, patient)
	e.Use(setWith(t, rules, ""))
	random := rand.New(rand.NewPCG(1, 2))
	pods := map[string]*corev1.Pod{}
	for range 60 {
		name := fmt.Sprint("pod-", random.IntN(10))
		node := []string{"a", "b", "c", "keyless"}[random.IntN(4)]
		pods[name] = ct.On(node, ct.Pod(name, []string{"team=red", "team=blue", ""}[random.IntN(3)], "cpu=100m"))
		state.Set(pods[name])
		want := map[string]int64{}
		for _, pod := range pods {
			if team := pod.Labels["team"]; team != "" && pod.Spec.NodeName != "keyless" {
				want[team] += 100
			}
		}
		text, err := e.Input(t.Context(), ct.Pod("pod", "", ""), "a", "p")
		if err != nil {
			t.Fatal(err)
		}
		var input struct {
			Counts map[string]struct {
				Groups      map[string]int64 `json:"groups"`
				Allocatable int64            `json:"here_allocatable"`
			} `json:"counts"`
		}
		if err := yaml.Unmarshal(text, &input); err != nil {
			t.Fatal(err)
		}
		if got := input.Counts["x"]; !maps.Equal(got.Groups, want) || got.Allocatable != 8000 {
			t.Fatalf("got %+v, want the groups %v and 8000 allocatable", got, want)
		}
	}
}

func TestBarSparesOneSchedulersPodsUntilItIsLifted(t *testing.T) {
	victim := ct.On("a", ct.Pod("victim", "", "cpu=4"))
	victim.Spec.SchedulerName = "theirs"
	state := NewCluster(ct.Node("a", ""), victim)
	e := New(state, patient)
	e.Use(setOf(t, builtin(t)))
	pod := ct.WithPriority(10, ct.Pod("urgent", "", "cpu=1"))

	state.Bars.Set("urgent", []string{"theirs"})
	barred := e.Decide(t.Context(), pod)
	if barred.Preemption != nil || !strings.Contains(barred.Message, "would take the room back") || e.Recheck(t.Context(), barred.Wait) {
		t.Fatalf("the barred pod got %+v", barred)
	}
	state.Bars.Set("urgent", []string{"others"})
	if !e.Recheck(t.Context(), barred.Wait) || e.Decide(t.Context(), pod).Preemption == nil {
		t.Error("the pod still spares the victim")
	}
}

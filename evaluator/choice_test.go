package evaluator

import (
	"fmt"
	"slices"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// Decide skips, caches and batches scores. Explain runs each of them, so it is the oracle.
func TestChoiceHasTheScoresThatExplainGives(t *testing.T) {
	alike := load(t, source("alike.cel.yaml", `{same: {score: "40", weight: 3}, same_scaled: {score: "7", normalize: max}}`))
	set := setOf(t, builtin(t), alike)
	opts := patient
	opts.RecordChoice = true
	compared := 0
	for seed, nodes := range []int{4, 12, 90, 6} {
		opts.Plain = seed == 3
		random := ct.NewRandom(uint64(seed), nodes)
		state := NewCluster()
		for range 3 * nodes {
			state.Set(random.Node())
		}
		e := New(state, opts)
		e.Use(set)
		for range 25 {
			pod := random.Pod()
			pod.Spec.NodeName = ""
			d := e.Decide(t.Context(), pod)
			if d.Node == "" {
				continue
			}
			feasible := slices.DeleteFunc(e.Explain(t.Context(), pod).Nodes, func(n NodeVerdict) bool { return !n.Feasible })
			if d.Choice.Feasible != len(feasible) || (d.Choice.Unscored == OnlyNode) != (len(feasible) == 1) {
				t.Fatalf("%d nodes are feasible; got %+v", len(feasible), d.Choice)
			}
			if len(feasible) > 1 {
				compared++
				checkChoice(t, d, feasible)
			}
			state.Assume(pod, d.Node)
		}
	}
	if compared < 20 {
		t.Errorf("only %d pods had a choice", compared)
	}
}

// Among many nodes, the last score runs only on those that can still come first or second.
func TestScoringOnlyTheContendersChangesNoChoice(t *testing.T) {
	const nodes = 400
	for name, c := range map[string]struct {
		own     string
		narrows bool
	}{
		"the shipped scores":        {`{score: "0"}`, true},
		"fractions":                 {`{score: "99.9 - double(requested.cpu % 97) / 10.0"}`, true},
		"errors and too much":       {`{score: "101 - 30 / (requested.cpu % 7)"}`, true},
		"a great weight":            {`{score: "(requested.cpu + requests.cpu) % 101", weight: 50}`, false},
		"a score that stays low":    {`{score: "(requested.cpu + requests.cpu) % 5"}`, false},
		"the same for the best few": {`{score: "requested.cpu * 10 < allocatable.cpu ? 100 : 0"}`, true},
	} {
		opts, fewest := patient, nodes
		opts.RecordChoice = true
		opts.Observe = func(s PolicyStats) {
			if s.Policy == "balanced_allocation" || s.Policy == "own" && name != "the shipped scores" {
				fewest = min(fewest, s.Verdicts)
			}
		}
		state := NewCluster()
		for i := range nodes {
			state.Set(workload.Node(i))
			state.Set(workload.Resident(i, 0, 1))
		}
		e := New(state, opts)
		e.Use(setOf(t, builtin(t), load(t, source("own.cel.yaml", "own: "+c.own))))
		for i := range 12 {
			pod := workload.Pod([]string{"basic", "mixed", "unique"}[i/4], 97*i, nodes)
			d := e.Decide(t.Context(), pod)
			checkChoice(t, d, slices.DeleteFunc(e.Explain(t.Context(), pod).Nodes, func(n NodeVerdict) bool { return !n.Feasible }))
			state.Assume(pod, d.Node)
		}
		if c.narrows && fewest > nodes/3 {
			t.Errorf("%s: each score ran on at least %d of %d nodes", name, fewest, nodes)
		}
	}
}

// Policies with the same rule share its cached results, so running one on the contenders must not change the other's.
func TestChoiceBetweenPoliciesWithTheSameScore(t *testing.T) {
	const nodes, policies = 400, `
first: &policy {score: "requested.cpu % 101"}
second: *policy
`
	opts := patient
	opts.RecordChoice = true
	state := NewCluster()
	for i := range nodes {
		state.Set(ct.Node(fmt.Sprint("n", i), ""))
		state.Set(ct.On(fmt.Sprint("n", i), ct.Pod(fmt.Sprint("resident", i), "", fmt.Sprintf("cpu=%dm", 7*i))))
	}
	e := New(state, opts)
	e.Use(setOf(t, load(t, source("own.cel.yaml", policies))))
	for i := range 12 {
		pod := ct.Pod(fmt.Sprint("p", i), "", "cpu=10m")
		d := e.Decide(t.Context(), pod)
		checkChoice(t, d, e.Explain(t.Context(), pod).Nodes)
		state.Assume(pod, d.Node)
	}
}

func TestAScoreThatFailsOnlyOnALosingNodeCanBeSeen(t *testing.T) {
	const policies = `
leading: {score: "node.metadata.name == 'n7' ? 0 : 100", weight: 5}
failing: {score: "requested.cpu > 0 ? 500 : 50"}
`
	for name, opts := range map[string]Options{"plain": {Plain: true}, "score all": {ScoreAll: true}} {
		opts.Timeout = patient.Timeout
		state := NewCluster()
		for i := range 300 {
			state.Set(ct.Node(fmt.Sprint("n", i), ""))
		}
		state.Set(ct.On("n7", ct.Pod("resident", "", "cpu=1")))
		e := New(state, opts)
		e.Use(setOf(t, load(t, source("own.cel.yaml", policies))))
		d := e.Decide(t.Context(), ct.Pod("p", "", ""))
		if len(d.Errors) != 1 || d.Errors[0].Policy != "failing" || d.Errors[0].Node != "n7" {
			t.Errorf("%s: the errors are %+v, want that of failing on n7", name, d.Errors)
		}
	}
}

func checkChoice(t *testing.T, d Decision, feasible []NodeVerdict) {
	t.Helper()
	recorded := map[string]ChoiceScore{}
	for _, score := range d.Choice.Scores {
		recorded[score.Policy] = score
	}
	for _, node := range feasible {
		wrong := node.Name != d.Node && node.Total > d.Choice.RunnerUpTotal ||
			node.Name == d.Node && node.Total != d.Choice.Total ||
			node.Name == d.Choice.RunnerUp && node.Total != d.Choice.RunnerUpTotal
		for _, score := range node.Scores {
			wrong = wrong || node.Name == d.Node && score.Weighted != recorded[score.Policy].Winner ||
				node.Name == d.Choice.RunnerUp && score.Weighted != recorded[score.Policy].RunnerUp
		}
		if wrong || d.Choice.RunnerUp == d.Node {
			t.Fatalf("chose %s with %+v, but Explain gives %+v", d.Node, d.Choice, node)
		}
	}
}

func TestPlacedPodsLoseTheirDecision(t *testing.T) {
	pod := ct.On("a", ct.Pod("placed", "", ""))
	pod.Annotations = map[string]string{DecisionAnnotation: "{}", "team": "shop"}
	for _, keepWhole := range []bool{false, true} {
		slim := *pod
		Slim(&slim, keepWhole)
		if len(slim.Annotations) != 1 || slim.Annotations["team"] != "shop" || len(pod.Annotations) != 2 {
			t.Errorf("slimmed: %v; the original: %v", slim.Annotations, pod.Annotations)
		}
	}
	const rule = "package scheduler.seen\n\ndeny contains key if some key, _ in input.neighbors[_].annotations\n"
	e := evaluatorOf(setOf(t, load(t, source("seen.rego", rule))), patient, ct.Node("a", ""), pod)
	if denials := e.Explain(t.Context(), ct.Pod("p", "", "")).Nodes[0].Denials; len(denials) != 1 || denials[0].Message != "team" {
		t.Errorf("a rule sees these annotations of a neighbor: %v", denials)
	}
}

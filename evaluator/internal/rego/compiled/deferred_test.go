package compiled

import (
	"slices"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// nodesWithNeighbors has neighbors with priorities from 1 up. The pod's app, in the rules below, is p6.
func nodesWithNeighbors() []facts.Input {
	inputs := threeNodes()
	for i, names := range [][]string{{"x", "p6", "x"}, {"y"}, nil} {
		for k, name := range names {
			inputs[i].Neighbors = append(inputs[i].Neighbors, facts.Neighbor{Name: name, Priority: int64(k + 1)})
		}
	}
	return inputs
}

const neighborRules = `
mine := sprintf("p%d", [input.requests.cpu])
names := {n.name | some n in input.neighbors}
low := {n.name | some n in input.neighbors; n.priority < input.requests.cpu}
priorities := [n.priority | some n in input.neighbors]
`

// countCalls counts the calls of a built-in on plain values, in rules that are compiled from now on.
func countCalls(t *testing.T, name string) *int {
	calls, original := new(int), natives[name]
	counting := original
	counting.one = func(args []value.Value) (value.Value, bool) {
		*calls++
		return original.one(args)
	}
	natives[name] = counting
	t.Cleanup(func() { natives[name] = original })
	return calls
}

func TestADeferredCallIsAnsweredFromItsParts(t *testing.T) {
	const each = "result := count([1 | some n in input.neighbors; "
	for name, c := range map[string]struct {
		builtin, rules, want string
		calls                int // on the pod's values alone
	}{
		"a key in a set":           {"concat", each + `concat("/", [mine, n.name]) in {"p6/x", "p7/y", 1}])`, "2 0 0", 1},
		"a key of a set":           {"concat", each + `{"y/p6", "y/p"}[concat("/", [n.name, mine])]])`, "0 1 0", 1},
		"a key of an object":       {"concat", each + `{"p6x": 1, "p6y": 2}[concat("", [mine, n.name])] > 1])`, "0 1 0", 1},
		"ends that overlap":        {"concat", each + `concat("", [mine, n.name, mine]) == "p6"])`, "0 0 0", 1},
		"a format":                 {"sprintf", each + `sprintf("%s:%v", [mine, n.name]) != "p6:x"])`, "1 1 0", 2},
		"a template":               {"internal.template_string", each + `$"{mine}:{n.priority}" == "p6:3"])`, "1 0 0", 1},
		"a union":                  {"or", `result := count(names | {mine})`, "2 2 1", 0},
		"a union of a loop":        {"or", `result := count({mine, "y"} | low)`, "3 2 2", 0},
		"a member of a union":      {"or", `result if "y" in (names | {mine})`, "<nil> true <nil>", 0},
		"an intersection":          {"and", `result := count({mine, "x", "z"} & names)`, "2 0 0", 0},
		"the node's less":          {"minus", `result := count(names - {mine})`, "1 1 0", 0},
		"the pod's less":           {"minus", `result := {mine, "y"} - names`, "[y] [p6] [p6 y]", 0},
		"a key with a default":     {"concat", each + `object.get({"p6x": 1}, concat("", [mine, n.name]), 2) > 1])`, "1 1 0", 1},
		"an empty intersection":    {"and", `result if names & {mine} == set()`, "<nil> true true", 0},
		"a loop over a difference": {"minus", `result contains name if some name in (names - {mine})`, "[x] [y] []", 0},
		"the pod's value in a set": {"internal.member_2", `result if mine in names`, "true <nil> <nil>", 0},
		"a sorted list":            {"sort", `result := sort(array.concat([input.requests.cpu - 4], priorities))[1]`, "2 2 <nil>", 0},
		"a list with one more":     {"array.concat", `result := sum(array.concat(priorities, [input.requests.cpu]))`, "12 7 6", 0},
	} {
		t.Run(name, func(t *testing.T) {
			calls := countCalls(t, c.builtin)
			got := onColumns(t.Context(), bind(t, c.rules+neighborRules), batchtest.NewNodes(nodesWithNeighbors()), &policy.Kept{})
			if got != c.want || *calls != c.calls {
				t.Errorf("got %s from %d calls, want %s from %d", got, *calls, c.want, c.calls)
			}
		})
	}
}

func TestADeferredCallIsMadeOnceForAllTurnsOfALoop(t *testing.T) {
	calls := countCalls(t, "or")
	b := bind(t, `result := count([1 | all := names | {mine}; some want in [{"q"}, {"r"}, {"p6"}, {"p6", "x"}]; all == want])`+neighborRules)
	if got := onColumns(t.Context(), b, batchtest.NewNodes(nodesWithNeighbors()), &policy.Kept{}); got != "1 0 1" || *calls != 3 {
		t.Errorf("got %s from %d calls", got, *calls)
	}
}

func TestADeferredCallIsKeptOnceManyPodsHaveMadeIt(t *testing.T) {
	b := bind(t, "result := count(names | {mine})"+neighborRules)
	nodes, kept := batchtest.NewNodes(nodesWithNeighbors()), &policy.Kept{}
	var terms []int
	for range asksOfADeferred + 1 {
		if got := onColumns(t.Context(), b, nodes, kept); got != "2 2 1" {
			t.Fatalf("got %s", got)
		}
		terms = append(terms, policy.KeptState[termCache](kept).terms.Len())
	}
	if first := slices.IndexFunc(terms, func(n int) bool { return n > terms[0] }); first != asksOfADeferred {
		t.Errorf("after each pod, %v terms are kept", terms)
	}
}

func TestASetOfTheNodeGetsNoTermForAKeyFromThePod(t *testing.T) {
	nodes, kept := batchtest.NewNodes(nodesWithNeighbors()), &policy.Kept{}
	b := bind(t, `result contains names[key] if some key in [mine, "y", sprintf("%s%s", [mine, mine])]`+neighborRules)
	if got := onColumns(t.Context(), b, nodes, kept); got != "[p6] [y] []" {
		t.Errorf("got %s", got)
	}
	if terms := policy.KeptState[termCache](kept).terms.Len(); terms > 2 { // the sets, and the test that they are small
		t.Errorf("%d terms are kept", terms)
	}
}

func TestAPatternIsTriedOnlyOnTextsThatHoldItsStart(t *testing.T) {
	var tried []string
	nodes, cache := batchtest.NewNodes(threeNodes()), &termCache{}
	cache.fit(nodes.Slots())
	run := &batchRun{Batch: &policy.Batch{Nodes: nodes}, id: 1, cache: cache, root: &space{size: nodes.Slots()}}
	m := bind(t, "result := 1").start(t.Context(), &policy.Call{}, run)
	path := []value.Value{m.terms.fieldTerm(facts.Schema.Field("node")), value.OfString("metadata"), value.OfString("name")}
	names, rows := m.apply(pathLookup, path, []int32{0, 1, 2})
	match := &builtin{native: native{one: func(args []value.Value) (value.Value, bool) {
		tried = append(tried, args[1].Text())
		return value.True, true
	}}}
	held, ok := screening(globStart)(&m.calculator, match, []value.Value{value.OfString("b*"), names}, rows)
	if !ok || !slices.Equal(held, []int32{1}) || !slices.Equal(tried, []string{"", "b"}) {
		t.Errorf("got %v, %v after trying %q", held, ok, tried)
	}
}

func TestAPatternFromThePodMatchesOrIsLeftToOPA(t *testing.T) {
	for pattern, want := range map[string]string{`"^%s$"`: "1 0 0", `"%s|y"`: "1 1 0", `"(?i)X|%s7"`: "2 0 0", `"(%s"`: "OPA OPA 0"} {
		b := bind(t, "result := count([1 | some n in input.neighbors; regex.match(sprintf("+pattern+", [mine]), n.name)])"+neighborRules)
		if got := onColumns(t.Context(), b, batchtest.NewNodes(nodesWithNeighbors()), &policy.Kept{}); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

package compiled

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

var testLimits = Limits{Result: 1 << 12, Literal: 1 << 14, Collected: 1 << 16}

// compile compiles the rule called result.
func compile(rules string) (*Program, *Obstacle) {
	compiler := ast.MustCompileModules(map[string]string{"p.rego": "package p\n" + rules})
	return Compile(compiler, ast.MustParseRef("data.p.result"), Options{Limits: testLimits})
}

func bind(t *testing.T, rules string) *Bound {
	t.Helper()
	program, obstacle := compile(rules)
	if obstacle != nil {
		t.Fatalf("%s is not compiled: %s", rules, obstacle.What)
	}
	data := map[string]any{"slots": []any{"x", "y"}, "prices": map[string]any{"a": int64(3)}}
	return program.Bind(value.OfFree(map[string]any{"most": int64(2)}), func(key string) value.Value {
		return value.OfFree(data[key])
	})
}

// node returns the input of a pod that requests 6 CPUs, on a node with a label size.
func node(name, size string, cpu int64) facts.Input {
	return facts.Input{
		Node:        &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"size": size}}},
		Allocatable: facts.Amounts{"cpu": cpu}, Requests: facts.Amounts{"cpu": 6},
	}
}

func threeNodes() []facts.Input {
	return []facts.Input{node("a", "1", 4), node("b", "many", 12), node("c", "5", 0)}
}

// onEachNode spells the result on each node, or says that OPA must judge it.
func onEachNode(ctx context.Context, b *Bound, inputs []facts.Input) string {
	var results []string
	for i := range inputs {
		text := "OPA"
		if result, ok := b.Eval(ctx, &policy.Call{Input: &inputs[i]}); ok {
			free, _ := result.Free()
			text = fmt.Sprint(free)
		}
		results = append(results, text)
	}
	return strings.Join(results, " ")
}

// onColumns is onEachNode for one run on all nodes.
func onColumns(ctx context.Context, b *Bound, nodes policy.Nodes, kept *policy.Kept) string {
	results := make([]string, nodes.Slots())
	set := func(slots []int32, result func(slot int32) any) bool {
		for _, slot := range slots {
			results[slot] = fmt.Sprint(result(slot))
		}
		return true
	}
	batch := &policy.Batch{
		Nodes: nodes, Kept: kept, Pairs: func() []policy.PairColumn { return nil },
		Same:      func(slots []int32, v any) bool { return set(slots, func(int32) any { return v }) },
		Each:      func(slots []int32, v []int64) bool { return set(slots, func(i int32) any { return v[i] }) },
		EachFloat: func(slots []int32, v []float64) bool { return set(slots, func(i int32) any { return v[i] }) },
	}
	for slot := range int32(nodes.Slots()) {
		batch.Slots = append(batch.Slots, slot)
	}
	set(b.EvalColumns(ctx, &policy.Call{Input: new(node("", "", 0))}, batch), func(int32) any { return "OPA" })
	return strings.Join(results, " ")
}

func TestEachNodeGetsItsResultOrIsLeftToOPA(t *testing.T) {
	const size = "\nsize := to_number(input.node.metadata.labels.size)"
	for name, c := range map[string]struct{ rules, want string }{
		"arithmetic":             {"result := input.allocatable.cpu - input.requests.cpu * input.params.most", "-8 0 -12"},
		"a division by zero":     {"result := input.requests.cpu / input.allocatable.cpu", "1.5 0.5 OPA"},
		"an undefined result":    {"result := data.prices[input.node.metadata.name]", "3 <nil> <nil>"},
		"a default":              {"default result := 0\nresult := data.prices[input.node.metadata.name]", "3 0 0"},
		"else":                   {`result := "big" if input.allocatable.cpu > 4 else := "small"`, "small big small"},
		"two values":             {"result := 1\nresult := 2 if input.allocatable.cpu > 4", "1 OPA 1"},
		"reasons":                {`result contains "full" if input.allocatable.cpu < 6`, "[full] [] [full]"},
		"a built-in's error":     {"result := size" + size, "1 OPA 5"},
		"an error under not":     {"result if not size == 1" + size, "<nil> OPA true"},
		"an error, then nothing": {"result if size == data.prices.absent" + size, "<nil> OPA <nil>"},
		"loops from the left": {
			"liked := [\"y\", \"x\"]\nresult := [i | liked[i] == data.slots[_]]", "[0 1] [0 1] [0 1]",
		},
		"a key that may be an index": {
			"taken contains i if data.slots[i]\nresult if taken[input.node.metadata.labels.size]", "OPA <nil> OPA",
		},
		"a repeated key":    {`result := count({input.node.metadata.name: 1, "a": 1})`, "OPA 2 2"},
		"too large a value": {"result := numbers.range(1, 50 * input.allocatable.cpu + 1)[0]", "1 OPA 1"},
	} {
		b := bind(t, c.rules)
		if got := onEachNode(t.Context(), b, threeNodes()); got != c.want {
			t.Errorf("%s, on each node: got %s, want %s", name, got, c.want)
		}
		if got := onColumns(t.Context(), b, batchtest.NewNodes(threeNodes()), &policy.Kept{}); got != c.want {
			t.Errorf("%s, on columns: got %s, want %s", name, got, c.want)
		}
	}
}

func TestObstaclesAreNamedWithTheirLine(t *testing.T) {
	const pair = "{input.node.metadata.name, input.pod.metadata.name}"
	for _, c := range [][2]string{
		{"other := input.now\nresult if other with input.now as 1", "3: the keyword with"},
		{"result if walk(input.node, [_, 1])", "2: the built-in walk"},
		{"result := [x | some x in " + pair + "]", "2: a list made by looping over a literal"},
		{"both := " + pair + "\nresult := [x | some x in both]", "3: a list made by looping over a literal"},
		{
			"f(x) := 1 if x else := 2\nall contains f(x) if some x in data.slots\nresult if all[2]",
			"4: a look-up in a rule whose keys come from a function",
		},
	} {
		_, obstacle := compile(c[0])
		if obstacle == nil || !strings.HasPrefix(fmt.Sprint(obstacle.Location.Row, ": ", obstacle.What), c[1]) {
			t.Errorf("%s: got %+v, want %s", c[0], obstacle, c[1])
		}
	}
}

// readNodes notes the slots whose facts are read.
type readNodes struct {
	*batchtest.Nodes
	read []int32
}

func (n *readNodes) Fill(in *facts.Input, slot int32, field *facts.Field) {
	n.read = append(n.read, slot)
	n.Nodes.Fill(in, slot, field)
}

func TestOnlyNodesThatChangedAreReadAgain(t *testing.T) {
	b := bind(t, "result := count(input.node.metadata.labels.size) + input.requests.cpu")
	nodes, kept := &readNodes{Nodes: batchtest.NewNodes(threeNodes())}, &policy.Kept{}
	check := func(want string, wantRead ...int32) {
		t.Helper()
		nodes.read = nil
		if got := onColumns(t.Context(), b, nodes, kept); got != want || !slices.Equal(slices.Compact(nodes.read), wantRead) {
			t.Errorf("got %s from the slots %v, want %s from %v", got, nodes.read, want, wantRead)
		}
	}
	check("7 10 7", 0, 1, 2)
	check("7 10 7")
	nodes.Replace(1, node("b", "16", 12))
	check("7 8 7", 1)
}

func TestALoopOverDataKeepsOneTermHoweverLongTheList(t *testing.T) {
	b := bind(t, `prefixes := [sprintf("n%d-", [i]) | some i in numbers.range(1, 60)]
		result contains prefix if {
			some prefix in prefixes
			startswith(input.node.metadata.name, prefix)
			input.requests.cpu > input.allocatable.cpu
		}`)
	inputs := slices.Repeat([]facts.Input{node("other", "1", 4)}, 20)
	inputs[0] = node("n7-a", "1", 4)
	nodes, kept := batchtest.NewNodes(inputs), &policy.Kept{}
	for _, want := range []string{"[n7-] [] []", "[n7-] [n60-] []"} {
		if got := onColumns(t.Context(), b, nodes, kept); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s first", got, want)
		}
		nodes.Replace(1, node("n60-b", "1", 4))
	}
	if terms := policy.KeptState[termCache](kept).terms.Len(); terms > 8 {
		t.Errorf("%d terms are kept", terms)
	}
}

func TestACallOnThePodIsKeptOnlyOnceItRecurs(t *testing.T) {
	b := bind(t, "result := format_int(input.allocatable.cpu, input.requests.cpu + 2)")
	nodes, kept := batchtest.NewNodes(threeNodes()), &policy.Kept{}
	var terms []int
	for range 3 {
		if got := onColumns(t.Context(), b, nodes, kept); got != "4 14 0" {
			t.Errorf("got %s", got)
		}
		terms = append(terms, policy.KeptState[termCache](kept).terms.Len())
	}
	if terms[1] != terms[0]+1 || terms[2] != terms[1] {
		t.Errorf("after each pod, %v terms are kept", terms)
	}
}

func TestRowsWithTheSameArgumentsShareACall(t *testing.T) {
	m, calls := bind(t, "result := 1").start(t.Context(), nil, nil), 0
	m.scratch.space = &space{size: 4}
	second := &builtin{native: native{one: func(args []value.Value) (value.Value, bool) {
		calls++
		return args[1], true
	}}}
	args := []value.Value{m.scratch.ofInts(column.Each([]int64{7, 7, 7, 7})), m.scratch.ofInts(column.Each([]int64{1, 1, 2, 2}))}
	result, rows := m.applyByRow(second, args, []int32{0, 1, 2, 3})
	if last, _ := m.reader(result, rows)(3); calls != 2 || last.Int() != 2 {
		t.Errorf("%d calls gave the last row %d", calls, last.Int())
	}
}

func TestManyChangesToOneNodeLeaveTheOthersCells(t *testing.T) {
	b := bind(t, "result := count(input.node.metadata.labels.size) + input.requests.cpu")
	nodes, kept := &readNodes{Nodes: batchtest.NewNodes(threeNodes())}, &policy.Kept{}
	onColumns(t.Context(), b, nodes, kept)
	for i := range 200 {
		nodes.read = nil
		nodes.Replace(0, node("a", fmt.Sprint(100+i), 4))
		if got := onColumns(t.Context(), b, nodes, kept); got != "9 10 7" || slices.Max(nodes.read) != 0 {
			t.Fatalf("after %d changes, got %s from the slots %v", i, got, nodes.read)
		}
	}
}

func TestAnEndedContextLeavesAllToOPAAndSpoilsNoColumn(t *testing.T) {
	b := bind(t, "result := count(input.node.metadata.labels.size)")
	nodes, kept := batchtest.NewNodes(threeNodes()), &policy.Kept{}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if got := onEachNode(ended, b, threeNodes()) + " " + onColumns(ended, b, nodes, kept); strings.Count(got, "OPA") != 6 {
		t.Errorf("got %s", got)
	}
	if got := onColumns(t.Context(), b, nodes, kept); got != "1 4 1" {
		t.Errorf("afterwards, got %s", got)
	}
}

func TestAMadeUpInputNeedNotFitTheSchema(t *testing.T) {
	b := bind(t, "result := [input.node, input.other, count(input)]")
	result, ok := b.EvalOn(t.Context(), value.OfFree(map[string]any{"node": "a", "other": true}))
	if got, _ := result.Free(); !ok || fmt.Sprint(got) != "[a true 2]" {
		t.Errorf("got %v, %v", got, ok)
	}
}

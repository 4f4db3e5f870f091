package cel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
)

// nodesWithAmounts has ordinary amounts, or with wild also zeros, huge ones and missing keys.
func nodesWithAmounts(r *rand.Rand, wild bool) []facts.Input {
	amounts := func() facts.Amounts {
		m := facts.Amounts{}
		for _, key := range []string{"cpu", "memory", "gpu"} {
			m[key] = 1 + r.Int64N(5000)
			if wild && r.IntN(2) == 0 {
				m[key] = []int64{0, 1, 2, 1 << 31, 1 << 32, 1<<53 + 1, 3037000500, math.MaxInt64 - 1, math.MaxInt64}[r.IntN(9)]
			}
			if wild && r.IntN(8) == 0 {
				delete(m, key)
			}
		}
		return m
	}
	nodes := make([]facts.Input, 24)
	for i := range nodes {
		nodes[i] = facts.Input{
			Allocatable: amounts(), Requested: amounts(), Requests: facts.Amounts{"cpu": 250},
			Params: map[string]any{"resource": "memory", "resources": []any{"cpu", "gpu"}, "ratio": 0.75},
		}
	}
	return nodes
}

// onColumnsOf returns the results that EvalColumns gives, by node, and how many passes gave one.
func onColumnsOf(t *testing.T, p *program, nodes []facts.Input) (results map[int32]any, passes int) {
	return keptOnColumnsOf(t, p.Bind(nil, nil), nodes, batchtest.NewNodes(nodes), &policy.Kept{})
}

func keptOnColumnsOf(t *testing.T, bound policy.Program, nodes []facts.Input, cluster policy.Nodes, kept *policy.Kept) (results map[int32]any, passes int) {
	results = map[int32]any{}
	batch := &policy.Batch{
		Nodes: cluster, Kept: kept,
		Same: func(some []int32, result any) bool {
			passes++
			for _, node := range some {
				results[node] = result
			}
			return true
		},
		Each: func(some []int32, numbers []int64) bool {
			passes++
			for _, node := range some {
				results[node] = numbers[node]
			}
			return true
		},
		EachFloat: func(some []int32, numbers []float64) bool {
			passes++
			for _, node := range some {
				results[node] = numbers[node]
			}
			return true
		},
	}
	for i := range nodes {
		batch.Slots = append(batch.Slots, int32(i))
	}
	rest := bound.(policy.ColumnProgram).EvalColumns(t.Context(), &policy.Call{Input: &nodes[0], Data: &policy.Data{}}, batch)
	if len(rest)+len(results) != len(nodes) || slices.ContainsFunc(rest, func(node int32) bool { _, both := results[node]; return both }) {
		t.Fatalf("of %d nodes, %v were left and %v got results", len(nodes), rest, results)
	}
	return results, passes
}

func scoreProgram(t *testing.T, expression string) *program {
	return mustCompile(t, fmt.Sprintf("p: {score: %q}", expression)).Rules[policy.Score].Program.(*program)
}

// compareWithStock returns how many nodes got a result on columns.
func compareWithStock(t *testing.T, seed uint64) int {
	r := rand.New(rand.NewPCG(seed, 3))
	depth := 1 + r.IntN(4)
	expression := []func() string{
		func() string { return celgen.Arithmetic(r, "int", depth) },
		func() string { return celgen.Arithmetic(r, "double", depth) + " * 1e6" },
		func() string { return celgen.Arithmetic(r, "bool", depth) + " ? 1 : null" },
	}[seed%3]()
	fast, stock := scoreProgram(t, expression), stockProgram(t, scoreProgram(t, expression))
	nodes := nodesWithAmounts(r, r.IntN(3) > 0)
	results, _ := onColumnsOf(t, fast, nodes)
	for node, got := range results {
		want, err := stock.Eval(t.Context(), &policy.Call{Input: &nodes[node]})
		if err != nil || fmt.Sprintf("%T %[1]v", got) != fmt.Sprintf("%T %[1]v", want) {
			t.Fatalf("seed %d: %s\non %v and %v: got %v; cel-go gives %v, %v", seed, expression, nodes[node].Allocatable, nodes[node].Requested, got, want, err)
		}
	}
	return len(results)
}

func TestColumnsEqualStockCEL(t *testing.T) {
	const seeds = 600
	answered := 0
	for seed := range uint64(seeds) {
		answered += compareWithStock(t, seed)
	}
	if answered < seeds*24/2 {
		t.Errorf("only %d of %d nodes got a result on columns, which proves little", answered, seeds*24)
	}
}

func FuzzColumns(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) { compareWithStock(t, seed) })
}

func TestArithmeticTakesFewPasses(t *testing.T) {
	nodes := nodesWithAmounts(rand.New(rand.NewPCG(1, 1)), false)
	nodes[3].Allocatable["cpu"] = 0
	for expression, want := range map[string][2]int{ // passes, and nodes left
		"params.resources.map(k, (allocatable[k] + 1) * 100 / requested[?k].orValue(1)).sum()":     {1, 0},
		"math.least(1.0, math.sqrt(double(requested.cpu)) / double(allocatable.memory)) * 100.0":   {1, 0},
		"requested.cpu > allocatable.memory ? 0 : cel.bind(free, allocatable.memory, free % 1000)": {2, 0},
		"allocatable.map(k, allocatable[k] - requests[?k].orValue(0)).sum()":                       {1, 0},
		"requested.cpu / allocatable.cpu":                                                          {1, 1},
		"size(string(allocatable.memory))":                                                         {1, 0},
		"size(string(allocatable.memory).split('1'))":                                              {1, 0},
		"size(string(allocatable.memory + size(requests)).split('1'))":                             {0, 24},
	} {
		results, passes := onColumnsOf(t, scoreProgram(t, expression), nodes)
		if got := [2]int{passes, len(nodes) - len(results)}; got != want {
			t.Errorf("%s: passes and nodes left are %v, want %v", expression, got, want)
		}
	}
}

func TestVariablesOpaqueValuesAndMessagesRunOnColumns(t *testing.T) {
	const variables = `p:
  variables:
  - {name: team, expression: pod.metadata.labels.team}
  - {name: mates, expression: "neighbors.filter(n, n.labels.team == variables.team)"}
  - {name: large, expression: "variables.mates.filter(n, n.requests.cpu > requests.cpu)"}
  - {name: free, expression: "quantity(node.metadata.labels.free)"}
  deny: [{when: %q, messageExpression: %q}, {message: always}]`
	r := rand.New(rand.NewPCG(1, 1))
	nodes := nodesWithAmounts(r, false)
	for i := range nodes {
		labels := map[string]string{"free": fmt.Sprint(i, ".5Gi"), "until": fmt.Sprintf("1970-01-01T%02d:00:00Z", i)}
		nodes[i].Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: labels}}
		for range r.IntN(5) {
			team, requests := map[string]string{"team": fmt.Sprint(r.IntN(2))}, facts.Amounts{"cpu": r.Int64N(20)}
			nodes[i].Neighbors = append(nodes[i].Neighbors, facts.Neighbor{Labels: team, Requests: requests})
		}
	}
	for _, rule := range [][2]string{
		{"variables.mates.map(n, n.requests.cpu).sum() > requests.cpu", "'%d mates'.format([size(variables.mates)])"},
		{"size(variables.large) > 0", "node.metadata.name + ' is busy for ' + variables.team"},
		{"variables.free.isLessThan(quantity(string(requests.cpu) + 'G'))", "'%s: %d'.format([node.metadata.name, requested.cpu])"},
		{"timestamp(node.metadata.labels.until) - timestamp(now) < duration(string(requests.cpu) + 'h')", "'soon'"},
		{"neighbors.exists(n, quantity(string(n.requests.cpu)).isLessThan(quantity(string(requests.cpu))))", "'small'"},
	} {
		p := mustCompile(t, fmt.Sprintf(variables, rule[0], rule[1])).Rules[policy.Deny].Program.(*program)
		bound, kept := p.Bind(nil, nil), &policy.Kept{}
		for turn := range 6 { // later pods meet the columns that earlier ones left
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": fmt.Sprint(turn % 2)}}}
			for i := range nodes {
				nodes[i].Pod, nodes[i].Requests = pod, facts.Amounts{"cpu": int64(3 + 5*(turn%3))}
			}
			results, _ := keptOnColumnsOf(t, bound, nodes, batchtest.NewNodes(nodes), kept)
			for i := range nodes {
				want, err := p.Eval(t.Context(), &policy.Call{Input: &nodes[i]})
				if got := results[int32(i)]; err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("%s: pod %d on node %d gets %v, want %v, %v", rule, turn, i, got, want, err)
				}
			}
		}
	}
}

package cel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
)

// loopCluster is nodes with up to four neighbors, and a pod.
type loopCluster struct {
	random *rand.Rand
	inputs []facts.Input
	nodes  *countedNodes
}

// countedNodes counts how often a rule turns to one node.
type countedNodes struct {
	*batchtest.Nodes
	fills int
}

func (n *countedNodes) Fill(in *facts.Input, slot int32, only *facts.Field) {
	n.fills++
	n.Nodes.Fill(in, slot, only)
}

func newLoopCluster(r *rand.Rand) *loopCluster {
	c := &loopCluster{random: r, inputs: make([]facts.Input, 2*fewNodes)}
	for i := range c.inputs {
		c.inputs[i] = c.node()
	}
	c.nodes = &countedNodes{Nodes: batchtest.NewNodes(c.inputs)}
	return c
}

func (c *loopCluster) node() facts.Input {
	in := randomInput(randomSeeds(c.random))
	in.Node.Name, in.Neighbors = []string{"a", "web", "ssd-a", "n"}[c.random.IntN(4)], nil
	for range c.random.IntN(5) {
		model := randomInput(randomSeeds(c.random))
		in.Neighbors = append(in.Neighbors, facts.Neighbor{
			Name: fmt.Sprint("a", c.random.IntN(3)), Labels: model.Pod.Labels, Requests: model.Requests, Priority: c.random.Int64N(3),
		})
	}
	return *in
}

func (c *loopCluster) setPod(pod *corev1.Pod, requests facts.Amounts) {
	params := map[string]any{
		"words": []any{"a", "we", "ssd"}, "mixed": []any{int64(1), 2.5, "a"}, "byNode": map[string]any{"a": []any{"a", "web"}},
	}
	records := []any{"a1", int64(1), []any{"a", int64(1)}, []any{"aa1"}, []any{"a", "a", "b", "a"}, map[string]any{"a": "a"}, map[string]any{}}
	for _, a := range []string{"", "a", "zone"} {
		for _, b := range []string{"", "a1"} {
			records = append(records, []any{a, b}, map[string]any{"a": a, "b": b})
		}
	}
	params["records"] = records // long enough to be searched through a set
	for i := range c.inputs {
		c.inputs[i].Pod, c.inputs[i].Requests, c.inputs[i].Params = pod, requests, params
	}
}

// compareLoops runs a random rule for several pods while nodes change. It returns how many nodes got a result on columns.
func compareLoops(t *testing.T, seed uint64) (answered int) {
	r := rand.New(rand.NewPCG(seed, 4))
	text := celgen.LoopPolicy(r)
	fast := mustCompile(t, text).Rules[policy.Score].Program.(*program)
	stock := stockProgram(t, mustCompile(t, text).Rules[policy.Score].Program.(*program))
	bound, kept, c := fast.Bind(nil, nil), &policy.Kept{}, newLoopCluster(r)
	for turn := range loopPods {
		model := randomInput(randomSeeds(r))
		model.Pod.Name = []string{"a", "a1", "zone"}[r.IntN(3)]
		c.nodes.Replace(r.Int32N(int32(len(c.inputs))), c.node())
		c.setPod(model.Pod, model.Requests)
		results, _ := keptOnColumnsOf(t, bound, c.inputs, c.nodes, kept)
		for node, got := range results {
			want, err := stock.Eval(t.Context(), &policy.Call{Input: &c.inputs[node]})
			if err != nil || fmt.Sprintf("%T %[1]v", got) != fmt.Sprintf("%T %[1]v", want) {
				t.Fatalf("seed %d, pod %d, node %d: got %v; cel-go gives %v, %v\n%s", seed, turn, node, got, want, err, text)
			}
		}
		answered += len(results)
	}
	return answered
}

const loopPods = 3

func TestLoopsEqualStockCEL(t *testing.T) {
	const seeds = 80
	answered := 0
	for seed := range uint64(seeds) {
		answered += compareLoops(t, seed)
	}
	if all := seeds * loopPods * 2 * fewNodes; answered < all/2 {
		t.Errorf("only %d of %d nodes got a result on columns, which proves little", answered, all)
	}
}

func FuzzLoops(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) { compareLoops(t, seed) })
}

func TestLoopsTurnToNoSingleNodeForANewPod(t *testing.T) {
	const variables = `p:
  params: {words: [], records: []}
  variables:
  - {name: larger, expression: "neighbors.filter(n, n.requests.cpu > requests.cpu)"}
  - {name: left, expression: allocatable.cpu - requests.cpu}
  score: %q`
	for _, score := range []string{
		"neighbors.exists(n, n.name == pod.metadata.name) ? 1 : 0",
		"neighbors.all(n, n.labels[?'app'] != pod.metadata.labels[?'app']) ? 1 : 0",
		"neighbors.exists(n, n.labels.exists(k, v, v.startsWith(pod.metadata.name))) ? 1 : 0",
		"neighbors.all(n, n.requests.cpu >= requests.cpu && n.labels.exists(k, v, v != pod.metadata.name)) ? 1 : 0",
		"neighbors.exists(n, n.name in [pod.metadata.name, 'b']) ? 1 : 0",
		"neighbors.exists(n, n.requests.cpu > variables.left) ? 1 : 0",
		"pod.metadata.name in neighbors.map(n, n.name) ? 1 : 0",
		"sets.intersects(neighbors.map(n, n.name), [pod.metadata.name]) ? 1 : 0",
		"size(neighbors.filter(n, n.name != pod.metadata.name).map(n, n.name).distinct())",
		"neighbors.exists(n, {'a': pod.metadata.name, 'b': n.name} in params.records) ? 1 : 0",
		"neighbors.exists(n, [pod.metadata.name, n.name] in [['a', 'b']]) ? 1 : 0",
		"neighbors.exists(n, n.name.matches('^' + pod.metadata.name)) ? 1 : 0",
		"variables.larger.map(n, n.priority).sum() + size(variables.larger)",
		"cel.bind(others, neighbors.filter(n, n.name != pod.metadata.name), others.map(n, n.priority).sum())",
		"size(neighbors) == 0 ? 0 : neighbors.map(n, math.abs(n.requests.cpu - requests.cpu)).max()",
		"params.words.exists(w, node.metadata.name.startsWith(w) && w != pod.metadata.name) ? 1 : 0",
	} {
		bound := mustCompile(t, fmt.Sprintf(variables, score)).Rules[policy.Score].Program.(*program).Bind(nil, nil)
		kept, c := &policy.Kept{}, newLoopCluster(rand.New(rand.NewPCG(1, 1)))
		for i := range 2 {
			pod := &corev1.Pod{}
			pod.Name = fmt.Sprint("pod-", i)
			pod.Labels = map[string]string{"app": pod.Name}
			c.setPod(pod, facts.Amounts{"cpu": int64(i)})
			c.nodes.fills = 0
			if results, _ := keptOnColumnsOf(t, bound, c.inputs, c.nodes, kept); len(results) < len(c.inputs) {
				t.Errorf("%s: only %d nodes got a result on columns", score, len(results))
			}
		}
		if c.nodes.fills > 0 {
			t.Errorf("%s: the second pod had it look at single nodes %d times", score, c.nodes.fills)
		}
	}
}

// stockProgram has cel-go plan a program's expressions, with no node of ours.
func stockProgram(t *testing.T, p *program) *program {
	l, err := sharedLanguage()
	if err != nil {
		t.Fatal(err)
	}
	for _, x := range append(slices.Clone(p.variables.list), p.value) {
		if x.program, err = l.env.PlanProgram(x.checked); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

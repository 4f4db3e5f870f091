package cel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
)

// namedNodes returns nodes that take their names from a list in turn, and a pod.
func namedNodes(count int, names []string, pod string) []facts.Input {
	nodes := make([]facts.Input, count)
	for i := range nodes {
		nodes[i] = facts.Input{
			Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names[i%len(names)]}},
			Pod:  &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod}},
		}
	}
	return nodes
}

// expectStockResults runs scores on all names as the nodes', and on each alone, for each name as the pod's. A score
// has them as variables.n and variables.p. A node may be left to Eval only if it fails.
func expectStockResults(t *testing.T, names []string, scores ...string) {
	t.Helper()
	for _, score := range scores {
		text := fmt.Sprintf(`p:
  variables: [{name: n, expression: node.metadata.name}, {name: p, expression: pod.metadata.name}]
  score: %q`, score)
		fast := mustCompile(t, text).Rules[policy.Score].Program.(*program)
		stock := stockProgram(t, mustCompile(t, text).Rules[policy.Score].Program.(*program))
		for _, pod := range names {
			for _, some := range append(slices.Collect(slices.Chunk(names, 1)), names) {
				nodes := namedNodes(2*len(some), some, pod)
				results, _ := onColumnsOf(t, fast, nodes)
				for i := range nodes {
					want, _ := stock.Eval(t.Context(), &policy.Call{Input: &nodes[i]})
					if got := results[int32(i)]; got != want {
						t.Fatalf("%s: pod %q on node %q gets %v, want %v", score, pod, nodes[i].Node.Name, got, want)
					}
				}
			}
		}
	}
}

func TestMeasuresEqualStockCEL(t *testing.T) {
	const n, p = "(variables.n)", "(variables.p)"
	expectStockResults(t,
		[]string{"0", "0e400", "-3", "5M", "7Gi", "1500m", "1.5Gi", "9007199254740992", "9007199254740993", "9E", "-9E"},
		"quantity"+n+".isLessThan(quantity"+p+") ? 1 : 0",
		"quantity"+p+".sub(quantity"+n+").isGreaterThan(quantity('1k')) ? 1 : 0",
		"quantity"+n+".add(quantity"+p+").add(1).isInteger() ? 1 : 0",
		"quantity"+n+".sub(quantity"+p+").add(quantity('1m')).compareTo(quantity('1'))",
		"quantity"+n+".add(quantity"+p+").add(quantity('3')).asApproximateFloat()",
		"quantity"+n+".add(quantity"+p+").asInteger()",
	)
	expectStockResults(t,
		[]string{"2030-01-01T00:00:00Z", "2030-01-01T05:00:00.5+05:30", "1969-12-31T23:59:59.25Z", "1825-01-01T00:00:00Z", "2116-01-01T00:00:00Z", "9999-12-31T23:59:59Z"},
		"(timestamp"+n+" - timestamp"+p+").getSeconds()",
		"(timestamp"+p+" - timestamp"+n+" + duration('1ms')).getMilliseconds()",
		"timestamp"+n+" - duration('1h') < timestamp"+p+" ? 1 : 0",
		"timestamp"+n+" == timestamp"+p+" ? 1 : 0",
		"size(string(timestamp"+n+" + (timestamp"+p+" - timestamp('2030-01-01T00:00:00Z'))))",
		"(timestamp"+n+" + duration(string(size"+p+") + 'h')).getHours()",
	)
}

func TestMeasuresAllocateNothingForEachNode(t *testing.T) {
	const count = 1000
	for score, name := range map[string]string{
		"(timestamp(node.metadata.name) - duration(pod.metadata.name + 's') - timestamp(0)).getMinutes() % 2": "2030-01-01T00:00:00Z",
		"int(quantity(node.metadata.name).sub(quantity(pod.metadata.name)).asApproximateFloat()) % 2":         "5Gi",
	} {
		nodes := namedNodes(count, []string{name}, "1")
		bound, kept, cluster := scoreProgram(t, score).Bind(nil, nil), &policy.Kept{}, batchtest.NewNodes(nodes)
		if n := testing.AllocsPerRun(3, func() { keptOnColumnsOf(t, bound, nodes, cluster, kept) }); n > count/2 {
			t.Errorf("%s: %v allocations for %d nodes", score, n, count)
		}
	}
}

func TestSumsOfSumsAreNotComputedAgainAndAgain(t *testing.T) {
	score := "string(d) == '' ? 0 : 1"
	for range 40 {
		score = "cel.bind(d, d + d, " + score + ")"
	}
	expectStockResults(t, []string{"1ns"}, "cel.bind(d, duration(variables.n) + duration(variables.p), "+score+")")
}

func TestStringShortcutsEqualStockCEL(t *testing.T) {
	const n, p = "variables.n", "variables.p"
	names := []string{"", "a", "A", "a\x00", "ab", "b", "12345678", "123456789", "12345678x", "1234567é", "\xff", "\uFFFD"}
	for _, extra := range []int{0, fewTexts} {
		for i := range extra {
			names = append(names, fmt.Sprint("n", i))
		}
		expectStockResults(t, names, n+" == "+p+" ? 1 : 0", n+" in ["+p+", 'b'] ? 1 : 0", "size("+n+" + "+p+")")
	}
	expectStockResults(t, names[:12],
		n+".startsWith("+p+") ? 1 : 0", p+".startsWith("+n+") ? 1 : 0",
		n+".matches('^' + "+p+") ? 1 : 0", n+".matches('(?i)^' + "+p+") ? 1 : 0", n+".matches('^' + "+p+" + 'b?$|^b') ? 1 : 0",
		"["+n+", "+p+", "+n+"] in [['a', 'b', 'a'], ['b', 'a', 'a']] ? 1 : 0",
	)
}

func TestEqualHashesAreNotTakenForEqualStrings(t *testing.T) {
	p := &pass{nodes: kernel.Rows{0, 1, 2}, chosen: make(kernel.Rows, 3)}
	a, b := types.String("a"), types.String("b")
	texts := &textColumn{varying: varying{p}, values: []ref.Val{a, b, a}, hashes: slices.Repeat([]int64{hashOf(a)}, 3)}
	var firsts []int32
	for _, first := range p.alike([]anyColumn{texts}) {
		firsts = append(firsts, first)
	}
	if want := []int32{0, 1, 0}; !slices.Equal(firsts, want) {
		t.Errorf("the first alike nodes are %v, want %v", firsts, want)
	}
	if result := p.compareTexts("_==_", texts, a); result != nil {
		t.Errorf("the hashes settled a comparison: %T", result)
	}
}

func TestOtherThanFindsCellsInAnyBlock(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		c := &keptColumn{kinds: slices.Repeat([]cellKind{intCell}, 1000)}
		for range r.IntN(6) {
			c.kinds[r.IntN(len(c.kinds))] = unknownCell
		}
		var nodes, want kernel.Rows
		for node := int32(0); int(node) < len(c.kinds); node += 1 + r.Int32N(2) {
			if nodes = append(nodes, node); c.kinds[node] != intCell {
				want = append(want, node)
			}
		}
		if got := c.otherThan(intCell, nodes, nil); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

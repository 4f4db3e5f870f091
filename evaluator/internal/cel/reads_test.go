package cel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func TestReads(t *testing.T) {
	variables := []string{"node.metadata.labels", "variables.v0[pod.metadata.name]", "neighbors.filter(n, n.ready)"}
	for _, test := range [][2]string{ // ? marks a path that is not read whole
		{"1", ""},
		{"requested.cpu + requests['memory']", "requested.cpu requests.memory"},
		{"variables.v0[?'a/b'].orValue('')", `node.metadata.labels["a/b"]`},
		{"variables.v1", "node.metadata.labels[key] pod.metadata.name"},
		{"has(node.spec.taints) && 'a' in variables.v0", "node.metadata.labels.a? node.spec.taints?"},
		{"pod.kind in node_images", "node_images[key]? pod.kind"},
		{"requests.all(k, requests[k] < allocatable[k])", "allocatable[key] requests[*]"},
		{"size(variables.v2)", "neighbors[*].ready"},
		{"variables.v2.map(n, n.labels[pod.kind])", "neighbors[*].labels[key] neighbors[*].ready pod.kind"},
		{"variables.v2", "neighbors[*]"},
		{"size(node.spec.taints)", "node.spec.taints[*]?"},
		{"node.spec.taints[0].key", "node.spec.taints[*].key"},
		{"cel.bind(m, node.metadata, m.name)", "node.metadata.name"},
		{"cel.bind(node, pod, node.kind + .node.apiVersion)", "node.apiVersion pod.kind"},
		{"(now > 0 ? node.metadata : pod.metadata).name", "node.metadata.name now pod.metadata.name"},
		{"pod.spec.?affinity.optMap(a, has(a.podAffinity))", "pod.spec.affinity.podAffinity?"},
		{"variables.v0.exists(k, v, v == 'a')", "node.metadata.labels[*]"},
		{"{'selector': owners[0].selector}", "owners[*].selector"},
		{"node.spec == node.spec", "node.spec"},
		{"dyn(node.spec)[pod.kind]", "node.spec pod.kind"},
		{"'a' in params.list", "params.list"},
		{"params.prefix + 'a'", "params.prefix"},
		{"counts.peers.here", "counts.peers.here"},
		{"data.prices[node.kind].hourly", "data.prices[*].hourly node.kind"},
		{"data", "data"},
	} {
		var set facts.Reads
		for _, read := range ruleOf(t, test[0], variables...).Reads {
			if read.Data {
				read.Path = append(facts.Path{{Name: "data"}}, read.Path...)
			}
			set.Add(read.Path, read.Whole)
		}
		if got := set.String(); got != test[1] {
			t.Errorf("%s reads %q, want %q", test[0], got, test[1])
		}
	}
}

func TestOnlyAlternativesAreLenient(t *testing.T) {
	var got []string
	for _, read := range ruleOf(t, "(params.on ? params.a : params.b).x").Reads {
		got = append(got, fmt.Sprint(read.Path, " ", read.Lenient))
	}
	if want := "params.on false, params.a false, params.b false, params.a.x true, params.b.x true"; strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestRecordsOnlyComputedKeysOfTheNode(t *testing.T) {
	call := sampleCall(t)
	rule := ruleOf(t, "[node.metadata.labels.disk, requests['c' + 'pu'], ['zone', 'none', 'zone'].map(k, k in node.metadata.labels)]")
	if _, err := rule.Program.Eval(t.Context(), call); err != nil || !slices.Equal(call.Keys, []string{"zone", "none"}) {
		t.Errorf("got %q, %v", call.Keys, err)
	}
}

func TestIdentity(t *testing.T) {
	const text = "q: {score: 10}\np:\n  variables:\n  - {name: a, expression: 20}\n  - {name: b, expression: 30}\n" +
		"  score: 40\n  deny: [{when: variables.a > 50, message: no}]"
	identity := func(text string) string {
		policies, err := compileText(text)
		if err != nil {
			t.Fatal(err)
		}
		return policies[1].Rules[policy.Deny].Identity
	}
	for part, matters := range map[string]bool{"10": false, "20": true, "30": false, "40": false, "50": true, "no": true} {
		if changed := identity(strings.Replace(text, part, "777", 1)) != identity(text); changed != matters {
			t.Errorf("changing %s: identity changed = %t", part, changed)
		}
	}
	if identity("\n"+text) == identity(text) {
		t.Error("moving a rule keeps its identity, so cached errors would name the wrong line")
	}
}

func randomSeeds(r *rand.Rand) []uint64 {
	seeds := make([]uint64, 42)
	for i := range seeds {
		seeds[i] = r.Uint64()
	}
	return seeds
}

// randomInput draws each part from its own seed, so that a test can vary one part.
func randomInput(seeds []uint64) *facts.Input {
	next := 0
	pick := func(choices ...string) string {
		next++
		return choices[seeds[next-1]%uint64(len(choices))]
	}
	number := func() int64 { return int64(len(pick("", "1", "22"))) }
	labels := func(keys ...string) map[string]string {
		m := map[string]string{}
		for _, key := range keys {
			if value := pick("", "", "a", "ssd", "web", "zone", "disk"); value != "" {
				m[key] = value
			}
		}
		return m
	}
	amounts := func() facts.Amounts { return facts.Amounts{"cpu": number(), pick("memory", "pods"): number()} }
	in := &facts.Input{
		Pod: &corev1.Pod{}, Node: &corev1.Node{}, Requests: amounts(), Requested: amounts(), Allocatable: amounts(),
		Counts: map[string]facts.Answer{"peers": {Here: number(), Min: number(), Total: number(), HasDomain: number() > 0}},
	}
	in.Pod.Labels, in.Node.Labels = labels("app", "tier", "key"), labels("zone", "disk", "pool", "kubernetes.io/hostname")
	for range 2 {
		in.Node.Spec.Taints = append(in.Node.Spec.Taints,
			corev1.Taint{Key: pick("a", "b"), Value: pick("", "a"), Effect: corev1.TaintEffect(pick("NoSchedule", "NoExecute"))})
		in.Neighbors = append(in.Neighbors, facts.Neighbor{Labels: labels("app", "zone"), Requests: amounts(), Priority: number()})
	}
	in.Node.Spec.Taints, in.Neighbors = in.Node.Spec.Taints[:number()], in.Neighbors[:number()]
	return in
}

// addWithKeys adds a read, with each Computed step replaced by each key.
func addWithKeys(set *facts.Reads, read policy.Read, keys []string) {
	i := slices.IndexFunc(read.Path, func(step facts.Step) bool { return step.Kind == facts.Computed })
	if i < 0 {
		set.Add(read.Path, read.Whole)
		return
	}
	set.Add(read.Path[:i], false)
	for _, key := range keys {
		read.Path = slices.Clone(read.Path)
		read.Path[i] = facts.Step{Kind: facts.Member, Name: key}
		addWithKeys(set, read, keys)
	}
}

// Starting from one input, the test keeps every random change that the read set
// does not see, so the inputs drift apart in all that the rule is said to ignore.
func TestEqualReadsGiveEqualResults(t *testing.T) {
	compared := 0
	for seed := range uint64(250) {
		r := rand.New(rand.NewPCG(seed, 0))
		text := celgen.Policy(r, "p")
		for kind, rule := range mustCompile(t, text).Rules {
			if rule == nil {
				continue
			}
			seeds := randomSeeds(r)
			call := &policy.Call{Input: randomInput(seeds)}
			want := fmt.Sprint(rule.Program.Eval(t.Context(), call))
			var set facts.Reads
			for _, read := range rule.Reads {
				addWithKeys(&set, read, call.Keys)
			}
			key := set.AppendKey(nil, call.Input.Value())
			for range 80 {
				changed := slices.Clone(seeds)
				changed[r.IntN(len(changed))] = r.Uint64()
				other := randomInput(changed)
				if !slices.Equal(key, set.AppendKey(nil, other.Value())) {
					continue
				}
				seeds, compared = changed, compared+1
				if got := fmt.Sprint(rule.Program.Eval(t.Context(), &policy.Call{Input: other, Plain: true})); got != want {
					t.Fatalf("seed %d: %s gives %s and %s under the reads %s\n%s", seed, policy.Kind(kind), want, got, &set, text)
				}
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d pairs had equal keys", compared)
	}
}

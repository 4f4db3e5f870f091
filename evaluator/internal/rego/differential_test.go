package rego

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy/batchtest"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/regogen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

func randomAmounts(r *rand.Rand, wild bool) facts.Amounts {
	amounts := facts.Amounts{}
	for _, key := range []string{"cpu", "memory", "gpu"} {
		amounts[key] = pick(r, 1, 2, 3, 100, 250, 1000, 4000, 1+r.Int64N(5000))
		if wild && r.IntN(3) == 0 {
			amounts[key] = pick[int64](r, 0, 0, 1<<31, 1<<53+1, 3037000500, 1<<62, math.MaxInt64)
		}
		if wild && r.IntN(8) == 0 {
			delete(amounts, key)
		}
	}
	return amounts
}

func randomNode(r *rand.Rand, slot int, wild bool) facts.Input {
	labels := map[string]string{"pool": pick(r, "a", "spot", "b"), "size": pick(r, "1", "2.5", "1e2", "-0.5", "7")}
	if wild && r.IntN(3) == 0 {
		labels = map[string]string{pick(r, "pool", "size"): pick(r, "", "4Ki", "1.0", "-0")}
	}
	in := facts.Input{
		Node:        &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", slot%6), Labels: labels}},
		Allocatable: randomAmounts(r, wild), Requested: randomAmounts(r, wild),
	}
	for i := range r.IntN(4) {
		in.Neighbors = append(in.Neighbors, facts.Neighbor{
			Name: fmt.Sprint("p", i), Labels: map[string]string{pick(r, "team", "team", "team", "app"): pick(r, "a", "spot", "b")},
			Priority: r.Int64N(3), Requests: randomAmounts(r, wild),
		})
	}
	return in
}

// shares counts how many verdicts were compared, and how many of them each kind of compiled code gave.
type shares struct{ all, failed, onOneNode, onColumns int }

// comparison runs one random policy in all three ways: on OPA, compiled on one node, and compiled on all at once.
type comparison struct {
	*rand.Rand
	t      *testing.T
	text   string
	wild   bool
	data   *policy.Data
	params map[string]any
	inputs []facts.Input
	nodes  *batchtest.Nodes
	kept   policy.Kept
	shares *shares
}

func compareWithOPA(t *testing.T, seed uint64, counted *shares) {
	r := rand.New(rand.NewPCG(seed, 5))
	comparePolicy(t, r, fmt.Sprint("seed ", seed), regogen.Ordinary(r, "p"), counted)
}

func comparePolicy(t *testing.T, r *rand.Rand, name, text string, counted *shares) {
	c := comparison{Rand: r, t: t, text: text, wild: r.IntN(2) == 0, shares: counted}
	bundle, err := Compile([]policy.File{{Name: "p.rego", Text: []byte(c.text)}}, nil)
	if err != nil {
		return // OPA's type checker has seen through it
	}
	document, err := yamldoc.Parse(policy.File{Name: "data.yaml", Text: []byte(regogen.OrdinaryData)})
	if err != nil {
		t.Fatal(err)
	}
	c.data, c.params = &policy.Data{Root: document.Value().(map[string]any)}, bundle.Policies[0].Settings.Params
	for slot := range 18 {
		c.inputs = append(c.inputs, randomNode(r, slot, c.wild))
	}
	c.nodes = batchtest.NewNodes(c.inputs)
	for _, kind := range []policy.Kind{policy.Deny, policy.Score} {
		bound, isCompiled := bundle.Policies[0].Rules[kind].Program.(*program).Bind(c.params, c.data).(columnProgram)
		if !isCompiled {
			continue
		}
		for range 3 { // later pods meet the columns that earlier ones left
			c.comparePod(fmt.Sprint(name, ", ", kind), bound)
			for range 4 {
				slot := r.IntN(len(c.inputs))
				c.nodes.Replace(int32(slot), randomNode(r, slot, c.wild))
			}
		}
	}
}

func (c *comparison) comparePod(what string, bound columnProgram) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": pick(c.Rand, "a", "spot"), "key": pick(c.Rand, "pool", "size")}}}
	requests, now := randomAmounts(c.Rand, c.wild), c.Int64N(3)
	pairs := []policy.PairColumn{
		{Path: []string{"counts", "peers", "here"}}, {Path: []string{"counts", "peers", "has_domain"}, IsBool: true},
		{Path: []string{"selected_by", "preferred_affinity"}},
	}
	var slots []int32
	inputs, most := slices.Clone(c.inputs), 1+c.IntN(len(c.inputs))
	for slot := range inputs {
		in, values := &inputs[slot], []int64{c.Int64N(4), c.Int64N(2), c.Int64N(3) - 1}
		in.Pod, in.Requests, in.Now, in.Params = pod, requests, now, c.params
		in.Counts = map[string]facts.Answer{"peers": {Here: values[0], HasDomain: values[1] == 1}}
		in.SelectedBy.PreferredAffinity = values[2]
		for i := range pairs {
			pairs[i].Values = append(pairs[i].Values, values[i])
		}
		if slot == 0 || c.IntN(len(inputs)) < most {
			slots = append(slots, int32(slot))
		}
	}
	onColumns := c.runOnColumns(bound, &inputs[0], slots, pairs)
	for _, slot := range slots {
		call := &policy.Call{Input: &inputs[slot], Data: c.data}
		want, err := bound.Eval(c.t.Context(), &policy.Call{Input: call.Input, Data: c.data, Plain: true})
		check := func(how string, got, want any) {
			if err != nil || fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
				c.t.Fatalf("%s: %s gives %#v; OPA gives %#v, %v\n%s\n%v", what, how, got, want, err, c.text, call.Input.Value().Plain())
			}
		}
		c.shares.all++
		if err != nil {
			c.shares.failed++
		}
		if found, ok := bound.code.Eval(c.t.Context(), call); ok {
			got, _ := found.Free()
			check("compiled code on one node", got, want)
			c.shares.onOneNode++
		}
		if got, ok := onColumns[slot]; ok {
			check("compiled code on columns", asTheEngineTakesIt(got), asTheEngineTakesIt(want))
			c.shares.onColumns++
		}
	}
}

func (c *comparison) runOnColumns(bound columnProgram, input *facts.Input, slots []int32, pairs []policy.PairColumn) map[int32]any {
	results := map[int32]any{}
	batch := &policy.Batch{
		Slots: slots, Nodes: c.nodes, Kept: &c.kept, Pairs: func() []policy.PairColumn { return pairs },
		Same: func(some []int32, result any) bool {
			for _, slot := range some {
				results[slot] = result
			}
			return true
		},
		Each: func(some []int32, numbers []int64) bool {
			for _, slot := range some {
				results[slot] = numbers[slot]
			}
			return true
		},
		EachFloat: func(some []int32, numbers []float64) bool {
			for _, slot := range some {
				results[slot] = numbers[slot]
			}
			return true
		},
	}
	rest := bound.code.EvalColumns(c.t.Context(), &policy.Call{Input: input, Data: c.data}, batch)
	for _, slot := range rest {
		delete(results, slot)
	}
	if len(results)+len(rest) != len(slots) {
		c.t.Fatalf("of %v, %v were left and %v got results\n%s", slots, rest, results, c.text)
	}
	return results
}

// asTheEngineTakesIt makes a score a float64, and all that are out of range alike.
func asTheEngineTakesIt(result any) any {
	switch result.(type) {
	case int64, float64:
		verdict, err := policy.Score.Convert(result)
		if err != nil {
			return "out of range"
		}
		return verdict.Number + 0 // -0 is 0
	}
	return result
}

var firstSeed = flag.Uint64("first-seed", 0, "the seed of the first random policy that is compared with OPA")

func TestCompiledCodeEqualsOPA(t *testing.T) {
	var s shares
	for seed := range 8 * *seeds {
		t.Run(fmt.Sprint(*firstSeed+seed), func(t *testing.T) { compareWithOPA(t, *firstSeed+seed, &s) })
	}
	t.Logf("%+v", s)
	if answerable := s.all - s.failed; s.all < 5000 || s.failed < s.all/50 || s.onOneNode < answerable*9/10 || s.onColumns < answerable*8/10 {
		t.Errorf("too few verdicts were errors, or came from compiled code, to prove much: %+v", s)
	}
}

// Random policies seldom do these things.
func TestAwkwardRulesEqualOPA(t *testing.T) {
	for name, rules := range map[string]string{
		"a kept view of the input": `_offered := object.get(input, "allocatable", {})
			deny contains "no" if input.requests.cpu > _offered.cpu`,
		"a conflict that nothing reads": `deny contains "no" if {
			names := {n.labels.team: n.name | some n in input.neighbors; n.priority < input.requests.cpu}
			is_object(names) }`,
		"a fraction between -1 and 0": `deny contains json.marshal([floor(-1 / input.allocatable.cpu), ceil(-1 / input.allocatable.cpu)])`,
		"an error left of an undefined value": `_cores := to_number(input.node.metadata.labels.pool)
			deny contains "no" if _cores == data.prices[input.pod.metadata.labels.key]`,
		"an error in a search before an undefined value": `_cores := to_number(input.node.metadata.labels.pool)
			deny contains "no" if { some w in data.windows; w.size == _cores; name := input.pod.metadata.labels.absent; w.node == name }`,
		"two loops in one equality": `_liked := ["spot", "b", "a", "1", "7"]
			deny contains json.marshal([i | _liked[i] == input.node.metadata.labels[_]])`,
		"a set of computed members": `deny contains json.marshal([t | some t in {input.pod.metadata.labels.team, input.node.metadata.labels.pool}])`,
		"such a set as a rule's value": `_both := {input.pod.metadata.labels.team, input.node.metadata.labels.pool}
			deny contains json.marshal([t | some t in _both])`,
		"such a set as a function's value": `_both(a, b) := {a, b}
			deny contains json.marshal([t | some t in _both(input.pod.metadata.labels.team, input.node.metadata.labels.pool)])`,
		"a key that is passed into a rule": `_taken contains i if data.steps[i]
			deny contains "no" if _taken[input.node.metadata.labels.size]`,
		"a key that picks a function's branch": `_tier(n) := "a" if n >= 0 else := "spot"
			_tiers contains _tier(n.priority) if some n in input.neighbors
			deny contains "no" if _tiers[input.pod.metadata.labels.team]`,
		"a sieve that fails on some nodes": `deny contains name if {
			some name, size in data.sizes; to_number(input.node.metadata.labels.size) * 2 > size; size < input.requests.cpu }`,
		"a sieve in a function": `_listed(text) if { some t in data.listed; startswith(text, t) }
			deny contains n.name if { some n in input.neighbors; _listed(n.labels.team); not _listed(input.node.metadata.name) }`,
		"a product past 2^63": `deny contains json.marshal([x, 7 / x, x > 0.5]) if {
			x := (input.allocatable.cpu * 9223372036854775807) - (input.requests.cpu * 4611686018427387905) }`,
		"calls that rows share": `deny contains sprintf("%v %v %v", [team, n.priority * input.requests.cpu, n.priority > 1]) if {
			some n in input.neighbors; team := upper(concat("/", [input.pod.metadata.labels.team, n.labels.team])) }`,
		"a shared call that fails": `deny contains json.marshal(to_number(trim(input.node.metadata.labels.size, input.pod.metadata.labels.team)))`,
		"equal numbers in sets and lists": `_sizes := {to_number(input.node.metadata.labels.size), 0}
			_own := {1, 100, input.requests.cpu, -0.0}
			deny contains json.marshal([_sizes | _own, _own | _sizes, _sizes - _own, {1, 7} - _sizes, sort([1, 0, max(_sizes), min(_sizes)])])`,
		"sets and lists of neighbors": `_teams := {n.labels.team | some n in input.neighbors}
			_own := {input.pod.metadata.labels.team, "c"}
			deny contains concat(",", array.concat(sort(_teams | _own), [concat("+", _own - _teams)]))`,
		"patterns that take turns": `deny contains n.name if {
			some n in input.neighbors; some start in ["^", "", "x*"]
			regex.match(concat("", [start, input.pod.metadata.labels.team]), n.labels.team) }`,
		"a pattern that is broken on some nodes": `deny contains "no" if {
			regex.match(replace(input.node.metadata.labels.pool, "b", "("), input.pod.metadata.labels.team) }`,
		"selectors": `deny contains json.marshal([n.name, object.subset(n.labels, s), object.subset(s, n.labels)]) if {
			some n in input.neighbors; team := input.pod.metadata.labels.team
			some s in [{}, {"team": team}, {"team": team, "app": "a"}, {"team": 1}, {1: team}] }`,
		"a selector on what may be no object": `deny contains "no" if {
			object.subset(object.get({"a": {"k": "a"}, "b": {"k": ["a"]}}, input.node.metadata.labels.pool, 1), {"k": input.pod.metadata.labels.team}) }`,
		"a long set of strings": `_names := {sprintf("a%d", [i]) | some i in numbers.range(1, 200)} | {1}
			deny contains "no" if sprintf("%s%d", [input.pod.metadata.labels.team, input.allocatable.cpu]) in _names`,
		"formats": `deny contains sprintf(f, args) if {
			some f in ["%d", "%v%%", "%s %v", "%d%% of 2", "%", "%5d", "%q", "none", "%[1]d"]
			some args in [[], [input.requests.cpu - input.requested.cpu], [input.pod.metadata.labels.team, input.allocatable.cpu],
				[-9223372036854775808], [9223372036854775807], [1.0]] }`,
		"a format that the limit refuses": `deny contains sprintf("%d%%*", [input.requests.cpu]) if input.node.metadata.labels.pool == "a"`,
		"templates": `deny contains $"{input.pod.metadata.labels.team} {n.labels.team} {n.priority / 2} {n.priority > 1}" if some n in input.neighbors
			deny contains $"{input.requests.cpu - input.requested.cpu}!"
			deny contains "joined" if $"{input.pod.metadata.labels.team}{input.node.metadata.labels.size}" in {"a1", "spot7", "a<undefined>"}`,
		"joined keys": `_key(n) := concat("", [n.name, input.pod.metadata.labels.team])
			deny contains json.marshal([key, x]) if { some n in input.neighbors; key := _key(n); x := {"p0a": [1], "p1spot": [2], "a": [3]}[key][0] }
			deny contains {"p2a", "p0spot"}[_key(n)] if some n in input.neighbors
			deny contains json.marshal(data.sizes[sprintf("%s%s", [trim(input.pod.metadata.labels.team, "a"), input.node.metadata.name])])`,
		"a deferred call in the turns of a loop": `_teams := {n.labels.team | some n in input.neighbors}
			deny contains json.marshal([t, size]) if {
				all := _teams | {input.pod.metadata.labels.team}
				some t in data.listed; input.requests.cpu * input.allocatable.cpu > 0; t in all; size := count(all - {t}) }`,
		"sorted integers": `_sizes := sort(array.concat([n.requests.cpu | some n in input.neighbors], [input.requests.cpu]))
			_gaps := [gap | some n in input.neighbors; gap := n.requests.cpu - input.requests.cpu; gap != 0]
			deny contains json.marshal([_sizes, _sizes[floor(count(_sizes) / 2)]])
			deny contains json.marshal([i, _gaps[i], sort(_gaps)[i]]) if some i in [-1, 0, 2, 0.5, "0"]
			deny contains json.marshal([x | some x in sort(_gaps); x > 0])`,
		"patterns from the pod": `deny contains json.marshal([p, glob.match(p, ["p"], n.labels.team), regex.match(p, n.labels.team)]) if {
			some n in input.neighbors; some form in ["%s", "%s*", "%.1s*t", "%.2s**", "%.1s?ot", "%s|b"]
			p := sprintf(form, [input.pod.metadata.labels.team]) }`,
		"a glob that is broken": `deny contains "no" if {
			some n in input.neighbors; glob.match(concat("", ["x", input.pod.metadata.labels.team]), ["ab"], n.name) }`,
		"a joined key with a default": `deny contains json.marshal(object.get(o, concat("", [n.name, input.pod.metadata.labels.team]), 0)) if {
			some n in input.neighbors; some o in [{"p0a": 1, "p1spot": 0.5}, {"p0a": 1.0, "p0spot": 2.0}, {"p1a": "x", "p1spot": [1]}, {}] }`,
		"loops over sets that are not built": `_teams := {n.labels.team | some n in input.neighbors}
			_own := {input.pod.metadata.labels.team, "b"}
			deny contains json.marshal([[x | some x in (_teams & _own)], [x | some x in (_own - _teams)], [x | some x in (_own | _teams)],
				[k | some k, _ in (_teams - _own)], _teams & _own == set(), [x | x := _teams[input.pod.metadata.labels.team]]])`,
		"a number as a key of data": `deny contains "no" if data.numbered[input.requested.cpu]`,
	} {
		var counted shares
		for seed := range uint64(3) {
			comparePolicy(t, rand.New(rand.NewPCG(seed, 1)), name, "package scheduler.p\nscore := 1\n"+rules, &counted)
		}
		if counted.onColumns == 0 {
			t.Errorf("%s: nothing ran on columns", name)
		}
	}
}

package rego

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/regogen"
)

var seeds = flag.Uint64("seeds", 20, "how many random sources the property test compiles")

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func relabel(r *rand.Rand, labels map[string]string, choices map[string][]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, labels)
	key := pick(r, slices.Sorted(maps.Keys(choices))...)
	if changed[key] = pick(r, choices[key]...); r.IntN(4) == 0 {
		delete(changed, key)
	}
	return changed
}

// change alters one thing, so that neighbouring inputs often agree on a read set.
func change(r *rand.Rand, in *facts.Input) {
	amounts := func() facts.Amounts {
		return facts.Amounts{"cpu": pick[int64](r, 0, 100, 1001), "memory": pick[int64](r, 1, 64), "pods": pick[int64](r, 1, 4)}
	}
	switch r.IntN(10) {
	case 0, 1, 2:
		in.Node.Labels = relabel(r, in.Node.Labels, regogen.NodeLabels)
	case 3, 4:
		in.Pod.Labels = relabel(r, in.Pod.Labels, regogen.PodLabels)
	case 5:
		taint := corev1.Taint{Key: pick(r, regogen.TaintKeys...), Effect: pick(r, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)}
		in.Node.Spec.Taints = append(in.Node.Spec.Taints, taint)[:r.IntN(len(in.Node.Spec.Taints)+2)]
	case 6:
		*pick(r, &in.Requests, &in.Requested, &in.Allocatable) = amounts()
	case 7:
		in.Neighbors = append(in.Neighbors, facts.Neighbor{Requests: amounts()})[:min(3, r.IntN(len(in.Neighbors)+4), len(in.Neighbors)+1)]
	case 8:
		for i := range in.Neighbors {
			in.Neighbors[i].Labels = relabel(r, in.Neighbors[i].Labels, regogen.PodLabels)
		}
	default:
		in.Counts[pick(r, regogen.CountNames...)] = facts.Answer{Here: r.Int64N(3), Total: r.Int64N(3), Nodes: r.Int64N(2)}
	}
}

// resolved returns a rule's reads of the input with the keys in place of Computed steps.
func resolved(rule *policy.Rule, keys []string) *facts.Reads {
	set := &facts.Reads{}
	var add func(path facts.Path, whole bool)
	add = func(path facts.Path, whole bool) {
		i := slices.IndexFunc(path, func(step facts.Step) bool { return step.Kind == facts.Computed })
		if i < 0 {
			set.Add(path, whole)
			return
		}
		set.Add(path[:i], false)
		for _, key := range keys {
			add(slices.Concat(path[:i], facts.Path{{Name: key}}, path[i+1:]), whole)
		}
	}
	for _, read := range rule.Reads {
		if !read.Data {
			add(read.Path, read.Whole)
		}
	}
	return set
}

func outcome(t *testing.T, rule *policy.Rule, call *policy.Call) string {
	result, err := rule.Program.Eval(t.Context(), call)
	return fmt.Sprintf("%#v %v", result, err)
}

// checkRule walks through inputs, and returns how often one matched an earlier one's key.
func checkRule(t *testing.T, r *rand.Rand, rule *policy.Rule, source string) (hits int) {
	t.Helper()
	type entry struct {
		reads        *facts.Reads
		key, outcome string
	}
	var cache []entry
	in := &facts.Input{Pod: &corev1.Pod{}, Node: &corev1.Node{}, Counts: map[string]facts.Answer{}}
	for range 30 {
		change(r, in)
	}
	for range 40 {
		change(r, in)
		call := &policy.Call{Input: in}
		fast, plain := outcome(t, rule, call), outcome(t, rule, &policy.Call{Input: in, Plain: true})
		if fast != plain {
			t.Fatalf("%s gives %s, but %s on the plain path\n%s\n%v", rule.Pos, fast, plain, source, in.Value().Plain())
		}
		for _, e := range cache {
			if string(e.reads.AppendKey(nil, in.Value())) != e.key {
				continue
			}
			if hits++; e.outcome != plain {
				t.Fatalf("%s gives %s and %s on inputs that agree on %s\n%s", rule.Pos, e.outcome, plain, e.reads, source)
			}
		}
		reads := resolved(rule, call.Keys)
		cache = append(cache, entry{reads, string(reads.AppendKey(nil, in.Value())), plain})
	}
	return hits
}

func TestResultsDependOnlyOnTheReadSet(t *testing.T) {
	hits := 0
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		var files []policy.File
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			files = append(files, policy.File{Name: fmt.Sprint(name, seed, ".rego"), Text: []byte(regogen.Policy(r, name))})
		}
		b, err := Compile(files, nil)
		if err != nil {
			t.Fatalf("%v\n%s", err, files)
		}
		for i, p := range b.Policies {
			for _, rule := range p.Rules {
				if rule != nil {
					hits += checkRule(t, r, rule, string(files[i].Text))
				}
			}
		}
	}
	if hits < 1000 {
		t.Errorf("only %d pairs of inputs agreed on a read set", hits)
	}
}

// These lean on OPA's caches and indexes in ways that random policies seldom do.
func TestAwkwardRulesDependOnlyOnTheReadSet(t *testing.T) {
	const helpers = "\nsame(x) := x\nkey := input.pod.metadata.labels.key"
	for _, rule := range []string{
		`score := 1 if { k := key; input.node.metadata.labels[k] == "a" }`,
		`score := r[k] - a[k] if { r := same(input.requested); a := same(input.allocatable); k := lower("cpu") }`,
		`score := x if { k := key; x := [v | v := input.node.metadata.labels[k]; 1 / (count(v) - 2) != 0] }`,
		`score := [l[key], m[lower("labels")]] if { m := input.node.metadata; l := m.labels }`,
		`score := x if { x := f with input.node.metadata.labels.disk as "tape" }` + "\nf := input.node.metadata.labels[key]",
		`score := x if { some i; input.neighbors[i].labels.app == "a"; x := input.neighbors[i].labels[key] }`,
		"score := f(input.node)\nf(n) := 1 if n.metadata.labels[key]\nf(n) := 2 if n.spec.taints",
		`score := 1 if { {key: 1, "zone": input.node.spec} }`,
		`score := count(input.node[lower("metadata")][lower("labels")])`,
		`score := data.scheduler.p.by[key].value` + "\nby[k].value := v if some k, v in input.node.metadata.labels",
	} {
		r, compiled := rand.New(rand.NewPCG(1, 2)), mustCompile(t, rule+helpers).Policies[0].Rules[policy.Score]
		for range 5 {
			checkRule(t, r, compiled, rule)
		}
	}
}

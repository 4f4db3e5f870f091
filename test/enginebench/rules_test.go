package enginebench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// The files in testdata/rules are ordinary users' rules, in many styles. They read the labels and data that are made here.

var instanceTypes = []struct {
	name        string
	cpu, memory int
	price       float64
}{
	{"c.2xl", 8, 16, 0.34}, {"m.2xl", 8, 32, 0.384}, {"c.4xl", 16, 32, 0.68}, {"m.4xl", 16, 64, 0.768},
	{"c.8xl", 32, 64, 1.36}, {"m.8xl", 32, 128, 1.536}, {"c.16xl", 64, 128, 2.72}, {"m.16xl", 64, 256, 3.072},
}

func teamPod(r *rand.Rand, name string, milliCPU, mebibytes int) *corev1.Pod {
	team := []string{"ads", "search", "billing", "ml", "infra"}[r.IntN(5)]
	pod := clustertest.Pod(name, "app="+name+" team="+team, fmt.Sprintf("cpu=%dm memory=%dMi", milliCPU, mebibytes))
	pod.Annotations = map[string]string{"example.com/bandwidth": fmt.Sprint(1+r.IntN(900), "M")}
	pod.Annotations["example.com/runtime"] = fmt.Sprint(1+r.IntN(600), "m")
	pod.Spec.Containers[0].Resources.Limits = clustertest.Resources(fmt.Sprintf("cpu=%dm memory=%dMi", 2*milliCPU, mebibytes*3/2))
	return pod
}

type ruleData struct {
	Load      map[string]map[string]float64 `json:"load"`
	Prices    map[string]float64            `json:"prices"`
	Audited   []string                      `json:"audited"`
	Prefixes  []string                      `json:"prefixes"`
	Conflicts []conflict                    `json:"conflicts"`
}

type conflict struct {
	A string `json:"a"`
	B string `json:"b"`
}

// clusterSize is how many nodes there are, and how many pods run on each.
type clusterSize struct{ nodes, residents int }

// variedCluster has nodes that all differ, and returns the data about them.
func variedCluster(r *rand.Rand, size clusterSize) (*evaluator.Cluster, ruleData) {
	state, data := evaluator.NewCluster(), ruleData{Load: map[string]map[string]float64{}, Prices: map[string]float64{}}
	for i := range size.nodes {
		name, kind := fmt.Sprint("node-", i), instanceTypes[r.IntN(len(instanceTypes))]
		node := clustertest.Node(name, fmt.Sprintf("%s=%s example.com/reserved-millicores=%d", corev1.LabelInstanceTypeStable, kind.name, 25*r.IntN(40)))
		node.Annotations = map[string]string{"example.com/free-bandwidth": fmt.Sprint(100+r.IntN(9000), "M")}
		node.Annotations["example.com/retire-at"] = fmt.Sprintf("2030-01-01T%02d:%02d:00Z", r.IntN(24), r.IntN(60))
		node.Status.Allocatable = clustertest.Resources(fmt.Sprintf("cpu=%d memory=%dGi pods=110", kind.cpu, kind.memory))
		state.Set(node)
		for k := range size.residents {
			cpu, memory := (300+r.IntN(4200))/size.residents, (300+r.IntN(8700))/size.residents
			state.Set(clustertest.On(name, teamPod(r, fmt.Sprint("resident-", i, "-", k), cpu, memory)))
		}
		data.Load[name], data.Prices[kind.name] = map[string]float64{"cpu": float64(20+r.IntN(930)) / 1000}, kind.price
		if r.IntN(2) == 0 {
			data.Audited = append(data.Audited, name)
		}
	}
	for i := range 600 {
		data.Prefixes = append(data.Prefixes, fmt.Sprint("node-", 11+3*i))
	}
	for i := range 500 {
		data.Conflicts = append(data.Conflicts, conflict{fmt.Sprint("pod-", i%50), fmt.Sprint("resident-", r.IntN(80), "-0")})
	}
	return state, data
}

// ruleRig places pods that all differ on nodes that all differ, under the shipped policies and at most one more.
type ruleRig struct {
	*evaluator.Evaluator
	state  *evaluator.Cluster
	random *rand.Rand
	placed int
}

func newRuleRig(tb testing.TB, size clusterSize, path string, options evaluator.Options) *ruleRig {
	rig := &ruleRig{random: rand.New(rand.NewPCG(1, 1))}
	state, data := variedCluster(rig.random, size)
	text, err := json.Marshal(data)
	if err != nil {
		tb.Fatal(err)
	}
	mine := evaluator.Source{Name: "mine", Files: []evaluator.File{{Name: "data.json", Data: text}}}
	if path != "" {
		if text, err = os.ReadFile(path); err != nil {
			tb.Fatal(err)
		}
		mine.Files = append(mine.Files, evaluator.File{Name: filepath.Base(path), Data: text})
	}
	options.Timeout = time.Hour
	rig.state, rig.Evaluator = state, evaluator.New(state, options)
	rig.Use(compile(tb, mine))
	return rig
}

// place returns the node of the next pod, whose requests are multiplied by scale.
func (rig *ruleRig) place(tb testing.TB, scale int) string {
	i := rig.placed
	rig.placed++
	pod := teamPod(rig.random, fmt.Sprint("pod-", i), scale*(50+i%997), scale*(100+i%1009))
	d := rig.Decide(tb.Context(), pod)
	if len(d.Errors) > 0 && scale == 1 {
		tb.Fatalf("%s: %+v", pod.Name, d)
	}
	if d.Node != "" {
		rig.state.Assume(pod, d.Node)
	}
	return d.Node
}

func eachRule(tb testing.TB, visit func(name, path string)) {
	paths, err := filepath.Glob("testdata/rules/*")
	if err != nil || len(paths) == 0 {
		tb.Fatalf("found no rules: %v", err)
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		visit(name, path)
	}
}

func TestOrdinaryRulesEqualThePlainPath(t *testing.T) {
	const pods, large = 2, 60
	size := clusterSize{12, 3}
	eachRule(t, func(name, path string) {
		fast, plain := newRuleRig(t, size, path, evaluator.Options{}), newRuleRig(t, size, path, evaluator.Options{Plain: true})
		for range pods {
			if got, want := fast.place(t, large), plain.place(t, large); got != want {
				t.Fatalf("%s: pod %d went to %q, but to %q under plain evaluation", name, fast.placed, got, want)
			}
		}
	})
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRuleCost reports the CPU time of a decision with one rule added, over that with the shipped policies alone.
// The first pod, which fills the columns that are kept, is reported apart.
func BenchmarkRuleCost(b *testing.B) { benchmarkRules(b, clusterSize{nodes, 3}, "") }

// BenchmarkFullNodes is RuleCost with 30 pods on each node, for the rules that read them.
func BenchmarkFullNodes(b *testing.B) { benchmarkRules(b, clusterSize{2000, 30}, "neighbors") }

// benchmarkRules measures the rules that have a word in their text.
func benchmarkRules(b *testing.B, size clusterSize, word string) {
	var baseline float64
	run := func(name, path string) {
		b.Run(name, func(b *testing.B) {
			rig := newRuleRig(b, size, path, evaluator.Options{})
			start := cpuTime(b)
			rig.place(b, 1)
			warm := cpuTime(b)
			for b.Loop() {
				if rig.place(b, 1) == "" {
					b.Fatal("a pod stayed pending")
				}
			}
			each := float64(cpuTime(b)-warm) / float64(b.N)
			if path == "" {
				baseline = each
			}
			b.ReportMetric(float64((warm - start).Milliseconds()), "first-ms")
			b.ReportMetric(each/1e6, "cpu-ms/op")
			b.ReportMetric(each/baseline, "x-shipped")
		})
	}
	run("shipped", "")
	eachRule(b, func(name, path string) {
		if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), word) {
			run(name, path)
		}
	})
}

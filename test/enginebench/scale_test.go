package enginebench

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

func heapMiB() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkGrowth gives time and memory at three sizes. Neither may grow faster than the nodes.
func BenchmarkGrowth(b *testing.B) {
	set := compile(b)
	for _, name := range []string{"basic", "mixed"} {
		for _, size := range []int{500, 5000, 50_000} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				before := heapMiB()
				c := newBench(b, size, set)
				measure(b, c, name)
				b.ReportMetric(heapMiB()-before, "heap-MiB")
				runtime.KeepAlive(c)
			})
		}
	}
}

// BenchmarkChurn lets a million distinct pods come and go, and gives the heap after each quarter. Run it with -benchtime 1x.
func BenchmarkChurn(b *testing.B) {
	c := newBench(b, 100, compile(b))
	for b.Loop() {
		for quarter := range 4 {
			for range 250_000 {
				pod := workload.Pod("mixed", c.next, c.nodes)
				pod.Labels["app"] = pod.Name // its selectors and its tallies are its own too
				for _, selector := range selectorsOf(pod) {
					selector.MatchLabels["app"] = pod.Name
				}
				pod.Spec.Containers[0].Resources = workload.Pod("unique", c.next, c.nodes).Spec.Containers[0].Resources
				c.placePod(pod)
			}
			b.ReportMetric(heapMiB(), fmt.Sprintf("heap%d-MiB", quarter+1))
		}
	}
	runtime.KeepAlive(c)
}

func selectorsOf(pod *corev1.Pod) (selectors []*metav1.LabelSelector) {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		selectors = append(selectors, constraint.LabelSelector)
	}
	if pod.Spec.Affinity != nil {
		selectors = append(selectors, pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
	}
	return selectors
}

// BenchmarkRealObjects decides among 150,000 lifelike pods, with a node's heartbeat before each decision.
func BenchmarkRealObjects(b *testing.B) {
	const perNode = 30
	before, c := heapMiB(), newBench(b, 0, compile(b))
	for i := range nodes {
		c.state.Set(workload.RealNode(i))
		for k := range perNode {
			pod := workload.Real(workload.Resident(i, k, perNode), i+k)
			evaluator.Slim(pod, false)
			c.state.Set(pod)
		}
	}
	c.nodes = nodes
	for b.Loop() {
		b.StopTimer()
		beat, pod := workload.RealNode(c.next%nodes), workload.Real(workload.Pod("mixed", c.next, nodes), c.next%workload.Apps)
		beat.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(time.Unix(int64(c.next), 0))
		b.StartTimer()
		c.state.Set(beat)
		c.placePod(pod)
	}
	b.ReportMetric(heapMiB()-before, "heap-MiB")
	runtime.KeepAlive(c)
}

// BenchmarkReload compiles an edited policy, links it, and makes the next decision.
func BenchmarkReload(b *testing.B) {
	builtin, err := evaluator.Load(b.Context(), evaluator.Builtin(), nil)
	if err != nil {
		b.Fatal(err)
	}
	c := newBench(b, nodes, compile(b))
	for b.Loop() {
		rule := fmt.Appendf(nil, "package scheduler.edited\ndeny contains \"no\" if input.node.metadata.name == \"node-%d\"", c.next)
		edited, err := evaluator.Load(b.Context(), evaluator.Source{Name: "mine", Files: []evaluator.File{{Name: "edited.rego", Data: rule}}}, nil)
		if err != nil {
			b.Fatal(err)
		}
		set, err := evaluator.Link([]*evaluator.Bundle{builtin, edited}, nil)
		if err != nil {
			b.Fatal(err)
		}
		c.Use(set)
		c.place("basic")
	}
}

// BenchmarkPreemption chooses victims in a full cluster, and puts the pod in their place.
// With "gangs", each two nodes run one.
func BenchmarkPreemption(b *testing.B) {
	for name, policies := range map[string][]string{"plain": nil, "gangs": nil, "quota": {"team_quota", "min_run_time"}} {
		b.Run(name, func(b *testing.B) {
			c := newBench(b, 0, compile(b, catalogue(b, policies...)...))
			for i := range nodes {
				c.state.Set(workload.Node(i))
				for _, pod := range workload.Fillers(workload.Node(i), 8) {
					if name == "gangs" {
						ct.InGang(fmt.Sprint("gang-", i/2), 16, pod)
					}
					c.state.Set(pod)
				}
			}
			for i := 0; b.Loop(); i++ {
				pod := workload.Pod("urgent", i, nodes)
				d := c.Decide(b.Context(), pod)
				if d.Node != "" { // earlier victims freed more than was needed
					c.state.Assume(pod, d.Node)
					continue
				}
				if d.Preemption == nil {
					b.Fatalf("%+v", d)
				}
				for _, victim := range d.Preemption.Victims {
					c.state.Delete(victim)
				}
				c.state.Assume(pod, d.Preemption.Node)
			}
		})
	}
}

// BenchmarkRecheck rechecks one pod that fits nowhere, after 100 binds.
func BenchmarkRecheck(b *testing.B) {
	c := newBench(b, nodes, compile(b))
	waits := make([]*evaluator.Wait, 1000)
	for i := range waits {
		waits[i] = c.Decide(b.Context(), workload.Pod("unfit", i, nodes)).Wait
	}
	for i := 0; b.Loop(); i++ {
		if i%len(waits) == 0 {
			b.StopTimer()
			for range 100 {
				c.place("basic")
			}
			b.StartTimer()
		}
		if c.Recheck(b.Context(), waits[i%len(waits)]) {
			b.Fatal("a pod that fits nowhere woke")
		}
	}
}

package enginebench

import (
	"slices"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/decision"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// BenchmarkRecording places the same pods in two clusters in turn, one with --record-decisions and one without.
func BenchmarkRecording(b *testing.B) {
	set := compile(b)
	for _, name := range []string{workload.Names[0], "mixed"} {
		b.Run(name, func(b *testing.B) { measureRecording(b, set, name) })
	}
}

func measureRecording(b *testing.B, set *evaluator.PolicySet, name string) {
	without, with := newBench(b, nodes, set), newBench(b, nodes, set)
	with.Evaluator = evaluator.New(with.state, evaluator.Options{Timeout: time.Hour, RecordChoice: true})
	with.Use(set)
	place := func(cluster *bench) time.Duration {
		pod := workload.Pod(name, cluster.next, nodes)
		cluster.next++
		began := time.Now()
		d := cluster.Decide(b.Context(), pod)
		if d.Choice != nil {
			decision.Encode(d.Node, d.Choice)
		}
		took := time.Since(began)
		if d.Node == "" {
			b.Fatal(d.Message)
		}
		cluster.state.Assume(pod, d.Node)
		return took
	}
	order := []*bench{without, with}
	var plain, added []time.Duration
	for b.Loop() {
		// The second of a pair finds the processor's caches warm, so the two take turns to be first.
		took := map[*bench]time.Duration{}
		for _, cluster := range order {
			took[cluster] = place(cluster)
		}
		slices.Reverse(order)
		plain = append(plain, took[without])
		added = append(added, took[with]-took[without])
	}
	slices.Sort(plain)
	slices.Sort(added)
	b.ReportMetric(float64(plain[len(plain)/2].Microseconds()), "median-µs-without")
	b.ReportMetric(float64(added[len(added)/2].Microseconds()), "median-µs-added")
}

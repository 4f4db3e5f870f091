package enginebench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// loadUpdate gives the first count nodes a new load. About one node in twenty is too loaded for node_load.
func loadUpdate(tb testing.TB, feed evaluator.Feed, count int) evaluator.FeedUpdate {
	update := evaluator.FeedUpdate{Feed: feed, Replace: count == nodes, Set: map[string]evaluator.FeedEntry{}}
	for i := range count {
		entry, err := evaluator.NewFeedEntry(fmt.Appendf(nil, `{"value": %v, "time": %d}`, 84*rand.Float64(), time.Now().Unix()))
		if err != nil {
			tb.Fatal(err)
		}
		update.Set[fmt.Sprint("node-", i)] = entry
	}
	return update
}

// regoLoad is node_load as an author of Rego would write it.
var regoLoad = evaluator.Source{Name: "rego", Files: []evaluator.File{{Name: "node_load.rego", Data: []byte(`package scheduler.node_load

_load := figure.value if {
	figure := data.load[input.node.metadata.name]
	abs(input.now - figure.time) <= 300
}

deny contains "node(s) were too loaded" if _load > 80

score := 100 - _load
`)}}}

// BenchmarkFeed places mixed pods with and without node_load, by turns, and reports the ratio of their CPU times.
// One operation is the 15 seconds between two polls, at 200 pods a second. Every node's load changes in each.
// poll-ms is the part that converts the new values, applies them and judges every node again.
func BenchmarkFeed(b *testing.B) {
	const podsPerPoll, podsPerTurn = 3000, 50
	for name, sources := range map[string][]evaluator.Source{
		"cel":  catalogue(b, "node_load"),
		"rego": append(catalogue(b, "node_load"), regoLoad),
	} {
		b.Run(name, func(b *testing.B) {
			set := compile(b, sources...)
			plain, fed := newBench(b, nodes, compile(b)), newBench(b, nodes, set)
			fed.UpdateFeed(loadUpdate(b, set.Feeds()[0], nodes))
			placing := func(c *bench, pods int) time.Duration {
				began := cpuTime(b)
				for range pods {
					c.place("mixed")
				}
				return cpuTime(b) - began
			}
			placing(plain, 500)
			placing(fed, 500)
			var without, with, polling time.Duration
			for b.Loop() {
				began := cpuTime(b)
				fed.UpdateFeed(loadUpdate(b, set.Feeds()[0], nodes))
				placing(fed, 1)
				polling += cpuTime(b) - began
				for range podsPerPoll / podsPerTurn {
					without += placing(plain, podsPerTurn)
					with += placing(fed, podsPerTurn)
				}
			}
			b.ReportMetric(without.Seconds()*1000/float64(b.N*podsPerPoll), "mixed-ms/pod")
			b.ReportMetric(polling.Seconds()*1000/float64(b.N), "poll-ms")
			b.ReportMetric(float64(with+polling)/float64(without), "ratio")
		})
	}
}

// regoGroups reads a feed by a key from the pod.
var regoGroups = evaluator.Source{Name: "groups", Files: []evaluator.File{{Name: "groups.rego", Data: []byte(`package scheduler.groups

deny contains "the group is too loaded" if data.load[input.pod.metadata.namespace].value > 80
`)}}}

// BenchmarkFeedEntry changes, adds and deletes one entry of a feed, as a watch may, and decides on a pod after each.
// The ratio is that of the CPU time with 100,000 entries to that with 1,000.
func BenchmarkFeedEntry(b *testing.B) {
	const fewNodes, rounds = 100, 200
	for name, sources := range map[string][]evaluator.Source{
		"cel":      catalogue(b, "node_load"),
		"rego":     append(catalogue(b, "node_load"), regoLoad),
		"rego-pod": append(catalogue(b, "node_load"), regoGroups),
	} {
		b.Run(name, func(b *testing.B) {
			set := compile(b, sources...)
			feed := set.Feeds()[0]
			changing := func(entries int) func() time.Duration {
				c, whole := newBench(b, fewNodes, set), loadUpdate(b, feed, entries)
				whole.Replace = true
				c.UpdateFeed(whole)
				added := map[string]evaluator.FeedEntry{"new": whole.Set["node-0"]}
				pod := clustertest.Pod("p", "", "")
				return func() time.Duration {
					watch := cputime.Start() // leaves out the collector's threads, which serve both sizes
					for range rounds {
						for _, update := range []evaluator.FeedUpdate{
							loadUpdate(b, feed, 1), {Feed: feed, Set: added}, {Feed: feed, Delete: []string{"new"}},
						} {
							c.UpdateFeed(update)
							c.Decide(b.Context(), pod)
						}
					}
					return watch.Stop()
				}
			}
			small, large := changing(1000), changing(100_000)
			var forSmall, forLarge time.Duration
			for b.Loop() {
				forSmall += small()
				forLarge += large()
			}
			b.ReportMetric(forLarge.Seconds()*1000/float64(3*rounds*b.N), "cpu-ms/change")
			b.ReportMetric(float64(forLarge)/float64(forSmall), "ratio")
		})
	}
}

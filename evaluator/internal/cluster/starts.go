package cluster

import (
	"cmp"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// recentSeconds is how far before a node's latest start another counts as recent.
// Measuring from there, and not from the present, lets the fact change only when the node's pods do.
const recentSeconds = 15 * 60

// awaitsStart is false for a running pod with no start time, which only a file can hold.
func (pod *Pod) awaitsStart() bool { return pod.StartTime == 0 && !pod.running }

// recentStarts sums a node's newest pods by the minute in which they started, in the order of time.
func recentStarts(pods []*Pod) []facts.Start {
	var latest int64
	for _, pod := range pods {
		latest = max(latest, pod.StartTime)
	}
	var starts []facts.Start
	for _, pod := range pods {
		recent := pod.StartTime > 0 && pod.StartTime >= latest-recentSeconds
		if !recent && !pod.awaitsStart() {
			continue
		}
		i, found := slices.BinarySearchFunc(starts, pod.StartTime, func(s facts.Start, time int64) int {
			return cmp.Compare((s.Time+59)/60, (time+59)/60) // rounding up leaves 0 in a minute of its own
		})
		if !found {
			starts = slices.Insert(starts, i, facts.Start{Requests: facts.Amounts{cpu: 0, memory: 0}})
		}
		starts[i].Time = max(starts[i].Time, pod.StartTime)
		for _, need := range pod.needs {
			if sum := starts[i].Requests[need.name]; need.of[scoring] > 0 {
				starts[i].Requests[need.name] = sum + min(need.of[scoring], math.MaxInt64-sum)
			}
		}
	}
	return starts
}

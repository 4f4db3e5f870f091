package replay

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// timelineSteps is the number of equal parts into which a Timeline divides a run.
const timelineSteps = 240

// Run is what came of playing a history. Its times are Unix seconds.
type Run struct {
	Revision string  `json:"revision"`
	Start    int64   `json:"start"`
	End      int64   `json:"end"`
	Summary  Summary `json:"summary"`
	// Nodes is set if the run had an autoscaler.
	Nodes *Nodes `json:"nodes,omitempty"`
	// By is the label of the Groups, or empty if they are namespaces.
	By     string  `json:"by,omitempty"`
	Groups []Group `json:"groups"`
	// Errors has a line for each policy that failed.
	Errors   []string `json:"errors,omitempty"`
	Timeline Timeline `json:"timeline"`
	// Pods are those that needed a node, in order of arrival.
	Pods []*Pod `json:"pods"`

	tries map[types.UID]string
}

// Pod is what became of one pod. If it started over, Node, Started and Ended are of its last try.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Group     string `json:"group,omitempty"`
	Node      string `json:"node"`
	Created   int64  `json:"created"`
	Started   *int64 `json:"started,omitempty"`
	Ended     *int64 `json:"ended,omitempty"`
	Evictions int    `json:"evictions,omitempty"`
	// Message says why a pod still waits at the end.
	Message string `json:"message,omitempty"`

	uid      types.UID
	created  time.Time
	wait     time.Duration
	restarts int
}

// Wait is the time from the pod's creation to its last start. It is zero if it did not start.
func (p *Pod) Wait() time.Duration {
	if p.Started == nil {
		return 0
	}
	return p.wait
}

// Summary sums up a run, or one group of its pods.
type Summary struct {
	Pods    int `json:"pods"`
	Started int `json:"started"`
	// Pending counts the pods that still wait at the end. The rest were deleted while they waited.
	Pending int `json:"pending"`
	// WaitSeconds is over the pods that started.
	WaitSeconds Waits `json:"waitSeconds"`
	// Utilization is, by resource, what pods requested over what nodes offered, from the start to the end.
	Utilization map[string]float64 `json:"utilization"`
	Evictions   int                `json:"evictions"`
	// Moves counts the pods that were evicted to be moved. They are not among Evictions.
	Moves int `json:"moves,omitempty"`
}

// Waits describes a distribution. A percentile is the least value that so many of the pods do not exceed.
type Waits struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// Group is the pods that have one value of the label, or one namespace. Those that lack the label have no Name.
type Group struct {
	Name string `json:"name"`
	Summary
}

// Timeline has means over equal steps, from the run's start to its end.
type Timeline struct {
	StepSeconds float64              `json:"stepSeconds"`
	Waiting     []float64            `json:"waiting"`
	Utilization map[string][]float64 `json:"utilization"`
}

// nodes returns where each try of a pod ran. r may be nil.
func (r *Run) nodes() map[types.UID]string {
	if r == nil {
		return nil
	}
	return r.tries
}

func (t *tracker) result(cluster *memcluster.Cluster) *Run {
	run := &Run{Revision: t.opts.Policies.Revision(), Start: t.start.Unix(), End: t.end.Unix(), By: t.opts.By, tries: t.nodes}
	run.Pods, run.Groups = append([]*Pod{}, t.pods...), []Group{}
	for _, pod := range memcluster.List[*corev1.Pod](cluster) {
		if memcluster.Waits(pod) {
			t.byUID[memcluster.FirstUID(pod.UID)].Message = whyWaiting(pod)
		}
	}
	members, evictions := map[string][]*Pod{}, map[string]int{}
	for group := range t.usedBy {
		members[group] = nil
	}
	for _, p := range t.pods {
		members[p.Group] = append(members[p.Group], p)
	}
	for _, e := range cluster.Evictions() {
		evictions[t.groupOf(e.Victim)]++
		if p := t.byUID[memcluster.FirstUID(e.Victim.UID)]; p != nil {
			p.Evictions++
		}
	}
	run.Summary = t.summarize(t.pods, t.used, len(cluster.Evictions()))
	run.Summary.Moves = cluster.Moved()
	for _, name := range slices.Sorted(maps.Keys(members)) {
		group := Group{Name: name, Summary: t.summarize(members[name], t.usedBy[name], evictions[name])}
		group.Moves = t.moves[name]
		run.Groups = append(run.Groups, group)
	}
	for _, policy := range slices.Sorted(maps.Keys(t.failures)) {
		f := t.failures[policy]
		run.Errors = append(run.Errors, fmt.Sprintf("policy %s failed %d time(s), first %s", policy, f.count, f.first))
	}
	length := secondsBetween(t.start, t.end)
	run.Nodes = t.fleet.result(length, len(cluster.Purchases()))
	run.Timeline = Timeline{
		StepSeconds: length / timelineSteps, Waiting: t.waiting.means(length, timelineSteps),
		Utilization: t.utilization(t.used, timelineSteps),
	}
	for i, mean := range run.Timeline.Waiting {
		run.Timeline.Waiting[i] = rounded(mean)
	}
	return run
}

func whyWaiting(pod *corev1.Pod) string {
	if len(pod.Spec.SchedulingGates) > 0 {
		return "waiting for the scheduling gate " + pod.Spec.SchedulingGates[0].Name
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition.Message
		}
	}
	return ""
}

func (t *tracker) summarize(pods []*Pod, used gauges, evictions int) Summary {
	s := Summary{Pods: len(pods), Evictions: evictions, Utilization: map[string]float64{}}
	var waits []float64
	total := 0.0
	for _, p := range pods {
		if p.Started != nil {
			waits = append(waits, p.wait.Seconds())
			total += p.wait.Seconds()
		} else if p.Ended == nil {
			s.Pending++
		}
	}
	if s.Started = len(waits); s.Started > 0 {
		slices.Sort(waits)
		percentile := func(percent int) float64 { return rounded(waits[(len(waits)*percent+99)/100-1]) }
		s.WaitSeconds = Waits{
			Mean: rounded(total / float64(len(waits))), P50: percentile(50), P99: percentile(99), Max: percentile(100),
		}
	}
	for resource, means := range t.utilization(used, 1) {
		s.Utilization[resource] = means[0]
	}
	return s
}

// utilization covers CPU, memory, and whatever else is both offered and requested.
func (t *tracker) utilization(used gauges, parts int) map[string][]float64 {
	length := secondsBetween(t.start, t.end)
	all := map[string][]float64{}
	for resource, offered := range t.offered {
		if used[resource] == nil && resource != string(corev1.ResourceCPU) &&
			resource != string(corev1.ResourceMemory) {
			continue
		}
		shares := used[resource].means(length, parts)
		for i, capacity := range offered.means(length, parts) {
			// With no node left, rounding may leave a tiny capacity.
			if capacity < 1e-3 {
				shares[i] = 0
			} else {
				shares[i] = rounded(max(shares[i]/capacity, 0))
			}
		}
		all[resource] = shares
	}
	return all
}

func rounded(x float64) float64 { return math.Round(x*1e4) / 1e4 }

// Difference is a pod that fares otherwise under a candidate. A side is nil if the pod needed no node there.
type Difference struct{ Present, Candidate *Pod }

// Differences returns the pods whose node, start or evictions differ: first those that start in
// only one of the runs, and then by how much their waits differ.
func Differences(present, candidate *Run) []Difference {
	others := make(map[types.UID]*Pod, len(candidate.Pods))
	for _, p := range candidate.Pods {
		others[p.uid] = p
	}
	var all []Difference
	for _, p := range present.Pods {
		other := others[p.uid]
		delete(others, p.uid)
		if other == nil || p.Node != other.Node || p.Evictions != other.Evictions || !sameStart(p, other) {
			all = append(all, Difference{p, other})
		}
	}
	for _, p := range candidate.Pods {
		if others[p.uid] != nil {
			all = append(all, Difference{nil, p})
		}
	}
	slices.SortStableFunc(all, func(a, b Difference) int { return cmp.Compare(b.size(), a.size()) })
	return all
}

func sameStart(a, b *Pod) bool {
	return (a.Started == nil) == (b.Started == nil) && (a.Started == nil || *a.Started == *b.Started)
}

func (d Difference) size() time.Duration {
	if d.Present == nil || d.Candidate == nil || (d.Present.Started == nil) != (d.Candidate.Started == nil) {
		return math.MaxInt64
	}
	return (d.Candidate.Wait() - d.Present.Wait()).Abs()
}

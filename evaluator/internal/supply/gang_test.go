package supply_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/supply"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const share = `package scheduler.share
applies if input.pod.metadata.labels.team == "blue"
counts := {"team": {"selector": {"team": "blue"}, "sum": "cpu"}}
deny contains "over half" if 2 * (input.counts.team.total + input.requests.cpu) > input.counts.team.allocatable
`

var domainNames = strings.NewReplacer("=zone", "="+corev1.LabelTopologyZone, "=host", "="+corev1.LabelHostname)

func members(name string, count int, annotations, requests string) (pods []*corev1.Pod) {
	for i := range count {
		pods = append(pods, rig.Member(fmt.Sprint(name, i), "train", domainNames.Replace(annotations), requests))
	}
	return pods
}

func labelled(key, value string, pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		pod.Labels[key] = value
	}
	return pods
}

func node(name, labels, allocatable string) *corev1.Node {
	n := ct.Node(name, spelled.Replace(labels))
	n.Labels[corev1.LabelHostname] = name
	n.Status.Allocatable = ct.Resources("pods=110 memory=8Gi " + allocatable)
	return n
}

func TestMakeForGangs(t *testing.T) {
	set := rig.Set(t, append(slices.Clone(rules), share)...)
	small, medium := example("pool=small", "cpu=4"), example("pool=medium", "cpu=8")
	gpu := example("pool=gpu", "cpu=8 example.com/gpu=1")
	zoneA, zoneB := example("pool=p zone=a", "cpu=4"), example("pool=p zone=b", "cpu=4")
	gpuInB := example("pool=gpu zone=b", "cpu=4 example.com/gpu=1")
	const withGPU = "cpu=4 example.com/gpu=1"
	leaderAndWorker := slices.Concat(members("lead", 1, "min=2", "cpu=4"), members("work", 1, "min=2", withGPU))
	inOneZone := members("w", 3, "min=3 part=w part-min=3 part-within=zone", "cpu=4")
	onTwoHosts := slices.Concat(members("v", 2, "min=4 part=v part-min=2 part-within=host", "cpu=4"),
		members("w", 2, "min=4 part=w part-min=2 part-within=host", "cpu=4"))

	tests := map[string]struct {
		nodes    []runtime.Object
		pods     []*corev1.Pod
		examples []*supply.Example
		demand   supply.Demand
		want     []*supply.Example
		last     supply.Outcome // that of the last member, if it is not Requested or Coming
		reason   string
	}{
		"a part that no node takes": {
			pods: slices.Concat(members("l", 1, "min=3 part=l part-min=1", "cpu=64"),
				members("w", 3, "min=3 part=w part-min=2", "cpu=4")),
			examples: []*supply.Example{small}, last: supply.Refused, reason: "Insufficient cpu",
		},
		"a quota that ends before the gang does": {
			pods:     labelled("team", "red", members("w", 3, "min=3", "cpu=4")),
			examples: []*supply.Example{small}, last: supply.Refused, reason: "the team has 2 pods",
		},
		"a host with room for one of two": {
			nodes: []runtime.Object{node("a", "", "cpu=2")}, pods: members("w", 2, "min=2 within=host", "cpu=2"),
			examples: []*supply.Example{medium, small}, want: []*supply.Example{small},
		},
		"no host is large enough": {
			pods: members("w", 2, "min=2 within=host", "cpu=3"), examples: []*supply.Example{small}, last: supply.Refused,
		},
		"a host of any size grows to fit them all": {
			pods:     members("w", 3, "min=3 within=host", "cpu=4"),
			examples: []*supply.Example{anySize("pool=k")}, want: []*supply.Example{anySize("pool=k")},
		},
		"a host must suit unlike members": {
			pods: slices.Concat(members("lead", 1, "min=2 within=host", "cpu=4"),
				members("work", 1, "min=2 within=host", withGPU)),
			examples: []*supply.Example{medium, gpu}, want: []*supply.Example{gpu},
		},
		"the scores choose the host": {
			pods:     labelled("tier", "db", members("w", 2, "min=2 within=host", "cpu=2")),
			examples: []*supply.Example{small, example("pool=liked", "cpu=64")},
			want:     []*supply.Example{example("pool=liked", "cpu=64")},
		},
		"a spare member that the host has no room for": {
			pods: members("w", 3, "min=2 within=host", "cpu=2"), examples: []*supply.Example{small},
			want: []*supply.Example{small}, last: supply.Refused,
		},
		"a part passes over a zone with no pool": {
			nodes: []runtime.Object{node("s", "zone=b", "cpu=4")}, pods: inOneZone,
			examples: []*supply.Example{zoneA}, want: []*supply.Example{zoneA, zoneA, zoneA},
		},
		"a part takes the zone that lacks the fewest": {
			nodes: []runtime.Object{node("a", "zone=a", "cpu=4"), node("b", "zone=b", "cpu=4"), node("c", "zone=b", "cpu=4")},
			pods:  inOneZone, examples: []*supply.Example{zoneA, zoneB}, want: []*supply.Example{zoneB},
		},
		"parts that need different zones": {
			pods: slices.Concat(members("v", 1, "min=2 part=v part-min=1 part-within=zone", "cpu=8"),
				members("w", 1, "min=2 part=w part-min=1 part-within=zone", withGPU)),
			examples: []*supply.Example{example("pool=p zone=a", "cpu=8"), gpuInB},
			want:     []*supply.Example{example("pool=p zone=a", "cpu=8"), gpuInB},
		},
		"parts pass over a host with room for one": {
			nodes: []runtime.Object{node("a", "", "cpu=4")}, pods: onTwoHosts,
			examples: []*supply.Example{medium}, want: []*supply.Example{medium, medium},
		},
		"one part has a host already": {
			nodes: []runtime.Object{node("a", "", "cpu=12")}, pods: onTwoHosts,
			examples: []*supply.Example{medium}, want: []*supply.Example{medium},
		},
		"the leader leaves the only GPU to the worker": {
			nodes: []runtime.Object{node("g", "", withGPU)}, pods: leaderAndWorker,
			examples: []*supply.Example{small}, want: []*supply.Example{small},
		},
		"also if GPUs are for sale": {
			nodes: []runtime.Object{node("g", "", withGPU)}, pods: leaderAndWorker,
			examples: []*supply.Example{gpu, small}, want: []*supply.Example{small},
		},
		"spare members get nodes up to the limit": {
			pods: members("w", 5, "min=2", "cpu=4"), examples: []*supply.Example{small}, demand: supply.Demand{Limit: 3},
			want: []*supply.Example{small, small, small}, last: supply.Capped,
		},
		"only a paused example would do": {
			pods: members("w", 2, "min=2", "cpu=4"), examples: []*supply.Example{small},
			demand: supply.Demand{Paused: map[string]bool{small.Name: true}}, last: supply.Paused,
		},
		"nodes that are on their way go first": {
			pods: members("w", 2, "min=2 within=zone", "cpu=4"), examples: []*supply.Example{zoneA, zoneB},
			demand: supply.Demand{Ordered: map[string]int{zoneB.Name: 2}}, want: []*supply.Example{zoneB, zoneB},
		},
		"a share that a new node makes large enough": {
			nodes:    []runtime.Object{node("a", "", "cpu=4")},
			pods:     labelled("team", "blue", members("w", 2, "min=2", "cpu=2")),
			examples: []*supply.Example{small}, want: []*supply.Example{small},
		},
		"a share that only empty nodes would": {
			pods:     labelled("team", "blue", members("w", 2, "min=2", "cpu=3")),
			examples: []*supply.Example{small, example("pool=other", "cpu=4")}, last: supply.Refused, reason: "over half",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			state := rig.State(test.nodes...)
			decider, epoch := rig.Decider(state, set), state.Epoch()
			demand := test.demand
			demand.Waiting, demand.Examples = []supply.Waiting{{Pods: test.pods, Gang: true}}, test.examples
			demand.Limit = cmp.Or(demand.Limit, 10)
			plan := supply.Make(t.Context(), decider, demand)

			var got, want []string
			for _, request := range plan.Requests {
				got = append(got, fmt.Sprint(request.Selector))
				if len(request.Pods) == 0 {
					t.Errorf("the node %v is for no pod", request.Selector)
				}
			}
			for _, e := range test.want {
				want = append(want, fmt.Sprint(e.Selector))
			}
			if !slices.Equal(got, want) {
				t.Errorf("asks for %q; want %q", got, want)
			}
			last := plan.Needs[test.pods[len(test.pods)-1].UID]
			if last.Outcome == supply.Coming {
				last.Outcome = supply.Requested
			}
			if last.Outcome != cmp.Or(test.last, supply.Requested) {
				t.Errorf("the last member needs %+v; want outcome %d", last, test.last)
			}
			if reasons := strings.Join(last.Reasons, ", "); !strings.Contains(reasons, test.reason) ||
				strings.Contains(reasons, "example-") {
				t.Errorf("the reasons are %q; want %q, and no name of a supposed node", reasons, test.reason)
			}
			if state.Epoch() != epoch || len(state.Live()) != len(test.nodes) {
				t.Error("the plan has changed the cluster")
			}
		})
	}
}

// BenchmarkGangs plans for 200 gangs of 25 over 50 examples in 3 zones.
func BenchmarkGangs(b *testing.B) {
	for _, annotations := range []string{"min=25", "min=25 within=zone"} {
		b.Run(annotations, func(b *testing.B) {
			demand := supply.Demand{Limit: 5000}
			for i := range 50 {
				demand.Examples = append(demand.Examples, example(fmt.Sprint("pool=p", i, " zone=z", i%3), fmt.Sprint("cpu=", 4+i%13)))
			}
			for i := range 200 {
				pods := labelled(ct.GangLabel, fmt.Sprint("g", i), members(fmt.Sprint("g", i, "-"), 25, annotations, "cpu=2"))
				demand.Waiting = append(demand.Waiting, supply.Waiting{Pods: pods, Gang: true})
			}
			decider := rig.Decider(rig.State(), rig.Set(b))
			for b.Loop() {
				b.ReportMetric(float64(len(supply.Make(b.Context(), decider, demand).Requests)), "nodes")
			}
		})
	}
}

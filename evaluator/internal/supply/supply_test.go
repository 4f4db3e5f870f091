package supply_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/supply"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var rules = []string{`package scheduler.databases
applies if input.pod.metadata.labels.tier == "db"
deny contains "node(s) were spot nodes" if input.node.metadata.labels["karpenter.sh/capacity-type"] == "spot"
score := 100 if input.node.metadata.labels.pool == "liked"
`, `package scheduler.quota
applies if input.pod.metadata.labels.team == "red"
counts := {"team": {"selector": {"team": "red"}}}
deny contains "the team has 2 pods" if input.counts.team.total >= 2
`, `package scheduler.no_bursts
applies if input.pod.metadata.labels.steady == "true"
deny contains "node(s) were burstable" if input.node.metadata.labels.type == "burstable"
`}

// spelled gives the well-known labels in a text their full names.
var spelled = strings.NewReplacer("zone=", corev1.LabelTopologyZone+"=", "capacity=", supply.CapacityTypeLabel+"=")

// example is named by its labels, and asked for by all of them.
func example(labels, allocatable string) *supply.Example {
	node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: ct.Resources("pods=110 memory=8Gi " + allocatable)}}
	node.Labels = ct.Labels(spelled.Replace(labels))
	return &supply.Example{Name: labels, Pool: node.Labels["pool"], Node: node, Selector: maps.Clone(node.Labels)}
}

func anySize(labels string) *supply.Example {
	e := example(labels, "cpu=7")
	e.AnySize = true
	return e
}

func replicas(name string, count int, labels, requests string) (waiting supply.Waiting) {
	for i := range count {
		waiting.Pods = append(waiting.Pods, ct.Pod(fmt.Sprint(name, i), labels, requests))
	}
	return waiting
}

func gang(count int, annotations, requests string) supply.Waiting {
	waiting := supply.Waiting{Gang: true}
	for i := range count {
		waiting.Pods = append(waiting.Pods,
			rig.Member(fmt.Sprint("member", i), "train", fmt.Sprint("min=", count, " ", annotations), requests))
	}
	return waiting
}

func TestMake(t *testing.T) {
	set := rig.Set(t, rules...)
	small, large := example("pool=small", "cpu=4"), example("pool=large", "cpu=64")
	spot := example("pool=spot capacity=spot", "cpu=4")
	zoneA, zoneB := example("pool=p zone=a", "cpu=4"), example("pool=p zone=b", "cpu=4")
	withDaemon := example("pool=small", "cpu=4")
	withDaemon.Daemons = []*corev1.Pod{ct.Pod("agent", "", "cpu=1")}
	karpenter := []*supply.Example{
		anySize("pool=k capacity=on-demand"), anySize("pool=k capacity=spot"),
		example("pool=k capacity=on-demand type=huge", "cpu=96"),
	}
	pinned := replicas("db", 1, "tier=db", "cpu=1")
	pinned.Pods[0].Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "b"}
	byZone := "within=" + corev1.LabelTopologyZone

	tests := map[string]struct {
		cluster  []runtime.Object
		waiting  supply.Waiting
		examples []*supply.Example
		demand   supply.Demand
		want     []string       // the selector of each request
		last     supply.Outcome // that of the last pod
	}{
		"a pod that only stock filters concern is left to the autoscaler": {
			waiting: replicas("web", 1, "", "cpu=1"), examples: []*supply.Example{spot, small}, last: supply.Stock,
		},
		"one pod gets the smallest node": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: []*supply.Example{spot, large, small},
			want: []string{"pool=small"}, last: supply.Requested,
		},
		"many fill large nodes, and the rest a small one": {
			waiting: replicas("db", 33, "tier=db", "cpu=2"), examples: []*supply.Example{spot, large, small},
			want: []string{"pool=large", "pool=small"}, last: supply.Requested,
		},
		"GPUs are not bought for a pod that needs none": {
			waiting:  replicas("db", 1, "tier=db", "cpu=1"),
			examples: []*supply.Example{spot, example("pool=gpu", "cpu=4 example.com/gpu=1"), small},
			want:     []string{"pool=small"}, last: supply.Requested,
		},
		"a score goes before the size": {
			waiting:  replicas("db", 1, "tier=db", "cpu=1"),
			examples: []*supply.Example{spot, small, example("pool=liked", "cpu=64")},
			want:     []string{"pool=liked"}, last: supply.Requested,
		},
		"daemons take room": {
			waiting: replicas("db", 2, "tier=db", "cpu=2"), examples: []*supply.Example{spot, withDaemon},
			want: []string{"pool=small", "pool=small"}, last: supply.Requested,
		},
		"a node that is on its way goes first": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: []*supply.Example{spot, large, small},
			demand: supply.Demand{Ordered: map[string]int{large.Name: 1}},
			want:   []string{"pool=large"}, last: supply.Requested,
		},
		"an overdue example goes last": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: []*supply.Example{spot, large, small},
			demand: supply.Demand{Ordered: map[string]int{small.Name: 1}, Overdue: map[string]bool{small.Name: true}},
			want:   []string{"pool=large"}, last: supply.Requested,
		},
		"a paused example is not asked": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: []*supply.Example{spot, small},
			demand: supply.Demand{Paused: map[string]bool{small.Name: true}}, last: supply.Paused,
		},
		"a quota counts the pods of the plan": {
			waiting: replicas("red", 3, "team=red", "cpu=4"), examples: []*supply.Example{small},
			want: []string{"pool=small", "pool=small"}, last: supply.Refused,
		},
		"the zone is left open": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: []*supply.Example{spot, zoneA, zoneB},
			want: []string{"pool=p"}, last: supply.Requested,
		},
		"unless the pod names one": {
			waiting: pinned, examples: []*supply.Example{zoneA, zoneB}, demand: supply.Demand{All: true},
			want: []string{"pool=p zone=b"}, last: supply.Requested,
		},
		"Karpenter picks the type if no rule looks at it": {
			waiting: replicas("db", 1, "tier=db", "cpu=1"), examples: karpenter,
			want: []string{"capacity=on-demand pool=k"}, last: supply.Requested,
		},
		"and the capacity type likewise": {
			waiting: replicas("web", 1, "", "cpu=1"), examples: karpenter, demand: supply.Demand{All: true},
			want: []string{"pool=k"}, last: supply.Requested,
		},
		"a rule on the type gets one that is known to pass": {
			waiting: replicas("db", 1, "tier=db steady=true", "cpu=1"), examples: karpenter,
			want: []string{"capacity=on-demand pool=k type=huge"}, last: supply.Requested,
		},
		"a gang takes the domain where it lacks the fewest nodes": {
			cluster: []runtime.Object{ct.Node("free", spelled.Replace("zone=b"))},
			waiting: gang(3, byZone, "cpu=4"), examples: []*supply.Example{zoneA, zoneB},
			want: []string{"pool=p zone=b", "pool=p zone=b"}, last: supply.Requested,
		},
		"a gang gets all its nodes or none": {
			waiting: gang(3, "", "cpu=4"), examples: []*supply.Example{small}, demand: supply.Demand{Limit: 2},
			last: supply.Oversized,
		},
		"a gang on one host gets the smallest that holds it": {
			waiting:  gang(3, "within="+corev1.LabelHostname, "cpu=4"),
			examples: []*supply.Example{small, large, example("pool=medium", "cpu=16")},
			want:     []string{"pool=medium"}, last: supply.Requested,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			state := rig.State(test.cluster...)
			decider, epoch := rig.Decider(state, set), state.Epoch()
			demand := test.demand
			demand.Waiting, demand.Examples = []supply.Waiting{test.waiting}, test.examples
			if demand.Limit == 0 {
				demand.Limit = 10
			}
			plan := supply.Make(t.Context(), decider, demand)

			var got, want []string
			for _, request := range plan.Requests {
				got = append(got, labels.Set(request.Selector).String())
			}
			for _, text := range test.want {
				want = append(want, labels.Set(ct.Labels(spelled.Replace(text))).String())
			}
			last := plan.Needs[test.waiting.Pods[len(test.waiting.Pods)-1].UID]
			if !slices.Equal(got, want) || last.Outcome != test.last {
				t.Errorf("asks for %q, and the last pod needs %+v; want %q and outcome %d", got, last, want, test.last)
			}
			if state.Epoch() != epoch || len(state.Live()) != len(test.cluster) {
				t.Error("the plan has changed the cluster")
			}
		})
	}
}

func TestStranded(t *testing.T) {
	set := rig.Set(t, rules...)
	spot := ct.Node("spot", spelled.Replace("capacity=spot"))
	fill := func(node, requests string) *corev1.Pod { return ct.On(node, ct.Pod("fills-"+node, "", requests)) }
	offers := []*supply.Example{anySize("pool=k capacity=on-demand"), anySize("pool=k capacity=spot")}
	tests := map[string]struct {
		others []runtime.Object
		offers []*supply.Example
		want   string
	}{
		"only a refused node has room":          {others: []runtime.Object{spot}, want: "db0"},
		"another node takes both":               {others: []runtime.Object{spot, ct.Node("b", "")}},
		"another node takes only one":           {others: []runtime.Object{spot, ct.Node("b", ""), fill("b", "cpu=2")}, want: "db1"},
		"the autoscaler sees no room either":    {others: []runtime.Object{spot, fill("spot", "cpu=4")}},
		"it sees none for another pod":          {others: []runtime.Object{spot, fill("spot", "cpu=1"), fill("a", "cpu=1")}},
		"it could buy a node of a refused kind": {offers: offers, want: "db0"},
		"but another node takes both":           {others: []runtime.Object{ct.Node("b", "")}, offers: offers},
		"unless that is spoken for":             {others: []runtime.Object{ct.Node("taken", "")}, offers: offers, want: "db0"},
		"it could buy only an accepted kind":    {others: []runtime.Object{spot, fill("spot", "cpu=4")}, offers: offers[:1]},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			objects := append([]runtime.Object{ct.Node("a", "")}, test.others...)
			for _, pod := range replicas("db", 2, "tier=db", "cpu=1500m").Pods {
				objects = append(objects, ct.On("a", pod))
			}
			state := rig.State(objects...)
			keeper := supply.NewKeeper(rig.Decider(state, set), servesAll, test.offers)
			refuges := supply.Refuges{Taken: func(node string) bool { return node == "taken" }}
			for range 2 { // the first look must leave all as it was
				var got string
				if pod, _ := keeper.Stranded(t.Context(), "a", refuges); pod != nil {
					got = pod.Name
				}
				if got != test.want {
					t.Errorf("%q is stranded; want %q", got, test.want)
				}
			}
		})
	}
}

func stranded(t *testing.T, keeper *supply.Keeper, node string) string {
	t.Helper()
	if pod, _ := keeper.Stranded(t.Context(), node, supply.Refuges{}); pod != nil {
		return pod.Name
	}
	return ""
}

func servesAll(*corev1.Pod) bool { return true }

func TestPodsOfOneControllerMayDiffer(t *testing.T) {
	replica, primary := ct.Pod("replica", "", "cpu=1"), ct.Pod("primary", "tier=db", "cpu=1")
	replica.OwnerReferences = ct.Controller("apps/v1", "StatefulSet", "db")
	primary.OwnerReferences = replica.OwnerReferences
	state := rig.State(ct.Node("spot", spelled.Replace("capacity=spot")), ct.Node("steady", ""),
		ct.On("spot", replica), ct.On("steady", primary))
	keeper := supply.NewKeeper(rig.Decider(state, rig.Set(t, rules...)), servesAll, nil)
	if first, second := stranded(t, keeper, "spot"), stranded(t, keeper, "steady"); first != "" || second != "primary" {
		t.Errorf("%q and %q are stranded; want only the primary", first, second)
	}
}

func TestATransientRuleNeitherBuysNorKeeps(t *testing.T) {
	set := rig.Set(t, append(slices.Clone(rules), `# METADATA
# custom:
#   transient: true
package scheduler.one_at_a_time
deny contains "node(s) were starting a pod" if { some pod in input.neighbors; not pod.ready }
`)...)
	state := rig.State(ct.Node("a", ""), ct.Node("b", ""), ct.Node("spot", spelled.Replace("capacity=spot")),
		ct.On("a", ct.Pod("x", "tier=db", "cpu=1")), ct.On("b", ct.Pod("y", "tier=db", "cpu=1")))
	decider := rig.Decider(state, set)
	waiting := replicas("db", 10, "tier=db", "cpu=1")
	plan := supply.Make(t.Context(), decider, supply.Demand{
		Waiting: []supply.Waiting{waiting}, Examples: []*supply.Example{example("pool=p", "cpu=4")}, Limit: 10,
	})
	if first := plan.Needs[waiting.Pods[0].UID]; len(plan.Requests) != 1 || first.Outcome != supply.Fits {
		t.Errorf("%d nodes are asked for, and the first pod needs %+v; want one, for those that lack room",
			len(plan.Requests), first)
	}
	if pod := stranded(t, supply.NewKeeper(decider, servesAll, nil), "a"); pod != "" {
		t.Errorf("%s is stranded", pod)
	}
	if review, _ := decider.Review(t.Context(), waiting.Pods[0], "a"); len(review.Denials) != 1 {
		t.Errorf("afterwards the node has the denials %v; want that of the rule", review.Denials)
	}
}

package cluster

import (
	"context"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var everything = &facts.Reads{Whole: true}

// slimming feeds a state as the informers do.
type slimming struct{ *State }

func (s slimming) Set(object runtime.Object) {
	object = object.DeepCopyObject()
	Slim(object, false)
	s.State.Set(object)
}

func viewOf(s *State, pod *corev1.Pod) *View {
	v := View{DeviceTimeout: time.Hour}
	v.Reset(context.Background(), s, NewSubject(pod), time.Unix(0, 0))
	return &v
}

// inputs returns the whole input for each node, by name.
func inputs(s *State, pod *corev1.Pod) map[string]any {
	v, all := viewOf(s, pod), map[string]any{}
	for _, slot := range s.Live() {
		in := v.Input
		v.Fill(&in, slot, WantsOf(everything))
		all[s.Name(slot)] = in.Value().Plain()
	}
	return all
}

func TestIncrementalFactsEqualARebuild(t *testing.T) {
	for seed := range uint64(12) {
		state := New()
		h := clustertest.NewHistory(clustertest.NewRandom(seed, 6), slimming{state})
		for step := range 80 {
			pod, since := h.Pod(), state.Stamp()
			before := nodeFacts(state)
			h.Step()
			rebuilt := New()
			for _, object := range slices.Backward(h.Objects()) {
				rebuilt.Set(object)
			}
			if got, want := inputs(state, pod), inputs(rebuilt, pod); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, step %d:\n got %v\nwant %v", seed, step, got, want)
			}
			changed := state.ChangedNodes(nil, since)
			for slot, key := range nodeFacts(state) {
				if key != before[slot] && !slices.Contains(changed, slot) {
					t.Fatalf("seed %d, step %d: node %s changed, and the log does not say so", seed, step, state.Name(slot))
				}
			}
		}
	}
}

func nodeFacts(s *State) map[int32]string {
	keys := map[int32]string{}
	for _, slot := range s.Live() {
		var in facts.Input
		s.FillNode(&in, slot, WantsOf(everything))
		keys[slot] = string(facts.AppendWhole(nil, in.Value()))
	}
	return keys
}

func TestCountsEqualAScan(t *testing.T) {
	for seed := range uint64(12) {
		state := New()
		h := clustertest.NewHistory(clustertest.NewRandom(seed, 6), state)
		var questions []facts.Question // asked again and again, so that their indexes live through the changes
		for range 8 {
			questions = append(questions, randomQuestion(h.Random))
		}
		pods := []*corev1.Pod{h.Pod(), h.Pod()}
		for step := range 100 {
			h.Step()
			pod := pods[step%2]
			for _, q := range questions {
				count := viewOf(state, pod).Count(q)
				for name, want := range scan(h, pod, q) {
					slot, _ := state.Slot(name)
					if got := count.At(slot); !reflect.DeepEqual(got, want) {
						t.Fatalf("seed %d, step %d, node %s, %+v:\n got %+v\nwant %+v", seed, step, name, q, got, want)
					}
					for i, value := range []int64{want.Here, want.OnNode, map[bool]int64{true: 1}[want.HasDomain]} {
						if column := count.Column(NodeFields[i], []int32{slot}); append(column, 0)[0] != value {
							t.Fatalf("seed %d, step %d, node %s: column %s is %v, want %d", seed, step, name, NodeFields[i], column, value)
						}
					}
				}
			}
		}
	}
}

// picks is the definition of which pods a question is about.
func picks(h *clustertest.History, asker *corev1.Pod, q facts.Question, pod *corev1.Pod) bool {
	namespaceLabels := labels.Set{}
	for _, namespace := range clustertest.All[*corev1.Namespace](h) {
		if namespace.Name == pod.Namespace {
			namespaceLabels = namespace.Labels
		}
	}
	matches := q.AllOf
	if q.Selector != nil {
		matches = append(slices.Clone(matches), q.PodMatch)
	}
	return len(matches) > 0 && !slices.ContainsFunc(matches, func(m facts.PodMatch) bool {
		inScope := slices.Contains(m.Namespaces, pod.Namespace) || lookup.Compile(m.NamespaceSelector).Matches(namespaceLabels) ||
			m.Namespaces == nil && m.NamespaceSelector == nil && pod.Namespace == asker.Namespace
		return !inScope || !lookup.Compile(m.Selector).Matches(labels.Set(pod.Labels))
	})
}

// scan answers a question for each node with no index.
func scan(h *clustertest.History, asker *corev1.Pod, q facts.Question) map[string]facts.Answer {
	onNode := map[string]int64{}
	for _, pod := range clustertest.All[*corev1.Pod](h) {
		if !Finished(pod) && (pod.DeletionTimestamp == nil || q.IncludeTerminating) && picks(h, asker, q, pod) {
			onNode[pod.Spec.NodeName] = facts.Plus(onNode[pod.Spec.NodeName], needsOf(pod).request(summed(q)))
		}
	}
	domainOf := func(n *corev1.Node) (string, bool) {
		value, has := n.Labels[q.TopologyKey]
		return value, has || q.TopologyKey == ""
	}
	common, byDomain, admits := facts.Answer{Self: picks(h, asker, q, asker)}, map[string]int64{}, nodeTest(&q, asker)
	nodes, allocatable := clustertest.All[*corev1.Node](h), map[string]int64{}
	for _, n := range nodes {
		if domain, has := domainOf(n); has && admits(n) {
			byDomain[domain] = facts.Plus(byDomain[domain], onNode[n.Name])
			common.Total, common.Nodes = facts.Plus(common.Total, onNode[n.Name]), common.Nodes+1
			common.Allocatable += allocatableOf(n)[summed(q)]
			allocatable[domain] += allocatableOf(n)[summed(q)]
			common.Min = math.MaxInt64
		}
	}
	for _, count := range byDomain {
		common.Min, common.Domains = min(common.Min, count), common.Domains+1
	}
	answers := map[string]facts.Answer{}
	for _, n := range nodes {
		answer := common
		domain, has := domainOf(n)
		if answer.OnNode, answer.HasDomain = onNode[n.Name], has; has {
			answer.Here, answer.HereAllocatable = byDomain[domain], allocatable[domain]
		}
		answers[n.Name] = answer
	}
	return answers
}

func summed(q facts.Question) string {
	if q.Sum == "" {
		return podSlot
	}
	return q.Sum
}

package catalogue

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var resourceNames = []string{"cpu", "memory", "ephemeral-storage", "a.example/gpu", "b.example/nic", "kubernetes.io/x"}

func TestRegoResourcesAgreesWithCEL(t *testing.T) {
	shipped := loadShipped(t)
	example, err := evaluator.Load(t.Context(), readExample(t, "resources"), nil)
	must(t, err)

	for _, strategy := range []string{"default", "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"} {
		t.Run(strategy, func(t *testing.T) {
			distinct := map[string]bool{}
			for seed := range uint64(30) {
				r := random{rand.New(rand.NewPCG(seed, 0))}
				state, profiles := r.cluster(), withParams("resources", r.params(strategy))
				inRego, inCEL := evaluatorOf(t, state, profiles, shipped), evaluatorOf(t, state, profiles, shipped, example)
				for _, pod := range []*corev1.Pod{r.pod("p"), r.pod("q"), r.pod("r"), clustertest.Pod("huge", "", "memory=1e30")} {
					want, got := verdicts(t, inCEL, pod), verdicts(t, inRego, pod)
					if !slices.Equal(got, want) {
						t.Fatalf("seed %d, %+v, requests %v:\nRego: %q\nCEL:  %q", seed, profiles, pod.Spec.Containers[0].Resources.Requests, got, want)
					}
					for _, verdict := range want {
						distinct[verdict] = true
					}
				}
			}
			if len(distinct) < 50 {
				t.Errorf("only %d distinct verdicts were compared", len(distinct))
			}
		})
	}
}

func evaluatorOf(t *testing.T, state *evaluator.Cluster, profiles []evaluator.Profile, bundles ...*evaluator.Bundle) *evaluator.Evaluator {
	t.Helper()
	set, err := evaluator.Link(bundles, profiles)
	must(t, err)
	e := evaluator.New(state, evaluator.Options{Timeout: time.Minute})
	e.Use(set)
	return e
}

// verdicts returns each node's reasons, or its score from resources.
func verdicts(t *testing.T, e *evaluator.Evaluator, pod *corev1.Pod) (all []string) {
	t.Helper()
	explanation := e.Explain(t.Context(), pod)
	if len(explanation.Errors) > 0 {
		t.Fatalf("policy errors: %+v", explanation.Errors)
	}
	for _, node := range explanation.Nodes {
		var parts []string
		for _, denial := range node.Denials {
			parts = append(parts, denial.Policy+": "+denial.Message)
		}
		for _, score := range node.Scores {
			if score.Policy == "resources" && score.Raw != nil {
				parts = append(parts, fmt.Sprint(*score.Raw))
			}
		}
		slices.Sort(parts)
		all = append(all, strings.Join(parts, ", "))
	}
	return all
}

type random struct{ *rand.Rand }

// amounts draws from the sizes where arithmetic goes wrong: zero, 2^53, 2^56 and the end of int64.
func (r random) amounts(percentPresent int, divisor int64) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, name := range resourceNames {
		if r.IntN(100) >= percentPresent {
			continue
		}
		bound := []int64{1, 16, 64_000, 1 << 36, 1 << 54, 1 << 57, math.MaxInt64}[r.IntN(7)]
		amount := []int64{bound, bound - 1, r.Int64N(bound) / divisor, r.Int64N(bound) / divisor}[r.IntN(4)]
		quantity := resource.NewQuantity(amount, resource.DecimalSI)
		if name == "cpu" {
			quantity = resource.NewMilliQuantity(amount, resource.DecimalSI)
		}
		list[corev1.ResourceName(name)] = *quantity
	}
	return list
}

func (r random) pod(name string) *corev1.Pod {
	pod := clustertest.Pod(name, "", "")
	pod.Spec.Containers[0].Resources.Requests = r.amounts(25, 4)
	return pod
}

// cluster fills most nodes by a fraction of their size, so that scores cover the whole range.
func (r random) cluster() *evaluator.Cluster {
	endless := clustertest.Node("endless", "")
	endless.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("1e30")
	state := evaluator.NewCluster(endless)
	for i := range 10 {
		name := fmt.Sprint("node-", i)
		node, running := clustertest.Node(name, ""), r.pod(name)
		node.Status.Allocatable = r.amounts(90, 1)
		for _, key := range resourceNames {
			if total, ok := node.Status.Allocatable[corev1.ResourceName(key)]; ok && r.IntN(5) > 0 {
				used := resource.NewQuantity(r.Int64N(max(1, total.Value())), resource.DecimalSI)
				running.Spec.Containers[0].Resources.Requests[corev1.ResourceName(key)] = *used
			}
		}
		node.Status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(1+r.Int64N(10), resource.DecimalSI)
		state.Set(node)
		state.Set(clustertest.On(name, running))
	}
	return state
}

func (r random) params(strategy string) map[string]any {
	if strategy == "default" {
		return nil
	}
	var scored, shape []any
	for _, i := range r.Perm(len(resourceNames))[:1+r.IntN(4)] {
		entry := map[string]any{"name": resourceNames[i]}
		if r.IntN(4) > 0 {
			entry["weight"] = r.Int64N(100)
		}
		scored = append(scored, entry)
	}
	for x := r.Int64N(30); x <= 100; x += 1 + r.Int64N(70) {
		shape = append(shape, map[string]any{"utilization": x, "score": r.Int64N(11)})
	}
	return map[string]any{
		"strategy": strategy, "resources": scored, "shape": shape,
		"ignored_resources":       []any{resourceNames[r.IntN(len(resourceNames))]},
		"ignored_resource_groups": []any{[]string{"a.example", "kubernetes.io", "other"}[r.IntN(3)]},
	}
}

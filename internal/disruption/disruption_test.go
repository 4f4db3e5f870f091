package disruption

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomLabels(r *rand.Rand) map[string]string {
	set := map[string]string{}
	for range r.IntN(3) {
		set[pick(r, "app", "team", "tier")] = pick(r, "a", "b", "")
	}
	return set
}

func randomSelector(r *rand.Rand) *metav1.LabelSelector {
	if r.IntN(10) == 0 {
		return nil
	}
	selector := &metav1.LabelSelector{MatchLabels: randomLabels(r)}
	for range r.IntN(2) {
		requirement := metav1.LabelSelectorRequirement{Key: pick(r, "app", "team")}
		requirement.Operator = pick[metav1.LabelSelectorOperator](r, "In", "In", "NotIn", "Exists", "DoesNotExist", "Broken")
		if requirement.Operator == "In" || requirement.Operator == "NotIn" {
			requirement.Values = []string{pick(r, "a", "b"), pick(r, "a", "b")}
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

func newBudget(namespace, name string, selector *metav1.LabelSelector) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector},
	}
}

func TestIndexAgreesWithMatchingEveryBudget(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var index Index
	stored := map[string]*[10]*policyv1.PodDisruptionBudget{"x": {}, "y": {}}
	for step := range 5000 {
		namespace, i := pick(r, "x", "y"), r.IntN(10)
		if r.IntN(4) == 0 {
			stored[namespace][i] = nil
			index.Delete(namespace, fmt.Sprint(i))
		} else {
			stored[namespace][i] = newBudget(namespace, fmt.Sprint(i), randomSelector(r))
			index.Set(stored[namespace][i])
		}
		podLabels := randomLabels(r)
		want := slices.DeleteFunc(slices.Clone(stored[namespace][:]), func(budget *policyv1.PodDisruptionBudget) bool {
			if budget == nil {
				return true
			}
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			return err != nil || !selector.Matches(labels.Set(podLabels))
		})
		if got := index.Covering(namespace, podLabels); !slices.Equal(got, want) {
			t.Fatalf("step %d, labels %v: got %v, want %v", step, podLabels, got, want)
		}
	}
}

func TestBudgetsThatShareALabelAreFiledApart(t *testing.T) {
	var index Index
	for i := range 1000 {
		own := map[string]string{"a-team": "shop", "name": fmt.Sprint(i)}
		index.Set(newBudget("x", fmt.Sprint(i), &metav1.LabelSelector{MatchLabels: own}))
	}
	for l, entries := range index.byLabel {
		if len(entries) > 1 {
			t.Errorf("a pod with the label %v is matched against %d budgets", l, len(entries))
		}
	}
	for i := range 1000 {
		index.Delete("x", fmt.Sprint(i))
	}
	if index.Len() > 0 || len(index.byLabel) > 0 {
		t.Errorf("%d budgets and %d labels are left", index.Len(), len(index.byLabel))
	}
}

func TestMissingOwnerAsksForThePodsThatItHas(t *testing.T) {
	replica := func(phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
		pod := &corev1.Pod{}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}}
		pod.Status = corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
		return pod
	}
	running := replica(corev1.PodRunning, corev1.ConditionTrue)
	pods := []*corev1.Pod{running, running, replica(corev1.PodPending, ""), replica(corev1.PodFailed, "")}
	budget := newBudget("x", "web", nil)
	budget.Spec.MaxUnavailable = new(intstr.FromInt32(2))
	got := Status(budget, pods, func(_, _, _ string) runtime.Object { return nil })
	if got.ExpectedPods != 3 || got.DesiredHealthy != 1 || got.DisruptionsAllowed != 1 {
		t.Errorf("got %+v", got)
	}
}

// A controller that keeps up never leaves a budget in these states.
func TestBudgetThatIsBehindRefuses(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	stale, negative := newBudget("x", "stale", nil), newBudget("x", "negative", nil)
	stale.Generation, stale.Status.DisruptionsAllowed = 1, 1
	negative.Status.DisruptionsAllowed = -1
	for budget, want := range map[*policyv1.PodDisruptionBudget]Answer{stale: Stale, negative: Overdrawn} {
		if got := Evict(pod, []*policyv1.PodDisruptionBudget{budget}); got != want {
			t.Errorf("%s: got %d, want %d", budget.Name, got, want)
		}
	}
}

package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// oneNode has room for a number of pods. A pod with the label "after" waits
// until the pod of that name is placed.
type oneNode struct {
	room   int
	placed []string
	tried  []string
}

func (*oneNode) Rank(context.Context, *corev1.Pod) (int64, []evaluator.PolicyError) { return 0, nil }

func (*oneNode) DecideGang(context.Context, []*corev1.Pod, map[types.UID]string) evaluator.GangDecision {
	return evaluator.GangDecision{Stale: true}
}

func (n *oneNode) Decide(_ context.Context, pod *corev1.Pod) evaluator.Decision {
	n.tried = append(n.tried, pod.Name)
	if len(n.placed) == n.room {
		return evaluator.Decision{Message: "full"}
	}
	if after := pod.Labels["after"]; after != "" && !slices.Contains(n.placed, after) {
		return evaluator.Decision{Message: "needs " + after}
	}
	n.placed = append(n.placed, pod.Name)
	return evaluator.Decision{Node: "node"}
}

func pod(name string, edits ...func(*corev1.Pod)) runtime.Object {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func after(name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Labels = map[string]string{"after": name} }
}

func priority(value int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Priority = &value }
}

func TestRun(t *testing.T) {
	for name, tc := range map[string]struct {
		room        int
		objects     []runtime.Object
		want, tried []string
	}{
		"priority, then input order": {
			room:    2,
			objects: []runtime.Object{pod("low", priority(-1)), pod("b"), pod("a"), pod("high", priority(5))},
			want:    []string{"low: full", "b: node", "a: full", "high: node"},
			tried:   []string{"high", "b", "a", "low"},
		},
		"a placement allows earlier pods": {
			room:    3,
			objects: []runtime.Object{pod("a", after("b")), pod("b", after("c")), pod("c")},
			want:    []string{"a: node", "b: node", "c: node"},
			tried:   []string{"a", "b", "c", "a", "b", "a"},
		},
		"the message describes the final cluster": {
			room:    1,
			objects: []runtime.Object{pod("a", after("never")), pod("b")},
			want:    []string{"a: full", "b: node"},
			tried:   []string{"a", "b", "a"},
		},
		"pods that are not to be placed": {
			room: 9,
			objects: []runtime.Object{
				&corev1.Node{},
				pod("bound", func(p *corev1.Pod) { p.Spec.NodeName = "node" }),
				pod("failed", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
				pod("deleted", func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
				pod("gated", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "a"}, {Name: "b"}} }),
			},
			want: []string{"deleted: the pod is being deleted", "gated: waiting for scheduling gates: [a b]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := &oneNode{room: tc.room}
			outcomes, err := Run(t.Context(), evaluator.NewCluster(), node, tc.objects)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, o := range outcomes {
				got = append(got, fmt.Sprintf("%s: %s%s", o.Pod.Name, o.Node, o.Message))
			}
			if !slices.Equal(got, tc.want) || !slices.Equal(node.tried, tc.tried) {
				t.Errorf("got %q after trying %q\nwant %q after trying %q", got, node.tried, tc.want, tc.tried)
			}
		})
	}
}

func TestPolicyErrorsAreSummedUpByPolicy(t *testing.T) {
	score := evaluator.PolicyError{Policy: "prices", Rule: "score", Message: "not a number"}
	deny := evaluator.PolicyError{Policy: "prices", Rule: "deny", Message: "no such key"}
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}
	got := PolicyErrors([]Outcome{{Pod: p}, {Pod: p, Errors: []evaluator.PolicyError{score, deny}}, {Pod: p, Errors: []evaluator.PolicyError{deny}}})
	if want := []string{"pod shop/a: policy prices: score: not a number (the policy failed for 2 pods)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	node := &oneNode{room: 1}
	if _, err := Run(ctx, evaluator.NewCluster(), node, []runtime.Object{pod("a")}); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want context.Canceled", err)
	}
}

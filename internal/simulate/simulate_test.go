package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// oneNode has room for a number of pods. A pod with the label "after" waits until the pod of that name is placed.
func oneNode(t *testing.T, room int, objects ...runtime.Object) World {
	t.Helper()
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Source{Name: "test", Files: []evaluator.File{{
		Name: "room.rego",
		Data: fmt.Appendf(nil, `package scheduler.room
deny contains "full" if count(input.neighbors) >= %d
deny contains "too early" if {
	count(input.neighbors) < %[1]d
	leader := input.pod.metadata.labels.after
	every other in input.neighbors { other.name != leader }
}`, room),
	}}})
	if err != nil {
		t.Fatal(err)
	}
	return World{Objects: append(objects, ct.Node("node", "")), Policies: set}
}

func pod(name string, edits ...func(*corev1.Pod)) runtime.Object {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"}}
	p.Spec.PreemptionPolicy = new(corev1.PreemptNever)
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

func TestPlace(t *testing.T) {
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
			tried:   []string{"a", "b", "c", "b", "a"},
		},
		"the message describes the final cluster": {
			room:    1,
			objects: []runtime.Object{pod("a", after("never")), pod("b")},
			want:    []string{"a: full", "b: node"},
			tried:   []string{"a", "b"},
		},
		"pods that are not to be placed": {
			room: 9,
			objects: []runtime.Object{
				pod("bound", func(p *corev1.Pod) { p.Spec.NodeName = "node" }),
				pod("failed", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
				pod("deleted", func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
				pod("gated", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "a"}, {Name: "b"}} }),
			},
			want: []string{"deleted: the pod is being deleted", "gated: waiting for scheduling gates: [a b]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var tried []string
			outcomes, err := oneNode(t, tc.room, tc.objects...).Place(t.Context(), func(_ *evaluator.Cluster, plan loop.Plan) {
				tried = append(tried, plan.Pod.Name)
			})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, o := range outcomes {
				message, _, _ := strings.Cut(strings.TrimPrefix(o.Message, "0/1 nodes are available: 1 "), ".")
				got = append(got, fmt.Sprintf("%s: %s%s", o.Pod.Name, o.Node, message))
			}
			if !slices.Equal(got, tc.want) || !slices.Equal(tried, tc.tried) {
				t.Errorf("got %q after trying %q\nwant %q after trying %q", got, tried, tc.want, tc.tried)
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

func TestPlaceStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := oneNode(t, 1, pod("a")).Place(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want context.Canceled", err)
	}
}

func TestPodsThatShareANewVolume(t *testing.T) {
	shipped, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin())
	if err != nil {
		t.Fatal(err)
	}
	// Each pod fills a node, so the second needs a volume that another node reaches.
	for mode, want := range map[corev1.PersistentVolumeAccessMode]int{corev1.ReadWriteMany: 2, corev1.ReadWriteOnce: 1} {
		claim := ct.Claim("shared", "cloud")
		claim.Spec.AccessModes[0] = mode
		world := World{Policies: shipped, Objects: []runtime.Object{
			ct.Node("a", ""), ct.Node("b", ""), ct.Class("cloud"), claim,
			ct.WithClaim("shared", ct.Pod("p1", "", "cpu=3")), ct.WithClaim("shared", ct.Pod("p2", "", "cpu=3")),
		}}
		outcomes, err := world.Place(t.Context(), nil)
		placed := slices.DeleteFunc(outcomes, func(o Outcome) bool { return o.Node == "" })
		if err != nil || len(placed) != want {
			t.Errorf("%s: %d pods were placed, want %d (error: %v)", mode, len(placed), want, err)
		}
	}
}

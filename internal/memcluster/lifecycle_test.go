package memcluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// history is a cluster of one node with 4 CPUs, and the binds and ends on it as "pod@time".
type history struct {
	*Cluster
	binds, ends []string
}

func newHistory(t *testing.T, lifecycle Lifecycle, rego string, objects ...runtime.Object) *history {
	t.Helper()
	shipped, err := evaluator.Load(t.Context(), evaluator.Builtin(), nil)
	if err != nil {
		t.Fatal(err)
	}
	bundles := []*evaluator.Bundle{shipped}
	if rego != "" {
		file := evaluator.File{Name: "own.rego", Data: []byte("package scheduler.own\n\n" + rego)}
		own, err := evaluator.Load(t.Context(), evaluator.Source{Name: "test", Files: []evaluator.File{file}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		bundles = append(bundles, own)
	}
	set, err := evaluator.Link(bundles, nil)
	if err != nil {
		t.Fatal(err)
	}
	opts := Options{Policies: set, InstantSteps: true, Start: epoch, Controllers: AllControllers, Lifecycle: &lifecycle}
	h := &history{Cluster: New(opts, append(objects, ct.Node("n", ""))...)}
	runs := func(object runtime.Object) bool {
		pod, ok := object.(*corev1.Pod)
		return ok && pod.Spec.NodeName != "" && !evaluator.Finished(pod)
	}
	h.Changed = func(before, after runtime.Object) {
		at := "@" + h.Now().Sub(epoch).Truncate(time.Second).String()
		if !runs(before) && runs(after) {
			h.binds = append(h.binds, metaOf(after).GetName()+at)
		} else if runs(before) && !runs(after) {
			h.ends = append(h.ends, metaOf(before).GetName()+at)
		}
	}
	return h
}

func (h *history) play(t *testing.T, wantBinds ...string) {
	t.Helper()
	if drained, err := h.Play(t.Context(), epoch.AddDate(20, 0, 0)); err != nil || !drained {
		t.Fatalf("drained: %v, error: %v", drained, err)
	}
	if !slices.Equal(h.binds, wantBinds) {
		t.Errorf("got the binds %v, want %v", h.binds, wantBinds)
	}
}

func timed(name, requests string, arrives time.Duration, runsFor string) *corev1.Pod {
	pod := ct.Pod(name, "", requests)
	pod.CreationTimestamp = metav1.NewTime(epoch.Add(arrives))
	pod.Annotations = map[string]string{RunsForAnnotation: runsFor}
	return pod
}

func owned(pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = ct.Controller("example.com/v1", "Batch", "batch")
	return pod
}

func TestAPodStartsWhenRoomFreesAndNothingIsLeftOfIt(t *testing.T) {
	h := newHistory(t, Lifecycle{},
		`deny contains "seen" if input.pod.metadata.annotations["policy-scheduler/runs-for"]`)
	h.Arrive(timed("p", "cpu=4", 0, "1h"), timed("q", "cpu=4", 10*time.Minute, "30m"))
	h.play(t, "p@0s", "q@1h0m0s")
	if want := []string{"p@1h0m0s", "q@1h30m0s"}; !slices.Equal(h.ends, want) {
		t.Errorf("got the ends %v, want %v", h.ends, want)
	}
	if left := len(h.objects) - 1 + len(h.pods.lives) + len(h.pods.families) + len(h.placed) + len(h.reconciler.deleted); left > 0 {
		t.Errorf("%d entries are left", left)
	}
}

func TestARuleOnTheClockWakesAPod(t *testing.T) {
	h := newHistory(t, Lifecycle{}, fmt.Sprintf(`deny contains "too early" if input.now < %d`, epoch.Unix()+22*3600))
	h.Arrive(timed("p", "cpu=1", 0, "1h"), timed("huge", "cpu=99", 0, "1h"))
	h.play(t, "p@22h0m0s")
}

func TestAVictimLingersAndStartsOver(t *testing.T) {
	h := newHistory(t, Lifecycle{ReplaceDelay: 10 * time.Second}, "")
	h.Arrive(owned(timed("batch", "cpu=3", 0, "1h")), timed("bare", "cpu=1", time.Second, "1h"),
		ct.WithPriority(9, timed("urgent", "cpu=4", 30*time.Minute, "10m")))
	h.play(t, "batch@0s", "bare@1s", "urgent@30m30s", "batch@40m30s")
	if last := h.ends[len(h.ends)-1]; last != "batch@1h40m30s" {
		t.Errorf("the last end is %s", last)
	}
}

func TestAFailedPodIsReplacedWithItsOwnClaim(t *testing.T) {
	pod := owned(timed("p", "cpu=1", 0, "1h"))
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: new("p-gpu")}}
	claim := ct.DeviceClaim("p-gpu", "")
	claim.OwnerReferences = ct.Controller("v1", "Pod", "p")
	h := newHistory(t, Lifecycle{ReplaceDelay: 10 * time.Second}, "", ct.DeviceClass(), ct.Slice("n"), claim)
	h.Arrive(pod)
	h.At(epoch.Add(time.Minute), func() { h.Fail(pod) })
	h.play(t, "p@0s", "p@1m10s")
	if left := List[*resourcev1.ResourceClaim](h.Cluster); len(left) > 0 {
		t.Errorf("the claim outlives its pod: %v", left)
	}
}

func TestASucceededMemberCountsUntilItsGangHasEnded(t *testing.T) {
	h := newHistory(t, Lifecycle{}, "")
	h.Arrive(ct.InGang("g", 2, timed("a", "cpu=1", 0, "1m")), ct.InGang("g", 2, timed("b", "cpu=1", 0, "1m")),
		ct.InGang("g", 2, timed("late", "cpu=1", time.Hour, "1m")))
	h.play(t, "a@0s", "b@0s", "late@1h0m0s")
	if left := List[*corev1.Pod](h.Cluster); len(left) > 0 {
		t.Errorf("%d pods are left", len(left))
	}
}

func TestABudgetsStatusLags(t *testing.T) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "b"}}
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: ct.Labels("app=web")}
	budget.Spec.MinAvailable = new(intstr.FromInt32(1))
	a, b := ct.Pod("a", "app=web", "cpu=1"), ct.Pod("b", "app=web", "cpu=1")
	h := newHistory(t, Lifecycle{StartDelay: 5 * time.Second, BudgetLag: 2 * time.Second}, "", budget, a, b)
	allowed := map[int]int32{}
	for _, second := range []int{6, 8, 11, 13} {
		h.At(epoch.Add(time.Duration(second)*time.Second), func() {
			allowed[second] = Get[*policyv1.PodDisruptionBudget](h.Cluster, "default", "b").Status.DisruptionsAllowed
		})
	}
	h.At(epoch.Add(10*time.Second), func() {
		h.Evict(a, nil, "n", "")
		h.Evict(b, nil, "n", "")
	})
	h.play(t, "a@0s", "b@0s")
	if want := map[int]int32{6: 0, 8: 1, 11: 1, 13: 0}; !maps.Equal(allowed, want) {
		t.Errorf("got the allowances %v by second, want %v", allowed, want)
	}
	if e := h.Evictions(); len(e[0].ExceededBudgets) != 0 || len(e[1].ExceededBudgets) != 1 {
		t.Errorf("got the evictions %+v", e)
	}
}

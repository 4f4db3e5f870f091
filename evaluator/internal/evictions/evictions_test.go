package evictions

import (
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func budgetAllowing(disruptions int32) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: ct.Labels("app=db")}
	budget.Status.DisruptionsAllowed = disruptions
	return budget
}

func TestAnEvictionIsChargedUntilTheStatusShowsIt(t *testing.T) {
	var b Budgets
	now, pod := time.Unix(0, 0), ct.Pod("p", "app=db", "")
	want := func(when string, at time.Time, disruptions int) {
		t.Helper()
		tally, left := b.Tally(at), 0
		for !tally.Exceeds(pod) {
			left++
		}
		if left != disruptions {
			t.Errorf("%s, %d disruptions are left; want %d", when, left, disruptions)
		}
	}
	b.Update(budgetAllowing(3), true)
	b.Charge(pod, now)()
	b.Update(budgetAllowing(4), true)
	want("after a charge is undone", now, 4)
	b.Charge(pod, now)
	b.Charge(pod, now)
	want("after two charges", now, 2)
	want("if the status never shows them", now.Add(statusLag), 4)
	b.Update(budgetAllowing(3), true)
	want("once it shows one", now, 2)
	b.Update(budgetAllowing(2), true)
	b.Update(budgetAllowing(4), true)
	want("once it has shown both, and they are replaced", now, 4)
}

func TestAReclaimBarsItsReverseUnlessItIsUndone(t *testing.T) {
	var r Reclaims
	r.Record("a", "b", 60)
	undo := r.Record("b", "c", 60)
	if barred := r.Barred("c", 120); !barred["a"] || !barred["b"] || r.Barred("a", 120)["b"] || r.Barred("c", 720)["b"] {
		t.Errorf("c may not reclaim from %v", barred)
	}
	undo()
	for range ReclaimsPerMinute - 2 {
		r.Record("x", "y", 60)
	}
	if r.Barred("c", 120)["b"] || r.UsedUp(60) {
		t.Error("an eviction that failed still counts")
	}
	if r.Record("x", "y", 60); !r.UsedUp(60) || r.UsedUp(120) {
		t.Error("the limit is not that of one minute")
	}
}

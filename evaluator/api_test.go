package evaluator

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestNothingIsPlacedBeforeUse(t *testing.T) {
	e := New(NewCluster(threeNodes()...), patient)
	pod := ct.Pod("pod", "", "")
	d := e.Decide(t.Context(), pod)
	if d.Node != "" || !d.Failed || !strings.Contains(d.Message, "call Use") || e.Recheck(t.Context(), d.Wait) {
		t.Errorf("Decide gave %+v", d)
	}
	if x := e.Explain(t.Context(), pod); x.Winner != "" || len(denials(t, e, pod, "a")) != 1 {
		t.Errorf("Explain gave %+v", x)
	}
	if rank, errs := rankOf(t.Context(), e, pod); rank != 0 || errs != nil {
		t.Errorf("Rank gave %v, %v", rank, errs)
	}
	if _, err := e.Input(t.Context(), pod, "a", ""); err != nil {
		t.Error(err)
	}

	e.Use(setOf(t))
	if !e.Recheck(t.Context(), d.Wait) || e.Decide(t.Context(), pod).Node == "" {
		t.Error("the pod is still refused after Use")
	}
	e.Use(nil)
	if d := e.Decide(t.Context(), pod); d.Node != "" {
		t.Errorf("the pod went to %s with no policies in force", d.Node)
	}
}

func denials(t *testing.T, e *Evaluator, pod *corev1.Pod, node string) []Remark {
	review, _ := e.Review(t.Context(), pod, node)
	return review.Denials
}

func rankOf(ctx context.Context, e *Evaluator, pod *corev1.Pod) (float64, []PolicyError) {
	ranking, errs := e.Ranking(ctx, pod)
	return ranking.Rank(), errs
}

package evaluator

import (
	"slices"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestReviewKeepsDenialsAuditsAndErrorsApart(t *testing.T) {
	set, err := Compile(t.Context(), nil, Source{Name: "test", Files: []File{
		{Name: "closed.rego", Data: []byte("package scheduler.closed\ndeny contains \"closed\" if input.node.metadata.labels.closed")},
		{Name: "trial.rego", Data: []byte("package scheduler.trial\ndeny contains \"on trial\"")},
		{Name: "faulty.rego", Data: []byte("package scheduler.faulty\ndeny contains \"big\" if to_number(input.node.metadata.labels.size) > 1")},
		{Name: "settings.yaml", Data: []byte("settings: {trial: {mode: audit}}")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	e := New(NewCluster(ct.Node("open", "size=1"), ct.Node("closed", "size=1 closed=yes"), ct.Node("odd", "size=x")), patient)
	e.Use(set)
	pod := ct.Pod("pod", "", "")

	review, exists := e.Review(t.Context(), pod, "open")
	if !exists || len(review.Denials) > 0 || review.Errors != nil || !slices.Equal(review.Audits, []Remark{{Policy: "trial", Message: "on trial"}}) {
		t.Errorf("open: %+v, %v", review, exists)
	}
	review, _ = e.Review(t.Context(), pod, "closed")
	if len(review.Denials) == 0 || review.Errors != nil || !slices.Equal(review.Denials, []Remark{{Policy: "closed", Message: "closed"}}) {
		t.Errorf("closed: %+v, %v", review, review.Errors)
	}
	review, _ = e.Review(t.Context(), pod, "odd")
	if len(review.Denials) == 0 || len(review.Errors) != 1 || review.Errors[0].Policy != "faulty" {
		t.Errorf("odd: %+v, %v", review, review.Errors)
	}
	review, exists = e.Review(t.Context(), pod, "missing")
	if exists {
		t.Errorf("missing: %+v, %v", review, exists)
	}
}

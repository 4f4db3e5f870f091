package evaluator

import (
	"slices"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestJudgeKeepsDenialsAuditsAndErrorsApart(t *testing.T) {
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

	verdict, errs, exists := e.Judge(t.Context(), pod, "open")
	if !exists || !verdict.Feasible || errs != nil || !slices.Equal(verdict.Audits, []Remark{{"trial", "on trial"}}) {
		t.Errorf("open: %+v, %v, %v", verdict, errs, exists)
	}
	verdict, errs, _ = e.Judge(t.Context(), pod, "closed")
	if verdict.Feasible || errs != nil || !slices.Equal(verdict.Denials, []Remark{{"closed", "closed"}}) {
		t.Errorf("closed: %+v, %v", verdict, errs)
	}
	verdict, errs, _ = e.Judge(t.Context(), pod, "odd")
	if verdict.Feasible || len(errs) != 1 || errs[0].Policy != "faulty" {
		t.Errorf("odd: %+v, %v", verdict, errs)
	}
	verdict, _, exists = e.Judge(t.Context(), pod, "missing")
	if exists || verdict.Feasible {
		t.Errorf("missing: %+v, %v", verdict, exists)
	}
}

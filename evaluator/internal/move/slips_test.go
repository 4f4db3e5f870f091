package move_test

import (
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const allowedOnly = "package scheduler.only\n\nmove contains \"not allowed\" if not data.allowed[input.node.metadata.name]\n"

func twoNodes() *evaluator.Evaluator {
	objects := append(clustertest.Replicas("web", "cpu=1", "old", "new"), clustertest.Node("old", ""), clustertest.Node("new", ""))
	return evaluator.New(evaluator.NewCluster(objects...), evaluator.Options{Timeout: time.Hour})
}

func target(t *testing.T, e *evaluator.Evaluator) string {
	if outlook := e.Moves().Explain(t.Context(), "web-0"); outlook != nil {
		return outlook.To
	}
	return ""
}

func source(name string, namesAndTexts ...string) evaluator.Source {
	s := evaluator.Source{Name: name}
	for i := 0; i < len(namesAndTexts); i += 2 {
		s.Files = append(s.Files, evaluator.File{Name: namesAndTexts[i], Data: []byte(namesAndTexts[i+1])})
	}
	return s
}

func TestAFeedsDefaultMovesNothing(t *testing.T) {
	const feed = "allowed: {objects: {apiVersion: example.com/v1, kind: Permit}, default: {new: {}}}"
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), source("own", "only.rego", allowedOnly, "a.feed.yaml", feed))
	if err != nil {
		t.Fatal(err)
	}
	e := twoNodes()
	e.Use(set)
	update, _ := set.Feeds()[0].DefaultUpdate()
	if e.UpdateFeed(update); target(t, e) != "" {
		t.Error("the default moves the pod")
	}
	update.Default = false
	if e.UpdateFeed(update); target(t, e) != "new" {
		t.Error("the same values, once read, do not move the pod")
	}
}

func TestNothingMovesInTheGracePeriodForWhatHasVanished(t *testing.T) {
	rule := source("rule", "only.rego", allowedOnly, "data.yaml", "allowed: {new: true}")
	for name, vanishing := range map[string]evaluator.Source{
		"a setting": source("more", "settings.yaml", "settings: {only: {mode: audit}}"),
		"data":      source("more", "data.yaml", "allowed: {old: true, new: true}"),
	} {
		t.Run(name, func(t *testing.T) {
			var handover evaluator.Handover
			e := twoNodes()
			use := func(inGrace bool, sources ...evaluator.Source) string {
				set, err := evaluator.Compile(t.Context(), nil, append([]evaluator.Source{evaluator.Builtin()}, sources...)...)
				if err != nil {
					t.Fatal(err)
				}
				e.Use(handover.Next(set, evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return inGrace }}).Set)
				return target(t, e)
			}
			if before, during, after := use(true, rule, vanishing), use(true, rule), use(false, rule); before+during != "" || after != "new" {
				t.Errorf("the pod goes to %q before, %q during and %q after the grace period", before, during, after)
			}
		})
	}
}

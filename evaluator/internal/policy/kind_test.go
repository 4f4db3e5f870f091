package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

func TestEveryKindIsDeclared(t *testing.T) {
	for kind, d := range kinds {
		if d.name == "" || d.form == nil || !strings.HasPrefix(d.example, d.name+" ") {
			t.Errorf("kind %d is not fully declared: %+v", kind, d)
		}
		for _, extra := range d.sees.extra {
			if field := facts.Schema.Field(extra); field == nil || field.Scope != facts.ExtraScope {
				t.Errorf("%s sees %s, which is no field of the input with the scope extra", d.name, extra)
			}
		}
	}
}

func TestWhatKindsSee(t *testing.T) {
	if got := KindsThatSee(facts.Schema.Field("pod")); len(got) != int(Kinds)-1 || slices.Contains(got, "vacate") {
		t.Errorf("only %v see the pod", got)
	}
	got := KindsThatSee(facts.Schema.Field("counts"))
	if !slices.Contains(got, "deny") || slices.Contains(got, "gang") {
		t.Errorf("%v see counts", got)
	}
	if got := KindsThatSee(&facts.Field{Name: "unclaimed", Scope: facts.ExtraScope}); got != nil {
		t.Errorf("%v see an extra field that no kind names", got)
	}
}

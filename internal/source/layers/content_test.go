package layers

import (
	"fmt"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func TestSameRulesIgnoresOnlyData(t *testing.T) {
	for name, data := range map[string]bool{"a.json": true, "x/a.yaml": true, "a.rego": false, "a.cel.yaml": false, "x/settings.yml": false} {
		if got := SameRules(nil, []evaluator.File{{Name: name}}); got != data {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestDescribeChanges(t *testing.T) {
	file := func(name, text string) evaluator.File { return evaluator.File{Name: name, Data: []byte(text)} }
	before := &Content{Files: []evaluator.File{file("a.rego", "1"), file("b.rego", "1"), file("c.yaml", "1")}}
	after := &Content{Files: []evaluator.File{file("a.rego", "2"), file("b.rego", "1"), file("d.yaml", "1")}}
	many := &Content{}
	for i := range maxNamedFiles + 2 {
		many.Files = append(many.Files, file(fmt.Sprint(i), ""))
	}
	for want, got := range map[string]string{
		"changed a.rego; added d.yaml; removed c.yaml": DescribeChanges(before, after),
		"": DescribeChanges(before, before),
		"added 0, 1, 2, 3, 4, 5, 6, 7 and 2 more": DescribeChanges(nil, many),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

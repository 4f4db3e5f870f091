package decision

import (
	"fmt"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func choiceOf(policies int, prefix, runnerUp string) *evaluator.Choice {
	choice := &evaluator.Choice{Feasible: 5000, RunnerUp: runnerUp, Total: 1 << 40, RunnerUpTotal: 1 << 39}
	for i := range policies {
		choice.Scores = append(choice.Scores, evaluator.ChoiceScore{Policy: fmt.Sprint(prefix, i), Winner: 100, RunnerUp: 99})
	}
	choice.Scores = append(choice.Scores, evaluator.ChoiceScore{Policy: "decisive", Winner: 90})
	return choice
}

func TestFormat(t *testing.T) {
	for want, choice := range map[string]*evaluator.Choice{
		`{"feasible":1,"node":"a","total":0,"scores":{},"unscored":"onlyNode"}`: {Feasible: 1, Unscored: evaluator.OnlyNode},
		`{"feasible":3,"node":"a","total":9,"scores":{"p":9},"runnerUp":{"node":"b","total":4,"scores":{"p":4}}}`: {
			Feasible: 3, Total: 9, RunnerUp: "b", RunnerUpTotal: 4, Scores: []evaluator.ChoiceScore{{Policy: "p", Winner: 9, RunnerUp: 4}},
		},
	} {
		if got := Encode("a", choice); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnyPoliciesFitAndTheDecisiveOneStays(t *testing.T) {
	for _, node := range []string{"a", strings.Repeat("n", 253)} {
		for _, prefix := range []string{"p", strings.Repeat("long", 20), strings.Repeat("x", 2000), "\"<\x00é\xff"} {
			for _, policies := range []int{0, 1, 5, 40, 45, 50, 1000} {
				text := Encode(node, choiceOf(policies, prefix, node))
				record, err := Parse(text)
				if err != nil {
					t.Fatalf("%v: %s", err, text)
				}
				if record.Scores["decisive"] != 90 || record.Total != 1<<40 ||
					len(record.Scores)+record.Omitted != policies+1 || len(record.RunnerUp.Scores) != len(record.Scores) {
					t.Errorf("%d policies: %s", policies+1, text)
				}
			}
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	choice := choiceOf(5, "some_policy_name_", "worker-2")
	b.ReportAllocs()
	for b.Loop() {
		Encode("worker-1", choice)
	}
}

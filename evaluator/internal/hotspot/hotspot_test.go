package hotspot

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// profiled is a program with a given profile.
type profiled struct {
	policy.Program
	spent []policy.Spent
}

func (p profiled) Profile(context.Context, *policy.Call) []policy.Spent { return p.spent }

func TestWorkThatIsKeptIsBlamedLast(t *testing.T) {
	for lines, want := range map[int]int{3: 1, 4: 4} {
		s := NewSampler("p", "deny")
		for pod, more := 0, true; more; pod, more = pod+1, s.NextPod() {
			for node := 0; s.Wants("p", policy.Deny); node++ {
				spent := []policy.Spent{
					{Pos: policy.Pos{Line: 1}, CPU: 900},
					{Pos: policy.Pos{Line: 2}, CPU: 500, Operands: pod},
					{Pos: policy.Pos{Line: 3}, CPU: 500, Operands: node},
					{Pos: policy.Pos{Line: 4}, CPU: 10, Operands: pod + node},
				}
				input := &facts.Input{Node: &corev1.Node{}}
				input.Node.Name = fmt.Sprint(node)
				rule := &link.Rule{}
				rule.Program = profiled{spent: spent[:lines]}
				s.Sample(t.Context(), rule, input)
			}
		}
		if got := s.Hottest().Pos.Line; got != want {
			t.Errorf("of %d lines, line %d is blamed; want %d", lines, got, want)
		}
	}
}

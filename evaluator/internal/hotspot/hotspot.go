// Package hotspot finds the expression in which a rule spends its time, by profiling it on a few pods and nodes.
package hotspot

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

const (
	sampledPods, samplesPerPod = 4, 4
	sampleLimit                = 250 * time.Millisecond
)

// Sampler profiles one rule. A nil Sampler wants nothing.
type Sampler struct {
	policy, rule string
	pod, taken   int // the number of the present pod, and of its samples so far
	expressions  []*expression
}

// expression is what the samples have shown of one place in the rule.
type expression struct {
	policy.Spent
	// byPod and byNode have the operands that it was first given for each.
	byPod  map[int]int
	byNode map[string]int
	// These tell that its operands differed for one pod on two nodes, and for two pods on one node.
	followsNode, followsPod bool
}

// NewSampler returns one for a policy's rule, such as deny.
func NewSampler(policy, rule string) *Sampler { return &Sampler{policy: policy, rule: rule} }

// Wants reports whether Sample should be called for a rule.
func (s *Sampler) Wants(policyName string, kind policy.Kind) bool {
	return s != nil && s.taken < samplesPerPod && policyName == s.policy && kind.String() == s.rule
}

// NextPod ends the samples of one pod, and reports whether more pods are wanted.
func (s *Sampler) NextPod() bool {
	if s.taken > 0 {
		s.pod, s.taken = s.pod+1, 0
	}
	return s.pod < sampledPods
}

// Sample profiles one evaluation.
func (s *Sampler) Sample(ctx context.Context, rule *link.Rule, input *facts.Input) {
	s.taken++
	node := ""
	if input.Node != nil {
		node = input.Node.Name
	}
	for _, spent := range profile(ctx, rule, policy.Call{Input: input, Data: rule.Values}) {
		e := s.expressionAt(spent.Pos)
		e.CPU += spent.CPU
		e.Cause = spent.Cause
		e.followsNode = differs(e.byPod, s.pod, spent.Operands) || e.followsNode
		e.followsPod = differs(e.byNode, node, spent.Operands) || e.followsPod
	}
}

func (s *Sampler) expressionAt(pos policy.Pos) *expression {
	if i := slices.IndexFunc(s.expressions, func(e *expression) bool { return e.Pos == pos }); i >= 0 {
		return s.expressions[i]
	}
	e := &expression{Spent: policy.Spent{Pos: pos}, byPod: map[int]int{}, byNode: map[string]int{}}
	s.expressions = append(s.expressions, e)
	return e
}

// differs keeps the first value of each key, and reports whether this one is another.
func differs[K comparable](first map[K]int, key K, value int) bool {
	if _, known := first[key]; !known {
		first[key] = value
	}
	return first[key] != value
}

// Hottest returns the expression that took the most time, or nil if there was no sample. Those that depend on both
// the pod and the node come first, since the results of the others are kept from one pod or node to the next.
func (s *Sampler) Hottest() *policy.Error {
	candidates := slices.DeleteFunc(slices.Clone(s.expressions), func(e *expression) bool {
		return !e.followsNode || !e.followsPod
	})
	if len(candidates) == 0 {
		candidates = s.expressions
	}
	if len(candidates) == 0 {
		return nil
	}
	hottest := slices.MaxFunc(candidates, func(a, b *expression) int { return cmp.Compare(a.CPU, b.CPU) })
	return &policy.Error{Pos: hottest.Pos, Message: hottest.Cause}
}

func profile(ctx context.Context, rule *link.Rule, call policy.Call) []policy.Spent {
	profiler, ok := rule.Program.(policy.Profiler)
	if !ok {
		return []policy.Spent{{Pos: rule.Pos, Cause: "no one expression stands out"}}
	}
	limited := cputime.Limit(ctx, sampleLimit)
	defer limited.Stop()
	return profiler.Profile(limited, &call)
}

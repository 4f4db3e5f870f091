package rulecost

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func TestWatchNamesRulesThatStayCostly(t *testing.T) {
	const ms = time.Millisecond
	type times = map[string]time.Duration // by policy
	steady := func(own times) func(int) times { return func(int) times { return own } }
	for name, c := range map[string]struct {
		shipped time.Duration
		own     func(pod int) times
		want    []string
	}{
		"eleven times":     {ms, steady(times{"a": 12 * ms, "b": ms / 20}), []string{"a"}},
		"nine times":       {ms, steady(times{"a": 9 * ms}), nil},
		"two slow ones":    {ms, steady(times{"a": 50 * ms, "b": 50 * ms}), []string{"a", "b"}},
		"an idle rest":     {ms / 100, steady(times{"a": ms / 2}), nil},
		"a slow first pod": {ms, func(pod int) times { return times{"a": ms + 900*ms*time.Duration(1-min(pod, 1))} }, nil},
	} {
		named := map[string]bool{}
		w := Watch{Costly: func(_ *evaluator.PolicySet, policy, _ string, _ float64) { named[policy] = true }}
		for pod := range 1000 {
			all := []evaluator.RuleTime{{Source: shippedSource, Policy: "resources", Rule: "deny", CPU: c.shipped}}
			for policy, cpu := range c.own(pod) {
				all = append(all, evaluator.RuleTime{Source: "mine", Policy: policy, Rule: "score", CPU: cpu})
			}
			w.Add(nil, all)
		}
		if got := slices.Sorted(maps.Keys(named)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWatchBlamesNoPolicyForItsEarlierVersion(t *testing.T) {
	w := Watch{Costly: func(*evaluator.PolicySet, string, string, float64) { t.Error("a rule was named") }}
	for range 3 {
		set := &evaluator.PolicySet{}
		for range windowPods {
			w.Add(set, []evaluator.RuleTime{{Source: shippedSource, CPU: time.Millisecond}, {Policy: "a", CPU: time.Second}})
		}
	}
}

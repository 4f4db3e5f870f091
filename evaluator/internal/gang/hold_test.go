package gang_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAHoldThatLosesRoomToAHigherPriorityKeepsTheRestForAWhile(t *testing.T) {
	state := racks("a1 a2", filling("a1"))
	decider, pods := rig.Decider(state, rig.Set(t)), members("m", 2, "min=2 hold-after=0s", "cpu=4")
	expect := func(after time.Duration, want string) {
		t.Helper()
		decider.Cache.Options.Now = func() time.Time { return rig.Now.Add(after) }
		d := gang.Decide(t.Context(), decider, pods, nil)
		for i, pod := range pods {
			state.Promise(pod, d.Promises[i])
		}
		if got := nodesOf(d, 0, 2); got != want {
			t.Fatalf("after %v the hold is on %q, want %q", after, got, want)
		}
	}
	expect(0, "a1 a2")
	service := ct.WithPriority(10, ct.On("a2", ct.Pod("service", "", "cpu=1")))
	state.Set(service)
	expect(0, "a1")
	expect(9*time.Minute, "a1")
	expect(10*time.Minute, "")
	expect(11*time.Minute, "")
	state.Delete(service)
	expect(12*time.Minute, "a1 a2")
}

func TestAHoldsStartLeavesOutThePodsThatTheGangWouldEvict(t *testing.T) {
	const sparesFirst = `package scheduler.spare
deny_eviction contains "spared" if input.victim.name == "on-a1"`
	for name, c := range map[string]struct {
		firstPriority int32
		second        *corev1.Pod
		preemption    corev1.PreemptionPolicy
		want          time.Duration
	}{
		"a peer and a lower pod":          {100, rig.Runs("9h", filling("a2")), corev1.PreemptLowerPriority, time.Hour},
		"a lower pod with no end":         {100, filling("a2"), corev1.PreemptLowerPriority, time.Hour},
		"a gang that never evicts":        {100, rig.Runs("9h", filling("a2")), corev1.PreemptNever, 9 * time.Hour},
		"two lower pods, one spared":      {0, rig.Runs("9h", filling("a2")), corev1.PreemptLowerPriority, time.Hour},
		"two pods of the gang's priority": {100, ct.WithPriority(100, rig.Runs("9h", filling("a2"))), corev1.PreemptLowerPriority, 9 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			state := racks("a1 a2", ct.WithPriority(c.firstPriority, rig.Runs("1h", filling("a1"))), c.second)
			pods := urgent(members("m", 2, "min=2 hold-after=0s", "cpu=4"))
			for _, pod := range pods {
				pod.Spec.PreemptionPolicy = &c.preemption
			}
			d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t, sparesFirst)), pods, nil)
			if nodesOf(d, 0, 2) != "a1 a2" {
				t.Fatalf("the hold is on %q: %s", nodesOf(d, 0, 2), d.Message)
			}
			for _, promise := range d.Promises {
				if got := time.Unix(promise.Start, 0).Sub(rig.Now); got != c.want {
					t.Errorf("the gang is to start in %v, want %v", got, c.want)
				}
			}
		})
	}
}

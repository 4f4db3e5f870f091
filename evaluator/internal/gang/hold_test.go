package gang_test

import (
	"testing"
	"time"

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

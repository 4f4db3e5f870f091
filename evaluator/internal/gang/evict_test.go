package gang_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// quotas is a policy under which blue and red each have a quota of CPUs, and small pods are the cheapest victims.
func quotas(blue, red int) string {
	return fmt.Sprintf(`package scheduler.quotas

counts := {"used": {"selector": {}, "sum": "cpu", "group_by": "team"}}

_used(team) := object.get(input.counts.used.groups, team, 0)

allow_eviction if _used("blue") + input.requests.cpu <= %d

deny_eviction contains "within quota" if _used("red") <= %d

eviction_cost := input.victim.requests.cpu`, 1000*blue, 1000*red)
}

func blue(pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		pod.Labels["team"] = "blue"
	}
	return pods
}

func TestAGangReclaimsOnlyIfAllOfItIsWithinQuota(t *testing.T) {
	for quota, want := range map[int]string{1: "", 3: "", 4: "red"} {
		state := racks("a1", ct.On("a1", ct.Pod("red", "team=red", "cpu=4")))
		d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t, quotas(quota, 2))), blue(members("m", 4, "min=4", "cpu=1")), nil)
		if got := rig.Victims(d.Members...); got != want {
			t.Errorf("with a quota of %d the victims are %q, want %q", quota, got, want)
		}
		if want == "" && !strings.HasSuffix(d.Message, "preemption: no evictions were found that would let the gang start.") {
			t.Errorf("with a quota of %d the message is %q", quota, d.Message)
		}
	}
}

func TestASmallBorrowerDoesNotShieldALargeOneFromAGang(t *testing.T) {
	state := racks("a1 a2", ct.On("a1", ct.Pod("large", "team=red", "cpu=4")), ct.On("a2", ct.Pod("small", "team=red", "cpu=2")),
		ct.WithPriority(1000, ct.On("a2", ct.Pod("vital", "", "cpu=2"))))
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t, quotas(4, 4))), blue(members("m", 2, "min=2", "cpu=2")), nil)
	if got := rig.Victims(d.Members...); got != "large" {
		t.Errorf("the victims are %q: %s", got, d.Message)
	}
}

func TestAGangEvictsByThePriorityOfTheLastMemberThatItNeeds(t *testing.T) {
	for leader, want := range map[int32]string{0: "", 50: "", 51: "on-a1"} {
		state := racks("a1 a2", ct.WithPriority(50, filling("a1")))
		decider, pods := rig.Decider(state, rig.Set(t)), urgent(members("m", 2, "min=2", "cpu=4"))
		ct.WithPriority(leader, pods[0])
		d := gang.Decide(t.Context(), decider, pods, nil)
		if got := rig.Victims(d.Members...); got != want {
			t.Errorf("with a leader of priority %d the victims are %q, want %q", leader, got, want)
		}
	}
}

func TestAVictimsReplacementCannotTakeASpareMembersRoom(t *testing.T) {
	state := racks("a1 a2", ct.WithPriority(50, filling("a1")))
	decider, pods := rig.Decider(state, rig.Set(t)), members("m", 3, "min=2", "cpu=4")
	urgent(pods[1:])
	d := gang.Decide(t.Context(), decider, pods, nil)
	if got := rig.Victims(d.Members...); got != "on-a1" {
		t.Fatalf("the victims are %q", got)
	}
	for i, pod := range pods {
		state.Promise(pod, d.Promises[i])
	}
	state.Delete(filling("a1"))
	if taken := decider.Decide(t.Context(), ct.WithPriority(50, ct.Pod("replacement", "", "cpu=4")), "").Node; taken != "" {
		t.Errorf("the replacement takes %s", taken)
	}
	if d = gang.Decide(t.Context(), decider, pods, nil); d.Outcome != result.GangStarts {
		t.Errorf("the gang does not start: %s", d.Message)
	}
}

func TestASpareMemberDoesNotLowerAHoldsPriority(t *testing.T) {
	state := racks("a1 a2", ct.WithPriority(100, filling("a1")))
	pods := members("m", 3, "min=2 hold-after=0s", "cpu=4")
	urgent(pods[:2])
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), pods, nil)
	if d.Outcome != result.GangHolds || nodesOf(d, 0, 3) != "a1 a2" {
		t.Fatalf("the hold is on %q: %s", nodesOf(d, 0, 3), d.Message)
	}
	for _, promise := range d.Promises {
		if promise != nil && promise.Priority != 100 {
			t.Errorf("got %+v", promise)
		}
	}
}

func TestAGangBreaksOneGangWhereThatWillDo(t *testing.T) {
	for owners, want := range map[string]string{"xyxy": "on-a1 on-a3", "xyzy": "on-a2 on-a4", "xyzz": "on-a3 on-a4"} {
		state := racks("a1 a2 a3 a4")
		for i, name := range strings.Split(owners, "") {
			node := fmt.Sprint("a", i+1)
			state.Set(ct.On(node, rig.Member("on-"+node, name, fmt.Sprint("min=", strings.Count(owners, name)), "cpu=4")))
		}
		d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), urgent(members("m", 2, "min=2", "cpu=4")), nil)
		if got := rig.Victims(d.Members...); got != want {
			t.Errorf("of the gangs %s the victims are %q, want %q", owners, got, want)
		}
	}
}

func TestSmallMembersStandInForALargeOneToSaveAVictim(t *testing.T) {
	state := racks("a1 a2", filling("a1"), ct.On("a2", ct.Pod("half", "", "cpu=2")), ct.WithPriority(1000, ct.On("a2", ct.Pod("vital", "", "cpu=2"))))
	pods := urgent(slices.Concat(members("large", 1, "min=2", "cpu=4"), members("small", 2, "min=2", "cpu=2")))
	if d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), pods, nil); rig.Victims(d.Members...) != "on-a1" {
		t.Errorf("the victims are %q", rig.Victims(d.Members...))
	}
}

func TestUnlikeMembersArePackedIntoRoomThatEvictionsMake(t *testing.T) {
	for _, perNode := range []int{1, 8} {
		state := racks("a1 a2 a3 a4", ct.WithPriority(1000, filling("a3")), ct.WithPriority(1000, filling("a4")))
		for i := range 2 * perNode {
			state.Set(ct.On(fmt.Sprint("a", 1+i%2), ct.Pod(fmt.Sprint("low", i), "", fmt.Sprintf("cpu=%dm", 4000/perNode))))
		}
		pods := urgent(slices.Concat(
			members("p", 1, "min=6", "cpu=2"), members("q", 2, "min=6", "cpu=1500m"), members("r", 3, "min=6", "cpu=1"),
		))
		decider := rig.Decider(state, rig.Set(t))
		d := gang.Decide(t.Context(), decider, pods, nil)
		if victims := strings.Fields(rig.Victims(d.Members...)); len(victims) != 2*perNode || nodesOf(d, 0, 6) != "a1 a1 a1 a2 a2 a2" {
			t.Fatalf("the victims are %q, for room on %q: %s", victims, nodesOf(d, 0, 6), d.Message)
		}
		for i, pod := range pods {
			state.Promise(pod, d.Promises[i])
		}
		for i := range 2 * perNode {
			state.Evict(types.UID(fmt.Sprint("low", i)), pods[0], rig.Now)
		}
		if again := gang.Decide(t.Context(), decider, pods, nil); again.Outcome != result.GangPreempts || rig.Victims(again.Members...) != "" {
			t.Errorf("while the victims leave, it evicts %q: %s", rig.Victims(again.Members...), again.Message)
		}
	}
}

func TestTheMemberThatMakesAGangWholeDoesNotGoAsASpare(t *testing.T) {
	state := racks("a1 a2 a3", ct.On("a1", rig.Member("leader", "old", "min=2 evict=whole", "cpu=4")),
		ct.On("a2", rig.Member("w0", "old", "min=2", "cpu=4")), ct.On("a3", rig.Member("w1", "old", "min=2", "cpu=4")))
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), urgent(members("m", 2, "min=2", "cpu=4")), nil)
	if got := rig.Victims(d.Members...); got != "leader w0 w1" {
		t.Errorf("the victims are %q", got)
	}
}

package gang_test

import (
	"fmt"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const spareTheDear = `package scheduler.spare
deny_eviction contains "node(s) had a dear pod" if input.victim.labels.dear`

func TestAPodEvictsOnAnotherNodeForASharedDevice(t *testing.T) {
	state := withPool(2)
	user := ct.Pod("user", "", "")
	use(state, "b1", "d0", user)
	use(state, "a1", "d1", ct.WithPriority(5, ct.Pod("dearer", "", "")))
	decider, pod := rig.Decider(state, rig.Set(t)), wanting(state, "a", ct.WithPriority(10, ct.Pod("urgent", "", "")))
	d := decider.Decide(t.Context(), pod, "")
	if rig.Victims(d) != "user" {
		t.Fatalf("the victims are %q: %s", rig.Victims(d), d.Message)
	}

	state.Nominate(pod, d.Preemption.Node)
	state.Evict(user.UID, pod, rig.Now)
	if d := decider.Decide(t.Context(), pod, ""); !d.AwaitsVictims {
		t.Errorf("while the victim leaves: %+v", d)
	}
	state.Delete(user)
	state.Nominate(pod, "")
	if d := decider.Decide(t.Context(), pod, ""); d.Preemption != nil {
		t.Errorf("while a device is about to be freed, the victims are %q", rig.Victims(d))
	}
	state.Delete(rig.Holding(user))
	if d := decider.Decide(t.Context(), pod, ""); d.Node == "" {
		t.Error(d.Message)
	}
}

func TestAPodWakesOnceASharerMayBeEvicted(t *testing.T) {
	state := withPool(1)
	use(state, "b1", "d0", ct.Pod("user", "dear=yes", ""))
	decider := rig.Decider(state, rig.Set(t, spareTheDear))
	refused := decider.Decide(t.Context(), wanting(state, "a", ct.WithPriority(10, ct.Pod("urgent", "", ""))), "")
	if refused.Preemption != nil {
		t.Fatalf("the victims are %q", rig.Victims(refused))
	}
	state.Set(ct.On("b1", ct.Pod("user", "", "")))
	if !decider.Recheck(t.Context(), refused.Wait) {
		t.Error("the pod is not woken")
	}
}

func TestManyProtectedSharersHideNoOther(t *testing.T) {
	state := withPool(101)
	for i := range 100 {
		use(state, "b1", fmt.Sprint("d", i), ct.Pod(fmt.Sprint("dear", i), "dear=yes", ""))
	}
	use(state, "b1", "d100", ct.WithPriority(5, ct.Pod("user", "", "")))
	pod := wanting(state, "a", ct.WithPriority(10, ct.Pod("urgent", "", "")))
	if d := rig.Decider(state, rig.Set(t, spareTheDear)).Decide(t.Context(), pod, ""); rig.Victims(d) != "user" {
		t.Errorf("the victims are %q: %s", rig.Victims(d), d.Message)
	}
}

func TestAGangEvictsOnAnotherNodeForASharedDevice(t *testing.T) {
	state := withPool(2)
	use(state, "b1", "d0", ct.Pod("user", "", ""))
	pods := members("m", 2, "min=2", "cpu=4")
	for _, pod := range pods {
		wanting(state, "a", ct.WithPriority(10, pod))
	}
	if d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), pods, nil); rig.Victims(d.Members...) != "user" {
		t.Errorf("the victims are %q: %s", rig.Victims(d.Members...), d.Message)
	}
}

package loop_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/rivals"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const moment = 100 * time.Millisecond

// newRigBeside serves only the pods with no schedulerName.
func newRigBeside(t *testing.T, objects ...runtime.Object) *rig {
	opts := memcluster.Options{Policies: compile(t, ""), InstantSteps: true}
	opts.Loop.Names = []string{""}
	return newRigWith(t, opts, objects...)
}

func theirs(requests string) *corev1.Pod {
	pod := ct.Pod("theirs", "", requests)
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	pod.OwnerReferences = ct.Controller("example.com/v1", "Workload", "theirs")
	return pod
}

func TestYieldsOnlyRoomThatARivalMayNeed(t *testing.T) {
	r := newRigBeside(t, ct.Node("a", ""), theirs("cpu=2"),
		ct.WithPriority(1, ct.Pod("beside", "", "cpu=2")), ct.Pod("instead", "", "cpu=2"))
	r.run(moment)
	r.wantNode("beside", "a")
	r.wantNode("instead", "")
	r.run(2 * time.Second)
	r.wantNode("instead", "a")
}

func TestRoomThatARivalLeavesGoesByPriority(t *testing.T) {
	r := newRigBeside(t, ct.Node("a", ""), theirs("cpu=3"),
		ct.WithPriority(1, ct.Pod("first", "", "cpu=1")), ct.Pod("second", "", "cpu=1"), ct.Pod("third", "", "cpu=1"))
	r.run(moment)
	r.Set(ct.On("a", r.pod("theirs")))
	r.run(time.Second)
	r.wantNode("first", "a")
	r.wantNode("second", "")
	r.wantNode("third", "")
}

func TestGangYieldsAsOne(t *testing.T) {
	member := func(name string) *corev1.Pod { return ct.InGang("job", 2, ct.Pod(name, "", "cpu=3")) }
	rival := theirs("cpu=3")
	rival.Spec.NodeSelector = map[string]string{"pool": "shared"}
	r := newRigBeside(t, ct.Node("a", ""), ct.Node("b", "pool=shared"), rival, member("one"), member("two"))
	r.run(moment)
	r.Set(ct.On("b", r.pod("theirs")))
	r.run(time.Minute)
	r.wantNode("one", "")
	r.wantNode("two", "")

	r.Set(ct.Node("c", ""))
	r.run(moment)
	if r.pod("one").Spec.NodeName == "" || r.pod("two").Spec.NodeName == "" {
		t.Errorf("the gang has not started: %s", r.told("one"))
	}
}

func TestPlacementThatYieldsIsJudgedAgain(t *testing.T) {
	r := newRigBeside(t, ct.Node("a", ""), theirs("cpu=4"), ct.Pod("ours", "", "cpu=4"))
	r.run(moment)
	cordoned := ct.Node("a", "")
	cordoned.Spec.Unschedulable = true
	r.Set(cordoned)
	r.run(time.Minute)
	r.wantNode("ours", "")

	// The rival has a new turn once the room is back.
	r.Set(ct.Node("a", ""))
	r.run(time.Second)
	r.wantNode("ours", "")
	r.run(2 * time.Second)
	r.wantNode("ours", "a")
}

func TestLateRivalsHaveTheirTurnsButNotForEver(t *testing.T) {
	r := newRigBeside(t, ct.Node("a", ""), theirs("cpu=4"), ct.Pod("ours", "", "cpu=4"))
	for i := range int(rivals.LongestWait/time.Second) - 1 {
		r.run(time.Second)
		late := ct.Pod(fmt.Sprint("late-", i), "", "cpu=4")
		late.Spec.SchedulerName = corev1.DefaultSchedulerName
		r.Set(late)
		r.wantNode("ours", "")
	}
	r.run(time.Second + moment)
	r.wantNode("ours", "a")
}

func TestPlacementsThatYieldedGoOneByOne(t *testing.T) {
	r := newRigBeside(t, ct.Node("a", ""), theirs("cpu=4"), ct.WithPriority(1, ct.Pod("first", "", "cpu=2")), ct.Pod("second", "", "cpu=2"))
	r.run(moment)
	r.Delete(r.pod("theirs"))
	for range 100 {
		if r.run(time.Millisecond); r.pod("first").Spec.NodeName != "" {
			break
		}
	}
	r.wantNode("first", "a")
	r.wantNode("second", "")
	r.run(moment)
	r.wantNode("second", "a")
}

// A StatefulSet makes the replacement only once the victim has gone, so no rival is pending when the room appears.
func TestPreemptorWaitsForAReplacementThatComesAfterItsVictim(t *testing.T) {
	for name, leave := range map[string]func(*rig, *corev1.Pod){
		"deleted": func(r *rig, victim *corev1.Pod) { r.Delete(victim) },
		"failed": func(r *rig, victim *corev1.Pod) {
			victim.Status.Phase = corev1.PodFailed
			r.Set(victim)
		},
	} {
		for _, replaced := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", replaced: ", replaced), func(t *testing.T) {
				r := newRigBeside(t, ct.Node("a", ""), ct.On("a", withPort(theirs("cpu=1"))), withPort(urgent("urgent")))
				r.run(2 * time.Second)
				leave(r, r.pod("theirs"))
				r.run(moment)
				r.wantNode("urgent", "")
				want := "a"
				if replaced {
					replacement := withPort(theirs("cpu=1"))
					replacement.Name, replacement.UID, want = "replacement", "replacement", ""
					r.Set(ct.On("a", replacement))
				}
				r.run(time.Second)
				r.wantNode("urgent", want)
			})
		}
	}
}

package loop_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func member(name string) *corev1.Pod {
	return ct.InGang("g", 2, ct.WithPriority(100, ct.Pod(name, "", "cpu=4")))
}

// preemptingGang has evicted two pods, which are still there. Cheaper victims have appeared since.
func preemptingGang(t *testing.T) *rig {
	r := newRig(t, member("m1"), member("m2"))
	for i, node := range []string{"a", "b", "c", "d"} {
		r.Set(ct.On(node, ct.WithPriority(int32(10-i), ct.Pod("on-"+node, "", "cpu=4"))))
	}
	r.Set(ct.Node("a", ""), ct.Node("b", ""))
	r.run(3 * time.Second)
	r.Set(ct.Node("c", ""), ct.Node("d", ""))
	r.run(3 * time.Second)
	return r
}

func TestAGangEvictsOnlyOnce(t *testing.T) {
	for name, disturb := range map[string]func(*rig){
		"a restart": func(r *rig) { r.Restart() },
		"an edited member": func(r *rig) {
			pod := r.pod("m1")
			pod.Labels["edited"] = "yes"
			r.Set(pod)
		},
	} {
		r := preemptingGang(t)
		disturb(r)
		r.run(10 * time.Second)
		r.control()
		r.run(3 * time.Second)
		if got := fmt.Sprint(r.evicted()); got != "[on-b on-a]" || r.pod("m1").Spec.NodeName == "" || r.pod("m2").Spec.NodeName == "" {
			t.Errorf("after %s it has evicted %s, and was told %q", name, got, r.told("m1"))
		}
	}
}

func TestAGangThatLosesAMemberGivesUpItsNominations(t *testing.T) {
	r := preemptingGang(t)
	r.Delete(r.pod("m1"))
	r.run(6 * time.Second)
	if node := r.pod("m2").Status.NominatedNodeName; node != "" || !strings.Contains(r.told("m2"), "it has 1 of the 2 members") {
		t.Errorf("it is nominated to %q, and was told %q", node, r.told("m2"))
	}
}

func TestAGangFreesAMembersStuckClaim(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.Node("b", ""), ct.Slice("a"), ct.Slice("b"), ct.DeviceClass(), ct.DeviceClaim("gpu", "gone"),
		member("m1"), ct.WithDevice("gpu", member("m2")))
	r.run(5 * time.Second)
	if node := r.pod("m2").Spec.NodeName; node == "" || node != r.poolOf("gpu") {
		t.Errorf("it is on %q, and was told %q", node, r.told("m2"))
	}
}

func TestADeviceStaysHeldWhileTheWatchLags(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.Slice("a"), ct.DeviceClass(), ct.DeviceClaim("p1", ""), ct.DeviceClaim("p2", ""),
		ct.WithDevice("p1", ct.Pod("p1", "", "")), ct.WithDevice("p2", ct.Pod("p2", "", "")))
	r.Lagging = func(kind string) bool { return kind == "ResourceClaim" }
	r.run(time.Minute)
	r.wantNode("p1", "a")
	r.wantNode("p2", "")
}

func TestADeviceStaysHeldWhileItsWriteIsInDoubt(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.Slice("a"), ct.DeviceClass(), ct.DeviceClaim("p1", ""), ct.DeviceClaim("p2", ""),
		ct.WithDevice("p1", ct.Pod("p1", "", "")), ct.WithDevice("p2", ct.Pod("p2", "", "")))
	for len(r.Writes()) == 0 {
		r.Step(t.Context())
	}
	r.LoseReply(r.Writes()[0], errors.New("injected"))
	// The server is down, so no write lands and no watch moves.
	r.Stuck = func(*memcluster.Write) bool { return true }
	r.Lagging = func(string) bool { return true }
	r.run(time.Minute)
	if len(r.chosen) != 1 {
		t.Errorf("the only device was given out %d times", len(r.chosen))
	}
}

func TestRoomIsHeldForANomineeAsItIsNow(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.On("a", ct.Pod("victim", "", "cpu=2")), ct.WithPriority(10, ct.Pod("urgent", "", "cpu=3")))
	r.run(time.Second)
	urgent := r.pod("urgent")
	urgent.Labels["app"] = "db"
	r.Set(urgent)
	r.run(time.Second)
	if nominees := r.State().Ledger.On("a"); len(nominees) != 1 || nominees[0].Pod.Labels["app"] != "db" {
		t.Errorf("the nominees are %+v", nominees)
	}
}

func TestAVolumeThatNeverComesTimesOut(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.Class("cloud"), ct.Claim("data", "cloud"), ct.WithClaim("data", ct.Pod("first", "", "cpu=3")), ct.Pod("second", "", "cpu=3"))
	r.run(19 * time.Second)
	r.wantNode("second", "")
	if told := r.told("first"); told != "" {
		t.Errorf("before its time it was told %q", told)
	}
	for r.told("first") == "" && r.Now().Unix() < 25 {
		r.run(100 * time.Millisecond)
	}
	if told := r.told("first"); !strings.HasSuffix(told, "binding volumes: context deadline exceeded") {
		t.Errorf("it was told %q", told)
	}
	r.run(time.Second)
	r.wantNode("second", "a")
}

func TestQueueRankOrdersPodsOfEqualPriority(t *testing.T) {
	r := newRig(t, ct.Node("a", ""), ct.Pod("p1", "rank=1", ""), ct.Pod("p2", "rank=9", ""), ct.WithPriority(1, ct.Pod("p3", "", "")), ct.Pod("p4", "rank=5", ""))
	r.SetPolicies(compile(t, "package scheduler.own\nqueue_rank := to_number(input.pod.metadata.labels.rank)"))
	r.run(time.Second)
	order := ""
	for _, pod := range r.chosen {
		order += pod.Name
	}
	if order != "p3p2p4p1" {
		t.Errorf("the order was %s", order)
	}
}

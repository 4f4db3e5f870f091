package gang_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// racks returns a cluster of nodes with names such as "a1", in rack a.
func racks(names string, objects ...runtime.Object) *cluster.State {
	state := rig.State(objects...)
	for name := range strings.FieldsSeq(names) {
		state.Set(ct.Node(name, "rack="+name[:1]))
	}
	return state
}

func members(prefix string, n int, annotations, requests string) (pods []*corev1.Pod) {
	for i := range n {
		pods = append(pods, rig.Member(fmt.Sprint(prefix, i), "g", annotations, requests))
	}
	return pods
}

func filling(node string) *corev1.Pod { return ct.On(node, ct.Pod("on-"+node, "", "cpu=4")) }

// nodesOf lists, sorted, where some members go or are promised room.
func nodesOf(d result.GangDecision, from, to int) string {
	var nodes []string
	for i := from; i < to; i++ {
		if nodes = append(nodes, strings.Fields(d.Members[i].Node)...); d.Promises[i] != nil {
			nodes = append(nodes, d.Promises[i].Node)
		}
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func TestEachPartKeepsToADomainOfItsOwn(t *testing.T) {
	pods := slices.Concat(
		members("decode", 2, "min=5 part=decode part-min=2 part-within=rack", "cpu=4"),
		members("prefill", 3, "min=5 part=prefill part-min=3 part-within=rack", "cpu=4"),
	)
	decider := rig.Decider(racks("a1 a2 a3 b1 c1 c2"), rig.Set(t))
	d := gang.Decide(t.Context(), decider, pods, nil)
	if d.Outcome != result.GangStarts || nodesOf(d, 0, 2) != "c1 c2" || nodesOf(d, 2, 5) != "a1 a2 a3" {
		t.Errorf("decode is on %q and prefill on %q: %s", nodesOf(d, 0, 2), nodesOf(d, 2, 5), d.Message)
	}

	extra := members("extra", 1, "min=5", "cpu=1")
	d = gang.Decide(t.Context(), decider, slices.Concat(pods[1:], extra), nil)
	if d.Outcome != result.GangLacksMembers || !strings.Contains(d.Message, "its part decode has 1 of the 2") {
		t.Errorf("with five members, but one short in a part: %s", d.Message)
	}
}

func TestTheTightestRackGoesByDevicesToo(t *testing.T) {
	state := racks("a1 a2 a3 b1 b2 b3", ct.DeviceClass(), ct.DeviceClaim("m0", ""), ct.DeviceClaim("m1", ""))
	for node := range strings.FieldsSeq("a1 a2 a3 b1 b2") {
		state.Set(ct.Slice(node))
	}
	pods := members("m", 2, "min=2 within=rack", "")
	for _, pod := range pods {
		ct.WithDevice(pod.Name, pod)
	}
	if d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), pods, nil); nodesOf(d, 0, 2) != "b1 b2" {
		t.Errorf("the gang is on %q: %s", nodesOf(d, 0, 2), d.Message)
	}
}

func urgent(pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		ct.WithPriority(100, pod)
	}
	return pods
}

func TestMembersShareOneDisruptionBudget(t *testing.T) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	budget.Spec.Selector, budget.Status.DisruptionsAllowed = &metav1.LabelSelector{MatchLabels: ct.Labels("app=db")}, 1
	state := racks("a1 a2 a3", budget, ct.WithPriority(10, filling("a3")),
		ct.On("a1", ct.Pod("db1", "app=db", "cpu=4")), ct.On("a2", ct.Pod("db2", "app=db", "cpu=4")))
	decider := rig.Decider(state, rig.Set(t))
	for range 2 { // the first try must leave the budget as it was
		if d := gang.Decide(t.Context(), decider, urgent(members("m", 2, "min=2", "cpu=4")), nil); rig.Victims(d.Members...) != "db1 on-a3" {
			t.Errorf("the victims are %q", rig.Victims(d.Members...))
		}
	}
}

func TestAVictimThatALaterOneMakesNeedlessIsSpared(t *testing.T) {
	half := func(name string, priority int32) *corev1.Pod {
		return ct.WithPriority(priority, ct.On("a1", ct.Pod(name, "", "cpu=2")))
	}
	state := racks("a1 a2", half("small", 0), half("vital", 1000), ct.WithPriority(10, filling("a2")))
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), urgent(members("m", 2, "min=2", "cpu=2")), nil)
	if rig.Victims(d.Members...) != "on-a2" || nodesOf(d, 0, 2) != "a2 a2" {
		t.Errorf("the victims are %q, for room on %q", rig.Victims(d.Members...), nodesOf(d, 0, 2))
	}
}

func TestAHoldStartsAsEarlyAsItCanAndLeavesSpareNodesFree(t *testing.T) {
	state := racks("a1 a2 a3 a4 a5 a6", filling("a1"), rig.Runs("3h", filling("a2")), rig.Runs("1h", filling("a3")), rig.Runs("1h", filling("a4")))
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), members("m", 3, "min=3 hold-after=0s", "cpu=4"), nil)
	if d.Outcome != result.GangHolds || nodesOf(d, 0, 3) != "a3 a4 a5" {
		t.Fatalf("the hold is on %q: %s", nodesOf(d, 0, 3), d.Message)
	}
	for _, promise := range d.Promises {
		if promise.Start != rig.Now.Add(time.Hour).Unix() || (promise.Nominated() == "") != (promise.Node != "a5") {
			t.Errorf("got %+v", promise)
		}
	}
}

func TestAHoldThatLosesANodeKeepsTheRestForAWhile(t *testing.T) {
	state := racks("a1 a2 a3", filling("a1"))
	decider, pods := rig.Decider(state, rig.Set(t)), members("m", 3, "min=3 hold-after=0s", "cpu=4")
	decide := func() result.GangDecision {
		d := gang.Decide(t.Context(), decider, pods, nil)
		for i, pod := range pods {
			state.Promise(pod, d.Promises[i])
		}
		return d
	}
	decide()
	state.Delete(ct.Node("a3", ""))
	if d := decide(); nodesOf(d, 0, 3) != "a1 a2" {
		t.Fatalf("the hold is on %q", nodesOf(d, 0, 3))
	}
	decider.Cache.Options.Now = func() time.Time { return rig.Now.Add(10 * time.Minute) }
	if d := decide(); d.Outcome != result.GangLacksRoom || state.Ledger.Len() > 0 {
		t.Errorf("a gang that the cluster is too small for still holds %q", nodesOf(d, 0, 3))
	}
}

func TestAGangThatGoesWholeTakesItsSpareMembersAlong(t *testing.T) {
	state := racks("a1 a2 a3")
	for _, node := range []string{"a1", "a2", "a3"} {
		state.Set(ct.On(node, rig.Member("on-"+node, "old", "min=2 evict=whole", "cpu=4")))
	}
	d := gang.Decide(t.Context(), rig.Decider(state, rig.Set(t)), urgent(members("m", 2, "min=2", "cpu=4")), nil)
	if got := rig.Victims(d.Members...); got != "on-a1 on-a2 on-a3" {
		t.Errorf("the victims are %q", got)
	}
}

func TestSpareMembersDoNotCountForAnotherPart(t *testing.T) {
	pods := slices.Concat(members("w", 4, "min=4 part=w part-min=2", "cpu=1"), members("x", 2, "min=4 part=x part-min=2", "cpu=5"))
	d := gang.Decide(t.Context(), rig.Decider(racks("a1 a2"), rig.Set(t)), pods, nil)
	if !strings.Contains(d.Message, "only 2 of the 4") && !strings.Contains(d.Message, "only 0 of the 4") {
		t.Errorf("the message is %q", d.Message)
	}
}

func TestALaterMemberIsToldOfItsPartsDomain(t *testing.T) {
	const part = "min=1 part=p part-within=rack"
	state := racks("a1 b1", ct.On("a1", rig.Member("first", "g", part, "cpu=4")))
	d := rig.Decider(state, rig.Set(t)).Decide(t.Context(), rig.Member("later", "g", part, "cpu=4"), "")
	if !strings.Contains(d.Message, "1 node(s) were outside the gang part's domain rack=a") {
		t.Errorf("the message is %q", d.Message)
	}
}

func TestALaterMemberKeepsToTheDomainThatItsLeaderAskedFor(t *testing.T) {
	state := racks("a1 b1", ct.On("a1", rig.Member("leader", "g", "min=1 within=rack", "cpu=4")))
	d := rig.Decider(state, rig.Set(t)).Decide(t.Context(), rig.Member("later", "g", "min=1", "cpu=4"), "")
	if !strings.Contains(d.Message, "1 node(s) were outside the gang's domain rack=a") {
		t.Errorf("it is on %q: %s", d.Node, d.Message)
	}
}

package loop_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// nominating is a rig beside another scheduler, and the writer of its nominees.
type nominating struct {
	*rig
	refusal error // the answer to each create
	slow    bool  // creates wait in held
	held    []func()
	creates int
}

func newNominating(t *testing.T, rego string, objects ...runtime.Object) *nominating {
	opts := memcluster.Options{Policies: compile(t, rego)}
	if rego != "" {
		opts.Loop.Moves, opts.Controllers = &loop.MoveOptions{Max: 1}, memcluster.AllControllers
		opts.Lifecycle = &memcluster.Lifecycle{StartDelay: time.Second, ReplaceDelay: 5 * time.Second}
	}
	return newNominatingWith(t, opts, objects...)
}

func newNominatingWith(t *testing.T, opts memcluster.Options, objects ...runtime.Object) *nominating {
	n := &nominating{}
	opts.InstantSteps, opts.Loop.Names = true, []string{""}
	opts.Loop.Nominees = &nominee.Options{Name: "ours", Namespace: "default", Writer: n}
	n.rig = newRigWith(t, opts, objects...)
	return n
}

func (n *nominating) CreateNominated(pod *corev1.Pod, done func(error)) {
	n.creates++
	create := func() {
		if n.refusal == nil {
			pod.UID = types.UID(pod.Name)
			n.Set(pod)
		}
		done(n.refusal)
	}
	if n.slow {
		n.held = append(n.held, create)
	} else {
		create()
	}
}

func (n *nominating) DeleteNominated(_, name string, done func(error)) {
	if pod := n.pod(name); pod != nil {
		n.Delete(pod)
	}
	done(nil)
}

func (n *nominating) answer() {
	for _, create := range n.held {
		create()
	}
	n.slow, n.held = false, nil
	n.run(moment)
}

func (n *nominating) nominees() []*corev1.Pod {
	return slices.DeleteFunc(n.pods(), func(pod *corev1.Pod) bool { return !nominee.Is(pod) })
}

// wantNominees takes each as node=CPUs, in order.
func (n *nominating) wantNominees(want ...string) {
	n.t.Helper()
	var got []string
	for _, pod := range n.nominees() {
		got = append(got, fmt.Sprint(pod.Status.NominatedNodeName, "=", pod.Spec.Containers[0].Resources.Requests.Cpu()))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		n.t.Fatalf("the nominees are %v, want %v", got, want)
	}
}

func (n *nominating) wantEvictions(want int) {
	n.t.Helper()
	if got := n.evicted(); len(got) != want {
		n.t.Fatalf("%v were evicted, want %d pods", got, want)
	}
}

func theirsOn(node, name string) *corev1.Pod {
	pod := ct.On(node, ct.Pod(name, "", "cpu=4"))
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	return pod
}

func refusedByThem(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	return pod
}

func urgent(name string) *corev1.Pod { return ct.WithPriority(100, ct.Pod(name, "", "cpu=3")) }

func TestNomineeLastsFromBeforeTheEvictionUntilTheBind(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.slow = true
	n.run(time.Second)
	n.wantEvictions(0)
	n.answer()
	n.wantEvictions(1)

	n.Set(refusedByThem(theirs("cpu=4")))
	n.run(moment)
	n.control()
	n.run(time.Second)
	n.wantNode("urgent", "") // it goes second, even to its victim's replacement
	n.wantNominees("a=3")
	n.run(2 * time.Second)
	n.wantNode("urgent", "a")
	n.wantNominees()
}

func TestNoNomineeUnlessAnotherSchedulerWantsRoom(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), ct.On("a", ct.Pod("victim", "", "cpu=4")), urgent("urgent"),
		ct.Node("b", ""), ct.WithPriority(100, theirsOn("b", "bystander")))
	n.run(time.Second)
	if n.wantEvictions(1); n.creates > 0 {
		t.Fatalf("%d nominees were made", n.creates)
	}
	n.Set(refusedByThem(theirs("cpu=4")))
	n.run(moment)
	n.wantNominees("a=3")
}

func TestNomineeFollowsItsPromiseOverRestarts(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.run(time.Second)
	n.Restart()
	n.run(time.Minute)
	if n.wantNominees("a=3"); n.creates != 1 {
		t.Errorf("the nominee was made %d times", n.creates)
	}

	n.Delete(n.nominees()[0])
	n.run(2 * nominee.RetryAfter)
	n.wantNominees("a=3")

	cleared := n.nominees()[0].DeepCopy() // as kube-scheduler does when it preempts there for a more important pod
	cleared.Status.NominatedNodeName = ""
	n.Set(cleared)
	n.run(2 * nominee.RetryAfter)
	n.wantNominees("a=3")

	n.Delete(n.pod("urgent"))
	n.Restart()
	n.run(time.Second)
	n.wantNominees()
}

func TestPreemptorThatGoesBeforeItsNomineeComesEvictsNobody(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.slow = true
	n.run(time.Second)
	n.Delete(n.pod("urgent"))
	n.run(time.Second)
	n.answer()
	n.wantEvictions(0)
	n.wantNominees()
}

func TestPreemptorThatStartsElsewhereBeforeItsNomineeComesEvictsOnlyIfItMust(t *testing.T) {
	spread := urgent("urgent")
	spread.Labels = ct.Labels("app=web")
	spread.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: spread.Labels},
	}}
	for name, test := range map[string]struct {
		pod       *corev1.Pod
		evictions int
	}{
		"it fits with the victim":              {urgent("urgent"), 0},
		"its spread counts the victim as gone": {spread, 1},
	} {
		t.Run(name, func(t *testing.T) {
			victim := theirsOn("a", "victim")
			victim.Labels = spread.Labels
			n := newNominating(t, "", ct.Node("a", "zone=one"), victim, test.pod,
				ct.Node("b", "zone=two"), ct.WithPriority(100, theirsOn("b", "bystander")))
			n.slow = true
			n.run(time.Second)
			n.Set(ct.Node("new", "zone=one"))
			n.run(time.Second)
			n.wantNode("urgent", "new")
			n.answer()
			n.wantEvictions(test.evictions)
			n.wantNominees()
		})
	}
}

func TestPreemptorsThatSwapNodesLeaveNeitherWithoutANominee(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "slow"), ct.WithPriority(200, ct.Pod("top", "", "cpu=4")))
	n.run(time.Second)
	n.Set(ct.Node("b", ""), theirsOn("b", "quick"), urgent("urgent"), refusedByThem(theirs("cpu=4")))
	n.run(time.Second)
	n.wantNominees("a=4", "b=3")

	// top takes the room that frees first, and urgent that which top leaves.
	n.slow = true
	n.Delete(n.pod("quick"))
	n.run(moment)
	n.wantNominees("a=4", "b=3")
	n.answer()
	n.wantNominees("a=3", "b=4")
	n.overtake()
	n.run(3 * time.Second)
	n.wantNode("top", "b")
	n.wantNode("urgent", "a")
	n.wantEvictions(2)
	n.wantNominees()
}

func TestGangHasNomineesInItsFreeRoomToo(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), ct.Node("b", ""), theirsOn("a", "victim"),
		ct.InGang("job", 2, urgent("one")), ct.InGang("job", 2, urgent("two")))
	n.run(time.Second)
	n.wantNominees("a=3", "b=3")
	n.control()
	n.run(3 * time.Second)
	n.wantNominees()
	if n.pod("one").Spec.NodeName == "" || n.pod("two").Spec.NodeName == "" {
		t.Errorf("the gang has not started: %s", n.told("one"))
	}
}

func TestMoveHasOneNomineeUntilItsReplacementIsBound(t *testing.T) {
	n := newNominating(t, leaveOld, append(ct.Replicas("db", "cpu=4", "old", "full"),
		ct.Node("old", ""), ct.Node("new", ""), ct.Node("full", ""), refusedByThem(theirs("cpu=4")))...)
	n.slow = true
	if n.run(20 * time.Second); n.Moved() > 0 {
		t.Fatal("the pod was evicted before the nominee was in place")
	}
	n.answer()
	n.run(10 * time.Second)
	n.wantNominees("new=4")
	n.run(time.Minute)
	n.wantNode("db-0", "new")
	if n.wantNominees(); n.creates != 1 {
		t.Errorf("%d nominees were made", n.creates)
	}
}

func TestNomineeOfAnotherInstallationKeepsRoomFromOurPods(t *testing.T) {
	for name, test := range map[string]struct {
		requests, ours string
		count          int
	}{
		"amounts": {"cpu=3", "cpu=2", 1},
		"slots":   {"", "", 110},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNominating(t, "", ct.Node("a", ""), refusedByThem(theirs("cpu=5")))
			for i := range test.count {
				pod := ct.WithPriority(100, ct.Pod(fmt.Sprint("nominee-", i), nominee.Label+"=another", test.requests))
				pod.Spec.SchedulingGates, pod.Status.NominatedNodeName = []corev1.PodSchedulingGate{{Name: nominee.Label}}, "a"
				n.Set(pod)
			}
			n.Set(ct.WithPriority(100, ct.Pod("equal", "", test.ours)), ct.WithPriority(101, ct.Pod("higher", "", test.ours)))
			n.run(time.Minute)
			n.wantNode("higher", "a")
			n.wantNode("equal", "")
			n.Restart()
			n.run(time.Minute)
			n.wantNode("equal", "")
			if n.creates > 0 || len(n.nominees()) != test.count {
				t.Errorf("%d nominees were made, and %d are left", n.creates, len(n.nominees()))
			}

			for _, pod := range n.nominees() {
				n.Delete(pod)
			}
			n.run(time.Second)
			n.wantNode("equal", "a")
		})
	}
}

func TestOnlyALeaderThatStopsDeletesNomineesThatHaveNoOwner(t *testing.T) {
	for name, test := range map[string]struct {
		leads bool
		owner *metav1.OwnerReference
		want  []string
	}{
		"a leader":          {true, nil, nil},
		"a leader in a pod": {true, &metav1.OwnerReference{Kind: "Pod", Name: "leader"}, []string{"a=3"}},
		"a standby":         {false, nil, []string{"a=3"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
			n.run(time.Second)
			l := loop.New(nil, loop.Options{Nominees: &nominee.Options{Name: "ours", Namespace: "default", Owner: test.owner, Writer: n}})
			l.Observe(nil, n.nominees()[0])
			if test.leads {
				l.Lead()
			}
			l.CatchUp()
			stopped, stop := context.WithCancel(t.Context())
			stop()
			l.Run(stopped)
			n.wantNominees(test.want...)
		})
	}
}

func TestOfTwoInstallationsThatClearOneRoomTheFirstByNameKeepsIt(t *testing.T) {
	for other, want := range map[string]string{"another": "", "second": "a"} {
		t.Run(other, func(t *testing.T) {
			n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
			n.run(time.Second)
			pod := ct.WithPriority(100, ct.Pod("nominee", nominee.Label+"="+other, "cpu=3"))
			pod.Spec.SchedulingGates, pod.Status.NominatedNodeName = []corev1.PodSchedulingGate{{Name: nominee.Label}}, "a"
			n.Set(pod, ct.WithPriority(100, ct.Pod("small", "", "cpu=2")))
			n.run(time.Second)
			n.overtake()
			n.wantNode("urgent", want)
			n.wantNode("small", "")
		})
	}
}

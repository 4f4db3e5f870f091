package loop_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func withPort(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, Protocol: corev1.ProtocolTCP}}
	return pod
}

// bareOn is a pod of the other scheduler that requests nothing, and has the node's port.
func bareOn(node, name string) *corev1.Pod {
	pod := withPort(theirsOn(node, name))
	pod.Spec.Containers[0].Resources.Requests = nil
	return pod
}

// overtake lets the victims go, and gives their room to these pods.
func (n *nominating) overtake(replacements ...*corev1.Pod) {
	n.control()
	for _, pod := range replacements {
		n.Set(pod)
	}
	n.run(time.Second)
}

func (n *nominating) wantBarred(pod string) {
	n.t.Helper()
	got := n.pod(pod)
	if !strings.Contains(n.told(pod), "another scheduler, which would take the room back") ||
		got.Status.Conditions[0].Reason != corev1.PodReasonUnschedulable || got.Status.NominatedNodeName != "" {
		n.t.Fatalf("pod %s has the status %+v", pod, got.Status)
	}
}

func TestSecondEvictionHasANomineeForTheWholeNode(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.run(time.Second)
	n.overtake(theirsOn("a", "replacement"))
	n.wantEvictions(2)
	n.wantNominees("a=3", "a=4")
	n.overtake()
	n.wantNode("urgent", "a")
	n.wantNominees()
}

func TestVictimThatRequestsNothingIsKeptOutByFillingTheSlots(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), bareOn("a", "victim"), withPort(urgent("urgent")))
	n.run(time.Second)
	n.wantNominees("a=3")
	n.slow = true
	n.overtake(bareOn("a", "replacement"))
	n.wantEvictions(1)
	n.answer()
	n.run(time.Second)
	n.wantEvictions(2)
	n.wantNominees(append(slices.Repeat([]string{"a=0"}, 110), "a=3", "a=4")...)
	n.overtake()
	n.wantNode("urgent", "a")
	n.wantNominees()
}

func TestEvictionsPastTheLimitOfSlotsTakeTurns(t *testing.T) {
	const atOnce = nominee.MaxSlots / 110
	const nodes = atOnce + 3
	n := newNominating(t, "")
	var replacements []*corev1.Pod
	for i := range nodes {
		node := fmt.Sprint("node-", i)
		n.Set(ct.Node(node, ""), bareOn(node, "victim-"+node), withPort(urgent("urgent-"+node)))
		replacements = append(replacements, bareOn(node, "replacement-"+node))
	}
	n.run(time.Second)
	n.overtake(replacements...)
	n.run(10 * time.Second)
	n.wantEvictions(nodes + atOnce)
	if got := len(n.nominees()); got > nominee.MaxSlots+2*nodes {
		t.Errorf("there are %d nominees", got)
	}
	n.overtake()
	n.run(time.Minute)
	n.overtake()
	n.wantEvictions(2 * nodes)
	n.wantNominees()
	if i := slices.IndexFunc(n.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }); i >= 0 {
		t.Errorf("pod %s is still pending", n.pods()[i].Name)
	}
}

func TestNoSecondEvictionWhileNomineesAreRefused(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.refusal = errors.New("forbidden")
	n.run(time.Second)
	n.overtake(theirsOn("a", "replacement"))
	n.run(time.Hour + 10*time.Second)
	n.wantEvictions(1)
	n.wantBarred("urgent")
	if n.creates > 20 { // one for each round, and at most one of those in five minutes once it has slowed down
		t.Errorf("it tried to make %d nominees in an hour", n.creates)
	}

	n.refusal = nil
	n.run(5*time.Minute + 10*time.Second)
	n.wantEvictions(2)
	n.overtake()
	n.wantNode("urgent", "a")
	n.wantNominees()
}

func TestBarredPodEvictsOneOfOursAndItsTwinIsNotBarred(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"),
		ct.Node("b", ""), ct.On("b", ct.WithPriority(50, ct.Pod("dearer", "", "cpu=4"))))
	n.refusal = errors.New("forbidden")
	n.run(time.Second)
	n.overtake(theirsOn("a", "replacement"))
	n.run(2 * time.Second)
	n.Set(urgent("twin"))
	n.run(2 * time.Second)
	if got, want := n.evicted(), []string{"victim", "dearer", "replacement"}; !slices.Equal(got, want) {
		t.Errorf("%v were evicted, want %v", got, want)
	}
	n.overtake()
	n.wantNode("urgent", "b")
}

func TestBarredPodHasANodeBought(t *testing.T) {
	opts := memcluster.Options{Policies: compile(t, ""), Market: &memcluster.Market{BootTime: 2 * time.Minute}}
	opts.Loop.Autoscaler = &autoscale.Options{Kind: autoscale.ClusterAutoscaler, PoolLabels: []string{"pool"}, Limit: 10}
	n := newNominatingWith(t, opts, ct.Node("a", "pool=general"), theirsOn("a", "victim"), urgent("urgent"))
	n.refusal = errors.New("forbidden")
	n.run(time.Second)
	n.overtake(theirsOn("a", "replacement"))
	n.run(10 * time.Minute)
	bought := n.Purchases()
	if len(bought) != 1 {
		t.Fatalf("%v were bought, and the pod was told %q", bought, n.told("urgent"))
	}
	n.wantNode("urgent", bought[0].Name)
	n.wantEvictions(1)
}

func TestRoundThatIsCalledOffUsesNoBudget(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
	n.refusal = errors.New("forbidden")
	n.run(time.Second)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	budget.Spec.Selector, budget.Status.DisruptionsAllowed = &metav1.LabelSelector{MatchLabels: ct.Labels("app=web")}, 1
	replacement := theirsOn("a", "replacement")
	replacement.Labels = ct.Labels("app=web")
	n.Set(budget)
	n.overtake(replacement)
	n.run(5 * time.Second)
	n.wantBarred("urgent")
	if p := n.State().Placed("replacement"); p.Preempted {
		t.Fatal("the replacement still counts as a victim")
	}
	other := evaluator.New(n.State(), evaluator.Options{Now: n.Now})
	other.Use(n.rules)
	if p := other.Decide(t.Context(), urgent("other")).Preemption; p == nil || p.Violations > 0 {
		t.Errorf("another pod would evict %+v", p)
	}
}

func TestEvictionsSlowDownIfAnotherSchedulerIgnoresNominees(t *testing.T) {
	for name, pods := range map[string][]*corev1.Pod{
		"a pod":  {urgent("one")},
		"a gang": {ct.InGang("job", 2, urgent("one")), ct.InGang("job", 2, urgent("two"))},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"))
			for i, pod := range pods {
				if n.Set(pod); i > 0 {
					n.Set(ct.Node(fmt.Sprint("free-", i), ""))
				}
			}
			for replaced, second := 0, 0; second < 2000; second++ {
				if n.run(time.Second); len(n.evicted()) > replaced {
					replaced++
					n.control()
					n.Set(theirsOn("a", fmt.Sprint("replacement-", replaced)))
				}
			}
			n.wantEvictions(5) // two at once, and then after 10, 100 and 1,000 s
			n.wantNominees()
			n.wantBarred("one")

			n.Set(ct.Node("new", ""))
			n.run(time.Second)
			if n.wantEvictions(5); n.pod("one").Spec.NodeName == "" {
				t.Errorf("the pod has not taken free room: %s", n.told("one"))
			}
		})
	}
}

func TestGangThatHasStartedLeavesNoBarToTheNextOfItsName(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), ct.Node("b", ""))
	for run := range 5 {
		one, two := fmt.Sprint("one-", run), fmt.Sprint("two-", run)
		n.Set(theirsOn("a", fmt.Sprint("victim-", run)), ct.InGang("job", 2, urgent(one)), ct.InGang("job", 2, urgent(two)))
		n.run(2 * time.Second)
		n.wantNominees("a=3", "b=3")
		n.overtake()
		if n.pod(one).Spec.NodeName == "" {
			t.Fatalf("in run %d the gang was told %q", run, n.told(one))
		}
		n.Delete(n.pod(one))
		n.Delete(n.pod(two))
	}
}

func TestRoomThatWasNotTakenBackCountsAsNoRound(t *testing.T) {
	important := func(name, requests string) *corev1.Pod { return ct.WithPriority(200, ct.Pod(name, "", requests)) }
	for name, lose := range map[string]func(n *nominating, node string){
		"a more important pod of ours is promised it": func(n *nominating, node string) {
			pod := important("important-"+node, "cpu=3")
			pod.Spec.NodeSelector = map[string]string{"name": node}
			n.Set(pod)
		},
		"a more important pod of theirs takes it": func(n *nominating, node string) {
			n.control()
			n.Set(ct.WithPriority(200, theirsOn(node, "important-"+node)))
		},
		"the node goes": func(n *nominating, node string) { n.Delete(ct.Node(node, "")) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNominating(t, "", urgent("urgent"))
			for _, node := range []string{"a", "b", "c", "d", "e"} {
				n.Set(ct.Node(node, "name="+node), theirsOn(node, "victim-"+node))
			}
			n.refusal = errors.New("forbidden") // which would call off any round but a first
			for lost := range 4 {
				n.run(2 * time.Second)
				n.wantEvictions(lost + 1)
				lose(n, n.pod("urgent").Status.NominatedNodeName)
			}
		})
	}

	t.Run("unless a replacement came too", func(t *testing.T) {
		n := newNominating(t, "", ct.Node("a", ""), theirsOn("a", "victim"), urgent("urgent"))
		n.run(time.Second)
		n.overtake(theirsOn("a", "replacement"), ct.On("a", important("important", "")))
		n.wantNominees("a=3", "a=4")
	})
}

func TestGangPastTheLimitOfSlotsKeepsNoRoom(t *testing.T) {
	const nodes = nominee.MaxSlots/110 + 1
	n := newNominating(t, "")
	var replacements []*corev1.Pod
	for i := range nodes {
		node := fmt.Sprint("node-", i)
		n.Set(ct.Node(node, ""), bareOn(node, "victim-"+node), ct.InGang("job", nodes, withPort(urgent("urgent-"+node))))
		replacements = append(replacements, bareOn(node, "replacement-"+node))
	}
	n.run(time.Second)
	n.overtake(replacements...)
	for range 10 {
		n.run(10 * time.Second)
		n.wantNominees()
	}
	n.wantEvictions(nodes)
	n.wantBarred("urgent-node-0")
}

func TestSlotsHoldUpNoOtherEviction(t *testing.T) {
	n := newNominating(t, "", ct.Node("a", ""), bareOn("a", "victim"), withPort(urgent("urgent")))
	n.run(time.Second)
	n.slow = true
	n.overtake(bareOn("a", "replacement"))
	n.Set(ct.Node("b", ""), theirsOn("b", "unrelated"), urgent("later"))
	n.run(time.Second)

	// The writer works in order, and gets through a fifth of the slots.
	for range 22 {
		create := n.held[0]
		n.held = n.held[1:]
		create()
		n.run(100 * time.Millisecond)
	}
	if got, want := n.evicted(), []string{"victim", "unrelated"}; !slices.Equal(got, want) {
		t.Errorf("%v were evicted, want %v", got, want)
	}
	n.answer()
	n.run(time.Second)
	n.wantEvictions(3)
}

package preempt_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func urgent(requests string) *corev1.Pod { return ct.WithPriority(10, ct.Pod("urgent", "", requests)) }

func TestAGangThatGoesWhole(t *testing.T) {
	const protect = `package scheduler.protect
deny_eviction contains "node(s) had a protected pod" if input.victim.name == "m2"`
	for name, c := range map[string]struct {
		annotations, requests, victims string
		rules                          []string
		lastPriority                   int32
	}{
		"loses a member that it can spare": {annotations: "min=2", requests: "cpu=2", victims: "m1"},
		"goes if it cannot spare enough":   {annotations: "min=2", requests: "cpu=4", victims: "m0 m1 m2"},
		"goes if its part cannot spare it": {annotations: "min=2 part=p part-min=3", requests: "cpu=2", victims: "m0 m1 m2"},
		"is spared by one protection":      {annotations: "min=3", requests: "cpu=2", rules: []string{protect}},
		"is spared by one high priority":   {annotations: "min=3", requests: "cpu=2", lastPriority: 10},
	} {
		member := func(name, node string) *corev1.Pod {
			return ct.On(node, rig.Member(name, "g", "evict=whole "+c.annotations, "cpu=2"))
		}
		state := rig.State(ct.Node("a", "pool=x"), ct.Node("b", ""), member("m0", "a"), member("m1", "a"), ct.WithPriority(c.lastPriority, member("m2", "b")))
		pod := urgent(c.requests)
		pod.Spec.NodeSelector = ct.Labels("pool=x")
		if d := rig.Decider(state, rig.Set(t, c.rules...)).Decide(t.Context(), pod, ""); rig.Victims(d) != c.victims {
			t.Errorf("%s: the victims are %q: %s", name, rig.Victims(d), d.Message)
		}
	}
}

func TestADeviceIsFreedOnlyByAllItsUsers(t *testing.T) {
	one, two := ct.On("a", ct.Pod("one", "", "")), ct.On("a", ct.Pod("two", "", ""))
	claim := rig.Holding(one)
	claim.Status.ReservedFor = append(claim.Status.ReservedFor, rig.Holding(two).Status.ReservedFor...)
	state := rig.State(ct.Node("a", ""), ct.DeviceClass(), ct.Slice("a"), one, two, claim, ct.On("a", ct.Pod("other", "", "")), ct.DeviceClaim("c", ""))
	d, pod := rig.Decider(state, rig.Set(t)), ct.WithDevice("c", urgent(""))
	if got := d.Decide(t.Context(), pod, ""); rig.Victims(got) != "one two" {
		t.Fatalf("the victims are %q: %s", rig.Victims(got), got.Message)
	}

	state.Nominate(pod, "a")
	state.Delete(one)
	state.Delete(two)
	if got := d.Decide(t.Context(), pod, ""); !got.AwaitsVictims {
		t.Errorf("while the claim is yet to be freed: %+v", got)
	}
	state.Delete(claim)
	state.Set(ct.DeviceClaim("rival", ""))
	if got := d.Decide(t.Context(), ct.WithDevice("rival", ct.Pod("rival", "", "")), ""); got.Node != "" {
		t.Error("another pod takes the device that was freed")
	}
	if got := d.Decide(t.Context(), pod, ""); got.Node != "a" {
		t.Error(got.Message)
	}
}

func TestEventsNameNoPodOfAnotherNamespace(t *testing.T) {
	const spare = `package scheduler.spare
deny_eviction contains "node(s) had a dear pod" if startswith(input.victim.name, "dear")`
	const audited = `# METADATA
# custom: {mode: audit}
package scheduler.audited
deny_eviction contains "node(s) had a cheap pod" if input.victim.name == "cheap"`
	in := func(namespace, name string) *corev1.Pod {
		pod := ct.On("a", ct.Pod(name, "", "cpu=1"))
		pod.Namespace = namespace
		return pod
	}
	state := rig.State(ct.Node("a", ""), in("tenant", "cheap"), in("tenant", "dear-own"), in("secret", "dear-hidden"))
	d := rig.Decider(state, rig.Set(t, spare, audited)).Decide(t.Context(), urgent("cpu=2"), "")
	if rig.Victims(d) != "cheap" || len(d.Audits) != 1 {
		t.Fatalf("got %+v", d)
	}
	if cause := d.Preemption.Causes[0]; !strings.Contains(cause, "tenant/dear-own") || strings.Contains(cause, "hidden") || strings.Contains(cause, "secret") {
		t.Errorf("the victim is told %q", cause)
	}
	if audit := d.Audits[0].Message; strings.Contains(audit, "tenant") || !d.Audits[0].Refused {
		t.Errorf("the preemptor is told %q", audit)
	}
}

func TestOneMemberMakesItsGangWhole(t *testing.T) {
	for _, phase := range []corev1.PodPhase{corev1.PodRunning, corev1.PodSucceeded} {
		leader := ct.On("b", rig.Member("leader", "g", "min=3 evict=whole", "cpu=1"))
		leader.Status.Phase = phase
		state := rig.State(ct.Node("a", "pool=x"), ct.Node("b", ""), leader,
			ct.On("a", rig.Member("w0", "g", "min=3", "cpu=4")), ct.On("b", rig.Member("w1", "g", "min=3", "cpu=1")))
		pod := urgent("cpu=4")
		pod.Spec.NodeSelector = ct.Labels("pool=x")
		want := map[corev1.PodPhase]string{corev1.PodRunning: "leader w0 w1", corev1.PodSucceeded: "w0 w1"}[phase]
		if d := rig.Decider(state, rig.Set(t)).Decide(t.Context(), pod, ""); rig.Victims(d) != want {
			t.Errorf("with a leader that is %s the victims are %q: %s", phase, rig.Victims(d), d.Message)
		}
	}
}

// members returns a cluster from words such as "x0:a:2:min=3": a pod of the gang x on the node a, with 2 CPUs.
// Later pods are younger.
func members(words string) *cluster.State {
	state := rig.State(ct.Node("a", ""), ct.Node("b", ""))
	for i, word := range strings.Fields(words) {
		field := strings.Split(word, ":")
		pod := ct.On(field[1], rig.Member(field[0], field[0][:1], field[3], "cpu="+field[2]))
		pod.Status.StartTime = &metav1.Time{Time: rig.Now.Add(time.Duration(i-100) * time.Minute)}
		state.Set(pod)
	}
	return state
}

func TestAsFewGangsAsPossibleAreBroken(t *testing.T) {
	for name, c := range map[string]struct{ running, requests, victims string }{
		"a surplus member goes before one that is needed": {"e0:a:2:min=1 e1:a:2:min=1 r0:b:2:min=2 r1:b:2:min=2", "cpu=2", "e1"},
		"so does one of a gang that is broken":            {"x0:a:4:min=2 r0:b:2:min=2 r1:b:2:min=2", "cpu=2", "x0"},
		"a gang has only so many to spare":                {"e0:a:2:min=1 e1:a:2:min=1 x0:b:2:min=3 x1:b:2:min=3", "cpu=4", "x0 x1"},
		"the large member is the surplus one":             {"e0:a:3:min=1 e1:a:0:min=1 x0:a:1:min=1 r0:b:4:min=1", "cpu=3", "e0"},
		"one node has a single gang":                      {"x0:a:2:min=2 x1:a:2:min=2 y0:b:2:min=1 z0:b:2:min=1", "cpu=4", "x0 x1"},
		"two gangs share a node":                          {"x0:a:1:min=2 y0:a:1:min=2 x1:a:1:min=2 y1:a:1:min=2 v0:b:1:min=1 w0:b:1:min=1 u0:b:1:min=1 z0:b:1:min=1", "cpu=2", "y0 y1"},
	} {
		if d := rig.Decider(members(c.running), rig.Set(t)).Decide(t.Context(), urgent(c.requests), ""); rig.Victims(d) != c.victims {
			t.Errorf("%s: the victims are %q: %s", name, rig.Victims(d), d.Message)
		}
	}
}

func TestAWaitingPodWakesOnceAVictimIsSurplus(t *testing.T) {
	const onlySurplus = `package scheduler.only_surplus
deny_eviction contains "node(s) had a pod that its gang needs" if not input.victim.surplus`
	state := members("e0:a:4:min=1")
	d, pod := rig.Decider(state, rig.Set(t, onlySurplus)), urgent("cpu=4")
	state.Set(ct.WithPriority(100, ct.On("b", ct.Pod("vital", "", "cpu=1"))))
	refused := d.Decide(t.Context(), pod, "")
	if refused.Preemption != nil {
		t.Fatalf("the victims are %q", rig.Victims(refused))
	}
	state.Set(ct.On("b", rig.Member("e1", "e", "min=1", "cpu=1")))
	if !d.Recheck(t.Context(), refused.Wait) {
		t.Error("the pod is not woken")
	}
	state.Evict("e1", pod, rig.Now)
	if got := d.Decide(t.Context(), pod, ""); got.Preemption != nil {
		t.Errorf("while the other member leaves, the victims are %q", rig.Victims(got))
	}
}

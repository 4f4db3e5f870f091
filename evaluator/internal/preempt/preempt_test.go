package preempt_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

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

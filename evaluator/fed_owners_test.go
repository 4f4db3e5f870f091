package evaluator

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var flowFeeds = map[string]schema.GroupKind{"flows": {Group: "flows.example.com", Kind: "Flow"}}

func ofAFlow(pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = ct.Controller("flows.example.com/v1", "Flow", "etl")
	return pod
}

func TestAnOwnerInAnUnreadFeedPassesNoFilter(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"frozen\" if input.owners[_].labels.frozen\n"
	state := NewCluster(ct.Node("n", ""))
	e := New(state, patient)
	e.Use(setOf(t, load(t, source("p.rego", rule))))
	state.Owners.SetFedKinds(flowFeeds)
	unread := e.Decide(t.Context(), ofAFlow(ct.Pod("step", "", "")))
	if !unread.Failed || !strings.Contains(unread.Message, "owner Flow etl is not known") {
		t.Fatalf("before the feed is read: %+v", unread)
	}
	if d := e.Decide(t.Context(), ct.Pod("plain", "", "")); d.Node == "" {
		t.Errorf("a pod with no such owner is held up: %s", d.Message)
	}
	state.Owners.ReplaceFedOwners("flows", nil)
	if !e.Recheck(t.Context(), unread.Wait) {
		t.Error("the first reading did not wake the pod")
	}
}

func TestAPodWhoseOwnerIsInAnUnreadFeedIsNoVictim(t *testing.T) {
	const rule = `# METADATA
# custom: {preempt: true}
package scheduler.p

deny contains "taken" if count(input.neighbors) > 0

deny_eviction contains "protected" if input.victim.owners[_].labels.protected
`
	running, urgent := ofAFlow(ct.Pod("step", "", "")), ct.Pod("urgent", "", "")
	running.Spec.NodeName, urgent.Spec.Priority = "n", new(int32(10))
	state := NewCluster(ct.Node("n", ""), running)
	e := New(state, patient)
	e.Use(setOf(t, load(t, source("p.rego", rule))))
	state.Owners.SetFedKinds(flowFeeds)
	unread := e.Decide(t.Context(), urgent)
	if unread.Preemption != nil {
		t.Fatalf("before the feed is read: %+v", unread.Preemption)
	}
	state.Owners.ReplaceFedOwners("flows", nil)
	if !e.Recheck(t.Context(), unread.Wait) || e.Decide(t.Context(), urgent).Preemption == nil {
		t.Error("once the feed is read, the pod is still spared")
	}
}

func TestANeighborsOwnerInAnUnreadFeedPassesNoFilter(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"shy\" if input.neighbors[_].owners[_].labels.alone\n"
	running := ofAFlow(ct.Pod("step", "", ""))
	running.Spec.NodeName = "n"
	state := NewCluster(ct.Node("n", ""), running)
	e := New(state, patient)
	e.Use(setOf(t, load(t, source("p.rego", rule))))
	state.Owners.SetFedKinds(flowFeeds)
	unread := e.Decide(t.Context(), ct.Pod("p", "", ""))
	if unread.Node != "" || !strings.Contains(unread.Message, "a neighbor's owner is not known") {
		t.Fatalf("before the feed is read: %+v", unread)
	}
	state.Owners.ReplaceFedOwners("flows", nil)
	if !e.Recheck(t.Context(), unread.Wait) || e.Decide(t.Context(), ct.Pod("p", "", "")).Node != "n" {
		t.Error("once the feed is read, the pod still waits")
	}
}

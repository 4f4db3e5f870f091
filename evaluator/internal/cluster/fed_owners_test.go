package cluster

import (
	"encoding/json"
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var workflowKind = schema.GroupKind{Group: "flow.example.com", Kind: "Workflow"}

func workflow(spec string) map[string]*FedOwner {
	return map[string]*FedOwner{"default/flow": {
		TypeMeta:   metav1.TypeMeta{APIVersion: "flow.example.com/v1", Kind: "Workflow"},
		ObjectMeta: metav1.ObjectMeta{Name: "flow", UID: "flow", Labels: map[string]string{"team": "a"}},
		Spec:       json.RawMessage(spec),
	}}
}

func TestAChainOfOwnersFollowsFedObjects(t *testing.T) {
	s := New()
	pod := clustertest.Pod("p", "", "")
	pod.OwnerReferences = clustertest.Controller("batch/v1", "Job", "job")
	above := clustertest.Controller("flow.example.com/v1beta1", "Workflow", "flow")
	s.Set(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job", UID: "job", OwnerReferences: above}})
	expect := func(when, want string, wantMissing bool) {
		t.Helper()
		top := s.Owners.chain(controllerOf(pod))[1]
		_, missing := s.Owners.MissingOwner(pod)
		if got := fmt.Sprint(top.Resolved, top.Labels, top.Spec); got != want || missing != wantMissing {
			t.Errorf("%s: got %s, missing %t; want %s, missing %t", when, got, missing, want, wantMissing)
		}
	}
	const unresolved = "false map[] map[]"
	expect("with no feed", unresolved, false)
	s.Owners.SetFedKinds(map[string]schema.GroupKind{"a": workflowKind, "b": workflowKind})
	expect("before the feeds are read", unresolved, true)
	s.Owners.ReplaceFedOwners("a", workflow(`{"queue": "x", "template": {}}`))
	expect("once one is read", "true map[team:a] map[queue:x]", false)
	s.Owners.UpdateFedOwners("b", workflow(`{"queue": "y"}`), nil)
	expect("after an edit", "true map[team:a] map[queue:y]", false)
	s.Owners.UpdateFedOwners("a", nil, []string{"default/flow"})
	expect("while one feed still holds it", "true map[team:a] map[queue:y]", false)
	s.Owners.UpdateFedOwners("b", workflow(`"no object"`), nil)
	expect("with an odd spec", "true map[team:a] map[]", false)
	s.Owners.SetFedKinds(map[string]schema.GroupKind{"a": workflowKind})
	expect("once that feed is gone", unresolved, false)
}

func TestAFedObjectThatOwnsNoPodOutdatesNothing(t *testing.T) {
	s := New()
	s.Owners.SetFedKinds(map[string]schema.GroupKind{"a": workflowKind})
	before := s.Stamp()
	s.Owners.ReplaceFedOwners("a", workflow(`{}`))
	s.Owners.ReplaceFedOwners("a", nil)
	if s.Stamp() != before {
		t.Errorf("the stamp went from %v to %v", before, s.Stamp())
	}
}

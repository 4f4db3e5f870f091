package move_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	onOld    = "[{when: \"node.metadata.name == 'old'\", message: old}]"
	leaveOld = "leave: {move: " + onOld + "}\n"
)

func planner(t *testing.T, cel string, objects ...runtime.Object) (*evaluator.MovePlanner, *evaluator.Cluster) {
	t.Helper()
	own := evaluator.Source{Name: "own", Files: []evaluator.File{{Name: "own.cel.yaml", Data: []byte(cel)}}}
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), own)
	if err != nil {
		t.Fatal(err)
	}
	state := evaluator.NewCluster(slices.Concat([]runtime.Object{clustertest.Node("old", ""),
		clustertest.Node("new", "")}, objects)...)
	e := evaluator.New(state, evaluator.Options{Timeout: time.Hour})
	e.Use(set)
	return e.Moves(), state
}

func TestWhatKeepsAPodInPlace(t *testing.T) {
	budget := func(name string, allowed int32) runtime.Object {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		}
	}
	ofDeployment := func(name string, nodes ...string) []runtime.Object {
		objects := clustertest.Replicas(name, "cpu=1", nodes...)
		objects[0].(*appsv1.ReplicaSet).OwnerReferences = clustertest.Controller("apps/v1", "Deployment", "site")
		return objects
	}
	unready := clustertest.Replicas("web", "cpu=1", "old", "new")[2].(*corev1.Pod)
	unready.Status.Conditions = nil
	pinned := clustertest.Replicas("web", "cpu=1", "old", "new")[0].(*appsv1.ReplicaSet)
	pinned.Spec.Template.Spec.NodeName = "old"
	evaluator.Slim(pinned, false)
	statefulSet := func(strategy appsv1.StatefulSetUpdateStrategy) []runtime.Object {
		return []runtime.Object{&appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"},
			Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(2)), UpdateStrategy: strategy},
			Status:     appsv1.StatefulSetStatus{UpdateRevision: "next", UpdatedReplicas: 1},
		}}
	}
	for name, c := range map[string]struct {
		cel     string
		more    []runtime.Object
		blocked string
	}{
		"nothing":                   {cel: leaveOld},
		"nothing, with the setting": {cel: "leave: {move: true, deny: " + onOld + "}"},
		"nothing, for a node":       {cel: "leave: {vacate: " + onOld + "}"},
		"a protector in audit mode": {cel: leaveOld + "keep: {mode: audit, deny_move: " + onOld + "}"},
		"deny_move": {cel: leaveOld + "keep: {deny_move: " + onOld + "}",
			blocked: "policy keep keeps it: old"},
		"deny_eviction": {
			cel:     leaveOld + "keep: {deny_eviction: [{when: victim.name == pod.metadata.name, message: itself}]}",
			blocked: "itself",
		},
		"a protector that fails": {
			cel:     leaveOld + "keep: {deny_move: [{when: int(node.metadata.name) > 0, message: never}]}",
			blocked: "policy keep failed",
		},
		"an unready sibling": {cel: leaveOld, more: []runtime.Object{unready}, blocked: "lacks a Ready replica"},
		"a rollout": {cel: leaveOld,
			more: slices.Concat(ofDeployment("web", "old", "new"), ofDeployment("next", "new")), blocked: "rolled out"},
		"a StatefulSet's rollout": {cel: leaveOld, more: statefulSet(appsv1.StatefulSetUpdateStrategy{}),
			blocked: "StatefulSet web is being rolled out"},
		"nothing, if an update waits for its pods to be deleted": {cel: leaveOld,
			more: statefulSet(appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType})},
		"a template that names a node": {cel: leaveOld, more: []runtime.Object{pinned}, blocked: "sets nodeName"},
		"nothing, once that has reached its partition": {cel: leaveOld, more: statefulSet(
			appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}})},
		"a budget of all pods": {cel: leaveOld, more: []runtime.Object{budget("all", 0)},
			blocked: "PodDisruptionBudget all"},
		"two budgets": {cel: leaveOld, more: []runtime.Object{budget("a", 1), budget("b", 1)},
			blocked: "two PodDisruptionBudgets"},
		"a target to vacate": {cel: leaveOld +
			"all: {vacate: [{when: \"node.metadata.name == 'new'\", message: new}]}", blocked: "moved off every"},
		"a target to vacate once it is there": {
			cel: leaveOld + "full: {vacate: [{when: requested.cpu > 1000, message: full}]}", blocked: "moved off every",
		},
		"a policy that does not apply": {
			cel:     "leave: {applies: \"pod.metadata.name == 'other'\", vacate: " + onOld + "}",
			blocked: "not enforced for it",
		},
		"a bare neighbor": {
			cel: "leave: {vacate: " + onOld + "}", blocked: "default/bare: it has no controller",
			more: []runtime.Object{clustertest.On("old", clustertest.Pod("bare", "", "cpu=1"))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, state := planner(t, c.cel, append(clustertest.Replicas("web", "cpu=1", "old", "new"), c.more...)...)
			epoch := state.Epoch()
			got := p.Explain(t.Context(), "web-0")
			if got == nil || (got.To == "new") != (c.blocked == "") || !strings.Contains(got.Blocked, c.blocked) {
				t.Errorf("got %+v, want it blocked by %q", got, c.blocked)
			}
			if state.Epoch() != epoch {
				t.Error("planning changed the cluster")
			}
		})
	}
}

func TestPodsThatShareAReadWriteOnceVolumeStay(t *testing.T) {
	volume := clustertest.Volume("disk", "cloud", "old")
	volume.Spec.NodeAffinity = nil
	for users, blocked := range map[int]string{1: "", 2: "shares the ReadWriteOnce claim data"} {
		objects := clustertest.Replicas("web", "cpu=1", "old", "old")
		for _, pod := range objects[1 : 1+users] {
			clustertest.WithClaim("data", pod.(*corev1.Pod))
		}
		claim := clustertest.BoundTo("disk", clustertest.Claim("data", "cloud"))
		p, _ := planner(t, leaveOld, append(objects, volume, claim)...)
		got := p.Explain(t.Context(), "web-0")
		if (got.To == "new") != (blocked == "") || !strings.Contains(got.Blocked, blocked) {
			t.Errorf("with %d users got %+v, want it blocked by %q", users, got, blocked)
		}
	}
}

func TestAMoveRulesCountsLeaveOutTaintedNodes(t *testing.T) {
	const cel = `spread:
  counts: "{'own': {'selector': owners[0].selector, 'topology_key': 'kubernetes.io/hostname', 'honor_taints': true}}"
  move: [{when: "counts.own.here > counts.own.min", message: crowded}]`
	down := clustertest.Node("down", "")
	down.Spec.Taints = []corev1.Taint{{Key: "down", Effect: corev1.TaintEffectNoSchedule}}
	web := clustertest.Replicas("web", "cpu=1", "old", "old", "old", "new")
	p, state := planner(t, cel, append(web, down)...)
	if got := p.Explain(t.Context(), "web-0"); got == nil || got.To != "new" {
		t.Errorf("got %+v, want a move to the only other node that counts", got)
	}
	state.Set(clustertest.Node("down", ""))
	if got := p.Explain(t.Context(), "web-0"); got == nil || got.To != "down" {
		t.Errorf("got %+v, want a move to the node that has lost its taint", got)
	}
}

func TestSurveyJudgesOnlyWhatHasChanged(t *testing.T) {
	const cel = "spot: {move: [{when: \"'spot' in node.metadata.labels\", message: spot}]}"
	p, state := planner(t, cel, clustertest.Replicas("web", "cpu=1", "old", "old", "new")...)
	survey := func() (steps int) {
		for p.Survey.Look(time.Time{}); p.Survey.Step(t.Context()); {
			steps++
		}
		return steps
	}
	survey()
	state.Set(clustertest.Node("old", "unread=label"))
	if steps, found := survey(), p.Survey.Violations()["spot"]; steps != 1 || found != 0 {
		t.Errorf("a change that no rule reads took %d steps and left %d violations, want 1 and 0", steps, found)
	}
	state.Set(clustertest.Node("old", "spot=true"))
	if survey(); p.Survey.Violations()["spot"] != 2 {
		t.Errorf("got violations %v, want 2", p.Survey.Violations())
	}
	state.Delete(clustertest.Node("old", ""))
	if survey(); p.Survey.Violations()["spot"] != 0 {
		t.Errorf("got violations %v on a node that is gone", p.Survey.Violations())
	}
}

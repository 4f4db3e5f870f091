package loop_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// These tests set a move beside other moves, other pods and other rules.

// zoned returns nodes from pairs of a name and a zone.
func zoned(namesAndZones ...string) (nodes []runtime.Object) {
	for pair := range slices.Chunk(namesAndZones, 2) {
		nodes = append(nodes, clustertest.Node(pair[0], "zone="+pair[1]))
	}
	return nodes
}

func eachPod(objects []runtime.Object, change func(*corev1.Pod)) []runtime.Object {
	for _, object := range objects {
		if pod, isPod := object.(*corev1.Pod); isPod {
			change(pod)
		}
	}
	return objects
}

func inZoneOf(labels string) []corev1.PodAffinityTerm {
	selector := &metav1.LabelSelector{MatchLabels: clustertest.Labels(labels)}
	return []corev1.PodAffinityTerm{{TopologyKey: "zone", LabelSelector: selector}}
}

func shun(labels string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: inZoneOf(labels)},
		}
	}
}

func TestAMoveChoosesAmongSeveralNodes(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old used empty", clustertest.Replicas("web", "cpu=1", "old", "used"))
	r.run(time.Minute)
	r.wantSpread(map[string]int{"used": 1, "empty": 1}, 1)
}

func TestNoMorePodsMoveThanTheRuleNeeds(t *testing.T) {
	const atMostThree = `# METADATA
# custom: {move: true}
package scheduler.cap

deny contains "node(s) were crowded" if {
	input.node.metadata.name == "a"
	count(input.neighbors) >= 3
}
`
	var workloads [][]runtime.Object
	for i := range 4 {
		workloads = append(workloads, clustertest.Replicas(fmt.Sprint("app", i), "cpu=100m", "a", "b"))
	}
	r := newMoveRig(t, atMostThree, 5, "a b", workloads...)
	r.run(time.Hour)
	r.wantSpread(map[string]int{"a": 3, "b": 5}, 1)
	r.wantNothingHeld()
}

func TestAMoveLeavesAnotherItsPlace(t *testing.T) {
	app := eachPod(clustertest.Replicas("app", "cpu=2", "old1", "full"), func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: inZoneOf("app=cache")},
		}
	})
	cache := eachPod(clustertest.Replicas("cache", "cpu=2", "later", "full"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds, pod.Spec.NodeSelector = new(int64(1)), clustertest.Labels("zone=b")
	})
	app[1].(*corev1.Pod).Spec.NodeSelector = clustertest.Labels("zone=a")
	r := newMoveRig(t, leaveOld, 5, "", zoned("old1", "a", "later", "a", "near", "a", "far", "b", "full", "c"), app, cache)
	r.run(5 * time.Second)
	r.SetPolicies(compile(t, leaveOld+"\nmove contains \"later\" if input.node.metadata.name == \"later\"\n"))
	r.run(time.Hour)
	r.wantSpread(map[string]int{"near": 1, "far": 1, "full": 2}, 2)
	r.wantNothingHeld()
}

func TestAReplacementKeepsItsPlaceInItsZone(t *testing.T) {
	spread := func(pod *corev1.Pod) {
		pod.Labels["tier"] = "data"
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: inZoneOf("tier=data")[0].LabelSelector,
		}}
	}
	leave := func(*corev1.Pod) {}
	for name, c := range map[string]struct{ moved, rival func(*corev1.Pod) }{
		"from a pod that it shuns": {shun("app=rival"), leave},
		"from a pod that shuns it": {leave, shun("app=db")},
		"in a spread":              {spread, spread},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := zoned("old", "a", "new1", "b", "new2", "b", "full", "c")
			r := newMoveRig(t, leaveOld, 5, "", nodes, eachPod(clustertest.Replicas("db", "cpu=4", "old", "full"), c.moved))
			r.run(10 * time.Second)
			rival := clustertest.Pod("rival", "app=rival", "cpu=1")
			c.rival(rival)
			r.Set(rival)
			r.run(time.Minute)
			if got := r.pod("db-0").Spec.NodeName; got != "new1" && got != "new2" {
				t.Errorf("the replacement is on %q: %v", got, r.Events())
			}
			r.wantNode("rival", "old")
			r.wantNothingHeld()
		})
	}
}

func TestAHigherPriorityTakesHeldRoomOnlyIfItMust(t *testing.T) {
	const protect = "\ndeny_eviction contains \"it is safe\" if input.pod.metadata.name == \"urgent\"\n"
	for name, c := range map[string]struct{ rego, spare, urgent, replacement string }{
		"another node will do":       {leaveOld, "cpu=3", "spare", "new"},
		"no other will":              {leaveOld, "cpu=1", "new", "old"},
		"a policy protects the move": {leaveOld + protect, "cpu=1", "", "new"},
	} {
		t.Run(name, func(t *testing.T) {
			spare := clustertest.Node("spare", "zone=b")
			spare.Status.Allocatable = clustertest.Resources("pods=110 memory=8Gi " + c.spare)
			nodes := append(zoned("old", "a", "new", "b", "full", "c"), spare)
			r := newMoveRig(t, c.rego, 5, "", nodes, clustertest.Replicas("db", "cpu=4", "old", "full"))
			r.run(10 * time.Second)
			urgent := clustertest.Pod("urgent", "", "cpu=3")
			urgent.Spec.Priority, urgent.Spec.NodeSelector = new(int32(10)), clustertest.Labels("zone=b")
			r.Set(urgent)
			r.run(40 * time.Second)
			r.wantNode("urgent", c.urgent)
			r.wantNode("db-0", c.replacement)
		})
	}
}

const vacateLittleUsed = `package scheduler.tidy

vacate contains "little used" if 2 * input.requested.cpu < input.allocatable.cpu
`

func TestAnEmptyNodeTakesAMovedPodThatFillsIt(t *testing.T) {
	r := newMoveRig(t, vacateLittleUsed, 5, "old full empty", clustertest.Replicas("web", "cpu=3", "old", "full"))
	r.run(time.Minute)
	r.SetPolicies(compile(t, vacateLittleUsed+"\nmove contains \"old\" if input.node.metadata.name == \"old\"\n"))
	r.run(time.Minute)
	r.wantSpread(map[string]int{"empty": 1, "full": 1}, 1)
}

func TestVacateKeepsToItsScope(t *testing.T) {
	tidy := "# METADATA\n# custom: {%s}\n" + vacateLittleUsed
	for _, scope := range []string{"percent: 0", "namespace_selector: {team: other}"} {
		r := newMoveRig(t, "", 5, "old full empty", clustertest.Replicas("web", "cpu=1", "old", "full"),
			[]runtime.Object{clustertest.On("full", clustertest.Pod("filler", "", "cpu=3"))})
		set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), evaluator.Source{Name: "own", Files: []evaluator.File{
			{Name: "leave.rego", Data: []byte(leaveOld)}, {Name: "tidy.rego", Data: fmt.Appendf(nil, tidy, scope)},
		}})
		must(t, err)
		r.SetPolicies(set)
		r.run(time.Minute)
		r.wantSpread(map[string]int{"empty": 1, "full": 2}, 1)
		if len(r.State().Vacating) > 0 {
			t.Errorf("with %s, these nodes turn pods away: %v", scope, r.State().Vacating)
		}
	}
}

func TestNoPodIsMovedToANodeThatClosesBeforeItHasStopped(t *testing.T) {
	web := eachPod(clustertest.Replicas("web", "cpu=4", "old", "full"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	})
	r := newMoveRig(t, "", 5, "old new full", web)
	closing := fmt.Sprintf("\ndeny contains \"closed\" if input.now >= %d\n", r.Now().Add(5*time.Minute).Unix())
	r.SetPolicies(compile(t, leaveOld+closing))
	r.run(time.Hour)
	r.wantSpread(map[string]int{"old": 1, "full": 1}, 0)
	r.wantEvent("MoveBlocked", "will still do so when it has stopped")

	r.Set(clustertest.Node("small", ""))
	r.SetPolicies(compile(t, leaveOld+fmt.Sprintf(`
score := 100 if input.node.metadata.name == "new"

deny contains "closed" if {
	input.node.metadata.name == "new"
	input.now >= %d
}`, r.Now().Add(5*time.Minute).Unix())))
	r.run(time.Minute)
	r.wantEvent("Moved", "with room held on small")
}

func TestRoomOutlivesTheRuleAndTheLeader(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new full", clustertest.Replicas("db", "cpu=4", "old", "full"))
	r.run(10 * time.Second)
	r.SetPolicies(compile(t, ""))
	rival := clustertest.Pod("rival", "", "cpu=4")
	rival.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "new"}
	r.Set(rival)
	r.Restart()
	r.run(time.Minute)
	r.wantNode("db-0", "new")
	r.wantNothingHeld()
}

// withSlowMove has the only move that may be under way wait ten minutes for its pod to stop.
func withSlowMove(t *testing.T, rego, nodes string, more ...[]runtime.Object) *rig {
	slow := eachPod(clustertest.Replicas("db", "cpu=4", "old", "full"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	})
	r := newMoveRig(t, rego, 1, "old new full "+nodes, append(more, slow)...)
	r.run(10 * time.Second)
	return r
}

func TestAPreemptorDoesNotWaitForOtherMoves(t *testing.T) {
	r := withSlowMove(t, leaveOld+"\nallow_move if input.victim.labels.app == \"web\"\n", "a b", clustertest.Replicas("web", "cpu=2", "a", "b"))
	urgent := clustertest.Pod("urgent", "", "cpu=4")
	urgent.Spec.Priority, urgent.Spec.NodeSelector = new(int32(10)), map[string]string{corev1.LabelHostname: "a"}
	r.Set(urgent)
	r.run(time.Minute)
	r.wantNode("urgent", "a")
}

// withZoneMove has db-0 on its way to new in zone b, where a victim fills busy.
func withZoneMove(t *testing.T, priority int32, more ...string) *rig {
	db := eachPod(clustertest.Replicas("db", "cpu=4", "old", "full"), func(pod *corev1.Pod) {
		pod.Spec.Priority, pod.Spec.NodeSelector = &priority, clustertest.Labels("zone=b")
	})
	nodes := zoned(append(more, "old", "a", "new", "b", "busy", "b", "full", "c")...)
	victim := clustertest.On("busy", clustertest.Pod("victim", "", "cpu=3"))
	return newMoveRig(t, "", 5, "", nodes, db, []runtime.Object{victim})
}

func shunningRival(requests, selector string) *corev1.Pod {
	rival := clustertest.WithPriority(5, clustertest.Pod("rival", "", requests))
	rival.Spec.NodeSelector = clustertest.Labels(selector)
	shun("app=db")(rival)
	return rival
}

func TestNoPodIsMovedToAZoneThatAPreemptorWillClose(t *testing.T) {
	r := withZoneMove(t, 0)
	r.Set(shunningRival("cpu=4", corev1.LabelHostname+"=busy"))
	r.run(5 * time.Second)
	r.SetPolicies(compile(t, leaveOld))
	r.run(time.Hour)
	r.wantSpread(map[string]int{"old": 1, "busy": 1, "full": 1}, 0)
}

func TestNobodyIsPreemptedForAPlaceThatAMoveHolds(t *testing.T) {
	r := withZoneMove(t, 10)
	r.SetPolicies(compile(t, leaveOld))
	r.run(5 * time.Second)
	r.Set(shunningRival("cpu=4", "zone=b"))
	r.run(time.Hour)
	r.wantNode("victim", "busy")
	r.wantNode("db-0", "new")
}

func TestAHigherPriorityLeavesAMoveItsZoneAndItsNode(t *testing.T) {
	member := func(name string) *corev1.Pod {
		return clustertest.WithPriority(5, clustertest.InGang("g", 2, clustertest.Pod(name, "", "cpu=4")))
	}
	for name, rivals := range map[string][]*corev1.Pod{"a pod": {shunningRival("cpu=1", "")}, "a gang": {member("g0"), member("g1")}} {
		t.Run(name, func(t *testing.T) {
			r := withZoneMove(t, 0, "spare1", "d", "spare2", "d")
			r.SetPolicies(compile(t, leaveOld+"\nscore := 100 if input.node.metadata.labels.zone == \"b\"\n"))
			r.run(5 * time.Second)
			for _, pod := range rivals {
				r.Set(pod)
			}
			r.run(time.Minute)
			r.wantNode("db-0", "new")
		})
	}
}

const retire = "package scheduler.retire\n\nvacate contains \"retired\" if input.node.metadata.labels.retire\n"

func TestPodsThatNeedEachOtherLeaveANodeTogether(t *testing.T) {
	for _, requests := range []string{"cpu=500m", "cpu=2"} {
		app := eachPod(clustertest.Replicas("app", requests, "old", "full"), func(pod *corev1.Pod) {
			pod.Spec.Affinity = &corev1.Affinity{
				PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: inZoneOf("app=cache")},
			}
		})
		nodes := []runtime.Object{clustertest.Node("old", "zone=a retire=true"), clustertest.Node("new", "zone=b"), clustertest.Node("full", "")}
		r := newMoveRig(t, retire, 5, "", nodes, app, clustertest.Replicas("cache", "cpu=1", "old", "full"))
		r.run(2 * time.Minute)
		r.wantSpread(map[string]int{"new": 2, "full": 2}, 2)
	}
}

func TestAWaitingMoveEndsWithItsReason(t *testing.T) {
	web := eachPod(clustertest.Replicas("web", "cpu=2", "old", "old"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	})
	r := newMoveRig(t, retire, 5, "new", web, []runtime.Object{clustertest.Node("old", "retire=true")})
	r.run(10 * time.Second)
	r.Set(clustertest.Pod("rival", "", "cpu=2"))
	r.Set(clustertest.Node("old", ""))
	r.run(10 * time.Second)
	r.wantNode("rival", "new")
}

func TestAPreemptorSparesAWorkloadThatIsBeingMoved(t *testing.T) {
	other := eachPod(clustertest.Replicas("web", "cpu=4", "busy"), func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(1)) })
	r := withSlowMove(t, leaveOld, "busy", other)
	urgent := clustertest.Pod("urgent", "", "cpu=4")
	urgent.Spec.Priority = new(int32(10))
	urgent.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"full", "busy"}},
		}}},
	}}}
	r.Set(urgent)
	r.run(time.Minute)
	r.wantNode("urgent", "busy")
}

func TestAReplayWaitsForAPauseToEnd(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "old"))
	r.run(10 * time.Second)
	r.Delete(clustertest.Node("new", "")) // so the replacement goes astray
	r.run(30 * time.Second)
	r.Set(clustertest.Node("newer", ""))
	_, err := r.Play(t.Context(), time.Time{})
	must(t, err)
	r.wantSpread(map[string]int{"newer": 2}, 3)
}

func TestAuditsGoOnWhileNoMoveMayBegin(t *testing.T) {
	r := withSlowMove(t, leaveOld, "older a", clustertest.Replicas("web", "cpu=1", "older", "a"))
	r.SetPolicies(compile(t, "# METADATA\n# custom: {mode: audit}\n"+leaveOld))
	r.run(10 * time.Second)
	r.wantEvent("PolicyAudit", "would ask to move the pod")
}

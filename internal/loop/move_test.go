package loop_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const leaveOld = `package scheduler.leave

move contains "the node is old" if startswith(input.node.metadata.name, "old")
`

// newMoveRig has pods take a second to start and 30 to stop. Their replacements come 5 seconds later.
func newMoveRig(t *testing.T, rego string, most int, nodes string, workloads ...[]runtime.Object) *rig {
	t.Helper()
	opts := memcluster.Options{
		Policies: compile(t, rego), InstantSteps: true, Controllers: memcluster.AllControllers,
		Lifecycle: &memcluster.Lifecycle{StartDelay: time.Second, ReplaceDelay: 5 * time.Second},
	}
	opts.Loop.Evaluator = evaluator.Options{Timeout: time.Hour, RecordChoice: true}
	opts.Loop.Moves = &loop.MoveOptions{Max: most}
	objects := slices.Concat(workloads...)
	for _, name := range strings.Fields(nodes) {
		objects = append(objects, clustertest.Node(name, ""))
	}
	return newRigWith(t, opts, objects...)
}

func (r *rig) wantSpread(want map[string]int, moved int) {
	r.t.Helper()
	got := map[string]int{}
	for _, pod := range r.pods() {
		got[pod.Spec.NodeName]++
	}
	if !maps.Equal(got, want) || r.Moved() != moved {
		r.t.Fatalf("got pods on %v after %d moves, want %v after %d; events: %v", got, r.Moved(), want, moved,
			r.Events())
	}
}

func (r *rig) wantNothingHeld() {
	r.t.Helper()
	if assumed, reserved, promised := r.State().Held(); assumed+reserved+promised > 0 {
		r.t.Errorf("%d pods are assumed, %d have reservations and %d are promised room", assumed, reserved, promised)
	}
}

func (r *rig) wantEvent(reason, part string) {
	r.t.Helper()
	if !slices.ContainsFunc(r.Events(), func(e memcluster.Event) bool {
		return e.Reason == reason &&
			strings.Contains(e.Note, part)
	}) {
		r.t.Errorf("no %s event says %q: %v", reason, part, r.Events())
	}
}

func (r *rig) hold(verb memcluster.Verb) {
	r.Stuck = func(w *memcluster.Write) bool { return w.Verb == verb }
}

func TestAnEditStopsMovesThatHaveNotEvicted(t *testing.T) {
	var workloads [][]runtime.Object
	for i := range 6 {
		workloads = append(workloads, clustertest.Replicas(fmt.Sprint("app", i), "cpu=100m", "old", "new"))
	}
	r := newMoveRig(t, leaveOld, 2, "old new", workloads...)
	r.run(20 * time.Second)
	r.wantSpread(map[string]int{"old": 6, "new": 6}, 2)

	r.hold(memcluster.SaveMoves)
	r.run(time.Minute)
	r.SetPolicies(compile(t, "# METADATA\n# custom: {mode: audit}\n"+leaveOld))
	r.Stuck = nil
	r.run(time.Hour)
	r.wantSpread(map[string]int{"old": 4, "new": 8}, 2)
	r.wantEvent("PolicyAudit", "would ask to move the pod: the node is old")
	r.wantNothingHeld()
}

func TestRoomOutlivesTheLeaderAndTheMovedPod(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new full", clustertest.Replicas("db", "cpu=4", "old", "full"))
	r.run(32 * time.Second)
	r.wantSpread(map[string]int{"full": 1}, 1)
	rival := clustertest.Pod("rival", "", "cpu=4")
	rival.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "new"}
	r.Set(rival)
	r.Restart()
	r.run(time.Minute)
	r.wantNode("db-0", "new")
	r.wantNode("rival", "")
	r.wantNothingHeld()
}

func TestRoomIsHeldForDevices(t *testing.T) {
	workload := clustertest.Replicas("serve", "cpu=1", "old", "new")
	r := newMoveRig(t, "", 5, "old new", workload, []runtime.Object{
		clustertest.DeviceClass(),
		clustertest.SharedSlice("old", "16Gi"), clustertest.Share("own", "16Gi"), clustertest.Share("rival", "16Gi"),
	})
	claiming := func(pod *corev1.Pod, claim, node string) *corev1.Pod {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &claim}}
		if node != "" {
			pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		}
		return pod
	}
	user := claiming(memcluster.Unscheduled(r.pod("serve-0")), "own", "")
	r.Delete(user)
	user.UID = "user"
	r.Set(user)
	r.run(5 * time.Second)
	r.wantNode("serve-0", "old")

	r.Set(clustertest.SharedSlice("new", "16Gi"))
	r.SetPolicies(compile(t, leaveOld))
	r.run(5 * time.Second)
	r.Set(claiming(clustertest.Pod("rival", "", "cpu=1"), "rival", "new"))
	r.run(time.Minute)
	r.wantNode("rival", "")
	r.wantNode("serve-0", "new")
	r.wantNothingHeld()
}

func TestRefusedEvictionsGiveTheRoomBack(t *testing.T) {
	for name, refusal := range map[string]error{
		"429": apierrors.NewTooManyRequests("budget", 0),
		"409": apierrors.NewConflict(corev1.Resource("pods"), "web-0", nil),
		"500": apierrors.NewInternalError(errors.New("two budgets")),
		"403": binder.ErrMayNotEvict,
	} {
		t.Run(name, func(t *testing.T) {
			r := newMoveRig(t, leaveOld, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "old"))
			r.hold(memcluster.EvictPolitely)
			r.run(time.Second)
			r.Answer(r.Writes()[0], refusal)
			r.Stuck = nil
			if name == "500" {
				r.run(20 * time.Second) // it may have taken effect
			}
			r.run(2 * time.Second)
			r.wantSpread(map[string]int{"old": 2}, 0)
			r.wantNothingHeld()
			if name == "403" {
				r.wantEvent("PolicyError", "moves.enabled")
			}
			r.run(5 * time.Minute)
			r.wantSpread(map[string]int{"new": 2}, 2)
		})
	}
}

func TestAWorkloadRestsAfterItsReplacementWentAstray(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "old"))
	r.run(10 * time.Second)
	r.Delete(clustertest.Node("new", ""))
	r.run(30 * time.Second)
	r.Set(clustertest.Node("newer", ""))
	r.run(50 * time.Second)
	r.wantSpread(map[string]int{"old": 2}, 1)
	r.wantEvent("MoveBlocked", "went to old, and not to new")
	r.wantNothingHeld()
	r.run(5 * time.Minute)
	r.wantSpread(map[string]int{"newer": 2}, 3)
}

func TestAMoveTakesNoRoomThatIsPromised(t *testing.T) {
	important := clustertest.Replicas("db", "cpu=4", "older", "full")
	for _, object := range important[1:] {
		object.(*corev1.Pod).Spec.Priority = new(int32(100))
	}
	r := newMoveRig(t, leaveOld, 5, "old older new full fuller", clustertest.Replicas("web", "cpu=4", "old", "fuller"),
		important)
	r.run(20 * time.Second)
	r.wantSpread(map[string]int{"old": 1, "older": 1, "full": 1, "fuller": 1}, 1)
}

func TestAVacatedNodeIsTheLastResort(t *testing.T) {
	const retire = "package scheduler.retire\n\nvacate contains \"old\" if input.node.metadata.name == \"old\"\n"
	r := newMoveRig(t, retire, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "new"))
	r.run(time.Minute)
	r.Restart()
	r.run(time.Second)
	r.Set(clustertest.Pod("small", "", "cpu=1"))
	r.run(time.Second)
	r.Set(clustertest.Pod("large", "", "cpu=3"))
	r.run(time.Second)
	r.wantNode("small", "new")
	r.wantNode("large", "old")
}

func TestMovesGoBeforePreemption(t *testing.T) {
	r := newMoveRig(t, makeRoom, 5, "a b", clustertest.Replicas("web", "cpu=2", "a", "b"))
	large := clustertest.Pod("large", "", "cpu=4")
	large.Spec.Priority = new(int32(100))
	r.Set(large)
	r.run(10 * time.Second)
	r.Restart()
	r.run(time.Minute)
	r.wantSpread(map[string]int{"a": 1, "b": 2}, 1)
	if len(r.evicted()) > 0 {
		t.Errorf("%v were preempted", r.evicted())
	}
	r.wantNothingHeld()
}

func TestWithNoMovesAllowedTheyAreReported(t *testing.T) {
	r := newMoveRig(t, leaveOld, 0, "old new", clustertest.Replicas("web", "cpu=1", "old", "new"))
	r.run(time.Minute)
	r.wantSpread(map[string]int{"old": 1, "new": 1}, 0)
	r.wantEvent("PolicyAudit", "would move the pod from old to new")
	if len(r.Events()) != 1 {
		t.Errorf("got events %v, want one", r.Events())
	}
}

func TestSpecsAreKeptOnlyForMoves(t *testing.T) {
	workload := clustertest.Replicas("web", "cpu=1", "old", "new")
	workload[1].(*corev1.Pod).Spec.NodeSelector = map[string]string{corev1.LabelHostname: "old"}
	r := newMoveRig(t, "", 5, "old new", workload)
	if r.State().Placed(evaluator.PodID(r.pod("web-0"))).HasSpec() {
		t.Error("a spec is kept with no rule that needs it")
	}
	r.SetPolicies(compile(t, leaveOld))
	r.run(time.Minute)
	r.wantSpread(map[string]int{"old": 1, "new": 1}, 0)
	r.wantEvent("MoveBlocked", "node affinity")
}

func TestAMovedPodKeepsItsShareOfAQuota(t *testing.T) {
	const quota = `package scheduler.quota

counts := {"used": {"selector": {}, "sum": "cpu"}}

deny contains "node(s) were over the quota" if input.counts.used.total + input.requests.cpu > 3000

vacate contains "old" if input.node.metadata.name == "old"
`
	r := newMoveRig(t, quota, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "old", "new"),
		[]runtime.Object{clustertest.Pod("waiting", "", "cpu=1")})
	r.run(5 * time.Minute)
	r.wantSpread(map[string]int{"new": 3, "": 1}, 2)
	r.wantNode("waiting", "")
	r.wantNothingHeld()
}

// A controller makes a pod's claims from their templates only once the pod exists.
func TestDevicesAreHeldUntilTheReplacementHasItsClaim(t *testing.T) {
	workload := clustertest.Replicas("serve", "cpu=1", "old", "new")
	user := clustertest.WithDevice("own", workload[1].(*corev1.Pod))
	claim := clustertest.DeviceClaim("own", "old")
	claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{
		{Resource: "pods", Name: user.Name, UID: user.UID},
	}
	r := newMoveRig(t, leaveOld, 5, "old new", workload, []runtime.Object{
		clustertest.DeviceClass(), clustertest.Slice("old"), clustertest.Slice("new"), claim,
		clustertest.DeviceClaim("rival", ""),
	})
	r.run(time.Second)
	rival := clustertest.WithDevice("rival", clustertest.Pod("rival", "", "cpu=1"))
	rival.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "new"}
	r.Set(rival)
	r.run(time.Second)
	r.Delete(claim)
	r.run(time.Minute)
	r.wantNode("serve-0", "")
	r.wantNode("rival", "")

	r.Set(clustertest.DeviceClaim("own", ""))
	r.run(time.Minute)
	r.wantNode("serve-0", "new")
	r.wantNothingHeld()
}

func TestNoPodIsEvictedForRoomThatAMoreImportantOneIsAboutToTake(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new full", clustertest.Replicas("web", "cpu=4", "old", "full"))
	r.hold(memcluster.SaveMoves)
	r.run(time.Second)
	r.Set(clustertest.WithPriority(100, clustertest.Pod("urgent", "", "cpu=4")))
	r.Stuck = nil
	r.run(time.Minute)
	r.wantSpread(map[string]int{"old": 1, "new": 1, "full": 1}, 0)
	r.wantNothingHeld()
}

func TestMovesGoOnWhileTheQueueNeverEmpties(t *testing.T) {
	r := newMoveRig(t, leaveOld, 5, "old new", clustertest.Replicas("web", "cpu=1", "old", "new"))
	for i := range 100 {
		r.Set(clustertest.Pod(fmt.Sprint("unfit-", i), "", "cpu=100"))
		r.Sync()
		r.Step(t.Context())
		r.Advance(10 * time.Millisecond)
	}
	if r.Moved() != 1 {
		t.Errorf("%d pods were moved in a second, want 1", r.Moved())
	}
}

func TestVacatingGoesOnAcrossRestartsAndEdits(t *testing.T) {
	const vacate = "package scheduler.leave\n\nvacate contains \"old\" if input.node.metadata.name == \"old\"\n"
	const every = 7 * time.Second
	r := newMoveRig(t, vacate, 1, "old new", clustertest.Replicas("web", "cpu=1", "old", "old"),
		clustertest.Replicas("db", "cpu=1", "old", "new"))
	for i := range 30 {
		if r.run(every); i%2 == 0 {
			r.Restart()
		} else if i%10 == 1 {
			r.SetPolicies(compile(t, fmt.Sprintln(vacate, "# edit", i)))
		}
		if running := slices.DeleteFunc(r.pods(), func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil
		}); len(running) < 3 {
			t.Fatalf("only %d of 4 pods run, with one move allowed", len(running))
		}
	}
	r.wantSpread(map[string]int{"new": 4}, 3)
	r.wantNothingHeld()
}

func TestPodsThatShunEachOtherAreNotMovedToOneZone(t *testing.T) {
	var objects []runtime.Object
	for name, zone := range map[string]string{"old1": "1", "old2": "2", "new1": "3", "new2": "3"} {
		objects = append(objects, clustertest.Node(name, "zone="+zone))
	}
	shards := map[string]string{"shard": "true"}
	for _, node := range []string{"old1", "old2"} {
		workload := clustertest.Replicas("from-"+node, "cpu=4", node)
		pod := workload[1].(*corev1.Pod)
		maps.Copy(pod.Labels, shards)
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{MatchLabels: shards}},
			},
		}}
		objects = append(objects, workload...)
	}
	r := newMoveRig(t, "", 5, "", objects)
	r.SetPolicies(compileWith(t, leaveOld, "settings: {movable: {params: {keep_only_replica: false}}}"))
	r.run(5 * time.Minute)
	if r.wantNode("from-old2-0", "old2"); r.Moved() != 1 {
		t.Errorf("%d pods were moved, want 1", r.Moved())
	}
	r.wantNothingHeld()
}

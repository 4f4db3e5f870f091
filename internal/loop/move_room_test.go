package loop_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const makeRoom = "package scheduler.room\n\nallow_move if input.victim.requests.cpu < input.requests.cpu\n"

// wholeNodes returns a gang whose members each need a node to themselves.
func wholeNodes(members int, priority int32, annotations string) (pods []runtime.Object) {
	for i := range members {
		pod := clustertest.InGang("train", members, clustertest.Pod(fmt.Sprint("train-", i), "app=train", "cpu=4"))
		for key, value := range clustertest.Labels(annotations) {
			pod.Annotations[clustertest.GangLabel+"-"+key] = value
		}
		pods = append(pods, clustertest.WithPriority(priority, pod))
	}
	return pods
}

func (r *rig) wantGangStarted(members, moved int) {
	r.t.Helper()
	for i := range members {
		if name := fmt.Sprint("train-", i); r.pod(name).Spec.NodeName == "" {
			r.t.Errorf("pod %s waits: %s", name, r.told(name))
		}
	}
	if r.Moved() != moved || len(r.evicted()) > 0 {
		r.t.Errorf("%d pods were moved and %v preempted, want %d and none", r.Moved(), r.evicted(), moved)
	}
	r.wantNothingHeld()
}

func TestMovesMakeRoomForAGang(t *testing.T) {
	for name, c := range map[string]struct {
		priority    int32
		annotations string
		restart     bool
	}{
		"that would wait":      {},
		"that would preempt":   {priority: 100},
		"that would hold room": {annotations: "hold=true"},
		"across a restart":     {priority: 100, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newMoveRig(t, makeRoom, 5, "a b c d free", clustertest.Replicas("web", "cpu=1", "a", "b", "c", "d"),
				wholeNodes(3, c.priority, c.annotations))
			r.run(10 * time.Second)
			if c.restart {
				r.Restart()
			}
			r.run(5 * time.Minute)
			r.wantGangStarted(3, 2)
		})
	}
}

func TestMovesClearOneDomainForAGang(t *testing.T) {
	var nodes []runtime.Object
	for name, rack := range map[string]string{"a": "1", "b": "1", "c": "2", "d": "2", "e": "3"} {
		nodes = append(nodes, clustertest.Node(name, "rack="+rack))
	}
	bare := clustertest.On("b", clustertest.Pod("bare", "", "cpu=1"))
	r := newMoveRig(t, makeRoom, 5, "", nodes, clustertest.Replicas("web", "cpu=1", "c", "d", "d", "e"),
		[]runtime.Object{bare}, wholeNodes(2, 0, "within=rack"))
	r.run(5 * time.Minute)
	r.wantGangStarted(2, 3)
}

func TestNothingMovesForAGangUntilAllOfItHasRoom(t *testing.T) {
	r := newMoveRig(t, makeRoom, 5, "a b c", clustertest.Replicas("web", "cpu=2", "a", "b", "c"), wholeNodes(2, 0, ""))
	r.run(time.Minute)
	r.wantSpread(map[string]int{"a": 1, "b": 1, "c": 1, "": 2}, 0)
	r.wantNothingHeld()

	small := clustertest.Node("small", "")
	small.Status.Allocatable = clustertest.Resources("cpu=2 pods=110")
	r.Set(small)
	r.run(5 * time.Minute)
	r.wantGangStarted(2, 2)
}

func TestMovesForAGangEndWithIt(t *testing.T) {
	gang := wholeNodes(2, 0, "")
	r := newMoveRig(t, makeRoom, 5, "a b c", clustertest.Replicas("web", "cpu=1", "a", "b", "c"), gang)
	r.run(10 * time.Second)
	for _, member := range gang {
		r.Delete(member)
	}
	r.run(5 * time.Minute)
	if r.wantNothingHeld(); r.Moved() != 1 {
		t.Errorf("%d pods were moved, want only the one that had been evicted", r.Moved())
	}
}

func TestAMovedMemberOfAGangGetsItsRoom(t *testing.T) {
	workload := clustertest.Replicas("train", "cpu=4", "old", "full")
	for _, member := range workload[1:] {
		clustertest.InGang("train", 2, member.(*corev1.Pod))
	}
	r := newMoveRig(t, "", 5, "old new full", workload)
	r.SetPolicies(compileWith(t, leaveOld, "settings: {movable: {params: {keep_gangs: false}}}"))
	r.run(time.Second)
	rival := clustertest.Pod("rival", "", "cpu=4")
	rival.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "new"}
	r.Set(rival)
	r.run(time.Minute)
	r.wantSpread(map[string]int{"new": 1, "full": 1, "": 1}, 1)
	r.wantNode("train-0", "new")
}

func TestWithNoMovesAllowedThoseThatMakeRoomAreReported(t *testing.T) {
	r := newMoveRig(t, makeRoom, 0, "a b", clustertest.Replicas("web", "cpu=2", "a", "b"), wholeNodes(1, 0, ""))
	r.hold(memcluster.EvictPolitely)
	r.run(time.Minute)
	r.wantEvent("PolicyAudit", "to make room")
	if len(r.Writes()) > 0 {
		t.Errorf("got writes %v", r.Writes())
	}
}

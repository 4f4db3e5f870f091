package loop_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestFreedRoomGoesToTheHigherPriorityThatWaits(t *testing.T) {
	r := newRig(t, racks("xa1 xa2")...)
	for _, node := range []string{"xa1", "xa2"} {
		r.Set(ct.WithPriority(100, ct.On(node, ct.Pod("on-"+node, "", "cpu=4"))))
	}
	r.Set(ct.WithPriority(10, worker("g0", 2, "")), ct.WithPriority(10, worker("g1", 2, "")))
	r.run(3 * time.Second)

	// The newcomers are active before any round has looked at the gang again.
	r.Set(ct.Pod("small", "", "cpu=1"), worker("h0", 1, ""))
	r.Delete(r.pod("on-xa1"))
	r.Delete(r.pod("on-xa2"))
	r.run(time.Second)
	r.wantGang("g", "xa1 xa2", "")
	if len(r.evicted()) > 0 {
		t.Errorf("the room went to %v first", r.evicted())
	}
}

func TestAPlaceInLineCountsAGangOnce(t *testing.T) {
	r := newRig(t, racks("xa1")...)
	e := evaluator.New(r.State(), evaluator.Options{Timeout: time.Hour})
	e.Use(r.rules)
	pending := []*corev1.Pod{
		ct.Pod("plain", "", ""), worker("g0", 2, ""), worker("g1", 2, ""), worker("short0", 2, ""),
		worker("h0", 2, "hold-after=0s"), worker("h1", 2, "hold-after=0s"), ct.WithPriority(5, ct.Pod("urgent", "", "")),
	}
	var places []int
	for _, pod := range pending {
		place, turns := loop.PlaceInLine(t.Context(), e, pod, pending, r.Now())
		if places = append(places, place); turns != 4 {
			t.Errorf("there are %d turns", turns)
		}
	}
	if !slices.Equal(places, []int{3, 4, 4, 0, 2, 2, 1}) {
		t.Errorf("the places are %v", places)
	}
}

func TestNothingIsDecidedUntilSlimmedPodsAreWholeAgain(t *testing.T) {
	const protect = gangFromEnv + `
deny_eviction contains "node(s) ran a gang" if input.victim.gang != ""`
	member := ct.On("xa1", ct.Pod("member", "", "cpu=4"))
	member.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "JOB", Value: "j"}}
	r := newRig(t, append(racks("xa1"), member)...)
	r.Set(ct.WithPriority(10, ct.Pod("urgent", "", "cpu=4")))
	r.Sync()
	r.Lagging = func(kind string) bool { return kind == "Pod" }
	r.SetPolicies(compile(t, protect))
	r.run(3 * time.Second)
	r.Lagging = nil
	r.run(3 * time.Second)
	r.wantTold("urgent", "ran a gang")
	if len(r.evicted()) > 0 {
		t.Errorf("evicted %v", r.evicted())
	}
}

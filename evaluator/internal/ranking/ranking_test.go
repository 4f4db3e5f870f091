package ranking_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ranking"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestTheOneOrder(t *testing.T) {
	state := rig.State(ct.Node("a", ""), ct.On("a", rig.Member("survivor", "started", "min=2", "")))
	preemptor := ct.Pod("preemptor", "", "")
	state.Nominate(preemptor, "a")
	created := func(seconds int64, pod *corev1.Pod) *corev1.Pod {
		pod.CreationTimestamp = metav1.Unix(seconds, 0)
		return pod
	}
	d := rig.Decider(state, rig.Set(t))
	var previous *ranking.Ranking
	for _, pod := range []*corev1.Pod{
		ct.WithPriority(1, ct.Pod("important", "", "")),
		preemptor,
		created(9, rig.Member("missing", "started", "min=2", "")),
		created(1, rig.Member("older", "z", "min=2 hold-after=0s", "")),
		created(2, rig.Member("newer", "a", "min=2 hold-after=0s", "")),
		created(1, rig.Member("patient", "b", "min=2", "")),
	} {
		r, errs := ranking.Of(t.Context(), d.Cache, d.Placed, pod)
		if len(errs) > 0 || previous != nil && previous.Standing().Compare(r.Standing()) >= 0 {
			t.Errorf("%s has the standing %+v, %v", pod.Name, r.Standing(), errs)
		}
		previous = r
	}
}

func TestARankFollowsCounts(t *testing.T) {
	const fewest = `package scheduler.fewest
counts := {"all": {"selector": {}}}
queue_rank := 0 - input.counts.all.total`
	state := rig.State(ct.Node("a", ""))
	d := rig.Decider(state, rig.Set(t, fewest))
	r, _ := ranking.Of(t.Context(), d.Cache, d.Placed, ct.Pod("p", "", ""))
	minute := cluster.Minute(rig.Now)
	if ranking.Update(t.Context(), d.Cache, r, minute) {
		t.Error("nothing has changed, yet the rule ran")
	}
	state.Set(ct.On("a", ct.Pod("running", "", "")))
	if !ranking.Update(t.Context(), d.Cache, r, minute) || r.Rank() != -1 {
		t.Errorf("the rank is %v", r.Rank())
	}
}

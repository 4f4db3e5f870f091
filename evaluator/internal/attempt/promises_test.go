package attempt_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestWhoMayTakeHeldRoom(t *testing.T) {
	const reclaim = `package scheduler.reclaim
allow_eviction if input.pod.metadata.labels.due`
	state := rig.State(ct.Node("a", ""), ct.Node("full", ""), ct.On("a", ct.Pod("old", "", "cpu=2")))
	for _, gang := range []string{"awaited", "unawaited"} {
		state.Set(ct.On("full", rig.Member(gang+"-0", gang, "min=2", "cpu=2")))
	}
	hold := func(member, node string, awaited types.UID) {
		state.Promise(rig.Member(member, "g", "min=2", "cpu=3"), &ledger.Terms{
			Node: node, Rank: ledger.Rank{Standing: ledger.Holding}, Holder: "g", Hold: true,
			Awaited: []types.UID{awaited}, Start: rig.Now.Add(time.Hour).Unix(),
		})
	}
	hold("m0", "a", "old")
	hold("m1", "full", "awaited-0")
	d := rig.Decider(state, rig.Set(t, reclaim))
	low := func(pod *corev1.Pod) *corev1.Pod { return ct.WithPriority(-1, pod) }
	for name, c := range map[string]struct {
		pod   *corev1.Pod
		takes bool
	}{
		"one that fits beside the gang":          {ct.Pod("p", "", "cpu=1"), true},
		"one that does not":                      {ct.Pod("p", "", "cpu=2"), false},
		"one of higher priority":                 {ct.WithPriority(1, ct.Pod("p", "", "cpu=2")), true},
		"one that ends in time":                  {rig.Runs("1h", ct.Pod("p", "", "cpu=2")), true},
		"one that ends too late":                 {rig.Runs("1h1s", ct.Pod("p", "", "cpu=2")), false},
		"one that could evict the member":        {ct.Pod("p", "due=yes", "cpu=2"), true},
		"a started gang's member":                {rig.Member("p", "unawaited", "min=2", "cpu=2"), true},
		"such a member of low priority":          {low(rig.Member("p", "unawaited", "min=2", "cpu=2")), false},
		"one whose gang the hold is waiting for": {low(rig.Member("p", "awaited", "min=2", "cpu=2")), true},
	} {
		got := d.Decide(t.Context(), c.pod, "")
		if c.takes != (got.Node == "a") || !c.takes && !strings.Contains(got.Message, "1 node(s) had their room held") {
			t.Errorf("%s: got %q: %s", name, got.Node, got.Message)
		}
	}
}

func TestAHoldIsNotUse(t *testing.T) {
	const capped = `package scheduler.capped
counts := {"all": {"selector": {}}}
deny_eviction contains "node(s) had too few pods" if input.counts.all.total < 2`
	state := rig.State(ct.Node("a", ""), ct.On("a", ct.Pod("old", "", "cpu=4")))
	d, pod := rig.Decider(state, rig.Set(t, capped)), ct.WithPriority(5, ct.Pod("p", "", "cpu=1"))
	state.Promise(ct.Pod("member", "", ""), &ledger.Terms{Node: "a", Holder: "g", Hold: true})
	if got := d.Decide(t.Context(), pod, ""); got.Preemption != nil {
		t.Error("the hold is counted")
	}
	state.Nominate(ct.Pod("member", "", ""), "a")
	if got := d.Decide(t.Context(), pod, ""); got.Preemption == nil {
		t.Errorf("the preemptor is not counted: %s", got.Message)
	}
}

func TestClaimedDevicesAreAmounts(t *testing.T) {
	const show = `package scheduler.show
key := "deviceclass.resource.kubernetes.io/gpu"
counts := {"all": {"selector": {}, "sum": key}}
deny contains sprintf("%d of %d in use, %d by a neighbor, %d wanted", [
	input.counts.all.total, input.counts.all.allocatable, input.neighbors[0].requests[key], input.requests[key],
])`
	user := ct.On("a", ct.Pod("user", "", ""))
	cluster.Slim(user, false)
	state := rig.State(ct.Node("a", ""), ct.Node("b", ""), ct.DeviceClass(), ct.Slice("a"), ct.Slice("b"), user, rig.Holding(user), ct.DeviceClaim("c", ""))
	review, _ := rig.Decider(state, rig.Set(t, show)).Review(t.Context(), ct.WithDevice("c", ct.Pod("p", "", "")), "a")
	want := []result.Remark{
		{Policy: "devices", Message: "cannot allocate all claims"}, {Policy: "show", Message: "1 of 2 in use, 1 by a neighbor, 1 wanted"},
	}
	if !slices.Equal(review.Denials, want) {
		t.Errorf("got %v", review.Denials)
	}
}

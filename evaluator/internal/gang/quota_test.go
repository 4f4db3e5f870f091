package gang_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// eachQuota runs a test under each of the catalogue's quotas, by which red and blue have 2 CPUs each.
func eachQuota(t *testing.T, test func(*testing.T, *link.Set)) {
	const teams = `{"red": 2000, "blue": 2000}`
	data := strings.NewReplacer("data.quotas", teams, "data.organisations", `{"o": {"quota": 4000, "teams": `+teams+`}}`)
	for _, name := range []string{"team_quota", "nested_quota"} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile("../../../examples/policies/" + name + "/" + name + ".rego")
			if err != nil {
				t.Fatal(err)
			}
			test(t, rig.Set(t, data.Replace(string(text))))
		})
	}
}

func TestALeaderThatAsksForNoneOfTheResourceReclaimsWithItsGang(t *testing.T) {
	eachQuota(t, func(t *testing.T, set *link.Set) {
		state := racks("")
		node := ct.Node("a1", "")
		node.Status.Allocatable = ct.Resources("cpu=4 memory=4Gi pods=110")
		state.Set(node)
		for i := range 4 {
			state.Set(ct.On("a1", ct.Pod(fmt.Sprint("red", i), "team=red", "cpu=1 memory=1Gi")))
		}
		decider := rig.Decider(state, set)
		pods := blue([]*corev1.Pod{rig.Member("leader", "g", "min=2", "memory=1Gi"), rig.Member("worker", "g", "min=2", "cpu=1 memory=1Gi")})
		if d := gang.Decide(t.Context(), decider, pods, nil); len(strings.Fields(rig.Victims(d.Members...))) != 2 {
			t.Errorf("the victims are %q: %s", rig.Victims(d.Members...), d.Message)
		}

		state.Delete(ct.Pod("red3", "", ""))
		state.Set(ct.On("a1", pods[1]))
		if d := decider.Decide(t.Context(), pods[0], ""); d.Preemption == nil {
			t.Errorf("the leader of a gang that has started evicts nobody: %s", d.Message)
		}
		if d := decider.Decide(t.Context(), ct.Pod("lone", "team=blue", "memory=1Gi"), ""); d.Preemption != nil {
			t.Errorf("a lone pod that asks for none evicts %q", rig.Victims(d))
		}
	})
}

func TestAGangThatWouldBorrowHoldsNoRoomAgainstAPodWithinQuota(t *testing.T) {
	eachQuota(t, func(t *testing.T, set *link.Set) {
		for requests, want := range map[string]string{"cpu=1": "", "cpu=1500m": "a1"} {
			state := racks("a1", ct.On("a1", ct.Pod("old", "", "cpu=3")), ct.WithPriority(10, ct.On("a1", ct.Pod("vital", "", "cpu=1m"))))
			decider, pods := rig.Decider(state, set), members("m", 2, "min=2 hold-after=0s", requests)
			for _, pod := range pods {
				pod.Labels["team"] = "red"
			}
			d := gang.Decide(t.Context(), decider, pods, nil)
			if d.Outcome != result.GangHolds {
				t.Fatal(d.Message)
			}
			for i, pod := range pods {
				state.Promise(pod, d.Promises[i])
			}
			state.Delete(ct.Pod("old", "", ""))
			if got := decider.Decide(t.Context(), ct.Pod("p", "team=blue", "cpu=2"), ""); got.Node != want {
				t.Errorf("beside members with %s the pod gets %q, want %q: %s", requests, got.Node, want, got.Message)
			}
		}
	})
}

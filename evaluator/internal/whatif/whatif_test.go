package whatif_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// seen returns all that policies see of each node, for one pod.
func seen(state *cluster.State, pod *corev1.Pod) map[string]any {
	view, all := cluster.View{DeviceTimeout: time.Hour}, map[string]any{}
	view.Reset(context.Background(), state, cluster.NewSubject(pod), rig.Now)
	for _, slot := range state.Live() {
		in := view.Input
		view.Fill(&in, slot, cluster.WantsOf(&facts.Reads{Whole: true}))
		everyone := facts.PodMatch{Selector: &metav1.LabelSelector{}, NamespaceSelector: &metav1.LabelSelector{}}
		in.Counts = map[string]facts.Answer{"all": view.Count(facts.Question{PodMatch: everyone, TopologyKey: "zone"}).At(slot)}
		all[state.Name(slot)] = in.Value().Plain()
	}
	return all
}

func TestClosingLeavesTheClusterAsItWas(t *testing.T) {
	for seed := range uint64(10) {
		state := cluster.New()
		h := ct.NewHistory(ct.NewRandom(seed, 4), state)
		for step := range 30 {
			h.Step()
			probe, nominee := h.Pod(), h.Pod()
			state.Nominate(nominee, h.NodeName())
			before, epoch, nominated := seen(state, probe), state.Epoch(), state.Nomination(nominee.UID)

			w := whatif.Open(state)
			for range 6 {
				pods := append(ct.All[*corev1.Pod](h), nominee)
				switch pod := pods[h.IntN(len(pods))]; h.IntN(7) {
				case 0:
					w.Remove(pod.UID)
				case 1:
					w.Evict(pod.UID, probe, rig.Now)
				case 2:
					w.Add(pod, h.NodeName(), nil)
				case 3:
					w.SetNode(h.Node())
				case 4:
					w.Cordon(h.NodeName())
				case 5:
					w.RemoveNode(h.NodeName())
				default:
					w.Settle(h.NodeName())
				}
				seen(state, probe)
			}
			w.Close()

			if after := seen(state, probe); !reflect.DeepEqual(before, after) {
				t.Fatalf("seed %d, step %d:\nbefore %v\n after %v", seed, step, before, after)
			}
			if state.Epoch() != epoch || state.Nomination(nominee.UID) != nominated {
				t.Fatalf("seed %d, step %d: the epoch or the ledger has changed", seed, step)
			}
			state.Delete(nominee)
		}
	}
}

func TestDevicesAndNodesFollow(t *testing.T) {
	user := ct.On("a", ct.WithDevice("user", ct.Pod("user", "", "")))
	state := rig.State(ct.Node("a", ""), ct.DeviceClass(), ct.Slice("a"), user, rig.Holding(user), ct.DeviceClaim("new", ""))
	d := rig.Decider(state, rig.Set(t))
	want := func(when, node string, pod *corev1.Pod) {
		t.Helper()
		if got := d.Decide(t.Context(), pod, ""); got.Node != node {
			t.Errorf("%s, %s goes to %q: %s", when, pod.Name, got.Node, got.Message)
		}
	}
	claimant, plain := ct.WithDevice("new", ct.Pod("new", "", "")), ct.Pod("plain", "", "")
	refused := d.Decide(t.Context(), claimant, "")

	w := whatif.Open(state)
	w.Remove(user.UID)
	want("without the device's user", "a", claimant)
	w.Cordon("a")
	want("after a cordon", "", plain)
	w.SetNode(ct.Node("b", ""))
	want("with a new node", "b", plain)
	w.Close()

	if behind, _ := d.Behind(refused.Wait); behind {
		t.Error("the what-if has woken a pod")
	}
	want("afterwards", "", claimant)
	want("afterwards", "a", plain)
}

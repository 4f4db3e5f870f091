package cluster

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// Two states see the same changes. One counts a few pods between them, and the other counts all at the end.
func TestCountingInStepsWhilePodsComeAndGo(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		stepwise, atOnce := New(), New()
		change := func() {
			pod := ct.On(fmt.Sprint("n", r.IntN(3)), ct.Pod(fmt.Sprint("p", r.IntN(40)),
				fmt.Sprintf("app=%d team=%d", r.IntN(2), r.IntN(3)), fmt.Sprint("cpu=", 1+r.IntN(4))))
			remove := r.IntN(4) == 0
			for _, s := range []*State{stepwise, atOnce} {
				if s.Set(ct.Node(pod.Spec.NodeName, "")); remove {
					s.Delete(pod)
				} else {
					s.Set(pod)
				}
			}
		}
		for range 80 {
			change()
		}
		q := facts.Question{PodMatch: facts.PodMatch{Selector: &metav1.LabelSelector{}}, Sum: "cpu", GroupBy: "team"}
		if seed%2 == 0 {
			q.Selector.MatchLabels = ct.Labels("app=0")
		}
		steps := 0
		for ; stepwise.tallies.find(stepwise, &q, "default", 3) == nil; steps++ {
			change()
		}
		if steps == 0 {
			t.Fatalf("seed %d: one step counted every pod", seed)
		}
		asker := ct.Pod("asker", "", "")
		got, want := viewOf(stepwise, asker).Count(q), viewOf(atOnce, asker).Count(q)
		for _, slot := range atOnce.Live() {
			if !reflect.DeepEqual(got.At(slot), want.At(slot)) {
				t.Fatalf("seed %d, %s: got %+v, want %+v", seed, atOnce.Name(slot), got.At(slot), want.At(slot))
			}
		}
	}
}

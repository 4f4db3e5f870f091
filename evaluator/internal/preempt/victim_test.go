package preempt

import (
	"math/rand/v2"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

func TestANodeIsPassedOverOnlyIfNoVictimsThereDoLessHarm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	some := func(count int) (victims []Victim) {
		for range count {
			pod := &cluster.Pod{}
			pod.Priority, pod.StartTime = random.Int32N(3), random.Int64N(3)
			victims = append(victims, Victim{Pods: []*cluster.Pod{pod}, cost: float64(random.IntN(6) - 1)})
		}
		return victims
	}
	passedOver := 0
	for range 2000 {
		candidates, rival := some(4), HarmOf(some(1+random.IntN(2)), 0)
		if mayDoLessHarm(candidates, rival) {
			continue
		}
		passedOver++
		for choice := 1; choice < 1<<len(candidates); choice++ {
			var victims []Victim
			for i, v := range candidates {
				if choice>>i&1 == 1 {
					victims = append(victims, v)
				}
			}
			if harm := HarmOf(victims, 0); harm.Compare(rival) < 0 {
				t.Fatalf("%+v is less than %+v", harm, rival)
			}
		}
	}
	if passedOver == 0 {
		t.Error("no node was passed over")
	}
}

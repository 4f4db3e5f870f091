package gang_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// part returns the members of a part that keeps to one rack, and needs them all.
func part(name string, size, cpu int) []*corev1.Pod {
	return members(name+"-", size, fmt.Sprintf("part=%s part-min=%d part-within=rack", name, size), fmt.Sprint("cpu=", cpu))
}

// fitsSomehow tries every rack for every part, and every node there for every member. free is by rack and node.
func fitsSomehow(free [][]int, parts [][]int) bool {
	if len(parts) == 0 {
		return true
	}
	var place func(rack, cpus []int) bool
	place = func(rack, cpus []int) (fits bool) {
		if len(cpus) == 0 {
			return fitsSomehow(free, parts[1:])
		}
		for i := 0; i < len(rack) && !fits; i++ {
			rack[i] -= cpus[0]
			fits = rack[i] >= 0 && place(rack, cpus[1:])
			rack[i] += cpus[0]
		}
		return fits
	}
	return slices.ContainsFunc(free, func(rack []int) bool { return place(rack, parts[0]) })
}

func TestPartsStartWheneverSomeLayoutFits(t *testing.T) {
	set, outcomes := rig.Set(t), map[bool]int{}
	for seed := range uint64(300) {
		r, state := rand.New(rand.NewPCG(seed, 0)), rig.State()
		free := make([][]int, 2+r.IntN(3))
		for rack := range free {
			for i := range 1 + r.IntN(2) {
				name, left := fmt.Sprint("r", rack, "n", i), 1+r.IntN(4)
				state.Set(ct.Node(name, fmt.Sprint("rack=r", rack)))
				state.Set(ct.On(name, ct.Pod("on-"+name, "", fmt.Sprint("cpu=", 4-left))))
				free[rack] = append(free[rack], left)
			}
		}
		var pods []*corev1.Pod
		parts := make([][]int, 2+r.IntN(3))
		for i := range parts {
			size, cpu := 1+r.IntN(2), 1+r.IntN(3)
			parts[i], pods = slices.Repeat([]int{cpu}, size), append(pods, part(fmt.Sprint("p", i), size, cpu)...)
		}
		d, want := gang.Decide(t.Context(), rig.Decider(state, set), pods, nil), fitsSomehow(free, parts)
		if outcomes[want]++; want != (d.Outcome == result.GangStarts) {
			t.Errorf("seed %d: parts %v fit %v: %v, but got %q", seed, parts, free, want, d.Message)
		}
	}
	if outcomes[true] < 50 || outcomes[false] < 50 {
		t.Errorf("too few cases of one outcome: %v", outcomes)
	}
}

func TestManyPartsEvictAndThenStart(t *testing.T) {
	const names = "a1 b1 c1 d1 e1 f1 g1 h1"
	state := racks(names)
	var pods []*corev1.Pod
	for node := range strings.FieldsSeq(names) {
		state.Set(filling(node))
		pods = append(pods, urgent(part("for-"+node, 2, 2))...)
	}
	decider := rig.Decider(state, rig.Set(t))
	d := gang.Decide(t.Context(), decider, pods, nil)
	if victims := strings.Fields(rig.Victims(d.Members...)); len(victims) != 8 {
		t.Fatalf("the victims are %q: %s", victims, d.Message)
	}
	for i, pod := range pods {
		state.Promise(pod, d.Promises[i])
		state.Delete(filling(d.Promises[i].Node))
	}
	if d = gang.Decide(t.Context(), decider, pods, nil); d.Outcome != result.GangStarts {
		t.Errorf("once the victims are gone: %s", d.Message)
	}
}

func TestTheMessageNamesOnlyTheLabelThatNoNodeHas(t *testing.T) {
	pods := slices.Concat(part("good", 1, 1), members("typo", 1, "part=typo part-within=rak", "cpu=1"))
	d := gang.Decide(t.Context(), rig.Decider(racks("a1"), rig.Set(t)), pods, nil)
	if want := "waiting for gang g: no node has the label rak."; d.Message != want {
		t.Errorf("got %q, want %q", d.Message, want)
	}
}

package simulate

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestConsolidationNearsTheFewestNodesWithFewMoves(t *testing.T) {
	const nodes, size = 60, 16000
	consolidate, err := folder.Read("../../examples/policies/consolidate")
	if err != nil {
		t.Fatal(err)
	}
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), consolidate)
	if err != nil {
		t.Fatal(err)
	}
	var objects []runtime.Object
	for i := range nodes {
		node := ct.Node(fmt.Sprint("n", i), "")
		node.Status.Allocatable = ct.Resources("cpu=16 memory=32Gi pods=110")
		objects = append(objects, node)
	}
	random, used, pods, total := rand.New(rand.NewPCG(7, 0)), map[string]int{}, map[string]int{}, 0
	for app := range 72 {
		cpu, homes := 250<<random.IntN(5), make([]string, 2+random.IntN(4))
		for i := 0; i < len(homes); {
			if node := fmt.Sprint("n", random.IntN(nodes)); used[node]+cpu <= size {
				homes[i], used[node], pods[node], total, i = node, used[node]+cpu, pods[node]+1, total+cpu, i+1
			}
		}
		objects = append(objects, ct.Replicas(fmt.Sprint("app", app), fmt.Sprintf("cpu=%dm", cpu), homes...)...)
	}
	world := World{Objects: objects, Policies: set, Options: evaluator.Options{Timeout: time.Hour}}
	result, err := world.Simulate(t.Context(), Questions{Moves: Moves{Asked: true}})
	if err != nil {
		t.Fatal(err)
	}
	needed := 0
	for _, u := range result.Usage {
		if u.After["cpu"] > size {
			t.Errorf("node %s is overfilled", u.Node)
		} else if u.After["cpu"] == 0 {
			needed += pods[u.Node]
		}
	}
	fewest, inUse, moves := (total+size-1)/size, result.Summary.NodesUsed, len(result.Asked.Moves)
	if 100*inUse > 110*fewest || 100*moves > 115*needed || result.Summary.Pending > 0 {
		t.Errorf("%d nodes are in use where %d would do, after %d moves for %d pods", inUse, fewest, moves, needed)
	}
}

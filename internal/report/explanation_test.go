package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

func TestManyDifferentNodesFitOnAScreen(t *testing.T) {
	x := &simulate.Explanation{Bound: &simulate.Bound{Node: "n0"}}
	x.Winner = "n4998"
	for i := range 5000 {
		node := evaluator.NodeVerdict{Name: fmt.Sprint("n", i), Feasible: i%2 == 0}
		if node.Feasible {
			node.Total = int64(i)
		} else {
			node.Denials = []evaluator.Remark{{Policy: "wordy", Message: node.Name + "\x1b"}}
		}
		x.Nodes = append(x.Nodes, node)
	}
	x.Nodes[4999].Denials[0].Policy = "rare"
	render := func(all bool) string {
		var out strings.Builder
		if err := Explanation(&out, Options{Format: Table, All: all}, x, ""); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	text := render(false)
	for _, want := range []string{"\nn4998 ", "\nn0 ", "rare", `n1\x1b`, "2493 more nodes", "2489 more lines"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	if few, all := strings.Count(text, "\n"), strings.Count(render(true), "\nn"); few > 40 || all != 5000 {
		t.Errorf("%d lines, and %d nodes with All", few, all)
	}
}

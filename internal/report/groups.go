package report

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// group is the nodes that every policy judges alike.
type group struct {
	evaluator.NodeVerdict
	names []string
}

// groupNodes returns the winner alone, the feasible groups by total, then the others by size.
// With apart, every node is a group.
func groupNodes(x *simulate.Explanation, apart bool) []*group {
	var groups []*group
	byVerdict := map[string]*group{}
	for _, node := range x.Nodes {
		verdict := node
		if !apart && node.Name != x.Winner && (x.Bound == nil || node.Name != x.Bound.Node) {
			verdict.Name = ""
		}
		key, _ := json.Marshal(verdict) // strings and numbers cannot fail
		g := byVerdict[string(key)]
		if g == nil {
			g = &group{NodeVerdict: node}
			byVerdict[string(key)], groups = g, append(groups, g)
		}
		g.names = append(g.names, node.Name)
	}
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Or(trueFirst(a.Name == x.Winner, b.Name == x.Winner), trueFirst(a.Feasible, b.Feasible),
			cmp.Compare(b.Total, a.Total), cmp.Compare(len(b.names), len(a.names)))
	})
	return groups
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func countNodes(groups []*group) (n int) {
	for _, g := range groups {
		n += len(g.names)
	}
	return n
}

// remarkGroup is the nodes of which one policy says one thing.
type remarkGroup struct {
	evaluator.Remark
	names []string
}

// groupRemarks returns the most widespread first.
func groupRemarks(nodes []evaluator.NodeVerdict, remarks func(evaluator.NodeVerdict) []evaluator.Remark) []*remarkGroup {
	var groups []*remarkGroup
	known := map[evaluator.Remark]*remarkGroup{}
	for _, node := range nodes {
		for _, remark := range remarks(node) {
			g := known[remark]
			if g == nil {
				g = &remarkGroup{Remark: remark}
				known[remark], groups = g, append(groups, g)
			}
			if len(g.names) == 0 || g.names[len(g.names)-1] != node.Name {
				g.names = append(g.names, node.Name)
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *remarkGroup) int { return cmp.Compare(len(b.names), len(a.names)) })
	return groups
}

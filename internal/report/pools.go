package report

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

func poolSection(pools []simulate.PoolVerdict) section {
	s := section{Title: "New nodes", Head: []string{"Pool", "Verdict"}}
	for _, pool := range pools {
		var reasons []string
		for _, denial := range pool.Denials {
			reasons = append(reasons, denial.Policy+": "+denial.Message)
		}
		if pool.Feasible {
			reasons = []string{"would take the pod"}
		}
		s.Rows = append(s.Rows, textRow(pool.Example, strings.Join(reasons, "; ")))
	}
	return s
}

func boughtSection(r *simulate.Result) section {
	s := section{Title: "Nodes bought", Head: []string{"Node", "Pool", "CPU", "Memory", "Pods", "Asked for by"}}
	pods := map[string]int{}
	for _, o := range r.Outcomes {
		pods[o.Node]++
	}
	for _, node := range r.Bought {
		s.Rows = append(s.Rows, textRow(node.Name, node.Pool, node.Allocatable.Cpu().String(),
			node.Allocatable.Memory().String(), strconv.Itoa(pods[node.Name]), labels.FormatLabels(node.Labels)))
	}
	return s
}

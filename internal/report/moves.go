package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// addMoves adds the findings of a drain and of a repack, if there was either.
func (p *page) addMoves(r *simulate.Result) {
	if d := r.Drain; d != nil {
		const format = "%s (%s): %s to place again, %d lost, %d DaemonSet or static"
		text := fmt.Sprintf(format, plural(len(d.Nodes), "node"), brief(d.Nodes), plural(d.Moved, "pod"), len(d.Lost), d.Dropped)
		p.Facts = append(p.Facts, fact{"Drained", text})
		if blocking := blockingBudgets(d); len(blocking) > 0 {
			p.Facts = append(p.Facts, fact{"Blocked by", "PodDisruptionBudget " + brief(blocking)})
		}
		if len(d.EmptyDir) > 0 {
			p.Facts = append(p.Facts, fact{"Needs", "--delete-emptydir-data, for " + brief(d.EmptyDir)})
		}
		if d.PlacedOnceDeleted > 0 {
			p.Facts = append(p.Facts, fact{"Once deleted", plural(d.PlacedOnceDeleted, "pending pod") + " would find a node"})
		}
		p.Sections = append(p.Sections,
			drainedSection("Would be lost", d.Lost), drainedSection("Cannot be evicted", d.Stuck), budgetSection(d.Budgets))
	}
	p.Sections = append(p.Sections, rolloutSection(r.Rollouts))
	p.addAsked(r.Asked)
	if repack := r.Repack; repack != nil {
		text := fmt.Sprintf("%s to place afresh, %d unmovable", plural(repack.Moved, "pod"), repack.Unmovable)
		p.Facts = append(p.Facts, fact{"Repacked", text})
	}
	if r.Comparison != nil && movesPods(r) {
		p.Facts = append(p.Facts, fact{"Before", plural(r.Summary.NodesUsedBefore, "node") + " in use"})
	}
}

func movesPods(r *simulate.Result) bool {
	return r.Drain != nil || r.Repack != nil || len(r.Rollouts) > 0 || r.Asked != nil
}

// strandedSection lists the moved pods that find no node, for a report that does not list every pod.
func strandedSection(r *simulate.Result) section {
	s := podSection(slices.DeleteFunc(slices.Clone(r.Outcomes), func(o simulate.Outcome) bool { return o.From == "" || o.Node != "" }))
	s.Title = "Moved pods that find no node"
	if r.Comparison != nil {
		s.Title += " under the present policies"
	}
	return s
}

func blockingBudgets(d *simulate.Drain) []string {
	var names []string
	for _, budget := range d.Budgets {
		if budget.Blocks {
			names = append(names, budget.Namespace+"/"+budget.Name)
		}
	}
	return names
}

func nodesFact(s simulate.Summary) fact {
	return fact{"Nodes in use", fmt.Sprintf("%d before, %d after", s.NodesUsedBefore, s.NodesUsed)}
}

func rolloutSection(rollouts []simulate.Rollout) section {
	s := section{Title: "Rollouts", Head: []string{"Namespace", "Workload", "New pods ready", "Old pods left", "Result"}}
	for _, r := range rollouts {
		result := "completes"
		if r.Stalls {
			result = "stalls: " + r.Message
		}
		s.Rows = append(s.Rows, textRow(r.Namespace, r.Kind+"/"+r.Name, fmt.Sprintf("%d of %d", r.Ready, r.New), strconv.Itoa(r.Old), result))
	}
	return s
}

func drainedSection(title string, pods []simulate.DrainedPod) section {
	s := section{Title: title, Head: []string{"Namespace", "Pod", "Node", "Why"}}
	for _, pod := range pods {
		s.Rows = append(s.Rows, textRow(pod.Namespace, pod.Name, pod.Node, pod.Message))
	}
	return s
}

func budgetSection(budgets []simulate.Budget) section {
	s := section{Title: "Disruption budgets", Head: []string{"Namespace", "Budget", "To evict", "Allowed", "Effect"}}
	for _, budget := range budgets {
		effect := "slows the drain, which waits for replacements"
		if budget.Blocks {
			effect = "blocks the drain: " + budget.Message
		}
		s.Rows = append(s.Rows, textRow(budget.Namespace, budget.Name, strconv.Itoa(budget.Pods), strconv.Itoa(budget.Allowed), effect))
	}
	return s
}

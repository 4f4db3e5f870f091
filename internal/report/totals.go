package report

import (
	"fmt"
	"strconv"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// tally puts a summary's pods in words.
func tally(s simulate.Summary) string {
	text := fmt.Sprintf("%d placed, %d pending", s.Placed, s.Pending)
	if s.Evicted > 0 {
		text += fmt.Sprintf(", %d evicted", s.Evicted)
	}
	if s.Lost > 0 {
		text += fmt.Sprintf(", %d lost", s.Lost)
	}
	if s.Stuck > 0 {
		text += fmt.Sprintf(", %d stuck", s.Stuck)
	}
	if s.Stalled > 0 {
		text += "; " + plural(s.Stalled, "stalled rollout")
	}
	if s.Bought > 0 {
		text += "; " + plural(s.Bought, "node") + " bought"
	}
	return text + leftOutNote(s.LeftOut)
}

// leftOutNote ends a line of totals, so that nobody takes them for the whole answer.
func leftOutNote(omissions int) string {
	if omissions == 0 {
		return ""
	}
	return fmt.Sprintf("; %s of the input left out", plural(omissions, "part"))
}

func leftOutSection(omissions []inventory.Omission) section {
	s := section{Title: "Left out", Head: []string{"Reason", "What"}}
	for _, o := range omissions {
		s.Rows = append(s.Rows, textRow(o.Reason, o.Message))
	}
	return s
}

// totalsSection sets the candidate's totals beside the present ones.
func totalsSection(present simulate.Summary, c *simulate.Comparison) section {
	s := section{Head: []string{"Totals", "Present", "Candidate", "Change"}}
	add := func(name string, present, candidate int) {
		r := textRow(name, strconv.Itoa(present), strconv.Itoa(candidate), "0")
		if candidate != present {
			r.Cells[3] = cell{Text: fmt.Sprintf("%+d", candidate-present), Class: "changed"}
		}
		s.Rows = append(s.Rows, r)
	}
	add("Pods placed", present.Placed, c.Summary.Placed)
	add("Pods pending", present.Pending, c.Summary.Pending)
	add("Pods evicted", present.Evicted, c.Summary.Evicted)
	if present.Bought+c.Summary.Bought > 0 {
		add("Nodes bought", present.Bought, c.Summary.Bought)
	}
	if present.Lost+c.Summary.Lost > 0 {
		add("Pods lost", present.Lost, c.Summary.Lost)
	}
	if present.Stuck+c.Summary.Stuck > 0 {
		add("Pods stuck", present.Stuck, c.Summary.Stuck)
	}
	if present.Stalled+c.Summary.Stalled > 0 {
		add("Rollouts stalled", present.Stalled, c.Summary.Stalled)
	}
	add("Nodes in use", present.NodesUsed, c.Summary.NodesUsed)
	return s
}

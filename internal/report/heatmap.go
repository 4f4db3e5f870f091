package report

import (
	"fmt"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

func heatMap(title string, x *simulate.Explanation) section {
	s := section{
		Title: title, Class: "heat", Head: append([]string{"Nodes", "Total"}, x.Policies...),
		Note: "Weighted scores, shaded by the normalized score. ✓ passes, ✕ denies. Only feasible nodes are scored, and alike nodes share a row.",
	}
	for _, g := range groupNodes(x, false) {
		r, total := row{Nodes: g.names}, cell{Text: fmt.Sprint(g.Total), Class: "total"}
		if !g.Feasible {
			total = cell{Text: "denied", Class: "total quiet"}
		} else if g.Name == x.Winner {
			r.Class, total.Text, total.Details = "winner", "★ "+total.Text, []string{"winner"}
		}
		if x.Bound != nil && g.Name == x.Bound.Node {
			total.Details = append(total.Details, "bound here")
		}
		r.Cells = []cell{total}
		for _, policy := range x.Policies {
			r.Cells = append(r.Cells, heatCell(g.NodeVerdict, policy))
		}
		s.Rows = append(s.Rows, r)
	}
	return s
}

func heatCell(node evaluator.NodeVerdict, policy string) cell {
	if reasons := messagesOf(node.Denials, policy); reasons != nil {
		return cell{Text: "✕", Details: reasons, Class: "denied"}
	}
	if reasons := messagesOf(node.Audits, policy); reasons != nil {
		return cell{Text: "audit: would deny", Details: reasons, Class: "audit"}
	}
	mine := func(s evaluator.Score) bool { return s.Policy == policy }
	if i := slices.IndexFunc(node.Scores, mine); i >= 0 {
		return scoreCell(node.Scores[i])
	}
	if i := slices.IndexFunc(node.AuditScores, mine); i >= 0 {
		c := scoreCell(node.AuditScores[i])
		c.Text, c.Class = "audit: "+c.Text, "audit"
		return c
	}
	return cell{Text: "✓", Class: "quiet"}
}

func scoreCell(score evaluator.Score) cell {
	const shades = 5
	detail := "raw " + rawScore(score)
	if score.Raw != nil && *score.Raw != float64(score.Normalized) {
		detail += fmt.Sprintf(" → %d", score.Normalized)
	}
	shade := min(max(score.Normalized, 0)*shades/100, shades-1)
	return cell{Text: fmt.Sprint(score.Weighted), Details: []string{detail}, Class: fmt.Sprint("h", shade)}
}

func messagesOf(remarks []evaluator.Remark, policy string) (messages []string) {
	for _, remark := range remarks {
		if remark.Policy == policy {
			messages = append(messages, remark.Message)
		}
	}
	return messages
}

package report

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// addAsked adds the moves that policies ask for. asked may be nil.
func (p *page) addAsked(asked *simulate.Asked) {
	if asked == nil {
		return
	}
	p.Facts = append(p.Facts, fact{"Moves", fmt.Sprintf("%d made, %d blocked", len(asked.Moves), len(asked.Blocked))})
	made := section{Title: "Would be moved", Head: []string{"Namespace", "Pod", "From", "To", "Policy", "Reason"}}
	for _, m := range asked.Moves {
		made.Rows = append(made.Rows, textRow(m.Namespace, m.Name, m.From, m.To, m.Policy, m.Message))
	}
	blocked := section{Title: "Cannot be moved",
		Head: []string{"Namespace", "Pod", "Node", "Policy", "Reason", "Stays because"}}
	for _, m := range asked.Blocked {
		blocked.Rows = append(blocked.Rows, textRow(m.Namespace, m.Name, m.From, m.Policy, m.Message, m.Blocked))
	}
	p.Sections = append(p.Sections, made, blocked)
}

// moveFacts says why a running pod would be moved, and where to. outlook may be nil.
func moveFacts(outlook *evaluator.MoveOutlook) (facts []fact) {
	if outlook == nil {
		return nil
	}
	for _, cause := range outlook.Causes {
		mode := ""
		if cause.Audit {
			mode = ", in audit mode"
		}
		facts = append(facts, fact{"Move asked",
			fmt.Sprintf("by %s of policy %s%s: %s", cause.Rule, cause.Policy, mode, cause.Message)})
	}
	if outlook.To != "" {
		facts = append(facts, fact{"Would move", "to " + outlook.To})
	}
	if outlook.Blocked != "" {
		facts = append(facts, fact{"Stays", outlook.Blocked})
	}
	return facts
}

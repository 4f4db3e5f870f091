package engine

import (
	"fmt"
	"slices"
	"strings"
)

// Audit is a change that a policy in audit mode would have made to a decision.
type Audit struct {
	Policy string `json:"policy"`
	// Refused tells that it would have refused the chosen node, not merely preferred another.
	Refused bool   `json:"refused"`
	Message string `json:"message"`
}

// audit tries each audit policy as if it alone were enforced too.
func (a *attempt) audit(feasible []int32, chosen int32) (audits []Audit) {
	name := a.state.Name(chosen)
	for _, r := range a.runs {
		if r.enforced() {
			continue
		}
		var reason string
		if !r.admits(name) {
			reason = r.outsideReason()
		}
		rows := slices.DeleteFunc(slices.Clone(feasible), func(slot int32) bool { return !r.admits(a.state.Name(slot)) })
		rows = a.deny(r, rows, func(slot int32, n *note) {
			if slot == chosen {
				reason = strings.Join(n.messages(r), ", ")
			}
		})
		instead := "the pod would have stayed pending"
		if len(rows) > 0 {
			totals := a.total(rows, r)
			best := slices.Max(totals)
			if reason == "" && totals[slices.Index(rows, chosen)] == best {
				continue
			}
			instead = "the pod would have gone to " + a.state.Name(rows[slices.Index(totals, best)])
		}
		message := fmt.Sprintf("Policy %s would have preferred another node to %s; %s", r.Name, name, instead)
		if reason != "" {
			message = fmt.Sprintf("Policy %s would have refused node %s (%s); %s", r.Name, name, reason, instead)
		}
		audits = append(audits, Audit{Policy: r.Name, Refused: reason != "", Message: message})
	}
	return audits
}

// messages returns the reasons of a refusal, or its error in their place.
func (n *note) messages(r *run) []string {
	if n.err != "" {
		return []string{failure(r, n)}
	}
	return n.reasons
}

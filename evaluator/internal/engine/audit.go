package engine

import (
	"fmt"
	"slices"
	"strings"
)

// Audit is the engine's side of evaluator.Audit, which documents the fields.
type Audit struct {
	Policy  string `json:"policy"`
	Refused bool   `json:"refused"`
	Message string `json:"message"`
}

// audit tries each audit policy as if it alone were enforced too.
func (a *attempt) audit(feasible []int32, chosen int32) (audits []Audit) {
	for _, r := range a.runs {
		if r.enforced() {
			continue
		}
		if audit, differs := a.auditPolicy(r, feasible, chosen); differs {
			audits = append(audits, audit)
		}
	}
	return audits
}

// auditPolicy reports whether enforcing one more policy would have kept the pod from the chosen node, and how.
func (a *attempt) auditPolicy(r *run, feasible []int32, chosen int32) (audit Audit, differs bool) {
	name := a.state.Name(chosen)
	var reason string // why the policy refuses the chosen node, if it does
	if !r.admits(name) {
		reason = r.outsideReason()
	}
	passed := slices.DeleteFunc(slices.Clone(feasible), func(slot int32) bool { return !r.admits(a.state.Name(slot)) })
	passed = a.deny(r, passed, func(slot int32, n *note) {
		if slot == chosen {
			reason = strings.Join(n.messages(r), ", ")
		}
	})

	instead := "the pod would have stayed pending"
	if len(passed) > 0 {
		totals := a.total(passed, r)
		best := slices.Max(totals)
		if reason == "" && totals[slices.Index(passed, chosen)] == best {
			return Audit{}, false
		}
		instead = "the pod would have gone to " + a.state.Name(passed[slices.Index(totals, best)])
	}
	message := fmt.Sprintf("Policy %s would have preferred another node to %s; %s", r.Name, name, instead)
	if reason != "" {
		message = fmt.Sprintf("Policy %s would have refused node %s (%s); %s", r.Name, name, reason, instead)
	}
	return Audit{Policy: r.Name, Refused: reason != "", Message: message}, true
}

// messages returns the reasons of a refusal, or its error in their place.
func (n *note) messages(r *run) []string {
	if n.err != "" {
		return []string{failure(r, n)}
	}
	return n.reasons
}

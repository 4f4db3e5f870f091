package attempt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// audit tries each audit policy as if it alone were enforced too.
func (a *Attempt) audit(feasible []int32, chosen int32) (audits []result.Audit) {
	for _, r := range a.runs {
		if r.Enforced() {
			continue
		}
		if audit, differs := a.auditPolicy(r, feasible, chosen); differs {
			audits = append(audits, audit)
		}
	}
	return audits
}

// auditPolicy reports whether enforcing one more policy would have kept the pod from the chosen node, and how.
func (a *Attempt) auditPolicy(r *run, feasible []int32, chosen int32) (audit result.Audit, differs bool) {
	name := a.Session.State.Name(chosen)
	reason := a.Filter.outside(r, chosen) // why the policy refuses the chosen node, if it does
	passed := slices.DeleteFunc(slices.Clone(feasible), func(slot int32) bool { return a.Filter.outside(r, slot) != "" })
	passed = a.Filter.deny(r, passed, func(refused refusal) {
		if refused.slot == chosen {
			reason = strings.Join(refused.Messages(), ", ")
		}
	})

	instead := "the pod would have stayed pending"
	if len(passed) > 0 {
		totals := a.scorer.leadingTotals(passed, r)
		best := slices.Max(totals)
		if reason == "" && totals[slices.Index(passed, chosen)] == best {
			return result.Audit{}, false
		}
		instead = "the pod would have gone to " + a.Session.State.Name(passed[slices.Index(totals, best)])
	}
	message := fmt.Sprintf("Policy %s would have preferred another node to %s; %s", r.Name, name, instead)
	if reason != "" {
		message = fmt.Sprintf("Policy %s would have refused node %s (%s); %s", r.Name, name, reason, instead)
	}
	return result.Audit{Policy: r.Name, Refused: reason != "", Message: message}, true
}

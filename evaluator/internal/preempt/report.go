package preempt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// A cause goes in the victim's event, and an audit in the preemptor's. A tenant can read those,
// so neither names a pod of another namespace.
const (
	maxSpared      = 100 // listed for one decision
	maxSparedNamed = 3   // in a victim's cause
	maxCauseBytes  = 800 // an event's note takes 1 KiB
)

// addCauses says, for each pod of a plan, which rules had a part in choosing it and whom they spared. plan may be nil.
func (s *search) addCauses(plan *Plan) {
	if plan == nil {
		return
	}
	h := hearing{rules: s.rules, slot: plan.Slot}
	spared := s.sparedFor(plan)
	for i := range plan.Victims {
		v := &plan.Victims[i]
		for _, pod := range v.Pods {
			v.Causes = append(v.Causes, h.causeOf(v, pod, spared))
		}
	}
}

func (h *hearing) causeOf(v *Victim, pod *cluster.Pod, spared []result.Spared) string {
	var parts []string
	if v.gang != "" {
		parts = append(parts, "its gang is evicted whole")
	}
	if v.allowedBy != nil {
		parts = append(parts, "allow_eviction of policy "+v.allowedBy.Name+" allowed it")
	}
	for _, e := range h.cost {
		if cost := h.verdictOn(e, pod, v.surplus); cost.Defined {
			parts = append(parts, "eviction_cost of policy "+e.run.Name+" was "+policy.FormatNumber(cost.Number))
		}
	}
	for _, other := range spared[:min(len(spared), maxSparedNamed)] {
		by := "a limit"
		if other.Policy != "" {
			by = "policy " + other.Policy
		}
		parts = append(parts, fmt.Sprintf("%s spared %s (%s)", by, nameFor(pod.Namespace, other), other.Message))
	}
	if len(spared) > maxSparedNamed {
		parts = append(parts, "more pods were spared")
	}
	return policy.Tidy(strings.Join(parts, "; "), maxCauseBytes)
}

// nameFor names a pod to a reader in some namespace.
func nameFor(reader string, pod result.Spared) string {
	if pod.Namespace != reader {
		return "a pod of another namespace"
	}
	return pod.Namespace + "/" + pod.Name
}

// sparedFor lists the spared pods, those on the chosen node first. plan is nil if there is no such node.
func (s *search) sparedFor(plan *Plan) []result.Spared {
	if plan == nil {
		return s.spared
	}
	others := slices.DeleteFunc(slices.Clone(s.spared), func(pod result.Spared) bool {
		return slices.Contains(plan.spared, pod)
	})
	all := slices.Concat(plan.spared, others)
	return all[:min(len(all), maxSpared)]
}

// audit searches again for each policy in audit mode, as if it alone were enforced too.
func (s *search) audit(chosen *Plan) (audits []result.Audit) {
	reader := s.session.Subject.Pod().Namespace
	for _, r := range s.runs() {
		if r.Enforced() {
			continue
		}
		timedOut := s.session.TimedOut
		again := &search{rules: s.Preemptor.rules(r), filter: s.filter, nodes: s.nodes, startOfSample: s.startOfSample}
		instead := again.run(LeastHarm)
		s.session.TimedOut = timedOut
		if slices.Equal(instead.pods(), chosen.pods()) {
			continue
		}

		audit := result.Audit{Policy: r.Name}
		audit.Message = fmt.Sprintf("Policy %s would have evicted %s, not %s", r.Name, s.describe(instead), s.describe(chosen))
		for _, pod := range again.spared {
			isPod := func(victim *cluster.Pod) bool { return victim.Namespace == pod.Namespace && victim.Name == pod.Name }
			if pod.Policy == r.Name && slices.ContainsFunc(chosen.pods(), isPod) {
				audit.Refused = true
				audit.Message += fmt.Sprintf("; it would have spared %s (%s)", nameFor(reader, pod), pod.Message)
				break
			}
		}
		audit.Message = policy.Tidy(audit.Message, maxCauseBytes)
		audits = append(audits, audit)
	}
	return audits
}

// pods lists those that a plan, which may be nil, evicts. They are sorted by name.
func (p *Plan) pods() (pods []*cluster.Pod) {
	if p == nil {
		return nil
	}
	for _, v := range p.Victims {
		pods = append(pods, v.Pods...)
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return pods
}

// describe names the victims of a plan, which may be nil, to the preemptor.
func (s *search) describe(plan *Plan) string {
	if plan == nil {
		return "no pod"
	}
	var names []string
	foreign := 0
	for _, pod := range plan.pods() {
		if pod.Namespace == s.session.Subject.Pod().Namespace {
			names = append(names, pod.Namespace+"/"+pod.Name)
		} else {
			foreign++
		}
	}
	if foreign > 0 {
		names = append(names, fmt.Sprintf("%d pod(s) of other namespaces", foreign))
	}
	return strings.Join(names, ", ") + " on node " + s.session.State.Name(plan.Slot)
}

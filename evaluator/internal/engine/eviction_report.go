package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const (
	maxSpared      = 100 // listed for one decision
	maxSparedNamed = 3   // in a victim's reason
	maxCauseBytes  = 800 // an event's note takes 1 KiB
)

// Spared is the engine's side of evaluator.Spared, which documents the fields.
type Spared struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Policy    string `json:"policy,omitempty"`
	Message   string `json:"message"`
}

// causeOf says which rules had a part in choosing a victim, and whom they spared. It is empty if none had.
func (s *victimSearch) causeOf(c *candidate, victim prospect) string {
	var parts []string
	if victim.allowedBy != nil {
		parts = append(parts, "allow_eviction of policy "+victim.allowedBy.Name+" allowed it")
	}
	h := hearing{attempt: s.attempt, rules: s.rules, slot: c.slot}
	for _, e := range s.rules.cost {
		if verdict := h.verdictOn(e, victim.Pod); verdict.Defined {
			parts = append(parts, "eviction_cost of policy "+e.run.Name+" was "+policy.FormatNumber(verdict.Number))
		}
	}
	spared := s.sparedFor(c)
	for _, pod := range spared[:min(len(spared), maxSparedNamed)] {
		by := "a limit"
		if pod.Policy != "" {
			by = "policy " + pod.Policy
		}
		parts = append(parts, fmt.Sprintf("%s spared %s/%s (%s)", by, pod.Namespace, pod.Name, pod.Message))
	}
	if len(spared) > maxSparedNamed {
		parts = append(parts, "more pods were spared")
	}
	return policy.Tidy(strings.Join(parts, "; "), maxCauseBytes)
}

// sparedFor lists the spared pods, those on the chosen node first. c is nil if there is no such node.
func (s *victimSearch) sparedFor(c *candidate) []Spared {
	if c == nil {
		return s.spared
	}
	node := s.state.Name(c.slot)
	elsewhere := slices.DeleteFunc(slices.Clone(s.spared), func(pod Spared) bool { return pod.Node == node })
	all := slices.Concat(c.spared, elsewhere)
	return all[:min(len(all), maxSpared)]
}

// auditEvictions searches again for each policy in audit mode, as if it alone were enforced too.
func (s *victimSearch) auditEvictions(chosen *candidate) (audits []Audit) {
	for _, r := range s.evictionRuns() {
		if r.enforced() {
			continue
		}
		timedOut := s.timedOut
		again := &victimSearch{attempt: s.attempt, rules: s.rulesOfEviction(r), start: max(s.start, 0)}
		instead := again.run(leastHarmfulCandidate)
		s.timedOut = timedOut
		if s.describe(instead) == s.describe(chosen) {
			continue
		}
		audit := Audit{Policy: r.Name}
		audit.Message = fmt.Sprintf("Policy %s would have evicted %s, not %s", r.Name, s.describe(instead), s.describe(chosen))
		for _, pod := range again.spared {
			if pod.Policy == r.Name && chosen.evicts(pod) {
				audit.Refused = true
				audit.Message += fmt.Sprintf("; it would have spared %s/%s (%s)", pod.Namespace, pod.Name, pod.Message)
				break
			}
		}
		audit.Message = policy.Tidy(audit.Message, maxCauseBytes)
		audits = append(audits, audit)
	}
	return audits
}

// evicts reports whether a pod is among the victims. c may be nil.
func (c *candidate) evicts(pod Spared) bool {
	isPod := func(victim prospect) bool { return victim.Namespace == pod.Namespace && victim.Name == pod.Name }
	return c != nil && slices.ContainsFunc(c.victims, isPod)
}

// describe names the victims of a candidate, which may be nil.
func (s *victimSearch) describe(c *candidate) string {
	if c == nil {
		return "no pod"
	}
	var names []string
	for _, victim := range c.victims {
		names = append(names, victim.Namespace+"/"+victim.Name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ") + " on node " + s.state.Name(c.slot)
}

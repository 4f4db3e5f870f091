package preempt

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// losses lists, by the key of their gang, the members that earlier victims take.
type losses map[string][]*roster.Membership

// isSurplus reports whether a member can go by itself without breaking its gang, after others. Only those beyond
// the minimum can if the gang goes whole.
func isSurplus(gang *roster.Gang, m *roster.Membership, gone []*roster.Membership) bool {
	if m.EvictWhole && gang.SomeGoSingly { // without it the rest might be evicted one by one
		return false
	}
	return gang.Spares(m, gone) || !gang.EvictWhole && gang.Broken(gone)
}

// limitSurplus takes candidates that were each judged alone, the dearest first. Of each gang it leaves the cheapest as
// surplus, as many as that can do without. The rest would each break it, or else give way to the gang if that goes whole.
func (h *hearing) limitSurplus(victims []Victim) []Victim {
	var wholes []*roster.Gang
	lost := losses{}
	for i, v := range slices.Backward(victims) {
		switch {
		case v.from == nil:
		case v.surplus && isSurplus(v.from, v.member, lost[v.from.Key]):
			lost[v.from.Key] = append(lost[v.from.Key], v.member)
		case !v.from.EvictWhole:
			h.setSurplus(&victims[i], false)
		default:
			victims[i] = Victim{}
			if !slices.ContainsFunc(wholes, func(gang *roster.Gang) bool { return gang.Key == v.from.Key }) {
				wholes, victims[i] = append(wholes, v.from), h.wholeOf(v.from)
			}
		}
	}
	if len(lost)+len(wholes) > 0 {
		victims = slices.DeleteFunc(victims, func(v Victim) bool { return len(v.Pods) == 0 })
		slices.SortStableFunc(victims, compareWorth)
	}
	return victims
}

// setSurplus changes what a lone member is said to be, and its cost with that.
func (h *hearing) setSurplus(v *Victim, surplus bool) {
	if v.surplus != surplus {
		v.surplus, v.cost = surplus, h.costOf(v.Pods[0], surplus)
	}
}

// wholeOf returns a gang as one victim, with the sum of its members' costs. That has no pods if some member is out of
// the preemptor's reach. All nodes of one search share it.
func (h *hearing) wholeOf(gang *roster.Gang) Victim {
	if known, found := h.wholes[gang.Key]; found {
		return known
	}
	v := Victim{gang: gang.Key, from: gang}
	for _, member := range gang.Running {
		v.Pods = append(v.Pods, member.Pod)
	}
	if slices.ContainsFunc(v.Pods, func(member *cluster.Pod) bool { return !h.reaches(member) }) {
		v.Pods = nil
	}
	slices.SortStableFunc(v.Pods, compareImportance)
	for _, member := range v.Pods {
		v.cost = addCosts(v.cost, h.costOf(member, false))
	}
	if h.wholes == nil {
		h.wholes = map[string]Victim{}
	}
	h.wholes[gang.Key] = v
	return v
}

// countBreaksOnce costs the members in a plan afresh, from the cheapest. At most one of each gang breaks it.
func (s *search) countBreaksOnce(plan *Plan) {
	h, lost := hearing{rules: s.rules, slot: plan.Slot}, losses{}
	for i, v := range slices.Backward(plan.Victims) {
		if v.from != nil && !v.from.EvictWhole {
			h.setSurplus(&plan.Victims[i], isSurplus(v.from, v.member, lost[v.from.Key]))
			lost[v.from.Key] = append(lost[v.from.Key], v.member)
		}
	}
}

// breakingOneGang returns a plan, or one of less harm that spares all gangs but one. The order of evictable cannot
// show that a member is cheap beside another of its gang, or in place of one.
func (s *search) breakingOneGang(plan *Plan, evictable []Victim) *Plan {
	broken := 0
	for _, v := range plan.Victims {
		if v.Breaks() != nil {
			broken++
		}
	}
	if broken == 0 {
		return plan
	}
	var tried []string
	for _, v := range slices.Backward(evictable) {
		gang := v.Breaks()
		if gang == nil || slices.Contains(tried, gang.Key) || len(tried) == maxRehearings {
			continue
		}
		hasSurplus := func(other Victim) bool { return other.surplus && other.from != nil && other.from.Key == gang.Key }
		if broken == 1 && !slices.ContainsFunc(evictable, hasSurplus) {
			continue
		}
		tried = append(tried, gang.Key)
		breaksAnother := func(other Victim) bool { return other.Breaks() != nil && other.from.Key != gang.Key }
		other, _ := s.reprieve(plan.Slot, slices.DeleteFunc(slices.Clone(evictable), breaksAnother))
		if other != nil && other.Harm.Compare(plan.Harm) < 0 {
			plan = other
		}
	}
	return plan
}

// gangRequests returns the fact gang_requests.
func (p *Preemptor) gangRequests() facts.Amounts {
	if p.ofGang == nil {
		p.ofGang = facts.Amounts{}
		own := p.session.Subject.Pod()
		for member := range p.placed.Members(own.Namespace, p.gang) {
			if member.Pod.UID != own.UID {
				member.Pod.AddRequests(p.ofGang)
			}
		}
	}
	if len(p.ofGang) == 0 {
		return nil
	}
	return p.ofGang
}

// heldBeside returns the fact held of a pod that has an entry in the ledger.
func (p *Preemptor) heldBeside(pod *cluster.Pod) facts.Amounts {
	ledger := p.session.State.Ledger
	if p.held == nil {
		p.held = map[string]facts.Amounts{}
		for e := range ledger.All() {
			if p.held[e.Holder] == nil {
				p.held[e.Holder] = facts.Amounts{}
			}
			e.Pod.AddRequests(p.held[e.Holder])
		}
	}
	others := maps.Clone(p.held[ledger.Of(pod.UID).Holder])
	for resource := range others {
		others[resource] -= pod.Request(resource)
	}
	return others
}

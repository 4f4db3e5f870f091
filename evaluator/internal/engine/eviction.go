package engine

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Reasons for which the scheduler itself spares a pod that allow_eviction offers.
const (
	reclaimBarred  = "node(s) had a pod of the same owner, or of one that evicted this pod's in the last 10 minutes"
	reclaimsUsedUp = "node(s) had a pod of equal priority, but too many such pods were evicted in this minute"
)

// evictionKinds are the rules that are asked about a victim.
var evictionKinds = []policy.Kind{policy.DenyEviction, policy.AllowEviction, policy.EvictionCost}

func judgesVictims(p *link.Policy) bool {
	return slices.ContainsFunc(evictionKinds, func(kind policy.Kind) bool { return p.Rules[kind] != nil })
}

// evictionRule is one policy's deny_eviction, allow_eviction or eviction_cost, in one attempt.
type evictionRule struct {
	run       *run
	rule      *link.Rule
	readsGang bool
	// known holds the verdicts of a rule that cannot tell nodes apart. It is nil for other rules.
	// Most victims look alike to such a rule, and a verdict from here needs no trial of the node.
	known map[string]podVerdict
}

// evictionRules are the rules that have a say in one search for victims.
type evictionRules struct {
	deny, allow, cost []*evictionRule
	barred            map[string]bool // the workloads that the pod may not reclaim from; nil until needed
	keptProtector     *run            // a kept policy that has spared a pod, if any
}

// evictionRuns returns the policies that judge victims and apply to the pod. Most attempts evict nobody,
// so a policy that does nothing else is not even asked whether it applies before this is called.
func (a *attempt) evictionRuns() []*run {
	if a.victimJudges != nil {
		return a.victimJudges
	}
	a.victimJudges = []*run{}
	for _, p := range a.profile.Policies {
		if !judgesVictims(p) {
			continue
		}
		// The run is its own even for a policy that also filters, since its counts include nominees.
		r := &run{Policy: p}
		if !a.applies(r) && r.broken == nil {
			a.asked = append(a.asked, r)
			continue
		}
		r.setQuestions(a.ask(r, policy.Counts).Questions)
		a.asked = append(a.asked, r)
		a.victimJudges = append(a.victimJudges, r)
	}
	return a.victimJudges
}

// rulesOfEviction returns the enforced rules, and those of audited if that is not nil.
func (a *attempt) rulesOfEviction(audited *run) *evictionRules {
	rules := &evictionRules{}
	for _, r := range a.evictionRuns() {
		if r.enforced() || r == audited {
			rules.deny = a.appendRule(rules.deny, r, policy.DenyEviction)
			rules.allow = a.appendRule(rules.allow, r, policy.AllowEviction)
			rules.cost = a.appendRule(rules.cost, r, policy.EvictionCost)
		}
	}
	return rules
}

func (a *attempt) appendRule(rules []*evictionRule, r *run, kind policy.Kind) []*evictionRule {
	rule := r.Rules[kind]
	if rule == nil {
		return rules
	}
	e := &evictionRule{run: r, rule: rule}
	e.readsGang = a.opts.Plain || rule.Pair.Reaches(facts.Path{{Name: "victim"}, {Name: "gang"}})
	if !a.opts.Plain && !tellsNodesApart(r, rule) {
		e.known = map[string]podVerdict{}
	}
	return append(rules, e)
}

// tellsNodesApart reports whether a rule reads anything of a node but its victim.
func tellsNodesApart(r *run, rule *link.Rule) bool {
	isNotVictim := func(fact facts.Branch) bool { return fact.Name != "victim" }
	return len(rule.Node.Members) > 0 ||
		slices.ContainsFunc(rule.Pair.Members, isNotVictim) ||
		rule.Pod.Member("claims") != nil || // their users leave with the victims
		readsAnswerField(r, rule, "min") ||
		readsAnswerField(r, rule, cluster.NodeFields...)
}

func readsAnswerField(r *run, rule *link.Rule, fields ...string) bool {
	for i := range r.counts {
		for _, field := range fields {
			if rule.Counts.Reaches(facts.Path{{Name: "counts"}, {Name: r.counts[i].name}, {Name: field}}) {
				return true
			}
		}
	}
	return false
}

// countWithNominees answers the questions of a run from evictionRuns.
func (a *attempt) countWithNominees(r *run) {
	for i := range r.counts {
		if c := &r.counts[i]; c.Count == nil {
			c.Count = a.view.Count(c.question)
			c.AddNominees()
		}
	}
}

// mayReclaim reports whether an enforced allow_eviction applies to the pod.
func (a *attempt) mayReclaim() bool {
	allows := func(p *link.Policy) bool { return p.Mode == policy.Enforce && p.Rules[policy.AllowEviction] != nil }
	return slices.ContainsFunc(a.profile.Policies, allows) &&
		slices.ContainsFunc(a.evictionRuns(), func(r *run) bool { return allows(r.Policy) })
}

// prospect is a pod that might be evicted.
type prospect struct {
	*cluster.Pod
	cost      float64
	allowedBy *run // the policy that offers it, if it has the pod's own priority
}

// hearing asks the rules of eviction about the pods of one node.
type hearing struct {
	*attempt
	rules *evictionRules
	slot  int32
	gone  []*cluster.Pod // the candidates so far
	trial *cluster.Trial // the node without them; nil until a rule needs it
}

// prospects lists the node's pods whose priority allows their eviction, the dearest first.
func (h *hearing) prospects() []prospect {
	pods := h.state.PodsOn(h.slot)
	prospects := make([]prospect, 0, len(pods))
	for _, pod := range pods {
		// A rule might protect the pod for its owner's sake.
		if _, unread := h.state.UnreadOwner(pod); !unread && h.withinReach(h.rules, pod) {
			prospects = append(prospects, prospect{Pod: pod, cost: h.costOf(pod)})
		}
	}
	slices.SortStableFunc(prospects, compareWorth)
	return prospects
}

// costOf sums eviction_cost. A pod that has been evicted already costs nothing more.
func (h *hearing) costOf(pod *cluster.Pod) (cost float64) {
	if pod.Preempted {
		return 0
	}
	for _, e := range h.rules.cost {
		cost = addCosts(cost, h.verdictOn(e, pod).Number)
	}
	return cost
}

func addCosts(a, b float64) float64 { return min(max(a+b, -policy.MaxNumber), policy.MaxNumber) }

// compareWorth puts the higher priority first, then the higher cost, and then the pod that has run longer.
func compareWorth(a, b prospect) int {
	return cmp.Or(
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(b.cost, a.cost),
		cmp.Compare(startOf(a.Pod), startOf(b.Pod)),
	)
}

// judge goes through prospects from the cheapest, and asks about each with the earlier candidates gone.
// It returns the candidates, still the dearest first, and the pods that a rule or a limit spared.
func (h *hearing) judge(prospects []prospect) (candidates []prospect, spared []Spared) {
	if len(h.rules.deny)+len(h.rules.allow) == 0 {
		return prospects, nil
	}
	for _, p := range slices.Backward(prospects) {
		if !p.Preempted {
			if !h.outranks(p.Pod) {
				p.allowedBy = h.allower(p.Pod)
			}
			if !h.outranks(p.Pod) && p.allowedBy == nil {
				continue
			}
			if objections := h.objections(p); len(objections) > 0 {
				spared = append(spared, objections...)
				continue
			}
		}
		candidates = append(candidates, p)
		h.gone = append(h.gone, p.Pod)
		if h.trial != nil {
			h.trial.Remove(p.Pod)
		}
	}
	slices.Reverse(candidates)
	return candidates, spared
}

// allower returns the first policy whose allow_eviction holds for a pod, or nil.
func (h *hearing) allower(pod *cluster.Pod) *run {
	for _, e := range h.rules.allow {
		if h.verdictOn(e, pod).Defined {
			return e.run
		}
	}
	return nil
}

// objections returns the reasons of the first policy that spares a pod, or else the limit on reclaims that does.
func (h *hearing) objections(p prospect) (objections []Spared) {
	spare := func(policyName, message string) {
		objections = append(objections, Spared{p.Namespace, p.Name, h.state.Name(h.slot), policyName, message})
	}
	for _, e := range h.rules.deny {
		if n := h.verdictOn(e, p.Pod).note; n.refuses() {
			for _, message := range n.messages(e.run) {
				spare(e.run.Name, message)
			}
			if e.run.Kept {
				h.rules.keptProtector = e.run
			}
			return objections
		}
	}
	if p.allowedBy == nil {
		return nil
	}
	minute := h.view.Input.Now
	if h.rules.barred == nil {
		h.rules.barred = h.state.BarredWorkloads(h.subject.Pod(), minute)
	}
	switch {
	case h.rules.barred[h.state.TopOwner(p.Pod)]:
		spare("", reclaimBarred)
	case h.state.ReclaimsUsedUp(minute):
		spare("", reclaimsUsedUp)
	}
	return objections
}

// verdictOn runs one rule on one victim. A failure gives an undefined verdict, with the error in its note.
func (h *hearing) verdictOn(e *evictionRule, pod *cluster.Pod) podVerdict {
	if e.run.broken != nil {
		h.noteTimeout(e, e.run.broken)
		return podVerdict{note: e.run.broken}
	}
	victim := &h.scratch.victim
	*victim = h.state.Neighbor(pod)
	if e.readsGang {
		victim.Gang = h.state.GangOf(pod)
	}
	if len(e.rule.Counts.Members) > 0 || h.opts.Plain {
		h.countWithNominees(e.run)
	}
	if e.known == nil {
		return h.evaluateOn(e, victim)
	}
	key := h.victimKey(e, victim)
	verdict, known := e.known[string(key)]
	if !known {
		verdict = h.evaluateOn(e, victim)
		e.known[string(key)] = verdict
	}
	return verdict
}

// victimKey encodes what a rule that cannot tell nodes apart reads of a victim and of the candidates before it.
func (h *hearing) victimKey(e *evictionRule, victim *facts.Neighbor) []byte {
	key := h.scratch.victimKey[:0]
	if reads := e.rule.Pair.Member("victim"); reads != nil {
		key = reads.AppendKey(key, facts.Of(victim))
	}
	if e.rule.CountsPods {
		for _, pod := range h.gone {
			for i := range e.run.counts {
				key = e.run.counts[i].AppendShare(key, pod)
			}
		}
	}
	h.scratch.victimKey = key
	return key
}

func (h *hearing) evaluateOn(e *evictionRule, victim *facts.Neighbor) podVerdict {
	if h.trial == nil {
		h.trial = h.view.Trial(h.slot, func(pod *cluster.Pod) bool { return !slices.Contains(h.gone, pod) })
	}
	input := h.trialInput(e.run, e.rule, h.trial)
	input.Victim = victim
	verdict := h.judgeInput(e.run, e.rule, input)
	input.Victim = nil
	if verdict.note == nil {
		return verdict
	}
	if len(e.run.prints) < maxPrints {
		e.run.prints = append(e.run.prints, verdict.note.prints...)
	}
	if verdict.note.err != "" {
		h.report(e.run, e.rule.Kind, h.state.Name(h.slot), verdict.note.err)
		h.noteTimeout(e, verdict.note)
	}
	return verdict
}

// noteTimeout has the pod tried again if a time-out may have kept it from a victim.
func (h *hearing) noteTimeout(e *evictionRule, n *note) {
	if n.timedOut && e.run.enforced() && e.rule.Kind != policy.EvictionCost {
		h.timedOut = true
	}
}

// appendEvictionVersion appends all that decides who may be evicted, other than each node's own facts.
func (a *attempt) appendEvictionVersion(key []byte) []byte {
	if !a.mayPreempt() || !a.state.AnyBelow(a.subject.Pod().Priority) && !a.mayReclaim() {
		return key
	}
	rules := a.rulesOfEviction(nil)
	for _, e := range slices.Concat(rules.deny, rules.allow) {
		key = facts.AppendBool(a.podKey(key, e.rule), e.run.broken != nil)
		key = a.view.AppendVersion(key, e.rule.Wants)
		key = binary.AppendUvarint(key, a.state.Stamp().World) // owners and nominations
		key = facts.AppendText(key, a.state.GangNamerID())
		if len(e.rule.Counts.Members) == 0 || e.run.Rules[policy.Counts] == nil {
			continue
		}
		key = a.podKey(key, e.run.Rules[policy.Counts])
		key = binary.AppendUvarint(key, a.state.Stamp().Objects)
		a.countWithNominees(e.run)
		a.eachCount(e.run, e.rule.Counts, func(c *count) { key = c.AppendVersion(key) })
	}
	if len(rules.allow) > 0 && a.state.RecentReclaims(a.view.Input.Now) {
		key = binary.AppendVarint(key, a.view.Input.Now)
	}
	return key
}

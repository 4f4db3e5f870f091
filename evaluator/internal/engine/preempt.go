package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// Reasons why a node is no candidate for preemption, in kube-scheduler's words.
const (
	notHelpful = "Preemption is not helpful for scheduling"
	noVictims  = "No preemption victims found for incoming pod"
)

// Preemption is the engine's side of evaluator.Preemption, which documents the fields.
type Preemption struct {
	Node       string
	Victims    []*corev1.Pod
	Violations int
	Causes     []string
}

// searchGoal says how far the search for victims goes.
type searchGoal int

const (
	// leastHarmfulCandidate compares as many nodes as the profile asks for.
	leastHarmfulCandidate searchGoal = iota
	// anyCandidate stops at the first node, for a caller that only asks whether preemption could help.
	anyCandidate
)

// preemptionOutcome is the result of preempt.
type preemptionOutcome struct {
	preemption    *Preemption
	awaitsVictims bool
	whyNot        string // for the pod's message
	spared        []Spared
	audits        []Audit
}

// preempt looks for pods whose eviction would make room. It follows a filter that passed no node.
// There are four outcomes:
//
//   - The profile has preemption off, or there are no nodes. The outcome is empty.
//   - The pod is not eligible, by its preemptionPolicy, because the victims of its last preemption or their
//     volumes are still there, or because of a kept policy. whyNot says which; the second case sets awaitsVictims.
//   - No eviction would help. whyNot gives the nodes' reasons.
//   - Some would. preemption names the node and its victims.
func (a *attempt) preempt(goal searchGoal) preemptionOutcome {
	nodes := len(a.state.Live())
	if a.profile.Preemption.Disabled || nodes == 0 {
		return preemptionOutcome{}
	}

	// 1) Check that the pod may preempt now.
	if !a.mayPreempt() {
		return preemptionOutcome{whyNot: "not eligible due to preemptionPolicy=Never."}
	}
	if a.awaitsDetach() {
		return preemptionOutcome{awaitsVictims: true, whyNot: "not eligible until a volume is detached from the nominated node."}
	}
	if a.awaitsEvicted() {
		return preemptionOutcome{awaitsVictims: true, whyNot: "not eligible due to a terminating pod on the nominated node."}
	}
	if r := a.keptObjector(); r != nil {
		return waitsForKept(r)
	}

	// 2) Search, and report.
	search := &victimSearch{attempt: a, rules: a.rulesOfEviction(nil), start: unchosen}
	best := search.run(goal)
	if best != nil && search.rules.keptProtector != nil {
		return waitsForKept(search.rules.keptProtector)
	}
	outcome := preemptionOutcome{spared: search.sparedFor(best)}
	if best == nil {
		outcome.whyNot = unavailable(nodes, search.rejected)
	} else {
		outcome.preemption = search.preemptionOf(best)
	}
	if goal == leastHarmfulCandidate {
		outcome.audits = search.auditEvictions(best)
	}
	return outcome
}

// victimSearch is one search over the refused nodes, under one set of rules.
type victimSearch struct {
	*attempt
	rules    *evictionRules
	start    int // where a sample of the nodes begins
	rejected rejections
	spared   []Spared // the first few
}

// unchosen is the start of a search that has not needed one yet.
const unchosen = -1

// run returns the node to preempt on, or nil.
func (s *victimSearch) run(goal searchGoal) *candidate {
	// Keep the nodes where eviction could help, and where there is a pod to evict.
	resolvable := s.resolvableNodes()
	s.rejected = rejections{notHelpful: len(s.state.Live()) - len(resolvable)}
	wanted := s.wantedCandidates(len(resolvable))
	slots := s.withProspects(resolvable)
	s.rejected[noVictims] = len(resolvable) - len(slots)
	slots = s.passUnresolvableFilters(slots, s.rejected.add)

	// Find the victims on some of those nodes, and take the node where they matter least.
	if goal == anyCandidate {
		return s.firstCandidate(slots)
	}
	return s.bestCandidate(slots, wanted)
}

// rejections counts, for each reason, the nodes that are no candidates because of it.
type rejections map[string]int

func (counts rejections) add(r *run, n *note) {
	for _, reason := range n.messages(r) {
		counts[reason]++
	}
}

// addSpared counts one node under each reason for which a pod on it was spared.
func (counts rejections) addSpared(spared []Spared) {
	var reasons []string
	for _, pod := range spared {
		if !slices.Contains(reasons, pod.Message) {
			reasons = append(reasons, pod.Message)
			counts[pod.Message]++
		}
	}
}

// mayPreempt reports whether the profile and the pod allow it at all.
func (a *attempt) mayPreempt() bool {
	policy := a.subject.Object().Spec.PreemptionPolicy
	return !a.profile.Preemption.Disabled && (policy == nil || *policy != corev1.PreemptNever)
}

// awaitsVictims reports whether an earlier preemption for the pod is still under way.
func (a *attempt) awaitsVictims() bool { return a.awaitsDetach() || a.awaitsEvicted() }

// awaitsDetach reports whether only volumes that no pod uses any more keep the pod from its nominated node.
func (a *attempt) awaitsDetach() bool {
	slot, nominated := a.nominatedSlot()
	if !nominated || !a.view.Detaching(slot) {
		return false
	}
	trial := a.view.Trial(slot, keepAll)
	trial.Detach = cluster.DetachUnused
	_, n := a.filterBothWays(trial, slot)
	return n == nil && a.couldTake(slot)
}

// awaitsEvicted reports whether pods that were evicted on the pod's nominated node are still there,
// and the node could take the pod once they are gone.
func (a *attempt) awaitsEvicted() bool {
	slot, nominated := a.nominatedSlot()
	if !nominated {
		return false
	}
	isVictim := func(pod *cluster.Pod) bool {
		return pod.Preempted && (a.outranks(pod) || a.equals(pod) && a.mayReclaim())
	}
	return slices.ContainsFunc(a.state.PodsOn(slot), isVictim) && a.couldTake(slot)
}

// couldTake reports whether a node passes the filters that no eviction can lift.
func (a *attempt) couldTake(slot int32) bool {
	for _, r := range a.runs {
		if r.enforced() && !r.admits(a.state.Name(slot)) {
			return false
		}
	}
	return len(a.passUnresolvableFilters([]int32{slot}, func(*run, *note) {})) > 0
}

// outranks reports whether the pod being placed has a higher priority than another.
func (a *attempt) outranks(other *cluster.Pod) bool { return other.Priority < a.subject.Pod().Priority }

// equals reports whether the pod being placed has the same priority as another.
func (a *attempt) equals(other *cluster.Pod) bool { return other.Priority == a.subject.Pod().Priority }

// withinReach reports whether a pod's priority lets the rules consider its eviction.
func (a *attempt) withinReach(rules *evictionRules, pod *cluster.Pod) bool {
	return a.outranks(pod) || len(rules.allow) > 0 && a.equals(pod)
}

// resolvableNodes returns the nodes that were refused for something that eviction can change.
// A node where a policy failed is not one of them.
func (a *attempt) resolvableNodes() []int32 {
	slots := a.scratch.resolvable[:0]
	for _, r := range a.refused {
		if r.note.err == "" && r.run.evictable() {
			slots = append(slots, r.slot)
		}
	}
	a.scratch.resolvable = slots
	return slots
}

// withProspects returns those of slots that have a pod within reach. It reuses their memory.
func (s *victimSearch) withProspects(slots []int32) []int32 {
	if len(s.rules.allow) == 0 && !s.state.AnyBelow(s.subject.Pod().Priority) {
		return nil
	}
	withinReach := func(pod *cluster.Pod) bool { return s.withinReach(s.rules, pod) }
	return slices.DeleteFunc(slots, func(slot int32) bool { return !slices.ContainsFunc(s.state.PodsOn(slot), withinReach) })
}

// passUnresolvableFilters removes from slots the nodes that a filter refuses whatever pods are on them.
func (a *attempt) passUnresolvableFilters(slots []int32, refuse func(*run, *note)) []int32 {
	for _, r := range a.runs {
		if r.enforced() && !r.evictable() && len(slots) > 0 {
			slots = a.deny(r, slots, func(_ int32, n *note) { refuse(r, n) })
		}
	}
	return slots
}

// wantedCandidates returns how many candidates are enough to choose from.
func (a *attempt) wantedCandidates(resolvable int) int {
	settings := a.profile.Preemption
	return max(resolvable*settings.MinCandidatePercent/100, settings.MinCandidates)
}

// firstCandidate returns the first of slots where eviction makes room, or nil.
func (s *victimSearch) firstCandidate(slots []int32) *candidate {
	for _, slot := range slots {
		if c := s.selectVictims(slot, nil); c != nil {
			return c
		}
	}
	return nil
}

// bestCandidate goes round slots until it has the wanted number of candidates, one of them within
// all disruption budgets. It returns the least harmful, or nil if there is none.
func (s *victimSearch) bestCandidate(slots []int32, wanted int) *candidate {
	sampling := len(slots) > wanted
	offset := 0
	if sampling { // the same few nodes should not always pay
		if s.start == unchosen {
			s.start = s.random.IntN(len(slots))
		}
		offset = s.start
	}
	var best, rival *candidate
	found := 0
	for i := range slots {
		c := s.selectVictims(slots[(offset+i)%len(slots)], rival)
		if c == nil {
			continue
		}
		found++
		if best == nil || compareHarm(c, best) < 0 {
			best = c
		}
		if sampling {
			rival = best
		}
		if found >= wanted && best.violations == 0 {
			break
		}
	}
	return best
}

func (s *victimSearch) preemptionOf(c *candidate) *Preemption {
	p := &Preemption{Node: s.state.Name(c.slot), Violations: c.violations}
	for _, victim := range c.victims {
		p.Victims = append(p.Victims, victim.Object)
		p.Causes = append(p.Causes, s.causeOf(c, victim))
	}
	return p
}

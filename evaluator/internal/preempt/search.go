package preempt

import (
	"math/rand/v2"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Reasons why a node is no candidate for preemption, in kube-scheduler's words.
const (
	notHelpful = "Preemption is not helpful for scheduling"
	noVictims  = "No preemption victims found for incoming pod"
)

// maxRehearings bounds how often the pods of one node are put to the rules in another order.
const maxRehearings = 8

// Filter is the preemptor's filters, as they judge it where it evicts.
type Filter interface {
	// Possible removes from slots the nodes that are refused whatever pods are evicted there.
	Possible(slots []int32, refuse func(verdict.Refusal)) []int32
	// Trial returns a node as it would be once some pods had gone, and their volumes and devices after them.
	Trial(slot int32, gone func(*cluster.Pod) bool) *cluster.Trial
	// NeedsSharers reports whether a node cannot give the pod its devices, now or beside those that are promised room,
	// and has the room for it otherwise once some of its pods have gone.
	NeedsSharers(slot int32, gone func(*cluster.Pod) bool) bool
	// Judge returns the first refusal of a trial, if there is one.
	Judge(trial *cluster.Trial) verdict.Refusal
}

// Goal says how far a search goes.
type Goal int

const (
	// LeastHarm compares as many nodes as the profile asks for.
	LeastHarm Goal = iota
	// AnyNode stops at the first node, for a caller that only asks whether preemption could help.
	AnyNode
)

// Outcome is the result of a search.
type Outcome struct {
	// Plan is nil if no eviction would help. Rejected then counts, for each reason, the nodes that it holds for.
	Plan     *Plan
	Rejected map[string]int
	Spared   []result.Spared
	Audits   []result.Audit
	// KeptProtector is a policy in its grace period that has spared a pod, if there is one.
	KeptProtector *verdict.Run
}

// Search looks for victims on the nodes that were refused for something that eviction can change.
// random picks where a sample of many nodes begins.
func (p *Preemptor) Search(filter Filter, nodes []int32, goal Goal, random *rand.Rand) Outcome {
	start := -1
	startOfSample := func(nodes int) int {
		if start < 0 {
			start = random.IntN(nodes)
		}
		return start
	}
	s := &search{rules: p.rules(nil), filter: filter, nodes: nodes, startOfSample: startOfSample}
	best := s.run(goal)
	outcome := Outcome{Plan: best, Rejected: s.rejected, Spared: s.sparedFor(best), KeptProtector: s.keptProtector}
	if goal == LeastHarm {
		s.addCauses(best)
		outcome.Audits = s.audit(best)
	}
	return outcome
}

// Clearable returns up to most of some nodes that would pass without all the pods that the rules let go there, which may
// be none. Each plan has all those pods as its victims.
func (p *Preemptor) Clearable(filter Filter, nodes []int32, most int) (plans []*Plan) {
	s := &search{rules: p.rules(nil), filter: filter}
	for _, slot := range filter.Possible(nodes, func(verdict.Refusal) {}) {
		var evictable []Victim
		if p.Eligible() {
			h := hearing{rules: s.rules, slot: slot}
			evictable = h.judge(h.candidates(s.podsFor(slot)), nil).evictable
		}
		if s.fitsWithout(slot, evictable) {
			plans = append(plans, &Plan{Slot: slot, Victims: evictable, Harm: HarmOf(evictable, 0)})
		}
		if len(plans) == most {
			break
		}
	}
	return plans
}

// search is one pass over the nodes, under one set of rules.
type search struct {
	*rules
	filter        Filter
	nodes         []int32
	startOfSample func(nodes int) int

	rejected map[string]int
	spared   []result.Spared // the first few
	pools    []pool          // see sharersFor
}

// run returns the node to preempt on, or nil.
func (s *search) run(goal Goal) *Plan {
	// Keep the nodes where there is a pod to evict, and where eviction could help.
	state := s.session.State
	var slots []int32
	if len(s.allow) > 0 || state.AnyBelow(s.priority) {
		slots = slices.DeleteFunc(slices.Clone(s.nodes), func(slot int32) bool {
			return !slices.ContainsFunc(state.PodsOn(slot), s.reaches) && len(s.sharersFor(slot)) == 0
		})
	}
	s.rejected = map[string]int{notHelpful: len(state.Live()) - len(s.nodes), noVictims: len(s.nodes) - len(slots)}
	slots = s.filter.Possible(slots, s.reject)

	// Find the victims on some of those nodes, and take the node where they matter least.
	if goal == LeastHarm {
		return s.best(slots)
	}
	for _, slot := range slots {
		if plan := s.planOn(slot, nil); plan != nil {
			return plan
		}
	}
	return nil
}

func (s *search) reject(r verdict.Refusal) {
	for _, reason := range r.Messages() {
		s.rejected[reason]++
	}
}

// best goes round slots until it has as many plans as the profile wants, one of them within
// all disruption budgets. It returns the least harmful, or nil if there is none.
func (s *search) best(slots []int32) *Plan {
	settings := s.session.Profile.Preemption
	wanted := max(len(s.nodes)*settings.MinCandidatePercent/100, settings.MinCandidates)
	sampling := len(slots) > wanted
	offset := 0
	if sampling { // the same few nodes should not always pay
		offset = s.startOfSample(len(slots))
	}

	var best, rival *Plan
	found := 0
	for i := range slots {
		plan := s.planOn(slots[(offset+i)%len(slots)], rival)
		if plan == nil {
			continue
		}
		found++
		if best == nil || plan.Harm.Compare(best.Harm) < 0 {
			best = plan
		}
		if sampling {
			rival = best
		}
		if found >= wanted && best.Harm.Violations == 0 {
			break
		}
	}
	return best
}

// planOn finds the pods that must leave for the pod to pass the filters on a node.
// It returns nil if eviction does not help, and records why.
//
// rival, if not nil, is the best plan of a sample. A node that could not beat it with one victim, or else
// with no pod spared, is worth no more time. If eviction helps there, the result is rival itself.
func (s *search) planOn(slot int32, rival *Plan) *Plan {
	h := hearing{rules: s.rules, slot: slot}
	candidates := h.candidates(s.podsFor(slot))
	if rival != nil && !mayDoLessHarm(candidates, rival.Harm) {
		if len(candidates) > 0 && s.fitsWithout(slot, candidates) {
			return rival
		}
		return nil
	}
	if rival != nil && len(s.deny)+len(s.allow) > 0 {
		if unjudged, _ := s.reprieve(slot, candidates); unjudged != nil && unjudged.Harm.Compare(rival.Harm) >= 0 {
			return rival
		}
	}

	found := h.judge(candidates, nil)
	plan, refusal := s.reprieve(slot, found.evictable)
	rulesInTheWay := plan == nil && len(found.evictable) < len(candidates) && s.fitsWithout(slot, candidates)
	if rulesInTheWay {
		// The cheapest pods may have used up what a rule allows, and so shield the one that is needed.
		for i := 0; plan == nil && i < min(len(found.shielded), maxRehearings); i++ {
			again := h.judge(candidates, found.shielded[i:])
			if plan, _ = s.reprieve(slot, again.evictable); plan != nil {
				found = again
			}
		}
	}

	if plan != nil {
		plan = s.breakingOneGang(plan, found.evictable)
	}

	s.spared = append(s.spared, found.spared[:min(len(found.spared), maxSpared-len(s.spared))]...)
	switch {
	case plan != nil:
		plan.spared = found.spared
	case rulesInTheWay && len(found.spared) > 0:
		s.rejectForSpared(found.spared)
	case refusal.Refuses():
		s.reject(refusal)
	default:
		s.rejected[noVictims]++
	}
	return plan
}

// rejectForSpared counts one node under each reason for which a pod on it was spared.
func (s *search) rejectForSpared(spared []result.Spared) {
	var reasons []string
	for _, pod := range spared {
		if !slices.Contains(reasons, pod.Message) {
			reasons = append(reasons, pod.Message)
			s.rejected[pod.Message]++
		}
	}
}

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
}

// preempt looks for pods whose eviction would make room. It follows a filter that passed no node.
// There are four outcomes:
//
//   - The profile has preemption off, or there are no nodes. The outcome is empty.
//   - The pod is not eligible, by its preemptionPolicy or because the victims of its last preemption
//     are still terminating. whyNot says which, and in the second case awaitsVictims is set.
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
	if a.awaitsVictims() {
		return preemptionOutcome{awaitsVictims: true, whyNot: "not eligible due to a terminating pod on the nominated node."}
	}

	// 2) Keep the nodes where eviction could help, and where there is a pod to evict.
	resolvable := a.resolvableNodes()
	rejected := rejections{notHelpful: nodes - len(resolvable)}
	wanted := a.wantedCandidates(len(resolvable))
	slots := a.withLowerPriorityPods(resolvable)
	rejected[noVictims] = len(resolvable) - len(slots)
	slots = a.passUnresolvableFilters(slots, rejected.add)

	// 3) Find the victims on some of those nodes, and take the node where they matter least.
	var best *candidate
	if goal == anyCandidate {
		best = a.firstCandidate(slots, rejected)
	} else {
		best = a.bestCandidate(slots, wanted, rejected)
	}
	if best == nil {
		return preemptionOutcome{whyNot: unavailable(nodes, rejected)}
	}
	return preemptionOutcome{preemption: a.preemptionOf(best)}
}

// rejections counts, for each reason, the nodes that are no candidates because of it.
type rejections map[string]int

func (counts rejections) add(r *run, n *note) {
	for _, reason := range n.messages(r) {
		counts[reason]++
	}
}

// mayPreempt reports whether the profile and the pod allow it at all.
func (a *attempt) mayPreempt() bool {
	policy := a.subject.Object().Spec.PreemptionPolicy
	return !a.profile.Preemption.Disabled && (policy == nil || *policy != corev1.PreemptNever)
}

// awaitsVictims reports whether pods that were evicted on the pod's nominated node are still there,
// and the node could take the pod once they are gone.
func (a *attempt) awaitsVictims() bool {
	slot, nominated := a.nominatedSlot()
	if !nominated {
		return false
	}
	isVictim := func(pod *cluster.Pod) bool { return pod.Preempted && a.outranks(pod) }
	if !slices.ContainsFunc(a.state.PodsOn(slot), isVictim) {
		return false
	}
	for _, r := range a.runs {
		if r.enforced() && !r.admits(a.state.Name(slot)) {
			return false
		}
	}
	return len(a.passUnresolvableFilters([]int32{slot}, func(*run, *note) {})) > 0
}

// outranks reports whether the pod being placed has a higher priority than another.
func (a *attempt) outranks(other *cluster.Pod) bool { return other.Priority < a.subject.Pod().Priority }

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

// withLowerPriorityPods returns those of slots that have a pod to evict. It reuses their memory.
func (a *attempt) withLowerPriorityPods(slots []int32) []int32 {
	if !a.state.AnyBelow(a.subject.Pod().Priority) {
		return nil
	}
	return slices.DeleteFunc(slots, func(slot int32) bool { return !slices.ContainsFunc(a.state.PodsOn(slot), a.outranks) })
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
func (a *attempt) firstCandidate(slots []int32, rejected rejections) *candidate {
	for _, slot := range slots {
		if c := a.selectVictims(slot, rejected); c != nil {
			return c
		}
	}
	return nil
}

// bestCandidate goes round slots until it has the wanted number of candidates, one of them within
// all disruption budgets. It returns the least harmful, or nil if there is none.
func (a *attempt) bestCandidate(slots []int32, wanted int, rejected rejections) *candidate {
	offset := 0
	if len(slots) > wanted { // the same few nodes should not always pay
		offset = a.random.IntN(len(slots))
	}
	var best *candidate
	found := 0
	for i := range slots {
		c := a.selectVictims(slots[(offset+i)%len(slots)], rejected)
		if c == nil {
			continue
		}
		found++
		if best == nil || compareHarm(c, best) < 0 {
			best = c
		}
		if found >= wanted && best.violations == 0 {
			break
		}
	}
	return best
}

func (a *attempt) preemptionOf(c *candidate) *Preemption {
	p := &Preemption{Node: a.state.Name(c.slot), Violations: c.violations}
	for _, pod := range c.victims {
		p.Victims = append(p.Victims, pod.Object)
	}
	return p
}

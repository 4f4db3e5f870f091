package engine

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// Reasons why a node is no candidate for preemption, in kube-scheduler's words.
const (
	notHelpful = "Preemption is not helpful for scheduling"
	noVictims  = "No preemption victims found for incoming pod"
)

// Preemption makes room for a pod on a node.
type Preemption struct {
	Node string
	// Victims are the pods to evict, most important first. They hold their metadata, but not all of their spec.
	Victims []*corev1.Pod
	// Violations is how many of them exceed a PodDisruptionBudget.
	Violations int
}

type candidate struct {
	slot       int32
	victims    []*cluster.Pod // most important first
	violations int
}

// startOf ranks a pod that has not started as the youngest.
func startOf(pod *cluster.Pod) int64 { return cmp.Or(pod.StartTime, math.MaxInt64) }

func moreImportant(a, b *cluster.Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a), startOf(b)))
}

// weight makes each victim cost something, however low its priority.
func (c *candidate) weight() (sum int64) {
	for _, pod := range c.victims {
		sum += int64(pod.Priority) - math.MinInt32
	}
	return sum
}

func lessHarmful(a, b *candidate) int {
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.victims[0].Priority, b.victims[0].Priority),
		cmp.Compare(a.weight(), b.weight()),
		cmp.Compare(len(a.victims), len(b.victims)),
		cmp.Compare(startOf(b.victims[0]), startOf(a.victims[0])),
	)
}

// mayPreempt reports whether the profile and the pod allow it at all.
func (a *attempt) mayPreempt() bool {
	policy := a.subject.Object().Spec.PreemptionPolicy
	return !a.profile.Preemption.Disabled && (policy == nil || *policy != corev1.PreemptNever)
}

// awaitsVictims reports whether pods that were evicted on the pod's nominated node are still there, and their going can help.
func (a *attempt) awaitsVictims() bool {
	own := a.subject.Pod()
	slot, exists := a.state.Slot(a.state.Nomination(own.UID))
	return exists && slices.ContainsFunc(a.state.PodsOn(slot), func(pod *cluster.Pod) bool { return pod.Preempted && pod.Priority < own.Priority }) &&
		!slices.ContainsFunc(a.runs, func(r *run) bool { return r.enforced() && !r.admits(a.state.Name(slot)) }) &&
		len(a.lastingFilters([]int32{slot}, func(*run, *note) {})) > 0
}

// lastingFilters removes from rows the nodes that a filter refuses whatever pods are on them.
func (a *attempt) lastingFilters(rows []int32, refuse func(*run, *note)) []int32 {
	for _, r := range a.runs {
		if r.enforced() && !r.evictable() && len(rows) > 0 {
			rows = a.deny(r, rows, func(_ int32, n *note) { refuse(r, n) })
		}
	}
	return rows
}

// preempt follows a filter that passed no node. It returns the least harmful way to
// make room, or else what to add to the pod's message. awaiting tells that an earlier
// preemption is still under way. With anyWay it settles for the first candidate.
func (a *attempt) preempt(anyWay bool) (best *candidate, message string, awaiting bool) {
	switch {
	case a.profile.Preemption.Disabled || len(a.state.Live()) == 0:
		return nil, "", false
	case !a.mayPreempt():
		return nil, " preemption: not eligible due to preemptionPolicy=Never.", false
	case a.awaitsVictims():
		return nil, " preemption: not eligible due to a terminating pod on the nominated node.", true
	}
	byReason := map[string]int{}
	blame := func(r *run, n *note) {
		for _, reason := range n.messages(r) {
			byReason[reason]++
		}
	}
	rows, resolvable := a.preemptible()
	byReason[notHelpful], byReason[noVictims] = len(a.state.Live())-resolvable, resolvable-len(rows)
	rows = a.lastingFilters(rows, blame)

	settings := a.profile.Preemption
	wanted, found, offset := max(resolvable*settings.MinCandidatePercent/100, settings.MinCandidates), 0, 0
	if !anyWay && len(rows) > wanted {
		offset = a.random.IntN(len(rows))
	}
	for i := 0; i < len(rows) && (best == nil || !anyWay && (found < wanted || best.violations > 0)); i++ {
		if c := a.candidate(rows[(offset+i)%len(rows)], blame); c != nil {
			if found++; best == nil || lessHarmful(c, best) < 0 {
				best = c
			}
		}
	}
	if best != nil {
		return best, "", false
	}
	return nil, " preemption: " + unavailable(len(a.state.Live()), byReason), false
}

// preemptible returns the refused nodes where eviction could help and there is someone
// to evict, and the number where it could help. A node where a policy failed is not one.
func (a *attempt) preemptible() (rows []int32, resolvable int) {
	priority := a.subject.Pod().Priority
	anyBelow := a.state.AnyBelow(priority)
	for _, r := range a.refused {
		if r.note.err != "" || !r.run.evictable() {
			continue
		}
		resolvable++
		if anyBelow && slices.ContainsFunc(a.state.PodsOn(r.slot), func(pod *cluster.Pod) bool { return pod.Priority < priority }) {
			rows = append(rows, r.slot)
		}
	}
	return rows, resolvable
}

// candidate takes every less important pod off a node, and puts back all that the policies allow.
func (a *attempt) candidate(slot int32, blame func(*run, *note)) *candidate {
	priority := a.subject.Pod().Priority
	var lower []*cluster.Pod
	trial := a.view.Trial(slot, func(pod *cluster.Pod) bool {
		if pod.Priority < priority {
			lower = append(lower, pod)
		}
		return pod.Priority >= priority
	})
	if r, n := a.tryBothWays(trial, slot); n != nil {
		blame(r, n)
		return nil
	}
	slices.SortStableFunc(lower, moreImportant)
	var protected, others []*cluster.Pod
	for i, violating := range a.state.Violating(lower) {
		if violating {
			protected = append(protected, lower[i])
		} else {
			others = append(others, lower[i])
		}
	}
	search := reprieve{attempt: a, trial: trial, slot: slot}
	search.putBack(protected, false)
	c := &candidate{slot: slot, violations: len(search.victims)}
	search.putBack(others, c.violations == 0)
	if search.failure.note != nil {
		blame(search.failure.run, search.failure.note)
		return nil
	}
	if c.victims = search.victims; len(c.victims) == 0 {
		return nil
	}
	slices.SortStableFunc(c.victims, moreImportant)
	return c
}

// reprieve finds which pods can stay.
type reprieve struct {
	*attempt
	trial   *cluster.Trial
	slot    int32
	victims []*cluster.Pod
	failure refusal // a policy's error, which must never cost a pod its place
}

// putBack returns pods to the node in order, making victims of those that do not fit. It
// tries many at once and halves on a refusal, which gives what one by one would for any
// policy that more pods cannot appease, in far fewer evaluations. tooMany tells that
// the node is known to refuse with all of them.
func (s *reprieve) putBack(pods []*cluster.Pod, tooMany bool) {
	if len(pods) == 0 || s.failure.note != nil {
		return
	}
	if !tooMany || len(pods) == 1 {
		for _, pod := range pods {
			s.trial.Add(pod)
		}
		r, n := s.tryBothWays(s.trial, s.slot)
		if n == nil {
			return
		}
		if n.err != "" {
			s.failure = refusal{s.slot, r, n}
			return
		}
		for _, pod := range pods {
			s.trial.Remove(pod)
		}
	}
	if len(pods) == 1 {
		s.victims = append(s.victims, pods[0])
		return
	}
	half, before := len(pods)/2, len(s.victims)
	s.putBack(pods[:half], false)
	s.putBack(pods[half:], len(s.victims) == before)
}

func (a *attempt) preemption(c *candidate) *Preemption {
	p := &Preemption{Node: a.state.Name(c.slot), Violations: c.violations}
	for _, pod := range c.victims {
		p.Victims = append(p.Victims, pod.Object)
	}
	return p
}

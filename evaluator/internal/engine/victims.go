package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// candidate is a node where evicting some pods makes room.
type candidate struct {
	slot       int32
	victims    []prospect // most important first; never empty
	violations int        // how many of them exceed a disruption budget
	spared     []Spared   // the node's pods that a rule kept from being victims
}

// compareHarm orders candidates, the least harmful first. Where no victim has a cost, it is kube-scheduler's order.
func compareHarm(a, b *candidate) int {
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.victims[0].Priority, b.victims[0].Priority),
		cmp.Compare(a.cost(), b.cost()),
		cmp.Compare(a.prioritySum(), b.prioritySum()),
		cmp.Compare(len(a.victims), len(b.victims)),
		cmp.Compare(startOf(b.victims[0].Pod), startOf(a.victims[0].Pod)), // the later start loses less work
	)
}

func (c *candidate) cost() (sum float64) {
	for _, victim := range c.victims {
		sum = addCosts(sum, victim.cost)
	}
	return sum
}

// prioritySum shifts priorities to be positive, so that one more victim never lowers the sum.
func (c *candidate) prioritySum() (sum int64) {
	for _, pod := range c.victims {
		sum += int64(pod.Priority) - math.MinInt32
	}
	return sum
}

// compareImportance puts the higher priority first, and then the pod that has run longer.
func compareImportance(a, b prospect) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a.Pod), startOf(b.Pod)))
}

// startOf ranks a pod that has not started as the youngest.
func startOf(pod *cluster.Pod) int64 { return cmp.Or(pod.StartTime, math.MaxInt64) }

// selectVictims finds the pods that must leave a node for the pod to pass the filters there.
// It returns nil if eviction does not help, and records why.
//
// rival, if not nil, is the best candidate of a sample. A node that could not beat it even with no
// pod spared is not worth the rules' time. The result is then rival itself.
func (s *victimSearch) selectVictims(slot int32, rival *candidate) *candidate {
	if r, n := s.refusedForNominees(slot); n != nil {
		s.rejected.add(r, n)
		return nil
	}
	h := hearing{attempt: s.attempt, rules: s.rules, slot: slot}
	prospects := h.prospects()
	if rival != nil && len(s.rules.deny)+len(s.rules.allow) > 0 {
		unjudged, _ := s.reprieveOn(slot, prospects)
		if unjudged != nil && compareHarm(unjudged, rival) >= 0 {
			return rival
		}
	}

	removable, spared := h.judge(prospects)
	s.spared = append(s.spared, spared[:min(len(spared), maxSpared-len(s.spared))]...)
	c, refused := s.reprieveOn(slot, removable)
	switch {
	case c != nil:
		c.spared = spared
	case len(spared) > 0 && s.fitsWithout(slot, prospects):
		s.rejected.addSpared(spared)
	case refused.note != nil:
		s.rejected.add(refused.run, refused.note)
	default:
		s.rejected[noVictims]++
	}
	return c
}

// refusedForNominees runs the filters that must cause no eviction, with the node's nominees beside all of its pods.
func (a *attempt) refusedForNominees(slot int32) (*run, *note) {
	neverEvicts := func(r *run) bool { return r.swayedByPods() && !r.evictable() }
	nominees := a.nomineesAhead(slot)
	if len(nominees) == 0 || !slices.ContainsFunc(a.runs, neverEvicts) {
		return nil, nil
	}
	trial := a.view.Trial(slot, keepAll)
	for _, pod := range nominees {
		trial.Add(pod)
	}
	return a.filterTrialBy(trial, neverEvicts)
}

// trialWithout returns a node as it would be once some pods had gone, and their volumes after them.
func (a *attempt) trialWithout(slot int32, removed []prospect) *cluster.Trial {
	trial := a.view.Trial(slot, func(pod *cluster.Pod) bool {
		return !slices.ContainsFunc(removed, func(p prospect) bool { return p.Pod == pod })
	})
	trial.Detach = cluster.DetachVictims
	if len(a.nomineesAhead(slot)) > 0 { // they count in place of their victims' volumes
		trial.Detach = cluster.DetachUnused
	}
	return trial
}

func (a *attempt) fitsWithout(slot int32, removed []prospect) bool {
	_, n := a.filterBothWays(a.trialWithout(slot, removed), slot)
	return n == nil
}

// reprieveOn picks the victims out of removable, which has the dearest first. Without
// a candidate it returns the refusal that stands in the way, if there is one.
func (a *attempt) reprieveOn(slot int32, removable []prospect) (*candidate, refusal) {
	if len(removable) == 0 {
		return nil, refusal{}
	}

	// 1) Take them all off. If that is not enough, nothing is.
	trial := a.trialWithout(slot, removable)
	r, n := a.filterBothWays(trial, slot)
	if n != nil {
		return nil, refusal{slot, r, n}
	}

	// 2) Put back as many as can stay: first those that a disruption budget protects, each group in order.
	protected, others := a.splitByBudget(removable)
	search := reprieve{attempt: a, trial: trial, slot: slot}
	search.putBack(protected)
	violations := len(search.victims)
	if violations == 0 && !a.view.UsesVolumes() {
		search.putBackSome(others) // with all of them the node would be as it was when it refused the pod
	} else {
		search.putBack(others)
	}
	if search.failure.note != nil || len(search.victims) == 0 {
		return nil, search.failure
	}

	// 3) The rest are the victims.
	c := &candidate{slot: slot, violations: violations}
	for _, p := range removable {
		if slices.Contains(search.victims, p.Pod) {
			c.victims = append(c.victims, p)
		}
	}
	slices.SortStableFunc(c.victims, compareImportance)
	return c, refusal{}
}

// splitByBudget sets apart the pods whose eviction, in this order, would exceed a disruption budget.
func (a *attempt) splitByBudget(removable []prospect) (protected, others []*cluster.Pod) {
	pods := make([]*cluster.Pod, len(removable))
	for i, p := range removable {
		pods[i] = p.Pod
	}
	for i, violating := range a.state.Violating(pods) {
		if violating {
			protected = append(protected, pods[i])
		} else {
			others = append(others, pods[i])
		}
	}
	return protected, others
}

// reprieve finds which of the pods that were taken off a node can stay.
//
// It puts back many pods at once, and halves the group on a refusal. That takes far fewer evaluations than
// one pod at a time. The result is the same, provided that adding a pod never turns a refusal into a pass.
type reprieve struct {
	*attempt
	trial   *cluster.Trial
	slot    int32
	victims []*cluster.Pod
	failure refusal // a policy's error, which ends the search so that it never costs a pod its place
}

// putBack returns pods to the node in order, and makes victims of those that do not fit.
func (s *reprieve) putBack(pods []*cluster.Pod) {
	if len(pods) == 0 || s.failure.note != nil {
		return
	}
	allFit := s.tryAll(pods)
	switch {
	case allFit, s.failure.note != nil:
	case len(pods) == 1:
		s.victims = append(s.victims, pods[0])
	default:
		s.putBackSome(pods)
	}
}

// putBackSome is putBack for pods that are known not to fit all together.
func (s *reprieve) putBackSome(pods []*cluster.Pod) {
	if len(pods) <= 1 || s.failure.note != nil {
		s.putBack(pods)
		return
	}
	first, second := pods[:len(pods)/2], pods[len(pods)/2:]
	victimsBefore := len(s.victims)
	s.putBack(first)
	if len(s.victims) == victimsBefore { // all of the first half fit, so the second cannot
		s.putBackSome(second)
	} else {
		s.putBack(second)
	}
}

// tryAll leaves pods on the node if the filters then still pass, and reports whether they do.
func (s *reprieve) tryAll(pods []*cluster.Pod) bool {
	for _, pod := range pods {
		s.trial.Add(pod)
	}
	r, n := s.filterBothWays(s.trial, s.slot)
	if n == nil {
		return true
	}
	if n.err != "" {
		s.failure = refusal{s.slot, r, n}
	}
	for _, pod := range pods {
		s.trial.Remove(pod)
	}
	return false
}

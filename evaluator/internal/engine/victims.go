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
	victims    []*cluster.Pod // most important first; never empty
	violations int            // how many of them exceed a disruption budget
}

// compareHarm orders candidates as kube-scheduler does, the least harmful first.
func compareHarm(a, b *candidate) int {
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.victims[0].Priority, b.victims[0].Priority),
		cmp.Compare(a.prioritySum(), b.prioritySum()),
		cmp.Compare(len(a.victims), len(b.victims)),
		cmp.Compare(startOf(b.victims[0]), startOf(a.victims[0])), // the later start loses less work
	)
}

// prioritySum shifts priorities to be positive, so that one more victim never lowers the sum.
func (c *candidate) prioritySum() (sum int64) {
	for _, pod := range c.victims {
		sum += int64(pod.Priority) - math.MinInt32
	}
	return sum
}

// compareImportance puts the higher priority first, and then the pod that has run longer.
func compareImportance(a, b *cluster.Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a), startOf(b)))
}

// startOf ranks a pod that has not started as the youngest.
func startOf(pod *cluster.Pod) int64 { return cmp.Or(pod.StartTime, math.MaxInt64) }

// selectVictims finds the pods that must leave a node for the pod to pass the filters there.
// It returns nil if eviction does not help, and adds the reason to rejected.
func (a *attempt) selectVictims(slot int32, rejected rejections) *candidate {
	// 1) Take off every pod of lower priority. If that is not enough, nothing is.
	var removed []*cluster.Pod
	for _, pod := range a.state.PodsOn(slot) {
		if a.outranks(pod) {
			removed = append(removed, pod)
		}
	}
	trial := a.view.Trial(slot, func(pod *cluster.Pod) bool { return !a.outranks(pod) })
	r, n := a.filterBothWays(trial, slot)
	if n != nil {
		rejected.add(r, n)
		return nil
	}

	// 2) Put back as many as can stay: first those that a disruption budget protects, each group by importance.
	slices.SortStableFunc(removed, compareImportance)
	protected, others := a.splitByBudget(removed)
	search := reprieve{attempt: a, trial: trial, slot: slot}
	search.putBack(protected)
	violations := len(search.victims)
	if violations == 0 {
		search.putBackSome(others) // with all of them the node would be as it was when it refused the pod
	} else {
		search.putBack(others)
	}
	if search.failure.note != nil {
		rejected.add(search.failure.run, search.failure.note)
		return nil
	}

	// 3) The rest are the victims.
	if len(search.victims) == 0 {
		return nil
	}
	slices.SortStableFunc(search.victims, compareImportance)
	return &candidate{slot: slot, victims: search.victims, violations: violations}
}

// splitByBudget sets apart the pods whose eviction, in this order, would exceed a disruption budget.
func (a *attempt) splitByBudget(pods []*cluster.Pod) (protected, others []*cluster.Pod) {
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

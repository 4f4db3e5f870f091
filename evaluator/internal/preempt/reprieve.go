package preempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

func (s *search) fitsWithout(slot int32, victims []Victim) bool {
	return !s.filter.Judge(s.without(slot, victims).trial).Refuses()
}

// without returns a node with some victims taken off.
func (s *search) without(slot int32, victims []Victim) *reprieve {
	r := &reprieve{filter: s.filter}
	if !slices.ContainsFunc(victims, func(v Victim) bool { return v.gang != "" || v.Pods[0].Slot() != slot }) {
		r.trial = s.filter.Trial(slot, func(pod *cluster.Pod) bool {
			return slices.ContainsFunc(victims, func(v Victim) bool { return v.Pods[0] == pod })
		})
		return r
	}
	r.trial, r.taken = s.filter.Trial(slot, nil), map[*cluster.Pod]int{}
	r.move(victims, +1)
	return r
}

// reprieve picks the victims out of evictable, which has the dearest first. Without
// a plan it returns the refusal that stands in the way, if there is one.
func (s *search) reprieve(slot int32, evictable []Victim) (*Plan, verdict.Refusal) {
	if len(evictable) == 0 {
		return nil, verdict.Refusal{}
	}

	// 1) Take them all off. If that is not enough, nothing is.
	r := s.without(slot, evictable)
	if refusal := s.filter.Judge(r.trial); refusal.Refuses() {
		return nil, refusal
	}

	// 2) Put back as many as can stay: first those that a disruption budget protects, each group in order.
	protected, others, exceeding := s.splitByBudget(evictable)
	r.putBack(protected)
	if len(r.victims) == 0 && !s.session.View.Attaches() {
		r.putBackSome(others) // with all of them the node would be as it was when it refused the pod
	} else {
		r.putBack(others)
	}
	if r.failure.Refuses() || len(r.victims) == 0 {
		return nil, r.failure
	}

	// 3) The rest are the victims. A gang that goes whole takes its spare members with it.
	plan := &Plan{Slot: slot}
	violations := 0
	for i, v := range evictable {
		takesItToo := func(other Victim) bool {
			return v.gang == "" && other.gang != "" && slices.Contains(other.Pods, v.Pods[0])
		}
		if slices.ContainsFunc(r.victims, v.same) && !slices.ContainsFunc(r.victims, takesItToo) {
			plan.Victims = append(plan.Victims, v)
			violations += exceeding(i)
		}
	}
	s.countBreaksOnce(plan)
	slices.SortStableFunc(plan.Victims, func(a, b Victim) int { return compareImportance(a.Pods[0], b.Pods[0]) })
	plan.Harm = HarmOf(plan.Victims, violations)
	return plan, verdict.Refusal{}
}

// splitByBudget sets apart the victims whose eviction, in this order, would exceed a disruption budget.
// exceeding says how many pods of each would.
func (s *search) splitByBudget(victims []Victim) (protected, others []Victim, exceeding func(int) int) {
	budgets := &s.session.State.Budgets
	if !budgets.Any() {
		return nil, victims, func(int) int { return 0 }
	}
	tally := budgets.Tally(s.session.View.Now)
	pods := make([]int, len(victims))
	for i, v := range victims {
		if pods[i] = v.Exceeding(tally); pods[i] > 0 {
			protected = append(protected, v)
		} else {
			others = append(others, v)
		}
	}
	return protected, others, func(i int) int { return pods[i] }
}

// reprieve finds which of the victims that were taken off a node can stay.
//
// It puts back many at once, and halves the group on a refusal. That takes far fewer evaluations than
// one at a time. The result is the same, provided that adding a pod never turns a refusal into a pass.
type reprieve struct {
	filter Filter
	trial  *cluster.Trial
	// taken counts the victims that keep each pod off, since a member can be one by itself and with its gang.
	// It is nil if they are all single pods of the node.
	taken   map[*cluster.Pod]int
	victims []Victim
	failure verdict.Refusal // a policy's error, which ends the search so that it never costs a pod its place
}

// move takes victims off (+1) or puts them back (-1).
func (r *reprieve) move(victims []Victim, sign int) {
	for _, v := range victims {
		for _, pod := range v.Pods {
			if r.taken != nil {
				before := r.taken[pod]
				if r.taken[pod] += sign; before > 0 && r.taken[pod] > 0 {
					continue
				}
			}
			if sign > 0 {
				r.trial.Remove(pod)
			} else {
				r.trial.Add(pod)
			}
		}
	}
}

// putBack returns victims to the node in order, but for those that do not fit.
func (r *reprieve) putBack(victims []Victim) {
	if len(victims) == 0 || r.failure.Refuses() {
		return
	}
	allFit := r.tryAll(victims)
	switch {
	case allFit, r.failure.Refuses():
	case len(victims) == 1:
		r.victims = append(r.victims, victims[0])
	default:
		r.putBackSome(victims)
	}
}

// putBackSome is putBack for victims that are known not to fit all together.
func (r *reprieve) putBackSome(victims []Victim) {
	if len(victims) <= 1 || r.failure.Refuses() {
		r.putBack(victims)
		return
	}
	first, second := victims[:len(victims)/2], victims[len(victims)/2:]
	before := len(r.victims)
	r.putBack(first)
	if len(r.victims) == before { // all of the first half fit, so the second cannot
		r.putBackSome(second)
	} else {
		r.putBack(second)
	}
}

// tryAll leaves victims on the node if the filters then still pass, and reports whether they do.
func (r *reprieve) tryAll(victims []Victim) bool {
	r.move(victims, -1)
	refusal := r.filter.Judge(r.trial)
	if !refusal.Refuses() {
		return true
	}
	if refusal.Note.Err != "" {
		r.failure = refusal
	}
	r.move(victims, +1)
	return false
}

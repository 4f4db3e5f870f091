package preempt

import (
	"cmp"
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/evictions"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Victim is a pod to evict, or a gang that is evicted whole.
type Victim struct {
	// Pods has the pod, or all members of the gang, the most important first.
	Pods []*cluster.Pod
	// Causes is parallel to Pods once the victim is chosen. Each says which rules had a part in that.
	Causes []string

	cost      float64
	from      *roster.Gang       // the gang that it runs in, or is; nil if there is none
	member    *roster.Membership // set if it is one member of that gang
	surplus   bool               // it is in a gang, and its eviction does not break that
	gang      string             // the key of the gang, if that is evicted whole
	allowedBy *verdict.Run       // the policy that offers it, if it has the preemptor's own priority
}

// WholeGang returns the key of the gang, if the victim is one.
func (v Victim) WholeGang() string { return v.gang }

// Breaks returns the gang that the victim's eviction takes below a minimum, or nil.
func (v Victim) Breaks() *roster.Gang {
	if v.surplus {
		return nil
	}
	return v.from
}

// Offered reports whether the victim is one only because an allow_eviction holds for it.
func (v Victim) Offered() bool { return v.allowedBy != nil }

// startOf ranks a pod that has not started as the youngest.
func startOf(pod *cluster.Pod) int64 { return cmp.Or(pod.StartTime, math.MaxInt64) }

// compareImportance puts the higher priority first, and then the pod that has run longer.
func compareImportance(a, b *cluster.Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(startOf(a), startOf(b)))
}

// compareWorth puts the higher priority first, then the higher cost, then more pods, and then the one that has run longer.
func compareWorth(a, b Victim) int {
	return cmp.Or(
		cmp.Compare(b.Pods[0].Priority, a.Pods[0].Priority),
		cmp.Compare(b.cost, a.cost),
		cmp.Compare(len(b.Pods), len(a.Pods)),
		cmp.Compare(startOf(a.Pods[0]), startOf(b.Pods[0])),
	)
}

func addCosts(a, b float64) float64 { return min(max(a+b, -policy.MaxNumber), policy.MaxNumber) }

// Harm measures the eviction of some victims. The zero value is that of none.
type Harm struct {
	// Violations is how many pods exceed a disruption budget.
	Violations int

	first       *cluster.Pod // the most important
	cost        float64
	prioritySum int64
	pods        int
}

// HarmOf measures victims, of which some pods exceed a disruption budget.
func HarmOf(victims []Victim, violations int) Harm {
	h := Harm{Violations: violations}
	for _, v := range victims {
		h.cost = addCosts(h.cost, v.cost)
		for _, pod := range v.Pods {
			h.pods++
			h.prioritySum += int64(pod.Priority) - math.MinInt32 // positive, so that one more pod never lowers the sum
		}
		if h.first == nil || compareImportance(v.Pods[0], h.first) < 0 {
			h.first = v.Pods[0]
		}
	}
	return h
}

// Compare puts the lesser harm first. Where no victim has a cost, it is kube-scheduler's order.
func (h Harm) Compare(other Harm) int {
	if h.pods == 0 || other.pods == 0 {
		return cmp.Compare(h.pods, other.pods)
	}
	return cmp.Or(
		cmp.Compare(h.Violations, other.Violations),
		cmp.Compare(h.first.Priority, other.first.Priority),
		cmp.Compare(h.cost, other.cost),
		cmp.Compare(h.prioritySum, other.prioritySum),
		cmp.Compare(h.pods, other.pods),
		cmp.Compare(startOf(other.first), startOf(h.first)), // the later start loses less work
	)
}

// mayDoLessHarm is false if every choice of victims from candidates does at least some harm. Several victims
// do more than any one of them, unless one has a negative cost.
func mayDoLessHarm(candidates []Victim, than Harm) bool {
	for i, v := range candidates {
		if v.cost < 0 || HarmOf(candidates[i:i+1], 0).Compare(than) < 0 {
			return true
		}
	}
	return false
}

// Exceeding counts the pods of a victim that exceed a disruption budget, after those that the tally has seen.
func (v Victim) Exceeding(tally evictions.Tally) (pods int) {
	for _, pod := range v.Pods {
		if !pod.Preempted && tally.Exceeds(pod.Object) { // an earlier eviction was charged when it was made
			pods++
		}
	}
	return pods
}

// Plan is a node where evicting some pods makes room.
type Plan struct {
	Slot    int32
	Victims []Victim // most important first; never empty in an Outcome
	Harm    Harm

	spared []result.Spared // the node's pods that a rule kept from being victims
}

// Preemption describes victims to callers.
func Preemption(node string, victims []Victim, violations int) *result.Preemption {
	p := &result.Preemption{Node: node, Violations: violations}
	for _, v := range victims {
		for i := range v.Pods {
			v.Describe(i, p)
		}
	}
	return p
}

// Describe adds one of a victim's pods to a preemption.
func (v Victim) Describe(i int, p *result.Preemption) {
	cause, gang := "", ""
	if i < len(v.Causes) { // a search for any node gives none
		cause = v.Causes[i]
	}
	if v.from != nil && v.from.EvictWhole {
		gang = v.from.Key
	}
	p.Victims, p.Causes, p.Gangs = append(p.Victims, v.Pods[i].Object), append(p.Causes, cause), append(p.Gangs, gang)
}

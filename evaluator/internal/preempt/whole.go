package preempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// whole is a running gang that asks to be evicted whole. It is one victim, with the sum of its members' costs.
// Only the members beyond its minimum can go one by one.
type whole struct {
	gang *roster.Gang
	// all is the gang as a victim. It has no pods if some member is out of the preemptor's reach.
	all Victim
}

// wholeOf returns the gang of a pod. All nodes of one search share it.
func (h *hearing) wholeOf(pod *cluster.Pod, membership *roster.Membership) *whole {
	if known := h.wholes[membership.Key]; known != nil {
		return known
	}
	w := &whole{gang: h.placed.Count(pod, membership), all: Victim{gang: membership.Key}}
	for _, member := range w.gang.Running {
		w.all.Pods = append(w.all.Pods, member.Pod)
	}
	if slices.ContainsFunc(w.all.Pods, func(member *cluster.Pod) bool { return !h.reaches(member) }) {
		w.all.Pods = nil
	}
	slices.SortStableFunc(w.all.Pods, compareImportance)
	for _, member := range w.all.Pods {
		w.all.cost = addCosts(w.all.cost, h.costOf(member))
	}
	if h.wholes == nil {
		h.wholes = map[string]*whole{}
	}
	h.wholes[membership.Key] = w
	return w
}

// victimsOn returns the cheapest members on a hearing's node that the gang can spare and, if it has others there,
// the whole gang.
func (w *whole) victimsOn(h *hearing) (victims []Victim) {
	var here []Victim
	for _, pod := range h.session.State.PodsOn(h.slot) {
		if m := h.placed.Of(pod).Gang; m != nil && m.Key == w.gang.Key && h.reaches(pod) && !pod.Preempted && !pod.Terminating {
			here = append(here, Victim{Pods: []*cluster.Pod{pod}, cost: h.costOf(pod)})
		}
	}
	slices.SortStableFunc(here, compareWorth)

	taken := map[*roster.Group]int{}
	for _, v := range slices.Backward(here) {
		part := w.gang.Parts[h.placed.Of(v.Pods[0]).Gang.Part.Name]
		if len(victims) < w.gang.Placed-w.gang.Least && (part == nil || taken[part] < part.Placed-part.Least) {
			taken[part]++
			victims = append(victims, v)
		}
	}
	if len(victims) < len(here) && len(w.all.Pods) > 0 {
		victims = append(victims, w.all)
	}
	return victims
}

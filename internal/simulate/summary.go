package simulate

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// Summary is the totals of one simulation.
type Summary struct {
	Placed  int `json:"placed"`
	Pending int `json:"pending"`
	// NodesUsed and NodesUsedBefore count the nodes that run more than DaemonSet and static pods.
	NodesUsed       int `json:"nodesUsed"`
	NodesUsedBefore int `json:"nodesUsedBefore"`
	// Evicted counts the victims of preemption, Lost the pods that a drain ends for good, and LeftOut the omissions.
	Evicted int `json:"evicted,omitempty"`
	Lost    int `json:"lost,omitempty"`
	LeftOut int `json:"leftOut,omitempty"`
	// Stuck counts the pods that a drain cannot evict, and Stalled the rollouts that never complete.
	Stuck   int `json:"stuck,omitempty"`
	Stalled int `json:"stalled,omitempty"`
	// Bought counts the nodes that an autoscaler adds.
	Bought int `json:"bought,omitempty"`
}

// Tally returns the part of a summary that follows from outcomes alone.
func Tally(outcomes []Outcome) Summary {
	s := Summary{Evicted: len(Evictions(outcomes))}
	for _, o := range outcomes {
		if o.Node != "" {
			s.Placed++
		} else if o.EvictedFrom == "" {
			s.Pending++
		}
	}
	return s
}

// summarize returns the totals of a run that gave these outcomes.
func (r *Result) summarize(outcomes []Outcome, played Played, usedBefore, used int) Summary {
	s := Tally(outcomes)
	s.NodesUsedBefore = usedBefore
	s.NodesUsed = used
	s.LeftOut = len(r.LeftOut)
	if played.Drain != nil {
		s.Lost, s.Stuck = len(played.Drain.Lost), len(played.Drain.Stuck)
	}
	for _, rollout := range played.Rollouts {
		if rollout.Stalls {
			s.Stalled++
		}
	}
	return s
}

// LeavesPodsWithoutNode reports whether some pod ends with no node, under either set of policies. A running pod
// that is preempted counts only if pods were moved, since the question then is whether all that runs still has room.
func (r *Result) LeavesPodsWithoutNode() bool {
	moving := r.Drain != nil || r.Repack != nil
	lost := r.anySummary(func(s Summary) bool { return s.Lost > 0 })
	return lost || r.anyOutcome(func(o Outcome) bool { return o.Node == "" || moving && len(o.Evictions) > 0 })
}

// DrainHangs reports whether the drain never finishes, under either set of policies.
func (r *Result) DrainHangs() bool { return r.anySummary(func(s Summary) bool { return s.Stuck > 0 }) }

// RolloutStalls reports whether some rollout never completes, under either set of policies.
func (r *Result) RolloutStalls() bool {
	return r.anySummary(func(s Summary) bool { return s.Stalled > 0 })
}

func (r *Result) anySummary(test func(Summary) bool) bool {
	return test(r.Summary) || r.Comparison != nil && test(r.Comparison.Summary)
}

// HasPolicyErrors reports whether a rule failed for some pod, under either set of policies.
func (r *Result) HasPolicyErrors() bool {
	inComparison := r.Comparison != nil && len(r.Comparison.RunningErrors) > 0
	return inComparison || r.anyOutcome(func(o Outcome) bool { return len(o.Errors) > 0 })
}

// Incomplete reports whether something that could change the answer was left out.
func (r *Result) Incomplete() bool {
	return slices.ContainsFunc(r.LeftOut, inventory.Omission.MayChangeAnswer)
}

func (r *Result) anyOutcome(test func(Outcome) bool) bool {
	return slices.ContainsFunc(r.Outcomes, test) || r.Comparison != nil && slices.ContainsFunc(r.Comparison.Outcomes, test)
}

func nodesUsed(state *evaluator.Cluster) int {
	used := 0
	for _, slot := range state.Live() {
		for _, pod := range state.PodsOn(slot) {
			if !pod.Terminating && !belongsToNode(pod.Object) {
				used++
				break
			}
		}
	}
	return used
}

// omissions returns what the reader left out, and then one for each node that pods are on and the world lacks.
func (w World) omissions() []inventory.Omission {
	nodes := map[string]bool{}
	for _, node := range objectsOf[*corev1.Node](w.Objects) {
		nodes[node.Name] = true
	}
	stranded := map[string][]string{}
	for _, pod := range podsOf(w.Objects) {
		if isRunning(pod) && !nodes[pod.Spec.NodeName] {
			stranded[pod.Spec.NodeName] = append(stranded[pod.Spec.NodeName], nameOf(pod))
		}
	}
	all := slices.Clone(w.LeftOut)
	for _, node := range slices.Sorted(maps.Keys(stranded)) {
		message := fmt.Sprintf("node %s is not in the input, so its pods are left out: %s", node, some(stranded[node]))
		all = append(all, inventory.Omission{Reason: MissingNode, Message: message})
	}
	return all
}

// MissingWarnings returns the warnings that reading the input has not given already: those about
// what it lacks. Only the first few missing nodes have one each.
func MissingWarnings(omissions []inventory.Omission) []string {
	const most = 10
	var nodes, others []string
	for _, o := range omissions {
		switch o.Reason {
		case MissingNode:
			nodes = append(nodes, o.Message)
		case MissingNamespace, MissingOwner, MissingFeed:
			others = append(others, o.Message)
		}
	}
	if len(nodes) > most {
		nodes = append(nodes[:most], fmt.Sprintf("the pods of %d more missing nodes are left out", len(nodes)-most))
	}
	return append(nodes, others...)
}

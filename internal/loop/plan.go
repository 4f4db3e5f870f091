package loop

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Outcome is what the loop does with a pod after a decision.
type Outcome int

// The outcomes. A plan has exactly one.
const (
	// Wait leaves the pod pending until a change to the cluster or the policies lets it fit.
	Wait Outcome = iota
	// Bind reserves Decision.Node, writes the pod's volumes and devices, and binds it.
	Bind
	// Preempt nominates the pod and evicts the victims of Decision.Preemption. The pod waits for them to go.
	Preempt
	// Deallocate frees the devices of the claim in Decision.Deallocate, and then tries the pod again.
	Deallocate
	// Retry tries the pod again after a backoff, because a filter timed out.
	Retry
	// JoinGang puts the pod with the other pending members of Decision.Gang.
	JoinGang
)

// Plan is a decision about one pod, and what the loop does about it.
type Plan struct {
	Pod      *corev1.Pod
	Outcome  Outcome
	Decision evaluator.Decision
	// RankErrors are the failures of the pod's queue_rank rules.
	RankErrors []evaluator.PolicyError
}

// outcomeOf interprets the decision on a pod that was tried by itself.
func outcomeOf(decision evaluator.Decision) Outcome {
	switch {
	case decision.Node != "":
		return Bind
	case decision.Gang != nil:
		return JoinGang
	case decision.Deallocate != nil:
		return Deallocate
	case decision.Preemption != nil:
		return Preempt
	case decision.TimedOut:
		return Retry
	}
	return Wait
}

// memberOutcome interprets the decision on a gang for its ith member.
func memberOutcome(gang evaluator.GangDecision, i int) Outcome {
	switch {
	case gang.Complete && gang.Members[i].Node != "":
		return Bind
	case gang.Preempts && gang.Members[i].Preemption != nil:
		return Preempt
	case gang.Deallocates && gang.Members[i].Deallocate != nil:
		return Deallocate
	}
	return Wait
}

package loop

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Plan is a decision about one pod, and what the loop does about it.
type Plan struct {
	Pod      *corev1.Pod
	Outcome  evaluator.Outcome
	Decision evaluator.Decision
	// RankErrors are the failures of the pod's queue_rank rules.
	RankErrors []evaluator.PolicyError
}

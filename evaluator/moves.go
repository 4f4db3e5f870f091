package evaluator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/move"
)

// These serve the scheduler's own moves of running pods, and may change.
type (
	// MovePlanner finds the pods that policies want moved, and places for them.
	MovePlanner = move.Planner
	// MovePlan is a set of moves with one cause.
	MovePlan = move.Plan
	// Move is one pod and the node that it goes to.
	Move = move.Move
	// MoveCause is a policy's reason for a move.
	MoveCause = move.Cause
	// MoveBlock says why a pod stays.
	MoveBlock = move.Block
	// MoveOutlook is what the policies want of a running pod.
	MoveOutlook = move.Outlook
	// StandIn takes a replacement's place until that exists.
	StandIn = move.StandIn
)

// Some obstacles of a MoveBlock.
const (
	MoveLacksPlace = move.NoPlace
	MoveRests      = move.Resting
)

// Moves returns the planner for the evaluator's cluster and policies.
func (e *Evaluator) Moves() *MovePlanner { return e.planner }

// AsksForMoves reports whether a policy can ask for a running pod to be moved, if only in audit mode.
// With such a set, the pods that the scheduler has placed go through SlimRunning in place of Slim.
func (s *PolicySet) AsksForMoves() bool { return len(s.Movers()) > 0 }

// Movers names those policies.
func (s *PolicySet) Movers() []string { return move.Askers(s.set) }

// SlimRunning is Slim for a pod that may be moved. It keeps the spec.
func SlimRunning(pod *corev1.Pod) { cluster.SlimRunning(pod) }

// ReplacementsPromise returns the terms on which the replacement of a moved pod has room on a node.
func ReplacementsPromise(pod *corev1.Pod, node string, moved types.UID) *Promise {
	return cluster.Succession(pod, node, moved)
}

// NewStandIn returns what holds room for the replacement of a pod that is on its node.
func NewStandIn(state *Cluster, moved *corev1.Pod) StandIn { return move.NewStandIn(state, moved) }

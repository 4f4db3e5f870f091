// Package simulate places a backlog of pods without an API server.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Cluster is the state that decisions are made against.
type Cluster interface {
	Set(obj runtime.Object)
	Assume(pod *corev1.Pod, node string)
}

// Decider chooses a node in the Cluster's present state.
type Decider interface {
	Decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision
}

// Outcome is the last decision about one pod.
type Outcome struct {
	Pod *corev1.Pod
	// Node is empty if the pod stays pending, and Message then says why.
	Node, Message string
	Errors        []evaluator.PolicyError
}

// Run puts objects into state and places every pod that is neither bound nor
// finished, whatever its schedulerName: highest priority first, then in the
// order given. One placement can allow another, so pods that found no node are
// tried again until none has a newer cluster to see.
//
// Outcomes are in the order of objects. The only error is ctx's.
func Run(ctx context.Context, state Cluster, decider Decider, objects []runtime.Object) ([]Outcome, error) {
	var outcomes []Outcome
	for _, obj := range objects {
		state.Set(obj)
		if pod, ok := obj.(*corev1.Pod); ok && needsNode(pod) {
			outcomes = append(outcomes, Outcome{Pod: pod})
		}
	}

	queue := backlog(outcomes)
	for refusedInARow := 0; refusedInARow < len(queue); {
		next := queue[0]
		queue = queue[1:]
		decision := decider.Decide(ctx, next.Pod)
		next.Node, next.Message, next.Errors = decision.Node, decision.Message, decision.Errors
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("simulation stopped: %w", err)
		}
		if next.Node == "" {
			queue = append(queue, next)
			refusedInARow++
		} else {
			state.Assume(next.Pod, next.Node)
			refusedInARow = 0
		}
	}
	return outcomes, nil
}

func needsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// backlog returns the pods to try, in order, and tells the others why not.
func backlog(outcomes []Outcome) []*Outcome {
	var queue []*Outcome
	for i := range outcomes {
		outcome := &outcomes[i]
		if outcome.Message = heldBack(outcome.Pod); outcome.Message == "" {
			queue = append(queue, outcome)
		}
	}
	slices.SortStableFunc(queue, func(a, b *Outcome) int {
		return cmp.Compare(schedulinghelpers.PodPriority(b.Pod), schedulinghelpers.PodPriority(a.Pod))
	})
	return queue
}

// heldBack says why the API server would refuse to bind the pod, if it would.
func heldBack(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "the pod is being deleted"
	}
	if len(pod.Spec.SchedulingGates) == 0 {
		return ""
	}
	var gates []string
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	return "waiting for scheduling gates: [" + strings.Join(gates, " ") + "]"
}

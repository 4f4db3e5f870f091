package move

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// obstacle returns what keeps a pod on its node wherever it might go, or "". With patient, what is only
// due to a move that is under way in its workload does not count.
func (p *Planner) obstacle(ctx context.Context, pod *cluster.Pod, patient bool) (Obstacle, string) {
	owner, unread := p.state.Owners.UnreadOwner(pod)
	switch {
	case pod.Controller() == "":
		return Unmovable, "it has no controller to replace it"
	case !p.serves(pod):
		return Unmovable, "it belongs to the scheduler " + pod.Object.Spec.SchedulerName
	case p.state.Owners.PinnedTo(pod.Controller()) != "":
		return Unmovable, "its controller's template sets nodeName"
	case p.cache.Set.HasKept:
		return Resting, "a part of the policies has just vanished, and may come back"
	case !pod.HasSpec():
		return Short, "it has yet to be read whole"
	case unread:
		return Short, fmt.Sprintf("%s %s has yet to be read", owner.Kind, owner.Name)
	}
	switch member := p.decider.Placed.Of(pod); {
	case member.Failure != nil:
		return Protected, "a gang rule fails for it"
	case member.Gang != nil && p.decider.Placed.GangOf(pod).EvictWhole:
		return Protected, "its gang is only evicted whole"
	}
	if why := p.protector(ctx, pod); why != "" {
		return Protected, why
	}
	workload := p.state.Owners.Workload(pod)
	if why := p.Progress.Resting(pod.UID, workload); why != "" {
		return Resting, why
	}
	if patient && p.Progress.Moving(workload) {
		return "", ""
	}
	if obstacle, why := p.shortage(pod.Controller()); why != "" {
		return obstacle, why
	}
	switch budgets := p.state.Budgets.Refusing(pod.Object, p.cache.Options.Now()); len(budgets) {
	case 0:
		return "", ""
	case 1:
		return Budget, "PodDisruptionBudget " + budgets[0].Name + " allows no disruption"
	default:
		return Budget, fmt.Sprintf("the Eviction API refuses a pod with two PodDisruptionBudgets, %s and %s",
			budgets[0].Name, budgets[1].Name)
	}
}

// shortage says why a controller cannot spare a pod, or returns "".
func (p *Planner) shortage(controller types.UID) (Obstacle, string) {
	owners, have := p.state.Owners.ReplicasOf(controller)
	if len(owners) == 0 || owners[0].Replicas == nil {
		return Unmovable, "it is not known how many replicas its controller wants"
	}
	own, wanted := owners[0], *owners[0].Replicas
	switch {
	case int64(have.Ready) < wanted:
		return Short, fmt.Sprintf("%s %s lacks a Ready replica", own.Kind, own.Name)
	case int64(have.Ready+have.Unready) > wanted:
		return Short, fmt.Sprintf("%s %s has more pods than it wants", own.Kind, own.Name)
	case p.state.Owners.Updating(controller):
		return Short, fmt.Sprintf("%s %s is being rolled out", own.Kind, own.Name)
	case own.Kind != "ReplicaSet" || len(owners) == 1:
	case owners[1].Replicas != nil && *owners[1].Replicas != wanted, p.sharesPods(controller):
		return Short, fmt.Sprintf("%s %s is being rolled out or scaled", owners[1].Kind, owners[1].Name)
	}
	return "", ""
}

// sharesPods keeps the state's answers until an owner changes, since each takes a look at all owners.
func (p *Planner) sharesPods(controller types.UID) bool {
	if now := p.state.Contexts().Owners; p.shared == nil || now != p.sharedAt {
		p.shared, p.sharedAt = map[types.UID]bool{}, now
	}
	shares, known := p.shared[controller]
	if !known {
		shares = p.state.Owners.SharesPods(controller)
		p.shared[controller] = shares
	}
	return shares
}

// Awaits tells whether a controller has yet to get a node for a pod that it wants, and whether it lacks a Ready one.
// Neither is true of a controller that is gone.
func (p *Planner) Awaits(controller types.UID) (node, readiness bool) {
	owners, have := p.state.Owners.ReplicasOf(controller)
	if len(owners) == 0 || owners[0].Replicas == nil {
		return false, false
	}
	return int64(have.Ready+have.Unready) < *owners[0].Replicas, int64(have.Ready) < *owners[0].Replicas
}

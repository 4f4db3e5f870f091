package evaluator

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/supply"
)

// These serve the scheduler's work with autoscalers, and may change.
type (
	// ExampleNode is a node that could be bought, as it would be when new.
	ExampleNode = supply.Example
	// Pool is what policies see of an ExampleNode. Give the list to Cluster.SetPools.
	Pool = facts.Pool
	// WaitingPods is one equivalence class, or the pending members of a gang.
	WaitingPods = supply.Waiting
	// NodeDemand is what PlanNodes works from.
	NodeDemand = supply.Demand
	// NodePlan is the nodes that the waiting pods need.
	NodePlan = supply.Plan
	// NodeRequest is one node to buy.
	NodeRequest = supply.Request
	// NodeNeed says what a new node would do for one pod.
	NodeNeed = supply.Need
	// NodeKeeper finds the nodes that an autoscaler must not remove.
	NodeKeeper = supply.Keeper
	// NodeRefuges tells a NodeKeeper which nodes it may count on.
	NodeRefuges = supply.Refuges
)

// The outcomes of a NodeNeed.
const (
	NodeLeftToAutoscaler = supply.Stock
	NodeRefused          = supply.Refused
	NodePaused           = supply.Paused
	NodeCapped           = supply.Capped
	NodeOversized        = supply.Oversized
	NodeFits             = supply.Fits
	NodeComing           = supply.Coming
	NodeRequested        = supply.Requested
)

// CapacityTypeLabel says whether a node of Karpenter's is a spot node.
const CapacityTypeLabel = supply.CapacityTypeLabel

// OwnNodeName stands for a node's name in the values of an ExampleNode's labels.
const OwnNodeName = supply.OwnName

// SumRequests returns what some pods ask for together.
func SumRequests(pods ...*corev1.Pod) corev1.ResourceList { return supply.Requests(pods...) }

// PlanNodes packs waiting pods onto existing nodes and copies of examples. It leaves the cluster as it was.
func (e *Evaluator) PlanNodes(ctx context.Context, demand NodeDemand) NodePlan {
	return supply.Make(ctx, e.decider, demand)
}

// ReviewExample returns what the filters have against a pod on a new node like an example.
func (e *Evaluator) ReviewExample(ctx context.Context, pod *corev1.Pod, example *ExampleNode) []Remark {
	return supply.Review(ctx, e.decider, pod, example)
}

// ReviewExampleForGang returns why a gang has no use for a new node like an example for the first of its pending
// members, or "". The others may get nodes like any of all.
func (e *Evaluator) ReviewExampleForGang(
	ctx context.Context, members []*corev1.Pod, example *ExampleNode, all []*ExampleNode,
) string {
	return supply.ReviewForGang(ctx, e.decider, members, example, all)
}

// NewKeeper returns a NodeKeeper for the pods that serves accepts.
// offers are the new nodes by which the autoscaler may replace one, to save money.
func (e *Evaluator) NewKeeper(serves func(*corev1.Pod) bool, offers []*ExampleNode) *NodeKeeper {
	return supply.NewKeeper(e.decider, serves, offers)
}

// ExampleNodes returns the nodes in data.example_nodes. They are read-only.
func (s *PolicySet) ExampleNodes() []*corev1.Node { return s.set.ExampleNodes }

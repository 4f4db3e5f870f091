package simulate

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// World is a cluster and its policies. Its methods each start from it afresh, and change nothing.
type World struct {
	Objects  []runtime.Object
	Policies *evaluator.PolicySet
	Options  evaluator.Options
	// Feeds is what the policies' feeds hold besides Objects. ReadFeeds fills it, and comes before the other methods.
	Feeds feed.Snapshot
	// KubernetesVersion is the release that policies follow. The default is that of the newest kubelet.
	KubernetesVersion kubeversion.Version
	// Autoscaler has nodes bought for the pods that wait, if its Kind is set.
	Autoscaler autoscale.Options
	// LeftOut is what the input had, and Objects lacks.
	LeftOut []inventory.Omission
	// Gaps says what else the input may lack.
	Gaps Gaps
	// Rollouts are those that Simulate plays.
	Rollouts []*controllers.Rollout
	// After has, for each pod that a controller creates only once another has started, that other pod.
	After map[types.UID]*corev1.Pod
	// Uncreated has the UIDs of the objects that no server has stored. In Simulate, a quota may refuse them.
	Uncreated map[types.UID]bool
	// Demands has those of Uncreated that do not simply add to the use of a quota.
	Demands map[types.UID]inventory.Demand
	// Progress, if set, is told how far a stage has come.
	Progress func(stage string, done, total int)

	script script
}

// Questions are what a simulation answers besides where pods go.
type Questions struct {
	Moves     Moves
	Replicas  *Replicas
	Candidate *evaluator.PolicySet
	// Samples is how many placed pods to explain, and how many pending ones. No two are siblings.
	Samples int
}

// Result is a simulation's answer. What was not asked for is nil.
type Result struct {
	Revision string
	Summary  Summary
	LeftOut  []inventory.Omission
	Outcomes []Outcome
	Played
	Usage      []Usage
	Bought     []memcluster.Purchase
	Capacity   *Capacity
	Comparison *Comparison
	// Samples show pending pods as the simulation left them, then placed ones at their turn.
	Samples []*Explanation
}

// Usage is what a node offers, and the requests on it before any pod is moved or placed, and after.
type Usage struct {
	Node                       string
	Allocatable, Before, After map[string]int64
}

// Simulate plays the moves and the rollouts, and places the pods that have no node, as Place does. The only error is ctx's.
func (w World) Simulate(ctx context.Context, q Questions) (*Result, error) {
	result := &Result{Revision: w.Policies.Revision(), LeftOut: w.omissions()}
	w.script = script{Moves: q.Moves, rollouts: w.Rollouts, quotas: len(objectsOf[*corev1.ResourceQuota](w.Objects)) > 0}
	if q.Replicas != nil {
		replicas := *q.Replicas
		// The pod may be older than the LimitRanges, whose defaults its quotas can require of a copy.
		if limited, err := apiserver.Limit(replicas.Of, newReplacer(w).limitRanges[replicas.Of.Namespace]); err == nil {
			replicas.Of = limited
		}
		w.Objects, w.script.copied, w.script.copies = replicas.apply(w.Objects)
	}
	if !w.script.needsStage() {
		w.Objects, w.script.copies = append(slices.Clip(w.Objects), w.script.copies...), nil
	}
	r := w.newRun(nil)
	usedBefore := nodesUsed(r.cluster.State())
	result.Usage = slices.DeleteFunc(usageBefore(r.cluster.State()), func(u Usage) bool { return slices.Contains(q.Moves.Drain, u.Node) })

	sampler := r.newEvaluator(w.Policies)
	var placed []*Explanation
	sampled := map[types.UID]bool{}
	outcomes, err := r.place(ctx, "Placing pods", func(_ *evaluator.Cluster, plan loop.Plan) {
		if plan.Outcome == evaluator.Bind && len(placed) < q.Samples && !sampled[family(plan.Pod)] {
			sampled[family(plan.Pod)] = true
			placed = append(placed, explain(ctx, sampler, plan.Pod, plan.Decision.Node))
		}
	})
	if err != nil {
		return nil, err
	}
	result.Outcomes = outcomes
	result.Played, result.Bought = r.played, r.cluster.Purchases()
	result.LeftOut = slices.Concat(result.LeftOut, r.missingJobs(), w.missingFor(outcomes, q.Candidate))
	result.Summary = result.summarize(outcomes, r.played, usedBefore, nodesUsed(r.cluster.State()))
	result.Summary.Bought = len(result.Bought)
	usageAfter(r.cluster.State(), result.Usage)
	result.Samples = append(r.pendingSamples(ctx, sampler, outcomes, q.Samples), placed...)
	if q.Replicas != nil {
		result.Capacity = q.Replicas.capacity(outcomes)
	}
	if result.Drain != nil {
		if result.Drain.PlacedOnceDeleted, err = r.placedOnceDeleted(ctx, outcomes); err != nil {
			return nil, err
		}
	}
	if q.Candidate != nil {
		result.Comparison, err = w.compare(ctx, q.Candidate, result)
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

// missingFor returns what the filters read of the pods that a simulation judges, and the input lacks. candidate may be nil.
func (w World) missingFor(outcomes []Outcome, candidate *evaluator.PolicySet) []inventory.Omission {
	pods := make([]*corev1.Pod, len(outcomes))
	for i, o := range outcomes {
		pods[i] = o.Pod
	}
	return w.missingUnderBoth(candidate, pods, slices.Concat(pods, podsOf(w.Objects)))
}

// pendingSamples explains up to most pending pods, of which no two are siblings.
func (r *run) pendingSamples(ctx context.Context, sampler *evaluator.Evaluator, outcomes []Outcome, most int) []*Explanation {
	var samples []*Explanation
	sampled := map[types.UID]bool{}
	for _, o := range outcomes {
		if o.Node != "" || o.EvictedFrom != "" || len(samples) >= most || sampled[family(o.Pod)] {
			continue
		}
		x := explain(ctx, sampler, o.Pod, "")
		uncreated := memcluster.Get[*corev1.Pod](r.cluster, o.Pod.Namespace, o.Pod.Name) == nil
		if (uncreated || x.Gang != nil && x.Gang.Together) && x.Held == "" {
			x.Held = strings.TrimSuffix(o.Message, ".")
		}
		sampled[family(o.Pod)] = true
		samples = append(samples, x)
	}
	return samples
}

func (w World) progress(stage string, done, total int) {
	if w.Progress != nil {
		w.Progress(stage, done, total)
	}
}

func usageBefore(state *evaluator.Cluster) []Usage {
	usage := make([]Usage, len(state.Live()))
	for i, slot := range state.Live() {
		u := &usage[i]
		u.Node = state.Name(slot)
		u.Allocatable, u.Before = state.Usage(u.Node)
	}
	slices.SortFunc(usage, func(a, b Usage) int { return strings.Compare(a.Node, b.Node) })
	return usage
}

func usageAfter(state *evaluator.Cluster, usage []Usage) {
	for i := range usage {
		_, usage[i].After = state.Usage(usage[i].Node)
	}
}

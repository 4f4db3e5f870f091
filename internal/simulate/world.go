package simulate

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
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
	// LeftOut is what the input had, and Objects lacks.
	LeftOut []inventory.Omission
	// Progress, if set, is told how far a stage has come.
	Progress func(stage string, done, total int)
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
	Revision   string
	Summary    Summary
	LeftOut    []inventory.Omission
	Outcomes   []Outcome
	Drain      *Drain
	Repack     *Repack
	Usage      []Usage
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

// Simulate makes the moves, and then places the pods that have no node, as Place does. The only error is ctx's.
func (w World) Simulate(ctx context.Context, q Questions) (*Result, error) {
	result := &Result{Revision: w.Policies.Revision(), LeftOut: w.omissions()}
	if q.Replicas != nil {
		w.Objects = q.Replicas.apply(w.Objects)
	}
	original := w.Objects
	var moves *mover
	if len(q.Moves.Drain) > 0 || q.Moves.Repack {
		moves = q.Moves.plan(w.Objects)
		w.Objects = moves.apply()
	}
	r := w.newRun(nil)
	before := r.cluster.State()
	if moves != nil {
		before = evaluator.NewCluster(original...)
	}
	usedBefore := nodesUsed(before)
	result.Usage = slices.DeleteFunc(usageBefore(before), func(u Usage) bool { return moves != nil && moves.drained[u.Node] })

	sampler := r.newEvaluator(w.Policies)
	var placed []*Explanation
	sampled := map[types.UID]bool{}
	outcomes, err := r.place(ctx, "Placing pods", func(_ *evaluator.Cluster, plan loop.Plan) {
		if plan.Outcome == loop.Bind && len(placed) < q.Samples && !sampled[family(plan.Pod)] {
			sampled[family(plan.Pod)] = true
			placed = append(placed, explain(ctx, sampler, plan.Pod, plan.Decision.Node))
		}
	})
	if err != nil {
		return nil, err
	}
	result.Outcomes = outcomes
	if moves != nil {
		moves.report(result)
	}
	result.Summary = result.summarize(outcomes, usedBefore, nodesUsed(r.cluster.State()))
	usageAfter(r.cluster.State(), result.Usage)
	result.Samples = append(pendingSamples(ctx, sampler, outcomes, q.Samples), placed...)
	if q.Replicas != nil {
		result.Capacity = q.Replicas.capacity(outcomes)
	}
	if q.Candidate != nil {
		result.Comparison, err = w.compare(ctx, q.Candidate, result)
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

// pendingSamples explains up to most pending pods, of which no two are siblings.
func pendingSamples(ctx context.Context, sampler *evaluator.Evaluator, outcomes []Outcome, most int) []*Explanation {
	var samples []*Explanation
	sampled := map[types.UID]bool{}
	for _, o := range outcomes {
		if o.Node != "" || o.EvictedFrom != "" || len(samples) >= most || sampled[family(o.Pod)] {
			continue
		}
		x := explain(ctx, sampler, o.Pod, "")
		if x.Gang != nil && x.Gang.Together && x.Held == "" {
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

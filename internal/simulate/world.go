package simulate

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// World is a cluster and its policies. Its methods each start from it afresh, and change nothing.
type World struct {
	Objects  []runtime.Object
	Policies *evaluator.PolicySet
	Options  evaluator.Options
	// Progress, if set, is told how far a stage has come.
	Progress func(stage string, done, total int)
}

// Questions are what a simulation answers besides where pods go.
type Questions struct {
	Replicas  *Replicas
	Candidate *evaluator.PolicySet
	// Samples is how many placed pods to explain, and how many pending ones. No two are siblings.
	Samples int
}

// Result is a simulation's answer. What was not asked for is nil.
type Result struct {
	Revision   string
	Outcomes   []Outcome
	Usage      []Usage
	Capacity   *Capacity
	Comparison *Comparison
	// Samples show pending pods as the simulation left them, then placed ones at their turn.
	Samples []*Explanation
}

// Usage is what a node offers, and the requests on it before and after the placements.
type Usage struct {
	Node                       string
	Allocatable, Before, After map[string]int64
}

// Simulate places the pods that have no node, as Run does. The only error is ctx's.
func (w World) Simulate(ctx context.Context, q Questions) (*Result, error) {
	if q.Replicas != nil {
		w.Objects = q.Replicas.apply(w.Objects)
	}
	state := w.cluster()
	result := &Result{Revision: w.Policies.Revision(), Usage: usageBefore(state)}
	// Samples have an evaluator of their own, so that they draw none of the placements' random numbers.
	decider, sampler := w.evaluator(state, w.Policies), w.evaluator(state, w.Policies)
	var placed []*Explanation
	sampled := map[types.UID]bool{}
	var err error
	result.Outcomes, err = w.run(ctx, "Placing pods", state, decider, nil, func(pod *corev1.Pod, node string) {
		if len(placed) < q.Samples && !sampled[family(pod)] {
			sampled[family(pod)], placed = true, append(placed, explain(ctx, sampler, pod, node))
		}
	})
	if err != nil {
		return nil, err
	}
	usageAfter(state, result.Usage)
	clear(sampled)
	for _, o := range result.Outcomes {
		if o.Node == "" && o.EvictedFrom == "" && len(sampled) < q.Samples && !sampled[family(o.Pod)] {
			x := explain(ctx, sampler, o.Pod, "")
			if x.Gang != nil && x.Gang.Placed+1 < x.Gang.Min && x.Held == "" {
				x.Held = strings.TrimSuffix(o.Message, ".")
			}
			sampled[family(o.Pod)], result.Samples = true, append(result.Samples, x)
		}
	}
	result.Samples = append(result.Samples, placed...)
	if q.Replicas != nil {
		result.Capacity = q.Replicas.capacity(result.Outcomes)
	}
	if q.Candidate != nil {
		if result.Comparison, err = w.compare(ctx, q.Candidate, result.Outcomes); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (w World) cluster() *evaluator.Cluster {
	state := evaluator.NewCluster()
	load(state, w.Objects)
	return state
}

func (w World) evaluator(state *evaluator.Cluster, policies *evaluator.PolicySet) *evaluator.Evaluator {
	e := evaluator.New(state, w.Options)
	e.Use(policies)
	return e
}

func (w World) progress(stage string, done, total int) {
	if w.Progress != nil {
		w.Progress(stage, done, total)
	}
}

// observer is an evaluator that settles ties as preferred, and tells what it does.
type observer struct {
	*evaluator.Evaluator
	preferred map[types.UID]string
	trying    func(*corev1.Pod)
	placing   func(pod *corev1.Pod, node string)
}

func (o observer) Decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision {
	o.trying(pod)
	d := o.Prefer(ctx, pod, o.preferred[evaluator.PodID(pod)])
	if d.Node != "" {
		o.placing(pod, d.Node)
	}
	return d
}

func (o observer) DecideGang(ctx context.Context, pods []*corev1.Pod, _ map[types.UID]string) evaluator.GangDecision {
	d := o.Evaluator.DecideGang(ctx, pods, o.preferred)
	for i, member := range d.Members {
		if d.Complete && member.Node != "" {
			o.placing(pods[i], member.Node)
		}
	}
	return d
}

// run is Run with progress, on a state that has the objects already. placing is called just before a pod takes its node.
func (w World) run(ctx context.Context, stage string, state *evaluator.Cluster, e *evaluator.Evaluator,
	preferred map[types.UID]string, placing func(pod *corev1.Pod, node string),
) ([]Outcome, error) {
	waiting := len(slices.DeleteFunc(podsOf(w.Objects), func(pod *corev1.Pod) bool { return !needsNode(pod) }))
	tried := map[*corev1.Pod]bool{}
	trying := func(pod *corev1.Pod) {
		tried[pod] = true
		w.progress(stage, len(tried), waiting)
	}
	return place(ctx, state, observer{e, preferred, trying, placing}, w.Objects)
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

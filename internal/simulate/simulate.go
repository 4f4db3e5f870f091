// Package simulate answers questions about a cluster that is given as objects. It loads
// them into a memcluster, runs the scheduling loop until that rests, and reports.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	"github.com/policyscheduler/policy-scheduler/internal/quota"
)

// Outcome is what became of one pod.
type Outcome struct {
	Pod *corev1.Pod
	// Node is empty if the pod ends without one, and Message then says why.
	Node, Message string
	// From is the node that the pod ran on before a drain or a repack, or that of the pod which it replaces in a rollout.
	From   string
	Errors []evaluator.PolicyError
	// Devices are those of the pod's ResourceClaims, if it has a node.
	Devices []evaluator.AllocatedDevice
	// Evictions made room for the pod.
	Evictions []Eviction
	// EvictedFrom is the node that the pod had until a more important one took its place.
	EvictedFrom string

	// displaces tells that the pod was placed after an eviction for it or a sibling.
	displaces bool
	// removed tells that a rollout or the failure of its Job has deleted the pod, so that it needs no node.
	removed bool
}

// outcomeList holds an outcome for each pod that has waited for a node, in the order in which they began to.
type outcomeList struct {
	all   []*Outcome
	byPod map[types.UID]*Outcome
}

func (l *outcomeList) expect(pod *corev1.Pod) *Outcome {
	outcome := &Outcome{Pod: pod, Message: heldBack(pod)}
	l.all = append(l.all, outcome)
	l.byPod[evaluator.PodID(pod)] = outcome
	return outcome
}

func (l *outcomeList) drop(pod *corev1.Pod) {
	if outcome := l.byPod[evaluator.PodID(pod)]; outcome != nil {
		outcome.removed = true
	}
}

// Watcher is shown each of the loop's plans, and the cluster just before the plan is carried out. It changes neither.
type Watcher func(state *evaluator.Cluster, plan loop.Plan)

// Place places every pod that is neither bound nor finished, whatever its schedulerName: by priority,
// then by rank, then in the order given. Victims leave at once, and are not replaced.
// watch may be nil. Outcomes are in the order of the objects. The only error is ctx's.
func (w World) Place(ctx context.Context, watch Watcher) ([]Outcome, error) {
	return w.PlaceLike(ctx, nil, watch)
}

// PlaceLike is Place, but where nodes tie, a pod takes the one that it has in earlier.
func (w World) PlaceLike(ctx context.Context, earlier []Outcome, watch Watcher) ([]Outcome, error) {
	preferred := map[types.UID]string{}
	for _, o := range earlier {
		preferred[o.Pod.UID] = cmp.Or(o.Node, o.EvictedFrom)
	}
	return w.newRun(preferred).place(ctx, "Placing pods", watch)
}

// run is one simulation.
type run struct {
	World
	cluster *memcluster.Cluster
	planned func(loop.Plan) // may be nil

	quotas    *quota.Ledger
	overQuota map[*corev1.Pod]error // those of Objects that a quota refuses at the start, so that the cluster lacks them

	outcomes outcomeList
	stage    *stage   // nil unless the script moves pods
	drainer  *drainer // nil without a drain
	played   Played
}

// newRun loads the world into a cluster. preferred, which may be nil, names the node that wins a tie for each pod.
func (w World) newRun(preferred map[types.UID]string) *run {
	if w.Options.Now == nil {
		now := time.Now()
		w.Options.Now = func() time.Time { return now }
	}
	r := &run{World: w, outcomes: outcomeList{byPod: map[types.UID]*Outcome{}}}
	var autoscaler *autoscale.Options
	if w.Autoscaler.Kind != "" {
		autoscaler = &w.Autoscaler
	}
	r.cluster = memcluster.New(memcluster.Options{
		Market: &memcluster.Market{},
		Loop: loop.Options{
			Autoscaler:        autoscaler,
			Evaluator:         w.Options,
			KubernetesVersion: w.KubernetesVersion,
			Preferred:         preferred,
			Moves:             r.moveOptions(),
			Planned: func(plan loop.Plan) {
				if r.planned != nil {
					r.planned(plan)
				}
			},
		},
		Policies:     w.Policies,
		Feeds:        w.Feeds,
		Controllers:  memcluster.AllControllers,
		InstantSteps: true, // so that one seed gives one result, on any machine
	}, r.admitted()...)
	return r
}

// newEvaluator returns one for questions about the run's cluster. It draws none of the loop's random numbers.
func (r *run) newEvaluator(policies *evaluator.PolicySet) *evaluator.Evaluator {
	opts := r.Options
	opts.NoBreakers = true
	e := evaluator.New(r.cluster.State(), opts)
	e.Use(policies)
	for _, content := range r.cluster.FeedContents(policies) {
		e.UpdateFeed(content.FeedUpdate)
	}
	return e
}

func (r *run) place(ctx context.Context, stage string, watch Watcher) ([]Outcome, error) {
	for _, pod := range podsOf(r.Objects) {
		if needsNode(pod) {
			r.outcomes.expect(pod)
		}
	}
	for pod, refusal := range r.overQuota {
		r.outcomes.byPod[pod.UID].Message = refusal.Error()
	}
	tried := map[types.UID]bool{}
	evictedFor := map[types.UID]bool{} // by family
	var gangs gatherings
	r.planned = func(plan loop.Plan) {
		if gang := plan.Decision.Gang; gang != nil && gang.Together && len(r.After) > 0 {
			gangs.join(plan.Pod, gang)
		}
		tried[plan.Pod.UID] = true
		r.progress(stage, len(tried), len(r.outcomes.all))
		outcome := r.outcomes.byPod[plan.Pod.UID]
		outcome.Errors = slices.Concat(plan.Decision.Errors, plan.RankErrors)
		switch plan.Outcome {
		case evaluator.Preempt:
			evictedFor[family(plan.Pod)] = true
		case evaluator.Bind:
			outcome.displaces = evictedFor[family(plan.Pod)]
			outcome.Devices = plan.Decision.Reservation.AllocatedDevices()
			if r.stage != nil {
				r.stage.starting = append(r.stage.starting, plan.Pod)
			}
		}
		if watch != nil {
			watch(r.cluster.State(), plan)
		}
	}

	r.finishEarlierPreemptions()
	if err := r.play(ctx); err != nil {
		return nil, fmt.Errorf("simulation stopped: %w", err)
	}
	r.played.Rollouts = append(r.played.Rollouts, gangs.deadlocks(r.After)...)
	for _, outcome := range r.outcomes.all {
		r.readOutcome(outcome)
	}
	r.readEvictions(r.outcomes.byPod)
	outcomes := make([]Outcome, 0, len(r.outcomes.all))
	for _, outcome := range r.outcomes.all {
		if !outcome.removed {
			outcomes = append(outcomes, *outcome)
		}
	}
	return outcomes, nil
}

// finishEarlierPreemptions lets the victims go for which a pod of the input is already waiting.
func (r *run) finishEarlierPreemptions() {
	state := r.cluster.State()
	for _, slot := range state.Live() {
		if len(state.Ledger.On(state.Name(slot))) == 0 {
			continue
		}
		for _, pod := range state.PodsOn(slot) {
			if pod.Preempted {
				r.cluster.Delete(pod.Object)
			}
		}
	}
}

// readOutcome fills in a pod's node or message, as the cluster has them.
func (r *run) readOutcome(o *Outcome) {
	pod := memcluster.Get[*corev1.Pod](r.cluster, o.Pod.Namespace, o.Pod.Name)
	if pod == nil || pod.Spec.NodeName == "" {
		o.Devices = nil
	}
	if pod == nil || o.Message != "" {
		return
	}
	o.Node = pod.Spec.NodeName
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			o.Message = condition.Message
		}
	}
}

func needsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && !evaluator.Finished(pod) && !autoscale.IsPlaceholder(pod) && !nominee.Is(pod)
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

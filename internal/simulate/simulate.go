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
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Decider decides in a cluster's present state, as an evaluator.Evaluator does.
type Decider interface {
	Decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision
	DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) evaluator.GangDecision
	Rank(ctx context.Context, pod *corev1.Pod) (int64, []evaluator.PolicyError)
}

// Outcome is what became of one pod.
type Outcome struct {
	Pod *corev1.Pod
	// Node is empty if the pod ends without one, and Message then says why.
	Node, Message string
	Errors        []evaluator.PolicyError
	// Evictions made room for the pod.
	Evictions []Eviction
	// EvictedFrom is the node that the pod had until a more important one took its place.
	EvictedFrom string

	// displaces tells that the pod was placed after an eviction for it or a sibling.
	displaces bool
}

// Run puts objects into state and places every pod that is neither bound nor
// finished, whatever its schedulerName: by priority, then by rank, then in the
// order given. Victims leave at once, and are not replaced. One change can allow
// another, so pods that found no node are tried again until none has a newer cluster to see.
//
// Outcomes are in the order of objects. The only error is ctx's.
func Run(ctx context.Context, state *evaluator.Cluster, decider Decider, objects []runtime.Object) ([]Outcome, error) {
	load(state, objects)
	return place(ctx, state, decider, objects)
}

func load(state *evaluator.Cluster, objects []runtime.Object) {
	for _, object := range objects {
		state.Set(object)
	}
	for _, pod := range podsOf(objects) {
		if pod.Status.NominatedNodeName != "" && needsNode(pod) && heldBack(pod) == "" {
			state.Nominate(pod, pod.Status.NominatedNodeName)
		}
	}
}

// run is one simulation under way.
type run struct {
	*ledger
	decider Decider
	items   map[types.UID]*item
	// epoch counts the changes to the cluster, from 1.
	epoch      int
	evictedFor map[types.UID]bool // by family
}

// item is a pod in the queue.
type item struct {
	*Outcome
	rank        int64
	rankErrors  []evaluator.PolicyError
	tried       int // the epoch
	reservation *evaluator.Reservation
}

func (it *item) record(message string, errs []evaluator.PolicyError) {
	it.Message, it.Errors = message, slices.Concat(errs, it.rankErrors)
}

// place is Run on a state that has the objects already.
func place(ctx context.Context, state *evaluator.Cluster, decider Decider, objects []runtime.Object) ([]Outcome, error) {
	var outcomes []Outcome
	for _, pod := range podsOf(objects) {
		if needsNode(pod) {
			outcomes = append(outcomes, Outcome{Pod: pod, Message: heldBack(pod)})
		}
	}
	r := &run{ledger: newLedger(state, objects), decider: decider, items: map[types.UID]*item{}, epoch: 1, evictedFor: map[types.UID]bool{}}
	queue := r.backlog(ctx, outcomes)
	for seen := 0; seen != r.epoch && ctx.Err() == nil; {
		seen = r.epoch
		r.pass(ctx, queue)
		queue = slices.DeleteFunc(queue, func(it *item) bool { return it.Node != "" || it.EvictedFrom != "" })
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("simulation stopped: %w", err)
	}
	return outcomes, nil
}

// backlog returns the pods to try, in order.
func (r *run) backlog(ctx context.Context, outcomes []Outcome) (queue []*item) {
	for i := range outcomes {
		if it := (&item{Outcome: &outcomes[i]}); it.Message == "" && ctx.Err() == nil {
			it.rank, it.rankErrors = r.decider.Rank(ctx, it.Pod)
			r.items[evaluator.PodID(it.Pod)], queue = it, append(queue, it)
		}
	}
	slices.SortStableFunc(queue, func(a, b *item) int {
		return cmp.Or(cmp.Compare(schedulinghelpers.PodPriority(b.Pod), schedulinghelpers.PodPriority(a.Pod)), cmp.Compare(b.rank, a.rank))
	})
	return queue
}

// pass tries each pod that has not seen the cluster as it is. As in the scheduler, a gang is
// tried in the turn of the member that makes up its number, and again once all have joined.
func (r *run) pass(ctx context.Context, queue []*item) {
	var keys []string
	gangs := map[string][]*item{}
	for _, it := range queue {
		if it.tried == r.epoch || ctx.Err() != nil {
			continue
		}
		gang := r.attempt(ctx, it)
		if gang == nil {
			continue
		}
		key := gang.Key()
		if gangs[key] == nil {
			keys = append(keys, key)
		}
		if gangs[key] = append(gangs[key], it); len(gangs[key])+gang.Placed == gang.Min && r.attemptGang(ctx, gangs[key]) {
			delete(gangs, key)
		}
	}
	for _, key := range keys {
		if slices.ContainsFunc(gangs[key], func(it *item) bool { return it.tried != r.epoch }) && r.attemptGang(ctx, gangs[key]) {
			delete(gangs, key)
		}
	}
}

// attempt sees one pod's turn through, or returns the gang that it must wait for.
func (r *run) attempt(ctx context.Context, it *item) *evaluator.Gang {
	for {
		d := r.decider.Decide(ctx, it.Pod)
		it.record(d.Message, d.Errors)
		switch {
		case d.Gang != nil:
			return d.Gang
		case d.Node != "":
			r.commit(it, d)
			return nil
		case !r.makeRoom(it, d):
			if !d.TimedOut {
				r.nominate(it, "")
			}
			it.tried = r.epoch
			return nil
		}
	}
}

// attemptGang places enough of the members, or none.
func (r *run) attemptGang(ctx context.Context, members []*item) (placed bool) {
	pods := make([]*corev1.Pod, len(members))
	for i, it := range members {
		pods[i] = it.Pod
	}
	d := r.decider.DecideGang(ctx, pods, nil)
	for (d.Preempts || d.Deallocates) && r.makeRoomForGang(members, d) {
		d = r.decider.DecideGang(ctx, pods, nil)
	}
	for i, it := range members {
		if d.Complete && d.Members[i].Node != "" {
			it.record("", d.Members[i].Errors)
			r.commit(it, d.Members[i])
		} else if !d.Complete {
			it.record(cmp.Or(d.Message, it.Message), d.Errors)
			r.nominate(it, "")
		}
	}
	if !d.Complete {
		for _, it := range members {
			it.tried = r.epoch
		}
	}
	return d.Complete
}

func (r *run) commit(it *item, d evaluator.Decision) {
	it.Node, it.reservation, it.displaces = d.Node, d.Reservation, r.evictedFor[family(it.Pod)]
	r.reserve(it.Pod, d.Node, d.Reservation)
	r.epoch++
}

func needsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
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

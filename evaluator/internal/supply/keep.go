package supply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// firstLook is how many nodes are tried for a pod before all are. Most pods have a place among the first few.
const firstLook = 32

// Keeper finds the nodes that an autoscaler would remove although the policies leave their pods no other place.
// It remembers which workloads the custom filters concern, so make a new one for each look at the cluster.
// The cluster's pods must not have been slimmed.
type Keeper struct {
	decider  *attempt.Decider
	serves   func(*corev1.Pod) bool
	replaces bool
	concerns map[types.UID]concern // by controller
	lastTook int32                 // the node that took the latest pod
}

// concern says how the custom filters bear on a workload.
type concern struct {
	byPods  bool // they go by other pods
	byNodes bool // they refuse a kind of node that the stock filters accept
}

// NewKeeper returns one for the pods that serves accepts. replaces tells that the autoscaler also
// removes a node if the stock filters would put its pods on a cheaper new one.
func NewKeeper(decider *attempt.Decider, serves func(*corev1.Pod) bool, replaces bool) *Keeper {
	return &Keeper{decider: decider, serves: serves, replaces: replaces, concerns: map[types.UID]concern{}}
}

// Stranded returns a pod that would have no place if the autoscaler removed a node, or nil.
func (k *Keeper) Stranded(ctx context.Context, node string) *corev1.Pod {
	state := k.decider.Cache.State
	slot, exists := state.Slot(node)
	if !exists {
		return nil
	}
	var concerned, others []*corev1.Pod
	for _, pod := range state.PodsOn(slot) {
		switch {
		case pod.StaysWithNode() || pod.Terminating:
		case k.serves(pod.Object) && k.concernOf(ctx, pod.Object) != concern{}:
			concerned = append(concerned, pod.Object)
		default:
			others = append(others, pod.Object)
		}
	}
	if len(concerned) == 0 {
		return nil
	}

	w := whatif.Open(state)
	defer w.Close()
	w.RemoveNode(node)
	emptied := w.Mark()
	stranded := k.move(ctx, w, concerned, (*attempt.Filter).Pass)
	if stranded == nil || k.replaces && k.concerns[workloadOf(stranded)].byNodes {
		return stranded
	}
	w.RollBack(emptied)
	if k.move(ctx, w, append(concerned, others...), (*attempt.Filter).PassStock) != nil {
		return nil // the autoscaler sees that too
	}
	return stranded
}

func workloadOf(pod *corev1.Pod) types.UID {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		return controller.UID
	}
	return cluster.PodID(pod)
}

func (k *Keeper) concernOf(ctx context.Context, pod *corev1.Pod) concern {
	workload := workloadOf(pod)
	c, known := k.concerns[workload]
	if !known {
		a := k.decider.Begin(ctx, cluster.NewSubject(pending(pod)))
		live := k.decider.Cache.State.Live()
		suitable := a.Filter.Suitable(live)
		c.byPods = a.Filter.CustomReadsPods()
		c.byNodes = len(suitable) < len(live) && exceeds(a.Filter.SuitableStock(live), suitable)
		a.End()
		k.concerns[workload] = c
	}
	return c
}

// pending returns a running pod as its replacement would be.
func pending(pod *corev1.Pod) *corev1.Pod {
	replacement := *pod
	replacement.Spec.NodeName = ""
	replacement.Status = corev1.PodStatus{
		Phase: corev1.PodPending, QOSClass: pod.Status.QOSClass,
		ResourceClaimStatuses: pod.Status.ResourceClaimStatuses,
	}
	return &replacement
}

// move puts each pod on some node that passes, and returns the first for which none does.
func (k *Keeper) move(
	ctx context.Context, w *whatif.WhatIf, pods []*corev1.Pod, pass func(*attempt.Filter, []int32) []int32,
) *corev1.Pod {
	state := k.decider.Cache.State
	for _, pod := range pods {
		replacement := pending(pod)
		a := k.decider.Begin(ctx, cluster.NewSubject(replacement))
		live := state.Live()
		from, _ := slices.BinarySearch(live, k.lastTook)
		passed := pass(&a.Filter, live[from:min(from+firstLook, len(live))])
		if len(passed) == 0 {
			passed = pass(&a.Filter, live)
		}
		if len(passed) == 0 {
			a.End()
			return pod
		}
		k.lastTook = passed[0]
		reservation := a.Reservation(k.lastTook)
		a.End()
		w.Add(replacement, state.Name(k.lastTook), reservation)
	}
	return nil
}

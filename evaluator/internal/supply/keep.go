package supply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// firstLook is how many nodes are tried for a pod before all are. Most pods have a place among the first few.
const firstLook = 32

// Keeper finds the nodes that an autoscaler would remove although the policies leave their pods no other place.
// It remembers which pods the custom filters concern, so make a new one for each look at the cluster.
// The cluster's pods must not have been slimmed.
type Keeper struct {
	decider  *attempt.Decider
	serves   func(*corev1.Pod) bool
	offers   []*Example
	concerns map[string]*concern // by equivalence class
	lastTook int32               // the node that took the latest pod
}

// concern says how the custom filters bear on a pod.
type concern struct {
	byPods   bool // they go by other pods
	byNodes  bool // they refuse a node that the stock filters accept
	byOffers bool // or one that the autoscaler could buy
}

// NewKeeper returns one for the pods that serves accepts. offers are the new nodes by which the autoscaler
// replaces one, if they are cheaper and the stock filters would put its pods there.
func NewKeeper(decider *attempt.Decider, serves func(*corev1.Pod) bool, offers []*Example) *Keeper {
	return &Keeper{decider: decider, serves: serves, offers: offers, concerns: map[string]*concern{}}
}

// Refuges are the nodes that would take the pods which the autoscaler may mean to put on a refused new node.
type Refuges struct {
	// Nodes are tried first.
	Nodes []string
	// Taken reports whether a node cannot be counted on.
	Taken func(node string) bool
}

// Stranded returns a pod that would have no place if the autoscaler removed a node. If there is none,
// it returns the refuges that this depends on.
func (k *Keeper) Stranded(ctx context.Context, node string, refuges Refuges) (*corev1.Pod, []string) {
	state := k.decider.Cache.State
	slot, exists := state.Slot(node)
	if !exists {
		return nil, nil
	}
	defer k.decider.OnlyLasting()()
	var pods, exposed, concerned, others []*corev1.Pod
	for _, pod := range state.PodsOn(slot) {
		if !pod.StaysWithNode() && !pod.Terminating {
			pods = append(pods, pod.Object)
		}
	}
	held := roomIsHeld(state)
	for i, c := range k.concernsOf(ctx, pods) {
		switch pod := pods[i]; {
		case c == nil:
			others = append(others, pod)
		case c.byOffers:
			exposed = append(exposed, pod)
		case c.byNodes || c.byPods || held:
			concerned = append(concerned, pod)
		default:
			others = append(others, pod)
		}
	}
	if len(exposed)+len(concerned) == 0 {
		return nil, nil
	}

	w := whatif.Open(state)
	defer w.Close()
	w.RemoveNode(node)
	emptied := w.Mark()
	stranded, used := k.shelter(ctx, w, exposed, refuges)
	if stranded != nil {
		return stranded, nil
	}
	if stranded = k.move(ctx, w, concerned, (*attempt.Filter).Pass); stranded == nil {
		return nil, used
	}
	w.RollBack(emptied)
	if k.move(ctx, w, slices.Concat(exposed, concerned, others), (*attempt.Filter).PassStock) != nil {
		return nil, used // the autoscaler sees that too
	}
	return stranded, nil
}

// shelter is move for pods that may go only to refuges. It also returns those that it used.
func (k *Keeper) shelter(
	ctx context.Context, w *whatif.WhatIf, pods []*corev1.Pod, refuges Refuges,
) (stranded *corev1.Pod, used []string) {
	state := k.decider.Cache.State
	stranded = k.move(ctx, w, pods, func(f *attempt.Filter, slots []int32) (passed []int32) {
		for _, name := range slices.Concat(used, refuges.Nodes) {
			if slot, exists := state.Slot(name); exists && len(passed) == 0 && !refuges.Taken(name) {
				passed = f.Pass([]int32{slot})
			}
		}
		if len(passed) == 0 {
			passed = slices.DeleteFunc(slices.Clone(f.Pass(slots)), func(slot int32) bool {
				return refuges.Taken(state.Name(slot))
			})
		}
		if len(passed) > 0 && !slices.Contains(used, state.Name(passed[0])) {
			used = append(used, state.Name(passed[0]))
		}
		return passed
	})
	return stranded, used
}

// roomIsHeld reports whether the ledger has room that an autoscaler takes to be free. It knows only of nominated pods.
func roomIsHeld(state *cluster.State) bool {
	for e := range state.Ledger.All() {
		if e.Nominated() == "" || e.Replaces != "" {
			return true
		}
	}
	return false
}

// concernsOf returns one for each pod, or nil for that of another scheduler.
func (k *Keeper) concernsOf(ctx context.Context, pods []*corev1.Pod) []*concern {
	state := k.decider.Cache.State
	concerns, samples := make([]*concern, len(pods)), map[*concern]*cluster.Subject{}
	for i, pod := range pods {
		if !k.serves(pod) {
			continue
		}
		subject := cluster.NewSubject(pending(pod))
		class := k.decider.ClassOf(ctx, subject)
		if k.concerns[class] == nil {
			a := k.decider.Begin(ctx, subject)
			k.concerns[class] = &concern{byNodes: misjudged(&a.Filter, state.Live()), byPods: a.Filter.CustomReadsPods()}
			a.End()
			samples[k.concerns[class]] = subject
		}
		concerns[i] = k.concerns[class]
	}
	if len(samples) == 0 || len(k.offers) == 0 {
		return concerns
	}
	w := whatif.Open(state)
	defer w.Close()
	slots := make([]int32, len(k.offers))
	for i, e := range k.offers {
		slots[i] = e.add(w, state, i)
	}
	slices.Sort(slots)
	for c, subject := range samples {
		a := k.decider.Begin(ctx, subject)
		c.byOffers = misjudged(&a.Filter, slots)
		a.End()
	}
	return concerns
}

// misjudged reports whether only custom filters find one of some nodes unsuitable.
func misjudged(f *attempt.Filter, slots []int32) bool {
	suitable := f.Suitable(slots)
	return len(suitable) < len(slots) && exceeds(f.SuitableStock(slots), suitable)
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

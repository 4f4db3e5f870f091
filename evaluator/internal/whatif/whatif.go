// Package whatif asks what a cluster would be like with some pods and nodes gone, and others added.
//
// Devices, volumes, counts, gang membership, the ledger and disruption budgets all follow, because a what-if
// makes each change as the watch would, and keeps a journal to undo it. Nothing else may change the cluster
// meanwhile. Once it is closed, the cluster's Epoch is what it was, so no waiting pod is woken.
package whatif

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// WhatIf is a series of changes to a cluster. What-ifs may nest. Close each, the innermost first.
type WhatIf struct {
	state   *cluster.State
	epoch   uint64
	journal []func() // undoes the changes, if called last to first
}

// Open starts a what-if that has changed nothing yet.
func Open(state *cluster.State) *WhatIf { return &WhatIf{state: state, epoch: state.Epoch()} }

// Close undoes every change.
func (w *WhatIf) Close() {
	w.RollBack(0)
	w.state.Rewind(w.epoch)
}

// Mark is a point in the series.
type Mark int

// Mark returns the present point, for RollBack.
func (w *WhatIf) Mark() Mark { return Mark(len(w.journal)) }

// RollBack undoes the changes since a mark.
func (w *WhatIf) RollBack(to Mark) {
	for _, undo := range slices.Backward(w.journal[to:]) {
		undo()
	}
	w.journal = w.journal[:to]
}

// OnRollBack has a function called when the what-if goes back past this point. It is for the caller's own records.
func (w *WhatIf) OnRollBack(undo func()) { w.journal = append(w.journal, undo) }

// Remove takes a pod off its node, and frees the claims that only it uses. Its volumes stay attached until Settle.
func (w *WhatIf) Remove(pod types.UID) { w.OnRollBack(w.state.Suspend(pod)) }

// Evict is Remove for a preemptor's victim. It is charged to its disruption budgets and to the limits on reclaims.
func (w *WhatIf) Evict(victim types.UID, preemptor *corev1.Pod, now time.Time) {
	w.OnRollBack(w.state.Evict(victim, preemptor, now))
	w.Remove(victim)
}

// Settle frees the attach slots and the devices that the pods which have left a node still take up.
func (w *WhatIf) Settle(node string) {
	w.OnRollBack(w.state.Volumes.DetachAll(node))
	for _, pod := range w.state.Devices.Departed(node) {
		w.OnRollBack(w.state.Devices.Free(pod))
	}
}

// Add puts a pod on a node, with its volumes and devices. r may be nil. A pod that is on another node moves,
// and one that has room in the ledger gives that up.
func (w *WhatIf) Add(pod *corev1.Pod, node string, r *cluster.Reservation) {
	uid := cluster.PodID(pod)
	if w.state.Placed(uid) != nil {
		w.Remove(uid)
	}
	w.Release(uid)
	w.state.Reserve(pod, node, r)
	w.OnRollBack(func() { w.state.Forget(uid) })
}

// Release takes a pod's entry out of the ledger.
func (w *WhatIf) Release(pod types.UID) {
	if entry := w.state.Ledger.Remove(pod); entry != nil {
		w.OnRollBack(func() { w.state.Ledger.Enter(entry) })
	}
}

// SetNode adds a node, or replaces the one of its name.
func (w *WhatIf) SetNode(node *corev1.Node) {
	if slot, exists := w.state.Slot(node.Name); exists {
		before := w.state.Object(slot)
		w.OnRollBack(func() { w.state.Set(before) })
	} else {
		w.OnRollBack(func() { w.state.Delete(node) })
	}
	w.state.Set(node)
}

// Cordon makes a node unschedulable, as kubectl cordon and the node controller do.
func (w *WhatIf) Cordon(name string) {
	slot, exists := w.state.Slot(name)
	if !exists || w.state.Object(slot).Spec.Unschedulable {
		return
	}
	node := *w.state.Object(slot)
	node.Spec.Unschedulable = true
	taint := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	node.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
	w.SetNode(&node)
}

// RemoveNode takes a node away, with its pods.
func (w *WhatIf) RemoveNode(name string) {
	slot, exists := w.state.Slot(name)
	if !exists {
		return
	}
	for _, pod := range slices.Clone(w.state.PodsOn(slot)) {
		w.Remove(pod.UID)
	}
	node := w.state.Object(slot)
	w.state.Delete(node)
	w.OnRollBack(func() { w.state.Set(node) })
}

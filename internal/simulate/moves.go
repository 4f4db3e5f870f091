package simulate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// Moves asks for running pods to be placed again. Each keeps its name, and stands for the replacement
// that its controller would make.
type Moves struct {
	// Drain names nodes to cordon and empty.
	Drain []string
	// Repack moves every pod that can move, from all nodes.
	Repack bool
	// Asked has the loop make the moves that the policies ask for.
	Asked bool
}

// Repack counts the running pods of the nodes that are not drained.
type Repack struct {
	// Moved counts those that are placed afresh, and Unmovable those that stay and keep their node in use.
	Moved     int `json:"moved"`
	Unmovable int `json:"unmovable"`
}

// Played is what became of the moves and rollouts of one run. What did not take place is nil.
type Played struct {
	Drain    *Drain
	Repack   *Repack
	Rollouts []Rollout
	Asked    *Asked
}

// script is what happens in a run besides the placing of the pods that wait at its start.
type script struct {
	Moves
	rollouts []*controllers.Rollout
	// copies come last, with their claims. They stand in for the pods in copied.
	copies, copied []runtime.Object
	// quotas tells that there are ResourceQuotas to apply.
	quotas bool
}

func (s script) needsStage() bool { return s.Repack || s.takesTurns() || s.quotas && len(s.copies) > 0 }

// takesTurns reports whether some pods come or go only after others have been placed.
func (s script) takesTurns() bool { return len(s.Drain)+len(s.rollouts) > 0 || s.Asked }

// staying returns the pods that the script leaves where they are.
func (r *run) staying() []*corev1.Pod {
	leaving := map[types.UID]bool{}
	for _, rollout := range r.script.rollouts {
		for _, pod := range rollout.Old {
			leaving[evaluator.PodID(pod)] = true
		}
		for _, next := range rollout.New {
			if next.Replaces != nil {
				leaving[evaluator.PodID(next.Replaces)] = true
			}
		}
	}
	s, nodes := &stage{cluster: r.cluster, volumes: volumes{r.cluster}}, objectsOf[*corev1.Node](r.Objects)
	return slices.DeleteFunc(podsOf(r.Objects), func(pod *corev1.Pod) bool {
		repacked := r.script.Repack && !belongsToNode(pod) && s.movable(pod, nodes)
		return repacked || leaving[evaluator.PodID(pod)] || slices.Contains(r.script.Drain, pod.Spec.NodeName)
	})
}

// play carries out the script in rounds, and lets the loop place pods after each. It ends when a round changes nothing.
func (r *run) play(ctx context.Context) error {
	if !r.script.needsStage() {
		return r.cluster.Settle(ctx)
	}
	s := newStage(r)
	judge := sync.OnceValue(func() *evaluator.Evaluator { return r.newEvaluator(r.Policies) })
	s.refusal = func(pod *corev1.Pod) string { return kubeletRefusal(ctx, r.cluster, judge(), pod) }
	r.stage = s
	reserveDevices(r.cluster, r.Objects)
	var steps []func() bool
	rollers := make([]*roller, len(r.script.rollouts))
	for i, rollout := range r.script.rollouts {
		rollers[i] = newRoller(s, rollout)
		steps = append(steps, rollers[i].step)
	}
	drained := map[string]bool{}
	if len(r.script.Drain) > 0 {
		r.drainer = newDrainer(s, r.World, r.script.Drain)
		steps, drained = append(steps, r.drainer.step), r.drainer.drained
	}
	if len(r.script.Drain)+len(rollers) > 0 {
		s.finishDeletions(podsOf(r.Objects))
	}
	if r.script.Asked {
		steps = append(steps, r.allowMoves())
		defer r.readBlockedMoves()
	}
	if r.script.Repack {
		r.played.Repack = s.repack(r.Objects, drained)
	}
	if !r.script.takesTurns() {
		return r.addCopies(ctx)
	}
	victims := 0
	for first := true; ; first = false {
		s.flush()
		changed := s.startPods()
		for _, step := range steps {
			changed = step() || changed
		}
		if !changed && !first {
			break
		}
		s.flush()
		s.budgets.update()
		if err := r.cluster.Settle(ctx); err != nil {
			return err
		}
		for ; victims < len(r.cluster.Evictions()); victims++ {
			s.budgets.touch(r.cluster.Evictions()[victims].Victim)
			s.quotas.Release(r.cluster.Evictions()[victims].Victim)
		}
	}
	for _, roller := range rollers {
		r.played.Rollouts = append(r.played.Rollouts, roller.finish())
	}
	if r.drainer != nil {
		r.played.Drain = r.drainer.finish()
	}
	return r.addCopies(ctx)
}

func (r *run) addCopies(ctx context.Context) error {
	r.stage.flush()
	for _, pod := range podsOf(r.script.copies) {
		r.outcomes.expect(pod)
	}
	r.stage.arriving = r.script.copies
	r.stage.flush()
	return r.cluster.Settle(ctx)
}

// placedOnceDeleted deletes the drained nodes, and counts the pending pods that then find another. It ends the run.
// A cordoned node is still a domain of a topology spread, and a deleted one is not.
func (r *run) placedOnceDeleted(ctx context.Context, outcomes []Outcome) (int, error) {
	pending := slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Node != "" || isCopy(o.Pod) })
	if len(pending) == 0 || len(r.played.Drain.Stuck) > 0 {
		return 0, nil
	}
	r.planned = nil
	r.drainer.deleteNodes()
	err := r.cluster.Settle(ctx)
	return len(slices.DeleteFunc(pending, func(o Outcome) bool { return !r.stage.available(o.Pod) })), err
}

// repack takes every movable pod off its node, but for those on drained nodes.
func (s *stage) repack(objects []runtime.Object, drained map[string]bool) *Repack {
	result, nodes := &Repack{}, objectsOf[*corev1.Node](objects)
	for _, pod := range podsOf(objects) {
		nodeExists := memcluster.Get[*corev1.Node](s.cluster, "", pod.Spec.NodeName) != nil
		switch {
		case needsNode(pod) && pod.Status.NominatedNodeName != "" && s.current(pod) != nil:
			s.cluster.Set(unnominated(pod))
		case !nodeExists, drained[pod.Spec.NodeName], evaluator.Finished(pod), belongsToNode(pod):
		case pod.DeletionTimestamp != nil && !s.replacedOnceGone(pod):
			s.remove(pod)
		case !s.movable(pod, nodes):
			result.Unmovable++
		default:
			result.Moved++
			s.relocate(pod)
		}
	}
	return result
}

func (s *stage) movable(pod *corev1.Pod, nodes []*corev1.Node) bool {
	return s.whyNotReplaced(pod) == "" && !s.volumes.tieToNode(pod, nodes)
}

// controllerOf returns the workload that controls a pod, or nil if the input lacks it.
func (s *stage) controllerOf(pod *corev1.Pod) inventory.Object {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	workload, _ := s.cluster.Lookup(owner.Kind, pod.Namespace, owner.Name).(inventory.Object)
	return workload
}

// whyNotReplaced is empty if the pod's controller would make another that the scheduler places.
func (s *stage) whyNotReplaced(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "it has no controller"
	}
	if workload, _ := apiserver.AsWorkload(s.controllerOf(pod)); workload.Template != nil &&
		workload.Template.Spec.NodeName != "" {
		return fmt.Sprintf("the template of %s %s sets nodeName", owner.Kind, owner.Name)
	}
	return ""
}

// replacedOnceGone reports whether the replacement of a terminating pod is yet to be made.
func (s *stage) replacedOnceGone(pod *corev1.Pod) bool {
	switch owner := s.controllerOf(pod).(type) {
	case *appsv1.StatefulSet:
		return owner.DeletionTimestamp == nil && controllers.WantsPod(owner, pod.Name)
	case *batchv1.Job:
		policy := owner.Spec.PodReplacementPolicy
		return owner.DeletionTimestamp == nil && policy != nil && *policy == batchv1.Failed &&
			controllers.ActivePods(owner) > 0
	case nil:
		return controlledBy("StatefulSet", pod)
	}
	return false
}

func unnominated(pod *corev1.Pod) *corev1.Pod {
	fresh := *pod
	fresh.Status.NominatedNodeName = ""
	return &fresh
}

package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// PodsOn returns a node's pods, by namespace and name. It is read-only, and valid until the next change.
func (s *State) PodsOn(slot int32) []*Pod { return s.slots[slot].pods }

// AnyBelow reports whether some pod on a node has a lower priority.
func (s *State) AnyBelow(priority int32) bool {
	for other := range s.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// SetPreempted marks a pod as a victim before the watch shows it, or takes the mark off after a failed eviction.
func (s *State) SetPreempted(uid types.UID, preempted bool) {
	pod := s.pods[uid]
	if pod != nil && pod.Preempted != preempted {
		// Counts leave a victim out at once, so that the next preemption does not spend the same surplus.
		node := pod.node
		node.remove(pod)
		s.account(pod, -1)
		pod.Preempted = preempted
		node.add(pod)
		s.account(pod, +1)
	}
}

func isPreempted(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue &&
			c.Reason == corev1.PodReasonPreemptionByScheduler
	})
}

// Suspend takes a pod off its node, for a what-if, until restore is called.
func (s *State) Suspend(uid types.UID) (restore func()) {
	pod := s.pods[uid]
	if pod == nil {
		return func() {}
	}
	name := pod.node.name
	s.unplace(pod)
	return func() { s.place(pod, name) }
}

// nominations are the unbound pods for which room is held on a node.
type nominations struct {
	nodeOf map[types.UID]string
	on     map[string][]*Pod
}

// Nominate holds room for a pod on a node, against pods of no higher priority. An
// empty node name ends the nomination, as does the pod being placed or deleted.
func (s *State) Nominate(pod *corev1.Pod, node string) {
	s.dropNomination(PodID(pod))
	if node != "" {
		s.nominations.nodeOf[PodID(pod)] = node
		s.nominations.on[node] = append(s.nominations.on[node], newPod(pod))
		s.nominationChanged(node)
	}
}

func (s *State) dropNomination(uid types.UID) {
	if node, ok := s.nominations.nodeOf[uid]; ok {
		delete(s.nominations.nodeOf, uid)
		rest := slices.DeleteFunc(slices.Clone(s.nominations.on[node]), func(pod *Pod) bool { return pod.UID == uid })
		put(s.nominations.on, node, rest, len(rest) > 0)
		s.nominationChanged(node)
	}
}

func (s *State) nominationChanged(node string) {
	if n := s.byName[node]; n != nil {
		s.nodeLog.record(n.slot)
	}
	s.world++
}

// Nomination returns the node that a pod is nominated to, or "".
func (s *State) Nomination(uid types.UID) string { return s.nominations.nodeOf[uid] }

// Nominees returns the pods nominated to a node. It is read-only.
func (s *State) Nominees(node string) []*Pod { return s.nominations.on[node] }

// NominatedSlots returns the existing nodes that have nominees, ascending.
func (s *State) NominatedSlots() (slots []int32) {
	for node := range s.nominations.on {
		if slot, ok := s.Slot(node); ok {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	return slots
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

func (s *State) updateBudget(object *policyv1.PodDisruptionBudget, exists bool) {
	if s.budgets[object.Namespace] == nil {
		s.budgets[object.Namespace] = map[string]*budget{}
	}
	inNamespace := s.budgets[object.Namespace]
	b := &budget{object, compileSelector(object.Spec.Selector)}
	heeded := exists && !b.selector.Empty() // kube-scheduler too ignores a budget that covers every pod
	put(inNamespace, object.Name, b, heeded)
	put(s.budgets, object.Namespace, inNamespace, len(inNamespace) > 0)
}

// Violating tells, for pods evicted in this order, which would exceed a disruption budget.
func (s *State) Violating(pods []*Pod) []bool {
	violating := make([]bool, len(pods))
	used := map[*budget]int32{}
	for i, pod := range pods {
		for _, b := range s.budgets[pod.Namespace] {
			_, disrupted := b.Status.DisruptedPods[pod.Name] // the budget has counted it already
			if !disrupted && len(pod.Labels) > 0 && b.selector.Matches(labels.Set(pod.Labels)) {
				used[b]++
				violating[i] = violating[i] || used[b] > b.Status.DisruptionsAllowed
			}
		}
	}
	return violating
}

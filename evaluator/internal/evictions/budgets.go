package evictions

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/internal/disruption"
)

// statusLag is how long an eviction is charged to a budget whose status never shows it. The Eviction API waits as long.
const statusLag = 2 * time.Minute

// Budgets has the disruption budgets, less the evictions that their status does not show yet. The zero value is empty.
type Budgets struct {
	// Moving, if set, lists the controllers that a move has left a replica short. Each counts as a spent budget.
	Moving func() []types.UID

	index disruption.Index
	spent map[lookup.Name]*spending
	// all also has the budgets that cover every pod, which the Eviction API heeds.
	all     disruption.Index
	version uint64
}

// spending is what a budget's status will say once it has caught up.
type spending struct {
	allowed int32 // below 0 once the budget is exceeded
	until   time.Time
}

// Update sets or deletes a budget.
func (b *Budgets) Update(budget *policyv1.PodDisruptionBudget, exists bool) {
	name := lookup.NameOf(budget)
	if b.version++; exists {
		b.all.Set(budget)
	} else {
		b.all.Delete(name.Namespace, name.Name)
	}
	if exists && !disruption.CoversAll(budget) { // kube-scheduler too ignores a budget that covers every pod
		b.index.Set(budget)
	} else {
		b.index.Delete(name.Namespace, name.Name)
	}
	if spent := b.spent[name]; spent != nil && (!exists || budget.Status.DisruptionsAllowed <= max(spent.allowed, 0)) {
		delete(b.spent, name)
	}
}

// Version grows with every Update.
func (b *Budgets) Version() uint64 { return b.version }

// Refusing returns the budgets for which the Eviction API would now refuse to evict a pod, or nil.
func (b *Budgets) Refusing(pod *corev1.Pod, now time.Time) []*policyv1.PodDisruptionBudget {
	covering := b.all.Covering(pod.Namespace, pod.Labels)
	answer := disruption.Evict(pod, covering)
	if !answer.Evicts() || answer == disruption.Spends && b.allowed(covering[0], now) <= 0 {
		return covering
	}
	return nil
}

// Any reports whether there are budgets.
func (b *Budgets) Any() bool { return b.index.Len() > 0 || len(b.moving()) > 0 }

func (b *Budgets) moving() []types.UID {
	if b.Moving == nil {
		return nil
	}
	return b.Moving()
}

// covering returns the budgets that an eviction of the pod would draw on.
func (b *Budgets) covering(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	if len(pod.Labels) == 0 {
		return nil
	}
	return slices.DeleteFunc(b.index.Covering(pod.Namespace, pod.Labels), func(budget *policyv1.PodDisruptionBudget) bool {
		_, counted := budget.Status.DisruptedPods[pod.Name]
		return counted
	})
}

func (b *Budgets) allowed(budget *policyv1.PodDisruptionBudget, now time.Time) int32 {
	if spent := b.spent[lookup.NameOf(budget)]; spent != nil && now.Before(spent.until) {
		return min(spent.allowed, budget.Status.DisruptionsAllowed)
	}
	return budget.Status.DisruptionsAllowed
}

// Charge takes an eviction out of a pod's budgets. undo is for one that does not happen after all.
func (b *Budgets) Charge(pod *corev1.Pod, now time.Time) (undo func()) {
	var charged []*spending
	var until []time.Time
	for _, budget := range b.covering(pod) {
		name := lookup.NameOf(budget)
		if b.spent == nil {
			b.spent = map[lookup.Name]*spending{}
		}
		spent := cmp.Or(b.spent[name], &spending{})
		until = append(until, spent.until)
		*spent = spending{b.allowed(budget, now) - 1, now.Add(statusLag)}
		b.spent[name] = spent
		charged = append(charged, spent)
	}
	if len(charged) == 0 {
		return func() {}
	}
	return func() {
		for i, spent := range charged {
			*spent = spending{spent.allowed + 1, until[i]}
		}
	}
}

// Tally plays evictions against the budgets, and changes nothing.
type Tally struct {
	budgets *Budgets
	now     time.Time
	used    map[*policyv1.PodDisruptionBudget]int32
	moving  []types.UID
}

// Tally starts with no eviction.
func (b *Budgets) Tally(now time.Time) Tally {
	return Tally{b, now, map[*policyv1.PodDisruptionBudget]int32{}, b.moving()}
}

// Exceeds counts one more eviction, and reports whether it exceeds a budget.
func (t Tally) Exceeds(pod *corev1.Pod) (exceeds bool) {
	for _, budget := range t.budgets.covering(pod) {
		t.used[budget]++
		exceeds = exceeds || t.used[budget] > t.budgets.allowed(budget, t.now)
	}
	return exceeds || len(t.moving) > 0 && slices.Contains(t.moving, lookup.ControllerOf(pod))
}

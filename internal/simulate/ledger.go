package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// ledger does to a state what controllers do when pods come and go: it frees devices and uses up budgets.
// It replaces objects, and never changes one.
type ledger struct {
	state   *evaluator.Cluster
	budgets map[string][]*policyv1.PodDisruptionBudget // by namespace
	claims  map[types.NamespacedName]*resourcev1.ResourceClaim
	held    map[types.UID][]types.NamespacedName // the claims reserved for each pod
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func newLedger(state *evaluator.Cluster, objects []runtime.Object) *ledger {
	l := &ledger{
		state: state, budgets: map[string][]*policyv1.PodDisruptionBudget{},
		claims: map[types.NamespacedName]*resourcev1.ResourceClaim{}, held: map[types.UID][]types.NamespacedName{},
	}
	for _, object := range objects {
		switch o := object.(type) {
		case *policyv1.PodDisruptionBudget:
			l.budgets[o.Namespace] = append(l.budgets[o.Namespace], o)
		case *resourcev1.ResourceClaim:
			l.claims[keyOf(o)] = o
			for _, user := range o.Status.ReservedFor {
				l.held[user.UID] = append(l.held[user.UID], keyOf(o))
			}
		}
	}
	return l
}

func (l *ledger) store(claim *resourcev1.ResourceClaim) {
	l.claims[keyOf(claim)] = claim
	l.state.Set(claim)
}

// reserve gives a pod its node, volumes and devices, and lists it as a user of its device claims.
func (l *ledger) reserve(pod *corev1.Pod, node string, r *evaluator.Reservation) {
	l.state.Reserve(pod, node, r)
	if r == nil {
		return
	}
	id := evaluator.PodID(pod)
	for _, claim := range r.Devices {
		if claim = claim.DeepCopy(); !slices.Contains(l.held[id], keyOf(claim)) {
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: id})
			l.held[id] = append(l.held[id], keyOf(claim))
		}
		l.store(claim)
	}
}

// keepVolumes makes a reservation's volumes outlast its pod, as a claim stays bound. r may be nil.
func (l *ledger) keepVolumes(r *evaluator.Reservation) {
	if r == nil {
		return
	}
	for _, volume := range r.Volumes {
		l.state.Set(volume)
	}
	for _, claim := range r.Claims {
		l.state.Set(claim)
	}
}

// unbind removes a pod unless it is pending, in which case it keeps its nomination and its claims.
func (l *ledger) unbind(pod *corev1.Pod) {
	if !needsNode(pod) {
		l.remove(pod)
	}
}

// remove takes a pod off its node, and frees the devices that no other pod uses.
func (l *ledger) remove(pod *corev1.Pod) {
	l.state.Delete(pod)
	id := evaluator.PodID(pod)
	for _, key := range l.held[id] {
		claim := l.claims[key].DeepCopy()
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool { return user.UID == id })
		if len(claim.Status.ReservedFor) == 0 {
			claim.Status = resourcev1.ResourceClaimStatus{}
		}
		l.store(claim)
	}
	delete(l.held, id)
}

// deallocate reports whether the claim had devices to give back.
func (l *ledger) deallocate(claim *resourcev1.ResourceClaim) bool {
	if claim = l.claims[keyOf(claim)].DeepCopy(); claim == nil || claim.Status.Allocation == nil {
		return false
	}
	for _, user := range claim.Status.ReservedFor {
		l.held[user.UID] = slices.DeleteFunc(l.held[user.UID], func(key types.NamespacedName) bool { return key == keyOf(claim) })
	}
	claim.Status = resourcev1.ResourceClaimStatus{}
	l.store(claim)
	return true
}

// charge describes p's evictions, in the order of its victims, and takes them out of their budgets.
// A pod that was never running costs no budget anything.
func (l *ledger) charge(pod *corev1.Pod, p *evaluator.Preemption) []Eviction {
	evictions := make([]Eviction, len(p.Victims))
	for i, victim := range p.Victims {
		e := &evictions[i]
		*e = Eviction{UID: evaluator.PodID(victim), Namespace: victim.Namespace, Name: victim.Name, Node: p.Node, For: nameOf(pod)}
		if e.Simulated = l.state.Assumed(e.UID); !e.Simulated && victim.DeletionTimestamp == nil {
			e.ExceededBudgets = l.disrupt(victim)
		}
	}
	return evictions
}

func (l *ledger) disrupt(victim *corev1.Pod) (exceeded []string) {
	budgets := l.budgets[victim.Namespace]
	for i, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if _, counted := budget.Status.DisruptedPods[victim.Name]; err != nil || counted || !selector.Matches(labels.Set(victim.Labels)) {
			continue
		}
		if budget.Status.DisruptionsAllowed <= 0 {
			exceeded = append(exceeded, budget.Name)
			continue
		}
		budgets[i] = budget.DeepCopy()
		budgets[i].Status.DisruptionsAllowed--
		l.state.Set(budgets[i])
	}
	return exceeded
}

// Package quota is the API server's admission of pods, and of the claims that they use, against ResourceQuotas.
package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Ledger follows the use of each quota. It knows only the objects of namespaces that have one.
type Ledger struct {
	accounts map[string][]*account // by namespace
	claims   map[key]metav1.Object
	owned    map[types.UID][]metav1.Object // the claims that go with a pod
	charged  map[key]metav1.Object
}

type account struct {
	*corev1.ResourceQuota
	used corev1.ResourceList
}

type kind int

const (
	podKind kind = iota
	volumeClaimKind
	deviceClaimKind
)

type key struct {
	kind            kind
	namespace, name string
}

func keyOf(object metav1.Object) key {
	k := key{podKind, object.GetNamespace(), object.GetName()}
	switch object.(type) {
	case *corev1.PersistentVolumeClaim:
		k.kind = volumeClaimKind
	case *resourcev1.ResourceClaim:
		k.kind = deviceClaimKind
	}
	return k
}

// New returns the ledger of the quotas among objects. Those with a UID in uncreated use nothing before Admit,
// unless they are pods that have a node, or the claims of such pods. Terminating pods are taken to be gone.
func New(objects []runtime.Object, uncreated map[types.UID]bool) *Ledger {
	l := &Ledger{
		accounts: map[string][]*account{}, claims: map[key]metav1.Object{},
		owned: map[types.UID][]metav1.Object{}, charged: map[key]metav1.Object{},
	}
	for _, object := range objects {
		if quota, ok := object.(*corev1.ResourceQuota); ok {
			l.accounts[quota.Namespace] = append(l.accounts[quota.Namespace], &account{quota, corev1.ResourceList{}})
		}
	}
	if len(l.accounts) == 0 {
		return l
	}
	l.AddClaims(objects...)
	for _, claim := range l.claims {
		if !uncreated[claim.GetUID()] {
			l.charge(claim)
		}
	}
	var terminating []*corev1.Pod
	for _, object := range objects {
		pod, ok := object.(*corev1.Pod)
		if !ok || len(l.accounts[pod.Namespace]) == 0 || uncreated[pod.UID] && pod.Spec.NodeName == "" {
			continue
		}
		l.charge(l.uncharged(pod)...)
		if pod.DeletionTimestamp != nil {
			terminating = append(terminating, pod)
		}
	}
	for _, accounts := range l.accounts {
		for _, a := range accounts {
			raise(a.used, a.Status.Used) // an export may lack some of what the server counts
		}
	}
	for _, pod := range terminating {
		l.Release(pod)
	}
	return l
}

// AddClaims makes the claims among objects known, so that Admit can charge them.
func (l *Ledger) AddClaims(objects ...runtime.Object) {
	for _, object := range objects {
		claim, ok := object.(metav1.Object)
		if !ok || keyOf(claim).kind == podKind || len(l.accounts[claim.GetNamespace()]) == 0 {
			continue
		}
		l.claims[keyOf(claim)] = claim
		if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && owner.Kind == "Pod" {
			l.owned[owner.UID] = append(l.owned[owner.UID], claim)
		}
	}
}

// Admit charges a pod and its claims, as far as they are not charged yet. If a quota refuses
// one of them, it charges nothing, and says why in the server's words.
func (l *Ledger) Admit(pod *corev1.Pod) error {
	if len(l.accounts[pod.Namespace]) == 0 {
		return nil
	}
	objects := l.uncharged(pod)
	for _, a := range l.accounts[pod.Namespace] {
		if err := a.check(objects); err != nil {
			return err
		}
	}
	l.charge(objects...)
	return nil
}

// Charge is Admit for a pod that no quota may refuse.
func (l *Ledger) Charge(pod *corev1.Pod) {
	if len(l.accounts[pod.Namespace]) > 0 {
		l.charge(l.uncharged(pod)...)
	}
}

// Release gives back what a deleted pod used, and what the claims that it owned did.
func (l *Ledger) Release(pod *corev1.Pod) {
	for _, object := range append(slices.Clip(l.owned[pod.UID]), pod) {
		charged := l.charged[keyOf(object)]
		if charged == nil {
			continue
		}
		delete(l.charged, keyOf(object))
		for _, a := range l.accounts[pod.Namespace] {
			for name, amount := range a.usage(charged) {
				amount = amount.DeepCopy()
				amount.Neg()
				add(a.used, name, amount)
			}
		}
	}
}

// uncharged returns those of a pod and its claims that are not charged.
func (l *Ledger) uncharged(pod *corev1.Pod) []metav1.Object {
	objects := []metav1.Object{pod}
	use := func(kind kind, name string) {
		if claim := l.claims[key{kind, pod.Namespace, name}]; claim != nil && !slices.Contains(objects, claim) {
			objects = append(objects, claim)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			use(volumeClaimKind, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			use(volumeClaimKind, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			use(deviceClaimKind, *claim.ResourceClaimName)
		}
	}
	for _, made := range pod.Status.ResourceClaimStatuses {
		if made.ResourceClaimName != nil {
			use(deviceClaimKind, *made.ResourceClaimName)
		}
	}
	return slices.DeleteFunc(objects, func(object metav1.Object) bool { return l.charged[keyOf(object)] != nil })
}

func (l *Ledger) charge(objects ...metav1.Object) {
	for _, object := range objects {
		l.charged[keyOf(object)] = object
		for _, a := range l.accounts[object.GetNamespace()] {
			addAll(a.used, a.usage(object))
		}
	}
}

// usage is empty for an object outside the quota's scopes.
func (a *account) usage(object metav1.Object) corev1.ResourceList {
	if !inScope(&a.Spec, object) {
		return nil
	}
	return usage(object)
}

func (a *account) check(objects []metav1.Object) error {
	requested := corev1.ResourceList{}
	for _, object := range objects {
		if pod, isPod := object.(*corev1.Pod); isPod && inScope(&a.Spec, pod) {
			if missing := unspecified(pod, a.Spec.Hard); missing != "" {
				return fmt.Errorf("failed quota: %s: must specify %s", a.Name, missing)
			}
		}
		addAll(requested, a.usage(object))
	}
	var exceeded []corev1.ResourceName
	for _, name := range slices.Sorted(maps.Keys(a.Spec.Hard)) {
		amount := requested[name]
		total := amount.DeepCopy()
		total.Add(a.used[name])
		if !amount.IsZero() && total.Cmp(a.Spec.Hard[name]) > 0 {
			exceeded = append(exceeded, name)
		}
	}
	if len(exceeded) == 0 {
		return nil
	}
	show := func(list corev1.ResourceList) string {
		var amounts []string
		for _, name := range exceeded {
			amounts = append(amounts, fmt.Sprintf("%s=%s", name, new(list[name])))
		}
		return strings.Join(amounts, ",")
	}
	return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
		a.Name, show(requested), show(a.used), show(a.Spec.Hard))
}

package replay

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
)

type objectName struct{ kind, namespace, name string }

// references counts, for owners, claims and PodGroups, the unfinished pods that name them.
type references struct {
	pods      map[objectName]int
	postponed map[objectName]runtime.Object // to be deleted once no pod names them
}

func newReferences() references {
	return references{pods: map[objectName]int{}, postponed: map[objectName]runtime.Object{}}
}

func namedBy(object runtime.Object) (names []objectName) {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || evaluator.Finished(pod) {
		return nil
	}
	add := func(kind string, name *string) {
		if name != nil {
			names = append(names, objectName{kind, pod.Namespace, *name})
		}
	}
	for _, owner := range pod.OwnerReferences {
		add(owner.Kind, &owner.Name)
	}
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			add("PersistentVolumeClaim", &claim.ClaimName)
		}
	}
	for _, claim := range pod.Spec.ResourceClaims {
		add("ResourceClaim", claim.ResourceClaimName)
	}
	add("PodGroup", cmp.Or(pod.Spec.SchedulingGroup, &corev1.PodSchedulingGroup{}).PodGroupName)
	return names
}

// changed returns the objects whose deletion need wait no longer.
func (r references) changed(before, after runtime.Object) (unused []runtime.Object) {
	for _, name := range namedBy(after) {
		r.pods[name]++
	}
	for _, name := range namedBy(before) {
		if r.pods[name]--; r.pods[name] > 0 {
			continue
		}
		delete(r.pods, name)
		if object := r.postponed[name]; object != nil {
			delete(r.postponed, name)
			unused = append(unused, object)
		}
	}
	return unused
}

// postpone reports whether an object's deletion has to wait. changed returns the object when that is over.
func (r references) postpone(object runtime.Object) bool {
	name := objectName{feed.KindOf(object).Kind, metaOf(object).GetNamespace(), metaOf(object).GetName()}
	if r.pods[name] > 0 {
		r.postponed[name] = object
	}
	return r.pods[name] > 0
}

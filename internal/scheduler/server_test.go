package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/binder"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// server stands in for the API server, the controllers and the binder. Writes, and
// each kind's watch, wait until the test lets them through.
type server struct {
	objects map[string]runtime.Object
	version int
	watches map[string][]change
	writes  []write

	chosen  []*corev1.Pod // the pods for which a placement began
	evicted []string
	told    map[types.UID]string
	ready   map[types.UID]bool // Prepare was called, and Bind not yet
}

type change struct{ before, after runtime.Object }

type write struct {
	do   func() error
	done func(error)
	// unsure tells that it may land and still report an error.
	unsure bool
}

var errConflict = errors.New("conflict")

func metaOf(object runtime.Object) metav1.Object { return object.(metav1.Object) }

func keyOf[T runtime.Object](object T, name string) string { return fmt.Sprintf("%T %s", object, name) }

// get returns a copy, or nil.
func get[T runtime.Object](s *server, name string) (found T) {
	if object := s.objects[keyOf(found, name)]; object != nil {
		return object.DeepCopyObject().(T)
	}
	return found
}

// list returns copies, in a fixed order.
func list[T runtime.Object](s *server) (all []T) {
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if object, ok := s.objects[key].(T); ok {
			all = append(all, object.DeepCopyObject().(T))
		}
	}
	return all
}

func (s *server) set(objects ...runtime.Object) {
	for _, object := range objects {
		object = object.DeepCopyObject()
		s.version++
		metaOf(object).SetResourceVersion(fmt.Sprint(s.version))
		key, kind := keyOf(object, metaOf(object).GetName()), keyOf(object, "")
		s.watches[kind] = append(s.watches[kind], change{s.objects[key], object})
		s.objects[key] = object
	}
}

func (s *server) remove(object runtime.Object) {
	key, kind := keyOf(object, metaOf(object).GetName()), keyOf(object, "")
	s.watches[kind] = append(s.watches[kind], change{s.objects[key], nil})
	delete(s.objects, key)
}

func (s *server) update(object runtime.Object) error {
	stored := s.objects[keyOf(object, metaOf(object).GetName())]
	if stored == nil || metaOf(stored).GetResourceVersion() != metaOf(object).GetResourceVersion() {
		return errConflict
	}
	s.set(object)
	return nil
}

func (s *server) Backlog() int                                    { return len(s.writes) }
func (s *server) Forget(types.UID)                                {}
func (s *server) Event(_, _ runtime.Object, _, _, _, _, _ string) {}

func (s *server) Refuse(r binder.Refusal) {
	s.told[r.Pod.UID] = r.Message
	if pod := get[*corev1.Pod](s, r.Pod.Name); pod != nil && pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != *r.NominatedNode {
		pod.Status.NominatedNodeName = *r.NominatedNode
		s.set(pod)
	}
}

func (s *server) Bind(b binder.Binding, done func(error)) {
	if !s.ready[b.Pod.UID] {
		s.chosen = append(s.chosen, b.Pod)
	}
	delete(s.ready, b.Pod.UID)
	s.writes = append(s.writes, write{done: done, do: func() error {
		pod := get[*corev1.Pod](s, b.Pod.Name)
		if pod == nil || pod.Spec.NodeName != "" {
			return errConflict
		}
		s.set(ct.On(b.Node, pod))
		return nil
	}})
}

func (s *server) Prepare(p binder.Preparation, done func(error)) {
	s.chosen, s.ready[p.Pod.UID] = append(s.chosen, p.Pod), true
	s.writes = append(s.writes, write{done: done, unsure: true, do: func() (err error) {
		for _, wanted := range p.Devices {
			claim := get[*resourcev1.ResourceClaim](s, wanted.Name)
			if claim.Status.Allocation == nil && slices.Contains(p.Allocating, claim.Name) {
				claim.Status.Allocation = wanted.Status.Allocation
			}
			if poolOf(claim) != poolOf(wanted) {
				return errConflict
			}
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: p.Pod.Name, UID: p.Pod.UID})
			s.set(claim)
		}
		for _, volume := range p.Volumes {
			err = errors.Join(err, s.update(volume))
		}
		for _, claim := range p.Claims {
			err = errors.Join(err, s.update(claim))
		}
		return err
	}})
}

// poolOf names the node whose only device a claim has.
func poolOf(claim *resourcev1.ResourceClaim) string {
	if claim.Status.Allocation == nil {
		return ""
	}
	return claim.Status.Allocation.Devices.Results[0].Pool
}

func (s *server) Unreserve(pod *corev1.Pod, claims []*resourcev1.ResourceClaim, done func(error)) {
	s.writes = append(s.writes, write{done: done, unsure: true, do: func() error {
		if stored := get[*corev1.Pod](s, pod.Name); stored == nil || stored.Spec.NodeName == "" {
			for _, claim := range claims {
				s.unreserve(claim.Name, pod.UID)
			}
		}
		return nil
	}})
}

func (s *server) unreserve(name string, pod types.UID) {
	claim := get[*resourcev1.ResourceClaim](s, name)
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return c.UID == pod })
	if len(claim.Status.ReservedFor) == 0 {
		claim.Status.Allocation = nil
	}
	s.set(claim)
}

func (s *server) Evict(victim, _ *corev1.Pod, _ string, done func(error)) {
	s.evicted = append(s.evicted, victim.Name)
	s.writes = append(s.writes, write{done: done, unsure: true, do: func() error {
		if pod := get[*corev1.Pod](s, victim.Name); pod != nil && pod.Spec.NodeName == "" {
			s.remove(pod)
		} else if pod != nil {
			pod.DeletionTimestamp = &metav1.Time{}
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler}}
			s.set(pod)
		}
		return nil
	}})
}

// control does what kubelets, the provisioner and the controllers of volumes and claims would.
func (s *server) control() {
	for _, pod := range list[*corev1.Pod](s) {
		if pod.DeletionTimestamp != nil {
			s.remove(pod)
		}
	}
	for _, claim := range list[*corev1.PersistentVolumeClaim](s) {
		if node := claim.Annotations[volumehelpers.AnnSelectedNode]; node != "" && get[*corev1.PersistentVolume](s, "for-"+claim.Name) == nil {
			volume := ct.Volume("for-"+claim.Name, "cloud", node)
			volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
			s.set(volume)
		}
	}
	for _, volume := range list[*corev1.PersistentVolume](s) {
		if ref := volume.Spec.ClaimRef; ref != nil {
			if claim := get[*corev1.PersistentVolumeClaim](s, ref.Name); claim.Spec.VolumeName == "" {
				s.set(ct.BoundTo(volume.Name, claim))
			}
		}
	}
	for _, claim := range list[*resourcev1.ResourceClaim](s) {
		for _, consumer := range claim.Status.ReservedFor {
			if get[*corev1.Pod](s, consumer.Name) == nil {
				s.unreserve(claim.Name, consumer.UID)
			}
		}
	}
}

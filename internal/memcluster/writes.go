package memcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// Verb names the method of loop.Writer that made a Write.
type Verb string

// The verbs. Refusals and events take effect at once, and are no Write.
const (
	Bind        Verb = "Bind"
	Prepare     Verb = "Prepare"
	Unreserve   Verb = "Unreserve"
	Mark        Verb = "Mark"
	Evict       Verb = "Evict"
	LookUpOwner Verb = "LookUpOwner"

	EvictPolitely Verb = "EvictPolitely"
	SaveMoves     Verb = "SaveMoves"
	LoadMoves     Verb = "LoadMoves"
)

// Write is a request of the loop that has not been answered.
type Write struct {
	Verb      Verb
	Namespace string

	apply func() error
	done  func(error)
}

// Event is an event that the loop has recorded.
type Event struct {
	Regarding    types.UID
	Reason, Note string
}

var errConflict = errors.New("the object has been changed or deleted")

// Writes returns the unanswered writes, oldest first.
func (c *Cluster) Writes() []*Write { return slices.Clone(c.writes) }

// Events returns the events so far, oldest first.
func (c *Cluster) Events() []Event { return c.events }

// Land applies a write, and answers it.
func (c *Cluster) Land(w *Write) { c.Answer(w, w.apply()) }

// LoseReply applies a write, and yet answers it with an error.
func (c *Cluster) LoseReply(w *Write, err error) { c.Answer(w, errors.Join(err, w.apply())) }

// Answer ends a write with err, and does not apply it.
func (c *Cluster) Answer(w *Write, err error) {
	c.writes = slices.DeleteFunc(c.writes, func(other *Write) bool { return other == w })
	w.done(err)
}

// landAll reports whether it landed anything.
func (c *Cluster) landAll() bool {
	waiting := len(c.writes)
	c.writes = slices.DeleteFunc(c.writes, func(w *Write) bool {
		if c.Stuck != nil && c.Stuck(w) {
			return false
		}
		w.done(w.apply())
		return true
	})
	return len(c.writes) < waiting
}

// writer is the loop's Writer. Each method leaves the objects as the binder's does on an API server.
type writer struct{ *Cluster }

func (w writer) submit(verb Verb, namespace string, done func(error), apply func() error) {
	w.writes = append(w.writes, &Write{Verb: verb, Namespace: namespace, apply: apply, done: done})
}

// current returns the stored version of an object, or nil if that was deleted or made again.
func current[T runtime.Object](c *Cluster, object T) (none T) {
	stored := c.objects[keyOf(object)]
	if stored == nil || metaOf(stored).GetUID() != metaOf(object).GetUID() {
		return none
	}
	return stored.(T)
}

// setCondition replaces a pod's condition of the same type. It leaves the old slice as it was.
func setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	sameType := func(c corev1.PodCondition) bool { return c.Type == condition.Type }
	others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), sameType)
	pod.Status.Conditions = append(others, condition)
}

func (w writer) Bind(binding binder.Binding, done func(error)) {
	w.submit(Bind, binding.Pod.Namespace, done, func() error {
		pod := current(w.Cluster, binding.Pod)
		if pod == nil || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			return fmt.Errorf("bind pod %s: %w", binding.Pod.Name, errConflict)
		}
		annotations := map[string]string{}
		maps.Copy(annotations, pod.Annotations)
		maps.Copy(annotations, binding.Annotations)
		pod = shallowCopy(pod)
		pod.Annotations = annotations
		pod.Spec.NodeName = binding.Node
		pod.Status.NominatedNodeName = ""
		scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}
		if w.pods != nil {
			scheduled.LastTransitionTime = w.timestamp()
		}
		setCondition(pod, scheduled)
		if w.pods != nil && w.pods.StartDelay == 0 {
			markRunning(pod, w.timestamp())
		}
		w.Set(pod)
		w.placed[pod.UID] = true
		w.record(pod, "Scheduled", "")
		return nil
	})
}

func (w writer) Refuse(refusal binder.Refusal) {
	pod := current(w.Cluster, refusal.Pod)
	if pod == nil || pod.Spec.NodeName != "" {
		return
	}
	w.record(pod, "FailedScheduling", refusal.Message)
	told := shallowCopy(pod)
	setCondition(told, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: refusal.Reason, Message: refusal.Message,
	})
	if refusal.NominatedNode != nil {
		told.Status.NominatedNodeName = *refusal.NominatedNode
	}
	sameNomination := told.Status.NominatedNodeName == pod.Status.NominatedNodeName
	if !sameNomination || !slices.Equal(told.Status.Conditions, pod.Status.Conditions) {
		w.Set(told)
	}
}

func (w writer) Forget(types.UID) {}

func (w writer) Event(regarding, _ runtime.Object, _, _, reason, _, note string) {
	w.record(regarding, reason, note)
}

func (c *Cluster) record(regarding runtime.Object, reason, note string) {
	if !c.opts.DropEvents {
		c.events = append(c.events, Event{Regarding: metaOf(regarding).GetUID(), Reason: reason, Note: note})
	}
}

func (w writer) LookUpOwner(_ context.Context, namespace string, ref metav1.OwnerReference,
	done func(runtime.Object, error),
) {
	var owner runtime.Object
	w.submit(LookUpOwner, namespace, func(err error) { done(owner, err) }, func() error {
		owner = w.owner(namespace, ref)
		return nil
	})
}

func (w writer) Prepare(p binder.Preparation, done func(error)) {
	w.submit(Prepare, p.Pod.Namespace, done, func() error {
		if pod := current(w.Cluster, p.Pod); pod != nil && p.NominatedNode != "" {
			pod = shallowCopy(pod)
			pod.Status.NominatedNodeName = p.NominatedNode
			w.Set(pod)
		}
		for _, claim := range p.Devices {
			store := w.reserveDevices
			if p.Creates(claim) {
				store = w.createExtendedClaim
			}
			if err := store(claim, p); err != nil {
				return fmt.Errorf("reserve resourceclaim %s: %w", claim.Name, err)
			}
		}
		return w.storeVolumes(p)
	})
}

// storeVolumes accepts an object that has changed meanwhile only if it already says the same.
func (w writer) storeVolumes(p binder.Preparation) error {
	for _, volume := range p.Volumes {
		switch stored := current(w.Cluster, volume); {
		case stored != nil && stored.ResourceVersion == volume.ResourceVersion:
			w.Set(volume)
		case stored == nil || stored.Spec.ClaimRef == nil || stored.Spec.ClaimRef.UID != volume.Spec.ClaimRef.UID:
			return fmt.Errorf("claim persistentvolume %s: %w", volume.Name, errConflict)
		}
	}
	for _, claim := range p.Claims {
		switch stored := current(w.Cluster, claim); {
		case stored != nil && stored.ResourceVersion == claim.ResourceVersion:
			w.Set(claim)
		case stored == nil || selectedNode(stored) != selectedNode(claim):
			return fmt.Errorf("select a node for persistentvolumeclaim %s: %w", claim.Name, errConflict)
		}
	}
	return nil
}

func selectedNode(claim *corev1.PersistentVolumeClaim) string {
	return claim.Annotations[volumehelpers.AnnSelectedNode]
}

func (w writer) reserveDevices(wanted *resourcev1.ResourceClaim, p binder.Preparation) error {
	claim := current(w.Cluster, wanted).DeepCopy()
	if claim == nil || claim.DeletionTimestamp != nil {
		return errConflict
	}
	if claim.Status.Allocation == nil && slices.Contains(p.Allocating, claim.Name) {
		claim.Status.Allocation = wanted.Status.Allocation
		if !slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
			claim.Finalizers = append(claim.Finalizers, resourcev1.Finalizer)
		}
	}
	have := claim.Status.Allocation
	if have == nil || !equality.Semantic.DeepEqual(have.NodeSelector, wanted.Status.Allocation.NodeSelector) {
		return errConflict
	}
	if !slices.ContainsFunc(claim.Status.ReservedFor, consumerIs(p.Pod.UID)) {
		consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: p.Pod.Name, UID: p.Pod.UID}
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, consumer)
		w.Set(claim)
	}
	return nil
}

func consumerIs(pod types.UID) func(resourcev1.ResourceClaimConsumerReference) bool {
	return func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod }
}

func (w writer) Unreserve(pod *corev1.Pod, claims []*resourcev1.ResourceClaim, done func(error)) {
	w.submit(Unreserve, pod.Namespace, done, func() error {
		if stored := current(w.Cluster, pod); stored != nil && stored.Spec.NodeName != "" {
			return nil // it was bound after all, and needs its devices
		}
		for _, claim := range claims {
			stored := current(w.Cluster, claim)
			if claim.UID == "" { // one that Prepare was to create is known only by its name
				stored = Get[*resourcev1.ResourceClaim](w.Cluster, claim.Namespace, claim.Name)
			}
			w.unreserve(stored, pod.UID)
		}
		return nil
	})
}

// unreserve takes a pod off a claim, which may be nil. A claim that no other pod uses gives its devices back.
// One that was made for the pod's extended resources is deleted.
func (c *Cluster) unreserve(claim *resourcev1.ResourceClaim, pod types.UID) {
	if claim != nil && binder.IsExtendedClaim(claim, pod) {
		c.Delete(claim)
		return
	}
	if claim == nil || claim.Status.Allocation == nil {
		return
	}
	claim = claim.DeepCopy()
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, consumerIs(pod))
	if len(claim.Status.ReservedFor) == 0 {
		claim.Status = resourcev1.ResourceClaimStatus{}
	}
	c.Set(claim)
}

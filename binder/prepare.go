package binder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Preparation is what must be stored before a pod is bound.
type Preparation struct {
	Pod *corev1.Pod
	// Volumes and Claims replace the stored objects, unless those have changed since these were copied.
	Volumes []*corev1.PersistentVolume
	Claims  []*corev1.PersistentVolumeClaim
	// Devices are reserved for the pod. Those that Allocating names first get the allocation that they show.
	Devices    []*resourcev1.ResourceClaim
	Allocating []string
	// Extended, if set, names the one of Devices that is created first, and goes in the pod's status.
	Extended *corev1.PodExtendedResourceClaimStatus
	// NominatedNode, if set, goes in the pod's status. It tells autoscalers where a pod that must wait will run.
	NominatedNode string
}

// Prepare stores a pod's volumes and devices, and calls done once, as Bind does. It does not
// wait for the volumes to be bound, and takes no room in the pool of binds.
func (b *Binder) Prepare(p Preparation, done func(error)) {
	b.perform(p.Pod.Namespace, done, func(ctx context.Context) error {
		b.nominate(ctx, p)
		for _, claim := range p.Devices {
			if err := b.storeDevices(ctx, claim, p); err != nil {
				return fmt.Errorf(`running PreBind plugin "DynamicResources": reserve resourceclaim %s: %w`, claim.Name, err)
			}
		}
		if err := b.storeVolumes(ctx, p); err != nil {
			return fmt.Errorf(`running PreBind plugin "VolumeBinding": binding volumes: %w`, err)
		}
		return nil
	})
}

// nominate only logs a failure, since the pod can be bound without it.
func (b *Binder) nominate(ctx context.Context, p Preparation) {
	if p.NominatedNode == "" {
		return
	}
	b.placed(p.Pod.UID) // a refusal that is not yet written would clear the nomination
	if _, err := b.patchPreparedStatus(ctx, p.Pod, preparedStatus{NominatedNode: p.NominatedNode}); err != nil {
		b.log.Warn("Cannot nominate a pod", "pod", podName(p.Pod), "node", p.NominatedNode, "err", err)
	}
}

func (b *Binder) storeDevices(ctx context.Context, claim *resourcev1.ResourceClaim, p Preparation) error {
	if p.Creates(claim) {
		return b.createExtendedClaim(ctx, claim, p)
	}
	return b.editClaim(ctx, claim, func(stored *resourcev1.ResourceClaim) error {
		return b.reserveDevices(ctx, stored, claim, p)
	})
}

// storeVolumes takes a conflict for success if the stored object already says
// the same, as after a lost reply or when two pods share a claim.
func (b *Binder) storeVolumes(ctx context.Context, p Preparation) error {
	core := b.client.CoreV1()
	for _, volume := range p.Volumes {
		_, err := core.PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			stored, getErr := core.PersistentVolumes().Get(ctx, volume.Name, metav1.GetOptions{})
			if getErr != nil || stored.Spec.ClaimRef != nil && stored.Spec.ClaimRef.UID == volume.Spec.ClaimRef.UID {
				err = getErr
			}
		}
		if err != nil {
			return fmt.Errorf("claim persistentvolume %s: %w", volume.Name, err)
		}
	}
	for _, claim := range p.Claims {
		_, err := core.PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			stored, getErr := core.PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
			if getErr != nil || stored.UID == claim.UID && stored.Annotations[selectedNode] == claim.Annotations[selectedNode] {
				err = getErr
			}
		}
		if err != nil {
			return fmt.Errorf("select a node for persistentvolumeclaim %s: %w", claim.Name, err)
		}
	}
	return nil
}

const selectedNode = "volume.kubernetes.io/selected-node"

var (
	errReplaced    = finalError("it was deleted and made again")
	errTerminating = finalError("it is being deleted")
	errReallocated = finalError("its allocation changed meanwhile")
)

// editClaim reads a claim and lets edit write it, again if someone else wrote in between.
func (b *Binder) editClaim(ctx context.Context, claim *resourcev1.ResourceClaim, edit func(stored *resourcev1.ResourceClaim) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored, err := b.client.ResourceV1().ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if stored.UID != claim.UID {
			return errReplaced
		}
		return edit(stored)
	})
}

func (b *Binder) storeStatus(ctx context.Context, claim *resourcev1.ResourceClaim) error {
	_, err := b.client.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func isFor(pod *corev1.Pod) func(resourcev1.ResourceClaimConsumerReference) bool {
	return func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod.UID }
}

func (b *Binder) reserveDevices(ctx context.Context, stored, wanted *resourcev1.ResourceClaim, p Preparation) (err error) {
	pod := p.Pod
	allocate := slices.Contains(p.Allocating, wanted.Name)
	switch have := stored.Status.Allocation; {
	case stored.DeletionTimestamp != nil:
		return errTerminating
	case have == nil && !allocate, have != nil && !equality.Semantic.DeepEqual(have.NodeSelector, wanted.Status.Allocation.NodeSelector):
		return errReallocated
	case slices.ContainsFunc(stored.Status.ReservedFor, isFor(pod)):
		return nil
	case have == nil:
		if !slices.Contains(stored.Finalizers, resourcev1.Finalizer) {
			stored.Finalizers = append(stored.Finalizers, resourcev1.Finalizer)
			stored, err = b.client.ResourceV1().ResourceClaims(stored.Namespace).Update(ctx, stored, metav1.UpdateOptions{})
			if err != nil {
				return err
			}
		}
		stored.Status.Allocation = wanted.Status.Allocation
	}
	stored.Status.ReservedFor = append(stored.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
	return b.storeStatus(ctx, stored)
}

// Unreserve takes a pod that was not bound after all off its claims, and calls done once.
// A claim that no other pod uses gives its devices back, and one that was made for the pod's extended resources
// is deleted. While the API server is unreachable it keeps trying.
func (b *Binder) Unreserve(pod *corev1.Pod, claims []*resourcev1.ResourceClaim, done func(error)) {
	b.addOperation(pod.Namespace, &operation{persistent: true, done: done, work: func(ctx context.Context) error {
		// A bind whose reply was lost may have landed since, and then the pod needs its devices.
		current, err := b.timing.readPod(ctx, b.pods, pod)
		if err == nil && current.UID == pod.UID && current.Spec.NodeName != "" {
			return nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		for _, claim := range claims {
			err := b.releaseDevices(ctx, claim, pod)
			if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, errReplaced) {
				return fmt.Errorf("release resourceclaim %s: %w", claim.Name, err)
			}
		}
		return nil
	}})
}

func (b *Binder) releaseDevices(ctx context.Context, claim *resourcev1.ResourceClaim, pod *corev1.Pod) error {
	if IsExtendedClaim(claim, pod.UID) {
		return b.deleteExtendedClaim(ctx, claim, pod)
	}
	return b.editClaim(ctx, claim, func(stored *resourcev1.ResourceClaim) error {
		consumers := stored.Status.ReservedFor
		if stored.Status.Allocation == nil || len(consumers) > 0 && !slices.ContainsFunc(consumers, isFor(pod)) {
			return nil
		}
		stored.Status.ReservedFor = slices.DeleteFunc(consumers, isFor(pod))
		if len(stored.Status.ReservedFor) == 0 {
			stored.Status.Allocation = nil
			stored.Status.Devices = nil
		}
		return b.storeStatus(ctx, stored)
	})
}

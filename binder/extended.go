package binder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

var (
	errNameTaken          = finalError("another claim has its name")
	errNoExtendedResource = finalError("the API server does not store it; the feature gate DRAExtendedResource is off")
)

// IsExtendedClaim reports whether a claim was made by a scheduler for the extended resources of the pod with this UID.
func IsExtendedClaim(claim *resourcev1.ResourceClaim, pod types.UID) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true" && owner != nil && owner.UID == pod
}

// Creates reports whether a claim of Devices does not exist yet, and is to be made for the pod's extended resources.
func (p Preparation) Creates(claim *resourcev1.ResourceClaim) bool {
	return p.Extended != nil && p.Extended.ResourceClaimName == claim.Name
}

// createExtendedClaim makes the claim, allocates it, and names it in the pod's status, where the kubelet looks for it.
func (b *Binder) createExtendedClaim(ctx context.Context, wanted *resourcev1.ResourceClaim, p Preparation) error {
	claims := b.client.ResourceV1().ResourceClaims(wanted.Namespace)
	fresh := &resourcev1.ResourceClaim{ObjectMeta: *wanted.ObjectMeta.DeepCopy(), Spec: wanted.Spec}
	fresh.Finalizers = []string{resourcev1.Finalizer}
	created, err := claims.Create(ctx, fresh, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) { // as after a lost reply
		created, err = claims.Get(ctx, wanted.Name, metav1.GetOptions{})
	}
	if err != nil {
		return err
	}
	if !IsExtendedClaim(created, p.Pod.UID) {
		return errNameTaken
	}
	err = b.editClaim(ctx, created, func(stored *resourcev1.ResourceClaim) error {
		return b.reserveDevices(ctx, stored, wanted, p)
	})
	if err != nil {
		return err
	}
	pod, err := b.patchPreparedStatus(ctx, p.Pod, preparedStatus{Extended: p.Extended})
	if err == nil && pod.Status.ExtendedResourceClaimStatus == nil {
		err = errNoExtendedResource
	}
	if err != nil {
		return fmt.Errorf("set the pod's extendedResourceClaimStatus: %w", err)
	}
	return nil
}

// deleteExtendedClaim removes a claim that createExtendedClaim may have made, and with it its allocation.
func (b *Binder) deleteExtendedClaim(ctx context.Context, claim *resourcev1.ResourceClaim, pod *corev1.Pod) error {
	claims := b.client.ResourceV1().ResourceClaims(claim.Namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored, err := claims.Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil || !IsExtendedClaim(stored, pod.UID) {
			return err
		}
		if at := slices.Index(stored.Finalizers, resourcev1.Finalizer); at >= 0 {
			stored.Finalizers = slices.Delete(stored.Finalizers, at, at+1)
			if _, err := claims.Update(ctx, stored, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(stored.UID))}
		return claims.Delete(ctx, stored.Name, options)
	})
}

// preparedStatus is the part of a pod's status that Prepare writes. An empty field is left as it is.
type preparedStatus struct {
	NominatedNode string                                 `json:"nominatedNodeName,omitempty"`
	Extended      *corev1.PodExtendedResourceClaimStatus `json:"extendedResourceClaimStatus,omitempty"`
}

// patchPreparedStatus returns the pod as it is then stored.
func (b *Binder) patchPreparedStatus(ctx context.Context, pod *corev1.Pod, status preparedStatus) (*corev1.Pod, error) {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"` // cannot change, so it spares a new pod of the same name
		} `json:"metadata"`
		Status preparedStatus `json:"status"`
	}
	patch.Metadata.UID = pod.UID
	patch.Status = status
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	patched := &corev1.Pod{}
	request := onPod(b.pods.Patch(types.MergePatchType), pod).SubResource("status").Body(body)
	return patched, b.timing.send(ctx, request).Into(patched)
}

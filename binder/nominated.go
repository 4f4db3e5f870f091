package binder

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// CreateNominated creates a pod unless it exists, and then gives it its nominatedNodeName, which a create drops.
// It tries once, since evictions may wait for the answer. It calls done once, as Bind does.
func (b *Binder) CreateNominated(pod *corev1.Pod, done func(error)) {
	var answer error
	b.perform(pod.Namespace, func(err error) { done(cmp.Or(err, answer)) }, func(ctx context.Context) error {
		create := b.statuses.Post().Namespace(pod.Namespace).Resource("pods").UseProtobufAsDefault().Body(pod.DeepCopy())
		err := b.timing.send(ctx, create).Error()
		if err == nil || apierrors.IsAlreadyExists(err) {
			patch := fmt.Appendf(nil, `{"status":{"nominatedNodeName":%q}}`, pod.Status.NominatedNodeName)
			err = b.timing.send(ctx, onPod(b.statuses.Patch(types.MergePatchType), pod).SubResource("status").Body(patch)).Error()
		}
		if err != nil {
			answer = fmt.Errorf("create pod %s: %w", podName(pod), err)
		}
		return nil
	})
}

// DeleteNominated deletes a pod of CreateNominated. One that is gone is no error. It calls done once, as Bind does.
func (b *Binder) DeleteNominated(namespace, name string, done func(error)) {
	b.perform(namespace, done, func(ctx context.Context) error {
		err := b.timing.send(ctx, b.statuses.Delete().Namespace(namespace).Resource("pods").Name(name)).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete pod %s/%s: %w", namespace, name, err)
		}
		return nil
	})
}

package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// derivedKinds are the kinds that controllers and schedulers create.
var derivedKinds = []string{
	"Job", "ReplicaSet", "ControllerRevision", "Pod", "PersistentVolumeClaim", "ResourceClaim", "ConfigMap", "Secret", "Lease",
	"Node",
}

// Reset removes what Create made and what other programs made from it. Stop
// those programs first. Namespaces stay, without their labels, because only a
// controller can finish deleting one.
func (c *Cluster) Reset(ctx context.Context) error {
	derived, err := c.listDerived(ctx)
	if err != nil {
		return err
	}
	removed := map[string]bool{}
	for _, o := range slices.Backward(slices.Concat(c.created, derived)) {
		key := o.namespace() + "/" + o.String()
		if removed[key] {
			continue
		}
		removed[key] = true
		if err := c.remove(ctx, o); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reset the cluster: %w", err)
		}
	}
	c.created = nil
	return c.Client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

func (c *Cluster) listDerived(ctx context.Context) ([]Object, error) {
	var objects []Object
	for _, kind := range derivedKinds {
		mapping, err := c.mapping(kind)
		if meta.IsNoMatchError(err) {
			continue // a server before 1.34 has no ResourceClaims
		}
		if err != nil {
			return nil, err
		}
		list, err := c.dynamic.Resource(mapping.Resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", mapping.Resource.Resource, err)
		}
		for _, item := range list.Items {
			ownedByAPIServer := item.GetNamespace() == metav1.NamespaceSystem && strings.Contains(item.GetName(), "apiserver")
			if !ownedByAPIServer {
				objects = append(objects, reference(kind, item.GetNamespace(), item.GetName()))
			}
		}
	}
	return objects, nil
}

func (c *Cluster) remove(ctx context.Context, o Object) error {
	clearField := func(field string) error {
		patch := reference(o.kind(), o.namespace(), o.name())
		patch["metadata"].(map[string]any)[field] = nil
		return c.Patch(ctx, patch)
	}
	if o.kind() == "Namespace" {
		return clearField("labels")
	}
	if err := c.Delete(ctx, o); err != nil {
		return err
	}
	return clearField("finalizers") // not found, unless a finalizer holds the object
}

// startReaper stands in for kubelets: it finishes the deletion of terminating
// pods, except those labelled linger. stop waits for it to end.
func startReaper(client kubernetes.Interface) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			reap(ctx, client)
			sleep(ctx, 100*time.Millisecond)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// reap returns on any failure. The next watch begins with every existing pod, so none is missed.
func reap(ctx context.Context, client kubernetes.Interface) {
	watch, err := client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{LabelSelector: "!linger", ResourceVersion: "0"})
	if err != nil {
		return
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok || pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0 {
			continue
		}
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return
		}
	}
}

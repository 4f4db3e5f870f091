// Package kinds lists the kinds of object that placement depends on, for those
// who watch them and those who read them once.
package kinds

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Kind is one kind of object.
type Kind struct {
	Client   cache.Getter
	Resource string
	Example  runtime.Object
}

// All returns the kinds, bound to a client.
func All(client kubernetes.Interface) []Kind {
	core, apps, batch := client.CoreV1().RESTClient(), client.AppsV1().RESTClient(), client.BatchV1().RESTClient()
	return []Kind{
		{core, "pods", &corev1.Pod{}},
		{core, "nodes", &corev1.Node{}},
		{core, "namespaces", &corev1.Namespace{}},
		{core, "replicationcontrollers", &corev1.ReplicationController{}},
		{apps, "replicasets", &appsv1.ReplicaSet{}},
		{apps, "deployments", &appsv1.Deployment{}},
		{apps, "statefulsets", &appsv1.StatefulSet{}},
		{apps, "daemonsets", &appsv1.DaemonSet{}},
		{batch, "jobs", &batchv1.Job{}},
		{batch, "cronjobs", &batchv1.CronJob{}},
	}
}

// Source lists and watches the kind in all namespaces. It leaves out finished pods, which hold no room.
func (k Kind) Source() *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(k.Client, k.Resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		if k.Resource == "pods" {
			options.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
		}
	})
}

// List reads every object of every kind, a page at a time.
func List(ctx context.Context, client kubernetes.Interface) ([]runtime.Object, error) {
	var objects []runtime.Object
	for _, kind := range All(client) {
		err := pager.New(kind.Source().ListWithContext).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			object.(metav1.Object).SetManagedFields(nil)
			objects = append(objects, object)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
		}
	}
	return objects, nil
}

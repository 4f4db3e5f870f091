// Package kinds lists the kinds of object that placement depends on, for those
// who watch them and those who read them once.
package kinds

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

// Kind is one kind of object.
type Kind struct {
	Client   cache.Getter
	Resource string
	Example  runtime.Object
	// Optional tells that a supported server may lack it.
	Optional bool
}

// All returns the kinds, bound to a client.
func All(client kubernetes.Interface) []Kind {
	core, apps, batch := client.CoreV1().RESTClient(), client.AppsV1().RESTClient(), client.BatchV1().RESTClient()
	storage, resource := client.StorageV1().RESTClient(), client.ResourceV1().RESTClient()
	return []Kind{
		{core, "pods", &corev1.Pod{}, false},
		{core, "nodes", &corev1.Node{}, false},
		{core, "namespaces", &corev1.Namespace{}, false},
		{core, "replicationcontrollers", &corev1.ReplicationController{}, false},
		{apps, "replicasets", &appsv1.ReplicaSet{}, false},
		{apps, "deployments", &appsv1.Deployment{}, false},
		{apps, "statefulsets", &appsv1.StatefulSet{}, false},
		{apps, "daemonsets", &appsv1.DaemonSet{}, false},
		{batch, "jobs", &batchv1.Job{}, false},
		{batch, "cronjobs", &batchv1.CronJob{}, false},
		{core, "services", &corev1.Service{}, false},
		{client.PolicyV1().RESTClient(), "poddisruptionbudgets", &policyv1.PodDisruptionBudget{}, false},
		{core, "persistentvolumes", &corev1.PersistentVolume{}, false},
		{core, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, false},
		{storage, "storageclasses", &storagev1.StorageClass{}, false},
		{storage, "csinodes", &storagev1.CSINode{}, false},
		{storage, "csidrivers", &storagev1.CSIDriver{}, false},
		{storage, "csistoragecapacities", &storagev1.CSIStorageCapacity{}, false},
		{storage, "volumeattachments", &storagev1.VolumeAttachment{}, false},
		{resource, "deviceclasses", &resourcev1.DeviceClass{}, true},
		{resource, "resourceslices", &resourcev1.ResourceSlice{}, true},
		{resource, "resourceclaims", &resourcev1.ResourceClaim{}, true},
		{resource, "devicetaintrules", &resourcev1.DeviceTaintRule{}, true},
		{client.ResourceV1beta2().RESTClient(), "devicetaintrules", &resourcev1beta2.DeviceTaintRule{}, true}, // 1.36
		{client.SchedulingV1beta1().RESTClient(), "podgroups", &schedulingv1beta1.PodGroup{}, true},
		{client.SchedulingV1alpha3().RESTClient(), "podgroups", &schedulingv1alpha3.PodGroup{}, true},
	}
}

// Source lists and watches the kind in all namespaces. It leaves out failed pods.
// Succeeded ones hold no room either, but they count towards their gangs.
func (k Kind) Source() *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(k.Client, k.Resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		if k.Resource == "pods" {
			options.FieldSelector = "status.phase!=Failed"
		}
	})
}

// Served reports whether the server has the kind. It asks discovery, which needs no
// rights, so a role need not cover kinds that the server lacks.
func (k Kind) Served(ctx context.Context) (bool, error) {
	var served metav1.APIResourceList
	err := k.Client.Get().Do(ctx).Into(&served)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == k.Resource }), err
}

// ServerVersion asks the server which release it is.
func ServerVersion(ctx context.Context, client kubernetes.Interface) (kubeversion.Version, error) {
	info, err := client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return kubeversion.Version{}, err
	}
	return kubeversion.OfServer(info)
}

// List reads every object of every kind, a page at a time.
func List(ctx context.Context, client kubernetes.Interface) ([]runtime.Object, error) {
	var objects []runtime.Object
	for _, kind := range All(client) {
		if kind.Optional {
			served, err := kind.Served(ctx)
			if err != nil {
				return nil, fmt.Errorf("discover %s: %w", kind.Resource, err)
			}
			if !served {
				continue
			}
		}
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

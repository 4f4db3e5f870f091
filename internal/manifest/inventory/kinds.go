package inventory

import (
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/custom"
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind is a type of object that scheduling uses.
type Kind struct {
	schema.GroupVersionKind
	GoType     reflect.Type
	Namespaced bool
}

// Kinds is keyed by the kind's name in lower case.
var Kinds = func() map[string]Kind {
	const namespaced, clusterWide = true, false
	all := map[string]Kind{}
	add := func(version schema.GroupVersion, scope bool, examples ...Object) {
		for _, example := range examples {
			t := reflect.TypeOf(example).Elem()
			all[strings.ToLower(t.Name())] = Kind{version.WithKind(t.Name()), t, scope}
		}
	}
	add(corev1.SchemeGroupVersion, clusterWide, &corev1.Node{}, &corev1.Namespace{}, &corev1.PersistentVolume{})
	add(corev1.SchemeGroupVersion, namespaced, &corev1.Pod{}, &corev1.Service{}, &corev1.ReplicationController{},
		&corev1.LimitRange{}, &corev1.ResourceQuota{}, &corev1.PersistentVolumeClaim{}, &corev1.ConfigMap{})
	add(appsv1.SchemeGroupVersion, namespaced, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{})
	add(batchv1.SchemeGroupVersion, namespaced, &batchv1.Job{}, &batchv1.CronJob{})
	add(schedulingv1.SchemeGroupVersion, clusterWide, &schedulingv1.PriorityClass{})
	add(schedulingv1beta1.SchemeGroupVersion, namespaced, &schedulingv1beta1.PodGroup{})
	add(nodev1.SchemeGroupVersion, clusterWide, &nodev1.RuntimeClass{})
	add(policyv1.SchemeGroupVersion, namespaced, &policyv1.PodDisruptionBudget{})
	add(storagev1.SchemeGroupVersion, clusterWide, &storagev1.StorageClass{}, &storagev1.CSINode{}, &storagev1.CSIDriver{},
		&storagev1.VolumeAttachment{}, &storagev1.VolumeAttributesClass{})
	add(storagev1.SchemeGroupVersion, namespaced, &storagev1.CSIStorageCapacity{})
	add(resourcev1.SchemeGroupVersion, clusterWide, &resourcev1.DeviceClass{}, &resourcev1.ResourceSlice{}, &resourcev1.DeviceTaintRule{})
	add(resourcev1.SchemeGroupVersion, namespaced, &resourcev1.ResourceClaim{}, &resourcev1.ResourceClaimTemplate{})
	return all
}()

// CustomKinds are the custom resources that are expanded into pods, by name. Only feeds see the objects themselves.
var CustomKinds = map[string]Kind{
	"JobSet":          customKind[custom.JobSet]("jobset.x-k8s.io/v1alpha2"),
	"LeaderWorkerSet": customKind[custom.LeaderWorkerSet]("leaderworkerset.x-k8s.io/v1"),
	"Rollout":         customKind[custom.Rollout]("argoproj.io/v1alpha1"),
}

func customKind[T any](apiVersion string) Kind {
	t := reflect.TypeFor[T]()
	return Kind{schema.FromAPIVersionAndKind(apiVersion, t.Name()), t, true}
}

// IsCustom reports whether an object's type is in CustomKinds.
func IsCustom(obj Object) bool { return CustomKinds[reflect.TypeOf(obj).Elem().Name()].GoType != nil }

// KindNamed finds a kind by its name, in any case.
func KindNamed(name string) (Kind, bool) {
	k, ok := Kinds[strings.ToLower(name)]
	return k, ok
}

// KindOf returns the kind of an object whose type is in Kinds or CustomKinds.
func KindOf(obj Object) Kind {
	name := reflect.TypeOf(obj).Elem().Name()
	if k, builtIn := KindNamed(name); builtIn {
		return k
	}
	return CustomKinds[name]
}

// NewObject returns an empty object of the kind.
func (k Kind) NewObject() Object {
	return reflect.New(k.GoType).Interface().(Object)
}

// IsMeantBy tells this kind, perhaps under a wrong or old apiVersion, from a
// custom resource of the same name. A custom resource's group has a dot.
func (k Kind) IsMeantBy(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return group == k.Group || !strings.Contains(group, ".")
}

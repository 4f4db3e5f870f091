// Package live reads a running cluster once. It only lists, and never writes.
package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// Read returns what the scheduler would watch, oldest first, as its queue orders pods of one priority.
func Read(ctx context.Context, client kubernetes.Interface) ([]runtime.Object, error) {
	objects, err := kinds.List(ctx, client)
	slices.SortStableFunc(objects, func(a, b runtime.Object) int {
		return a.(metav1.Object).GetCreationTimestamp().Compare(b.(metav1.Object).GetCreationTimestamp().Time)
	})
	if apierrors.IsForbidden(err) {
		return nil, forbidden(err, kinds.All(client))
	}
	return objects, err
}

// ReadAdmission returns the objects that shape or refuse a pod or a claim when it is created.
func ReadAdmission(ctx context.Context, client kubernetes.Interface) ([]runtime.Object, error) {
	var objects []runtime.Object
	needed := []kinds.Kind{
		{Client: client.CoreV1().RESTClient(), Resource: "limitranges", Example: &corev1.LimitRange{}},
		{Client: client.CoreV1().RESTClient(), Resource: "resourcequotas", Example: &corev1.ResourceQuota{}},
		{Client: client.SchedulingV1().RESTClient(), Resource: "priorityclasses", Example: &schedulingv1.PriorityClass{}},
		{Client: client.NodeV1().RESTClient(), Resource: "runtimeclasses", Example: &nodev1.RuntimeClass{}},
		{Client: client.StorageV1().RESTClient(), Resource: "storageclasses", Example: &storagev1.StorageClass{}},
	}
	// Only pods with device claims need these, and a warning names a template that is missing.
	templates := kinds.Kind{Client: client.ResourceV1().RESTClient(), Resource: "resourceclaimtemplates", Optional: true}
	for _, kind := range append(slices.Clip(needed), templates) {
		err := pager.New(kind.Source().ListWithContext).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			objects = append(objects, object)
			return nil
		})
		if kind.Optional && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
			continue
		}
		if apierrors.IsForbidden(err) {
			return nil, forbidden(fmt.Errorf("list %s: %w", kind.Resource, err), needed)
		} else if err != nil {
			return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
		}
	}
	return objects, nil
}

// forbidden names every kind that is needed, so that one change to a role is enough.
func forbidden(err error, needed []kinds.Kind) error {
	names := make([]string, len(needed))
	for i, kind := range needed {
		names[i] = kind.Resource
	}
	return fmt.Errorf("%w; the answer needs permission to list, in all namespaces: %s", err, strings.Join(slices.Compact(names), ", "))
}

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const (
	driver = "gpu.example.com" // also the device class
	// devicesPerNode is so many that a lack of devices is never a reason to wait.
	devicesPerNode = 24
)

func newSlice(node string) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}},
	}
	for i := range devicesPerNode {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i)})
	}
	return slice
}

// withDevice gives a pod a claim, which has the pod's name.
func withDevice(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &pod.Name}}
	return pod
}

func wantsDevice(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }

func newClaim(name string) *resourcev1.ResourceClaim {
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{
			{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: driver}},
		}}},
	}
}

// deleteClaim also does the controller's part, which is to remove the scheduler's finalizer.
func deleteClaim(ctx context.Context, client kubernetes.Interface, name string) error {
	claims := client.ResourceV1().ResourceClaims(namespace)
	err := claims.Delete(ctx, name, metav1.DeleteOptions{})
	if err == nil {
		_, err = claims.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
	return unlessDone(err)
}

type device struct{ node, name string }

// deviceOf returns the zero device for a claim that is not allocated.
func deviceOf(claim *resourcev1.ResourceClaim) device {
	if claim.Status.Allocation == nil {
		return device{}
	}
	result := claim.Status.Allocation.Devices.Results[0]
	return device{result.Pool, result.Device}
}

// observeClaim checks that no other claim has the same device.
func (c *checker) observeClaim(claim *resourcev1.ResourceClaim) {
	taken := deviceOf(claim)
	if c.devices[claim.Name] = taken; taken == (device{}) {
		return
	}
	for name, other := range c.devices {
		if name != claim.Name && other == taken {
			c.clashes = append(c.clashes, fmt.Sprintf("%s and %s share the device %v", claim.Name, name, taken))
		}
	}
}

// unequipped returns the running pods that lack their device.
func unequipped(pods []*corev1.Pod, claims []resourcev1.ResourceClaim) error {
	var errs []error
	for _, pod := range pods {
		equipped := slices.ContainsFunc(claims, func(claim resourcev1.ResourceClaim) bool {
			return claim.Name == pod.Name && deviceOf(&claim).node == pod.Spec.NodeName && len(claim.Status.ReservedFor) == 1
		})
		errs = append(errs, unless(equipped || !wantsDevice(pod) || !holdsRoom(pod), "%s has no device on %s", pod.Name, pod.Spec.NodeName))
	}
	return errors.Join(errs...)
}

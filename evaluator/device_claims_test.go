package evaluator

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const extendedGPU = "example.com/gpu"

func extendedClass() *resourcev1.DeviceClass {
	class := ct.DeviceClass()
	class.Spec.ExtendedResourceName = new(extendedGPU)
	return class
}

func plainSlice(node string, devices int) *resourcev1.ResourceSlice {
	slice := ct.Slice(node)
	slice.Spec.Devices = nil
	for i := range devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i)})
	}
	return slice
}

func TestExtendedResourcesComeFromAPluginOrAClaim(t *testing.T) {
	plugin := ct.Node("plugin", "")
	plugin.Status.Allocatable = ct.Resources("cpu=4 memory=8Gi pods=110 " + extendedGPU + "=1")
	rig := newDeviceRig(t, source(), extendedClass(), plugin, plainSlice("plugin", 1), plainSlice("n", 1))
	got := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		pod := ct.Pod(name, "", extendedGPU+"=1")
		d := rig.Decide(t.Context(), pod)
		got[d.Node] = devicesIn(d.Reservation)
		if d.Node != "" {
			rig.state.Reserve(pod, d.Node, d.Reservation)
		}
	}
	if want := map[string]string{"plugin": "", "n": "n/gpu-0", "": ""}; !reflect.DeepEqual(got, want) {
		t.Errorf("devices by node: got %v, want %v", got, want)
	}
	if got := rig.place(ct.Pod("by-class", "", resourcev1.ResourceDeviceClassPrefix+"gpu=1")); got != "plugin/gpu-0" {
		t.Errorf("a request by the class's own name got %q", got)
	}
}

func TestInitContainersReuseTheDevicesOfLaterContainers(t *testing.T) {
	container := func(name, count string) corev1.Container {
		return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: ct.Resources(extendedGPU + "=" + count)}}
	}
	pod := ct.Pod("p", "", "")
	pod.Spec.InitContainers = []corev1.Container{container("first", "5"), container("sidecar", "1"), container("second", "4")}
	pod.Spec.InitContainers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pod.Spec.Containers = []corev1.Container{container("main", "2")}
	// Kubernetes 1.34 maps a container to one request only, so there the init containers share one of their own.
	for minor, want := range map[int64]struct{ devices, mappings, second int }{35: {5, 7, 4}, 34: {8, 4, 5}} {
		rig := newDeviceRig(t, source(), extendedClass(), plainSlice("n", want.devices))
		rig.state.SetKubernetesVersion(1, minor)
		r := rig.Decide(t.Context(), pod).Reservation
		if r == nil {
			t.Fatalf("1.%d: %d devices do not suffice", minor, want.devices)
		}
		devices := map[string]int{}
		for _, mapping := range r.Extended.RequestMappings {
			for _, device := range r.AllocatedDevices() {
				if device.Request == mapping.RequestName {
					devices[mapping.ContainerName]++
				}
			}
		}
		byContainer := map[string]int{"first": 5, "sidecar": 1, "second": want.second, "main": 2}
		if !reflect.DeepEqual(devices, byContainer) || len(r.Extended.RequestMappings) != want.mappings {
			t.Errorf("1.%d: got %v by %v, want %v", minor, devices, r.Extended.RequestMappings, byContainer)
		}
	}
}

func TestAnEarlierExtendedClaimIsUsedOnlyIfThePodNamesIt(t *testing.T) {
	pod := ct.Pod("p", "", extendedGPU+"=1")
	rig := newDeviceRig(t, source(), extendedClass(), plainSlice("n", 2))
	first := rig.Decide(t.Context(), pod).Reservation
	rig.state.Set(first.Devices[0])
	if d := rig.Decide(t.Context(), pod); d.Node != "" || d.Deallocate == nil || d.Deallocate.Name != first.Devices[0].Name {
		t.Errorf("the claim is not given back: %s", d.Message)
	}
	pod.Status.ExtendedResourceClaimStatus = first.Extended
	if r := rig.Decide(t.Context(), pod).Reservation; devicesIn(r) != "n/gpu-0" || r.Extended != nil || len(r.Allocating) > 0 {
		t.Errorf("the claim is not used as it is: %+v", r)
	}
}

func TestBindingConditions(t *testing.T) {
	slice := ct.Slice("n")
	slice.Spec.Devices[0].BindingConditions = []string{"Attached"}
	slice.Spec.Devices[0].BindingFailureConditions = []string{"Broken"}
	soon, late := time.Now(), time.Now().Add(time.Hour)
	for _, c := range []struct {
		conditions []string
		now        time.Time
		ready      bool
		err        string
	}{
		{now: soon},
		{now: late, err: "device binding timeout"},
		{conditions: []string{"Attached"}, now: late, ready: true},
		{conditions: []string{"Attached", "Broken"}, now: soon, err: "condition Broken is true"},
	} {
		rig := newDeviceRig(t, source(), slice, ct.DeviceClaim("c", ""))
		pod := ct.WithDevice("c", ct.Pod("p", "", ""))
		r := rig.Decide(t.Context(), pod).Reservation
		rig.state.Reserve(pod, "n", r)
		claim := r.Devices[0].DeepCopy()
		claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{UID: pod.UID}}
		status := resourcev1.AllocatedDeviceStatus{Driver: ct.Driver, Pool: "n", Device: "gpu"}
		for _, condition := range c.conditions {
			status.Conditions = append(status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
		}
		claim.Status.Devices = []resourcev1.AllocatedDeviceStatus{status}
		rig.state.Set(claim)

		ready, err := rig.state.Devices.Ready(&r.Grant, c.now)
		if ready != c.ready || (err != nil) != (c.err != "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%+v: got %t, %v", c, ready, err)
		}
		// A scheduler that finds the claim like this gives it back only if it has failed.
		rig.state.Forget(pod.UID)
		if d := rig.Decide(t.Context(), pod); (d.Deallocate != nil) != slices.Contains(c.conditions, "Broken") {
			t.Errorf("%+v: the next decision is %+v", c, d)
		}
	}
}

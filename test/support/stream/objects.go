package stream

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// Objects returns what is there before the first job.
func (s *Stream) Objects() []runtime.Object {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "budget"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{MatchLabels: ct.Labels("budget=yes")},
		},
	}
	objects := []runtime.Object{class("gpu", ct.Driver), budget}
	if s.hasLinks() {
		objects = append(objects, class(links, linkDriver), linkSlice())
	}
	for i, rack := range s.Racks {
		for _, name := range rack {
			objects = append(objects, rackNode(name, i), slice(name))
		}
	}
	return objects
}

func (s *Stream) hasLinks() bool {
	return slices.ContainsFunc(s.Jobs, func(j *Job) bool {
		return slices.ContainsFunc(j.Members, func(m Member) bool { return m.Size.Links > 0 })
	})
}

func class(name, driver string) *resourcev1.DeviceClass {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
	class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}}
	return class
}

func linkSlice() *resourcev1.ResourceSlice {
	slice := ct.Slice(links)
	slice.Spec.Driver, slice.Spec.NodeName, slice.Spec.AllNodes, slice.Spec.Devices = linkDriver, nil, new(true), nil
	for d := range poolLinks {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("link-", d)})
	}
	return slice
}

func node(name, labels string) *corev1.Node {
	node := ct.Node(name, labels)
	node.Status.Allocatable = ct.Resources(fmt.Sprintf("cpu=%d memory=8Gi pods=110 %s=%d", nodeCPUs, gpu, nodeGPUs))
	node.Status.Capacity = node.Status.Allocatable
	return node
}

func rackNode(name string, rack int) *corev1.Node {
	return node(name, fmt.Sprintf("%s=%d %s=rack-%[2]d %[4]s=zone-%[2]d", rackLabel, rack, PoolLabel, corev1.LabelTopologyZone))
}

func slice(node string) *resourcev1.ResourceSlice {
	slice := ct.Slice(node)
	slice.Spec.Devices = nil
	for d := range nodeDevices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", d)})
	}
	return slice
}

// Pod returns a member's pod under some name. It has no UID. If it needs devices, it names the claim of its own name.
func (j *Job) Pod(m Member, name string) *corev1.Pod {
	pod := ct.Pod(name, fmt.Sprintf("%s=%s member=%s team=%s", jobLabel, j.Name, m.Name, j.Team), fmt.Sprint("cpu=", m.Size.CPUs))
	pod.UID = ""
	pod.OwnerReferences = ct.Controller("example.com/v1", "Training", j.Name)
	pod.Spec.Priority, pod.Spec.TerminationGracePeriodSeconds = &m.Priority, &m.Grace
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	if m.Size.GPUs > 0 {
		resources := &pod.Spec.Containers[0].Resources
		resources.Limits = ct.Resources(fmt.Sprint(gpu, "=", m.Size.GPUs))
		maps.Copy(resources.Requests, resources.Limits)
	}
	if m.Size.Devices+m.Size.Links > 0 {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
	}
	if j.Polite {
		pod.Spec.PreemptionPolicy = new(corev1.PreemptNever)
	}
	if j.Budget {
		pod.Labels["budget"] = "yes"
	}
	if j.isGang() {
		pod.Labels[ct.GangLabel] = j.Name
	}

	pod.Annotations = map[string]string{}
	annotate := func(wanted bool, key, value string) {
		if wanted {
			pod.Annotations[key] = value
		}
	}
	annotate(j.Protected, doNotDisrupt, "true")
	annotate(j.StatesRunTime, "policy-scheduler/run-time", (j.Work + time.Second).Truncate(time.Second).String())
	annotate(j.isGang(), ct.GangLabel+"-min", strconv.Itoa(j.Min))
	annotate(j.Holds, ct.GangLabel+"-hold-after", "0s")
	annotate(m.Whole, ct.GangLabel+"-evict", "whole")
	annotate(j.OneRack, ct.GangLabel+"-within", rackLabel)
	inPart := slices.DeleteFunc(slices.Clone(j.Members), func(other Member) bool { return other.Part != m.Part })
	annotate(m.Part != "", ct.GangLabel+"-part", m.Part)
	annotate(m.Part != "", ct.GangLabel+"-part-min", strconv.Itoa(len(inPart)))
	annotate(m.Part != "", ct.GangLabel+"-part-within", rackLabel)
	return pod
}

// Claim returns the claim that a member's pod of some name needs, or nil.
func (m Member) Claim(name string) *resourcev1.ResourceClaim {
	if m.Size.Devices+m.Size.Links == 0 {
		return nil
	}
	claim := ct.DeviceClaim(name, "")
	claim.UID = ""
	request := claim.Spec.Devices.Requests[0].Exactly
	if request.Count = m.Size.Devices; m.Size.Links > 0 {
		request.DeviceClassName, request.Count = links, m.Size.Links
	}
	return claim
}

// Package nominee tells other schedulers of room that is promised to our pods.
//
// kube-scheduler keeps a nominated pod's room from pods of no higher priority, but it looks only at its own pods. So a
// nominee is a pod of that scheduler, with our pod's priority and requests, that is nominated to our pod's node.
// A scheduling gate keeps it from ever being bound, and keeps autoscalers from buying a node for it.
package nominee

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Label is on each nominee, with the name of the scheduler that made it. It also names the scheduling gate.
	Label = "policy-scheduler/nominee"

	holderAnnotation = "policy-scheduler/holder"
	nodeAnnotation   = "policy-scheduler/node"
)

// Is reports whether a pod is a nominee, of any scheduler's making.
func Is(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Label})
}

// nameOf names one of the nominees in a promise's room.
func (o *Options) nameOf(p Promise, room Room, number int64, scheduler string) string {
	sum := sha256.Sum256(fmt.Appendln(nil, o.Name, room.Holder, room.Node, p.Fill >= Whole, number, scheduler))
	return fmt.Sprintf("nominee-%x", sum[:10])
}

func (o *Options) podFor(name string, p Promise, room Room, scheduler string) *corev1.Pod {
	size := requestsOf(p.Pod)
	switch {
	case room.ofSlots():
		clear(size)
	case p.Fill >= Whole:
		size[corev1.ResourceCPU], size[corev1.ResourceMemory] = *p.Allocatable.Cpu(), *p.Allocatable.Memory()
	}
	maps.DeleteFunc(size, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: o.Namespace, Name: name, Labels: map[string]string{Label: o.Name},
			Annotations: map[string]string{holderAnnotation: string(room.Holder), nodeAnnotation: room.Node},
		},
		Spec: corev1.PodSpec{
			SchedulerName: scheduler, SchedulingGates: []corev1.PodSchedulingGate{{Name: Label}},
			PriorityClassName:            p.Pod.Spec.PriorityClassName,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "nominee", Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{Requests: size, Limits: size},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
		Status: corev1.PodStatus{NominatedNodeName: p.Node},
	}
	if o.Owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*o.Owner}
	}
	return pod
}

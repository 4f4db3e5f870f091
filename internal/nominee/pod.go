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
	"k8s.io/apimachinery/pkg/types"
	podresource "k8s.io/component-helpers/resource"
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

// Room names a promise.
type Room struct {
	Holder types.UID
	Node   string
}

// Promise is room that other schedulers are to leave alone.
type Promise struct {
	Room
	Pod *corev1.Pod
	// Whole, if set, is the node, of which the nominee then asks for all CPU and memory. That also keeps
	// out a pod that would fit beside ours, but takes its devices or its port, or repels it.
	Whole *corev1.Node
}

func (o *Options) nameOf(p Promise, scheduler string) string {
	sum := sha256.Sum256(fmt.Appendln(nil, o.Name, p.Holder, p.Node, p.Whole != nil, scheduler))
	return fmt.Sprintf("nominee-%x", sum[:10])
}

func (o *Options) podFor(p Promise, scheduler string) *corev1.Pod {
	size := podresource.PodRequests(p.Pod, podresource.PodResourcesOptions{})
	if p.Whole != nil {
		size[corev1.ResourceCPU] = *p.Whole.Status.Allocatable.Cpu()
		size[corev1.ResourceMemory] = *p.Whole.Status.Allocatable.Memory()
	}
	maps.DeleteFunc(size, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: o.Namespace, Name: o.nameOf(p, scheduler), Labels: map[string]string{Label: o.Name},
			Annotations: map[string]string{holderAnnotation: string(p.Holder), nodeAnnotation: p.Node},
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

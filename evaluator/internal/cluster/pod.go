package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// Pod is what the state keeps of a pod on a node. It is read-only to callers.
//
//	Assume ──▶ assumed ── Set with a nodeName ──▶ bound
//	              │                                 │
//	       Forget or Delete               Delete, or Set when finished
type Pod struct {
	UID         types.UID
	Namespace   string
	Name        string
	Labels      map[string]string
	Priority    int32
	StartTime   int64 // Unix seconds; 0 before the kubelet takes it up
	Terminating bool
	Preempted   bool // chosen as a victim, and not yet gone
	// Object may have been through Slim.
	Object *corev1.Pod

	annotations map[string]string
	ready       bool
	running     bool
	slim        bool
	assumed     bool
	replaces    bool // it is in the ledger, in place of a moved pod
	controller  ownerRef
	specified   needs // by its spec
	needs       needs // those, and the devices of its claims
	ports       []facts.Port
	terms       []podTerm
	volumes     *volumes.Use
	node        *node
}

// PodID identifies a pod: by UID, or by name if it was never stored.
func PodID(pod *corev1.Pod) types.UID {
	if pod.UID == "" {
		return types.UID(pod.Namespace + "/" + pod.Name)
	}
	return pod.UID
}

// Finished reports whether a pod has run to its end, and so holds no room.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func newPod(object *corev1.Pod) *Pod {
	pod := &Pod{
		UID: PodID(object), Namespace: object.Namespace, Name: object.Name, Labels: object.Labels,
		Priority: schedulinghelpers.PodPriority(object), Terminating: object.DeletionTimestamp != nil,
		controller: controllerOf(object), specified: needsOf(object), ports: portsOf(object),
		Preempted: isPreempted(object), Object: object, annotations: withoutRecords(object.Annotations),
		terms: termsOf(object), volumes: volumes.UseOf(PodID(object), object),
	}
	pod.running = object.Status.Phase == corev1.PodRunning
	pod.needs, pod.slim = pod.specified, object.Spec.Hostname == slimMark || object.Status.Reason == slimMark
	if object.Status.StartTime != nil {
		pod.StartTime = object.Status.StartTime.Unix()
	}
	for _, c := range object.Status.Conditions {
		pod.ready = pod.ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}
	return pod
}

// same compares what can change in a pod's life and shows in a fact. An update that it misses marks no node as changed.
func (pod *Pod) same(q *Pod) bool {
	return pod.StartTime == q.StartTime &&
		pod.Terminating == q.Terminating &&
		pod.Preempted == q.Preempted &&
		pod.ready == q.ready &&
		pod.awaitsStart() == q.awaitsStart() &&
		pod.slim == q.slim && pod.HasSpec() == q.HasSpec() &&
		pod.Priority == q.Priority &&
		pod.controller == q.controller &&
		slices.Equal(pod.specified, q.specified) &&
		slices.Equal(pod.ports, q.ports) &&
		maps.Equal(pod.Labels, q.Labels) &&
		maps.Equal(pod.annotations, q.annotations) &&
		ptr.Equal(pod.Object.Spec.ActiveDeadlineSeconds, q.Object.Spec.ActiveDeadlineSeconds)
}

// Slot returns that of the node of a pod that is on one.
func (pod *Pod) Slot() int32 { return pod.node.slot }

// Request returns how much of a resource the pod requests.
func (pod *Pod) Request(resource string) int64 { return pod.needs.request(resource) }

// AddRequests adds the pod's requests to a sum.
func (pod *Pod) AddRequests(sum facts.Amounts) {
	for _, need := range pod.needs {
		sum[need.name] = facts.Plus(sum[need.name], need.of[requests])
	}
}

// Age is the pod's part in the age of its gang.
func (pod *Pod) Age() ledger.Age {
	return ledger.Age{Created: pod.Object.CreationTimestamp.Unix(), Namespace: pod.Namespace, Name: pod.Name}
}

// StaysWithNode reports whether the pod is a DaemonSet's or a static one, and so never frees its room.
func (pod *Pod) StaysWithNode() bool {
	controller := metav1.GetControllerOfNoCopy(pod.Object)
	return controller != nil && (controller.Kind == "DaemonSet" || controller.Kind == "Node")
}

func portsOf(pod *corev1.Pod) []facts.Port {
	var ports []facts.Port
	collect := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if p.HostPort > 0 {
				ports = append(ports, facts.Port{
					IP:       cmp.Or(p.HostIP, "0.0.0.0"),
					Protocol: string(cmp.Or(p.Protocol, corev1.ProtocolTCP)),
					Port:     int64(p.HostPort),
				})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		if facts.IsSidecar(c) {
			collect(c)
		}
	}
	for i := range pod.Spec.Containers {
		collect(&pod.Spec.Containers[i])
	}
	return ports
}

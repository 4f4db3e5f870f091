package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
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
	gang        gangName
	ready       bool
	running     bool
	assumed     bool
	controller  ownerRef
	needs       needs
	ports       []facts.Port
	terms       []podTerm
	claims      []claimUse
	disks       []facts.Disk
	inline      []handle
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
		controller: controllerOf(object), needs: needsOf(object), ports: portsOf(object),
		Preempted: isPreempted(object), Object: object, annotations: withoutRecords(object.Annotations),
		terms: termsOf(object), claims: claimUsesOf(object), disks: disksOf(object), inline: inlineHandlesOf(object),
	}
	pod.running = object.Status.Phase == corev1.PodRunning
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
		pod.Priority == q.Priority &&
		pod.controller == q.controller &&
		slices.Equal(pod.needs, q.needs) &&
		slices.Equal(pod.ports, q.ports) &&
		maps.Equal(pod.Labels, q.Labels) &&
		maps.Equal(pod.annotations, q.annotations)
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
		if isSidecar(c) {
			collect(c)
		}
	}
	for i := range pod.Spec.Containers {
		collect(&pod.Spec.Containers[i])
	}
	return ports
}

func (s *State) setPod(object *corev1.Pod) {
	known := s.pods[PodID(object)]
	switch {
	case Finished(object):
		s.removePod(PodID(object))
		s.noteSuccess(object)
	case object.Spec.NodeName != "":
		s.release(PodID(object))
		s.place(newPod(object), object.Spec.NodeName)
	case known != nil && known.assumed:
		s.Assume(object, known.node.name)
	}
}

// Assume counts pod as being on a node before the API server says so. The
// reservation lasts until Set shows the pod bound, or until Forget or Delete.
func (s *State) Assume(pod *corev1.Pod, node string) {
	assumed := newPod(pod)
	assumed.assumed = true
	s.place(assumed, node)
}

// Forget takes back an assumption. It does nothing if the pod is bound or gone.
func (s *State) Forget(uid types.UID) {
	if s.Assumed(uid) {
		s.removePod(uid)
	}
}

// Assumed reports whether a pod holds a reservation.
func (s *State) Assumed(uid types.UID) bool { return s.pods[uid] != nil && s.pods[uid].assumed }

// place puts a pod on a node, in place of any earlier version of it.
func (s *State) place(pod *Pod, nodeName string) {
	s.dropNomination(pod.UID)
	if known := s.pods[pod.UID]; known != nil {
		pod.Preempted = pod.Preempted || known.Preempted
		if known.node.name == nodeName && known.same(pod) {
			// Taking the new copy's parts lets the old one be freed.
			known.assumed = pod.assumed
			known.Object = pod.Object
			known.Labels = pod.Labels
			known.annotations = pod.annotations
			known.terms = pod.terms
			return
		}
		s.unplace(known)
	}
	pod.node = s.claimSlot(nodeName)
	s.pods[pod.UID] = pod
	pod.node.add(pod)
	s.account(pod, +1)
}

func (s *State) removePod(uid types.UID) {
	s.dropNomination(uid)
	s.release(uid)
	if pod := s.pods[uid]; pod != nil {
		s.unplace(pod)
	}
}

func (s *State) unplace(pod *Pod) {
	delete(s.pods, pod.UID)
	pod.node.remove(pod)
	s.account(pod, -1)
	s.releaseIfUnused(pod.node)
}

// account updates every index after pod came (+1) or went (-1).
func (s *State) account(pod *Pod, sign int) {
	s.tallies.account(s, pod, sign)
	s.terms.account(pod, sign)
	s.storage.account(pod, sign)
	s.priorities[pod.Priority] += sign
	put(s.priorities, pod.Priority, s.priorities[pod.Priority], s.priorities[pod.Priority] > 0)
	s.nodeLog.record(pod.node.slot)
}

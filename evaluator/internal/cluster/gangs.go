package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// succeeded holds the pods that ran to success and still exist. They take no room, but count towards their gangs.
type succeeded struct {
	byNamespace map[string]map[types.UID]*corev1.Pod
	version     uint64 // grows when a pod is added or removed
}

// noteSuccess records a finished pod if it succeeded on a node.
func (s *State) noteSuccess(pod *corev1.Pod) {
	if pod.Status.Phase != corev1.PodSucceeded || pod.Spec.NodeName == "" {
		return
	}
	if s.succeeded.byNamespace == nil {
		s.succeeded.byNamespace = map[string]map[types.UID]*corev1.Pod{}
	}
	pods := s.succeeded.byNamespace[pod.Namespace]
	if pods == nil {
		pods = map[types.UID]*corev1.Pod{}
		s.succeeded.byNamespace[pod.Namespace] = pods
	}
	if pods[PodID(pod)] == nil {
		s.succeeded.version++
		s.world++
	}
	pods[PodID(pod)] = pod
}

func (s *State) forgetSuccess(pod *corev1.Pod) {
	pods := s.succeeded.byNamespace[pod.Namespace]
	if pods[PodID(pod)] == nil {
		return
	}
	delete(pods, PodID(pod))
	put(s.succeeded.byNamespace, pod.Namespace, pods, len(pods) > 0)
	s.succeeded.version++
	s.world++
}

// Succeeded returns a namespace's succeeded pods, read-only, and a number that changes whenever they do.
func (s *State) Succeeded(namespace string) (pods map[types.UID]*corev1.Pod, version uint64) {
	return s.succeeded.byNamespace[namespace], s.succeeded.version
}

// Workload identifies what a pod was made for: its highest controller, or "" if it has none.
// Each Job of a CronJob is a workload of its own.
func (s *State) Workload(pod *Pod) string {
	workload := ""
	for _, owner := range s.owners.chain(pod.controller) {
		if owner.Kind != "CronJob" {
			workload = owner.UID
		}
	}
	return workload
}

// StaysWithNode reports whether the pod is a DaemonSet's or a static one, and so never frees its room.
func (pod *Pod) StaysWithNode() bool {
	controller := metav1.GetControllerOfNoCopy(pod.Object)
	return controller != nil && (controller.Kind == "DaemonSet" || controller.Kind == "Node")
}

// Room returns what an existing node offers and what its pods request. Both are read-only.
func (s *State) Room(slot int32) (allocatable, requested facts.Amounts) {
	n := s.slots[slot]
	return n.allocatable, n.sums[requests]
}

// Label returns the value of an existing node's label.
func (s *State) Label(slot int32, key string) (value string, has bool) {
	value, has = s.slots[slot].object.Labels[key]
	return value, has
}

// fitClaims is storage.fitClaims for the view's pod. A lone pod waits while its volume is provisioned for
// another node. A gang's members cannot wait for each other, so they share a volume that many nodes can mount.
// Whether it does reach them all is checked once it exists, and before any is bound.
func (v *View) fitClaims(n *corev1.Node) ([]facts.ClaimFit, []*volume) {
	fits, taken := v.state.storage.fitClaims(v.Input.Claims, n)
	for i, c := range v.Input.Claims {
		if v.InGang && c.Binding == facts.Delayed && servesManyNodes(c.Object) {
			fits[i].Reachable = true
		}
	}
	return fits, taken
}

func servesManyNodes(claim *corev1.PersistentVolumeClaim) bool {
	modes := claim.Spec.AccessModes
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

// provisionedFor returns the node that a delayed claim has selected already, or else the given one.
func provisionedFor(c facts.Claim, node string) string {
	if selected, ok := c.Object.Annotations[volumehelpers.AnnSelectedNode]; ok {
		return selected
	}
	return node
}

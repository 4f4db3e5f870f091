package move

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// StandIn holds room in the ledger for a replacement that does not exist yet. It has only what bears on other
// pods, so it is small and has no secret.
type StandIn struct {
	Pod *corev1.Pod `json:"pod"`
	// Claims ask for devices as those of the moved pod did.
	Claims []*resourcev1.ResourceClaim `json:"claims,omitempty"`
}

// standInMark is in the names of stand-ins and of their claims. No real object can have it.
const standInMark = "(moved)"

// NewStandIn returns the stand-in for the replacement of a pod that is on its node.
func NewStandIn(state *cluster.State, moved *corev1.Pod) StandIn {
	pod := *moved
	cluster.Slim(&pod, false)
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{}
	pod.Spec.TopologySpreadConstraints = moved.Spec.TopologySpreadConstraints
	pod.Spec.PriorityClassName = moved.Spec.PriorityClassName
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: moved.Namespace, Name: moved.Name + standInMark, UID: moved.UID + types.UID(standInMark),
		Labels: moved.Labels, OwnerReferences: moved.OwnerReferences,
	}
	s := StandIn{Pod: &pod}
	for _, own := range state.Devices.OwnClaims(moved.UID) {
		claim := &resourcev1.ResourceClaim{Spec: resourcev1.ResourceClaimSpec{
			Devices: resourcev1.DeviceClaim{Requests: own.Spec.Devices.Requests,
				Constraints: own.Spec.Devices.Constraints},
		}}
		claim.Namespace, claim.Name, claim.UID = own.Namespace, own.Name+standInMark, own.UID+types.UID(standInMark)
		s.Claims = append(s.Claims, claim)
		reference := corev1.PodResourceClaim{Name: claim.Name, ResourceClaimName: &claim.Name}
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, reference)
	}
	return s
}

// Hold keeps the stand-in's room on a node from pods of no higher priority.
func (s StandIn) Hold(state *cluster.State, node string, moved types.UID) {
	for _, claim := range s.Claims {
		state.Set(claim)
	}
	state.Promise(s.Pod, cluster.Succession(s.Pod, node, moved))
}

// Release gives the room back, and reports whether it was held.
func (s StandIn) Release(state *cluster.State) bool {
	if state.Ledger.Remove(s.Pod.UID) == nil {
		return false
	}
	for _, claim := range s.Claims {
		state.Delete(claim)
	}
	return true
}

// ClaimsReady reports whether a replacement has its claims. Controllers make them after the pod. Until then no node
// will take it, and an entry in its name would hold no devices.
func (p *Planner) ClaimsReady(ctx context.Context, replacement *corev1.Pod) bool {
	s := p.cache.Start(ctx, cluster.NewSubject(replacement))
	defer s.End()
	unmade := func(c facts.DeviceClaim) bool { return !c.Found || c.Foreign || c.Terminating }
	unbound := func(c facts.Claim) bool {
		return c.Object == nil || c.Binding == "immediate" || c.Ephemeral && !c.Owned
	}
	return !slices.ContainsFunc(s.View.Input.DeviceClaims, unmade) && !slices.ContainsFunc(s.View.Input.Claims, unbound)
}

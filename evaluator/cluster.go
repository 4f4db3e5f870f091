package evaluator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// Cluster is the state that decisions are made on. One goroutine owns it. It keeps the
// objects that it is given, and nobody may change them afterwards. Its methods are:
//
//	// Set adds or updates an object, and Delete removes one. Kinds that play no part
//	// in placement are ignored. A pod counts once it has a nodeName, until it finishes.
//	Set(object runtime.Object)
//	Delete(object runtime.Object)
//
//	// Assume counts a pod as being on a node before the API server says so. Reserve also
//	// holds a Decision's volumes and devices. Both last until Set shows the pod bound,
//	// or until Forget or Delete.
//	Assume(pod *corev1.Pod, node string)
//	Reserve(pod *corev1.Pod, node string, r *Reservation)
//	Forget(uid types.UID)
//
//	// Nominate keeps the room that a preemption clears for its pod, against pods of no higher priority.
//	// An empty node name ends that. Promise keeps the room of a GangDecision for a member. nil ends that.
//	Nominate(pod *corev1.Pod, node string)
//	Promise(pod *corev1.Pod, promise *Promise)
//
// Its other methods serve the scheduler itself, and may change.
type Cluster = cluster.State

// Reservation is the volumes and devices that a pod gets on its node. They must be
// written, and take effect, before the pod is bound. It is read-only. Its fields are:
//
//	Volumes    []*corev1.PersistentVolume      // changed copies, to be stored
//	Claims     []*corev1.PersistentVolumeClaim // changed copies, to be stored
//	Devices    []*resourcev1.ResourceClaim     // all the pod's, each with the allocation that it has or is to get
//	Allocating []string                        // the names of those Devices whose allocation is not stored yet
//	// Extended, if set, names the one of Devices that is to be created. It goes in the pod's status.
//	Extended *corev1.PodExtendedResourceClaimStatus
//	// BindingTimeout is how long after their allocation the devices' binding conditions must be true.
//	BindingTimeout time.Duration
//
// Its method AllocatedDevices() []AllocatedDevice lists the devices of all those claims. It may be called on nil.
type Reservation = cluster.Reservation

// AllocatedDevice is a device, or a share of one, that a pod gets. Its fields are:
//
//	Claim, Request       string // the ResourceClaim, and the request in it that the device serves
//	Driver, Pool, Device string // the device's name
type AllocatedDevice = cluster.AllocatedDevice

// NewCluster returns a cluster of these objects, which are pointers to client-go's
// types. It keeps them; nobody may change them afterwards.
func NewCluster(objects ...runtime.Object) *Cluster {
	state := cluster.New()
	for _, object := range objects {
		state.Set(object)
	}
	return state
}

// WhatIf is a series of changes to a Cluster that Close undoes. An Evaluator answers for the cluster as the what-if
// has it. Nothing else may change the cluster meanwhile. Its main methods are:
//
//	Remove(pod types.UID) // takes a pod off its node, and frees the claims that only it uses
//	Add(pod *corev1.Pod, node string, r *Reservation)
//	SetNode(node *corev1.Node)
//	Cordon(node string)
//	RemoveNode(node string)
//	Close()
type WhatIf = whatif.WhatIf

// NewWhatIf starts a what-if that has changed nothing yet.
func NewWhatIf(state *Cluster) *WhatIf { return whatif.Open(state) }

// PreemptorsPromise returns what Nominate enters for a pod.
func PreemptorsPromise(pod *corev1.Pod, node string) *Promise {
	return cluster.Nomination(pod, node, "")
}

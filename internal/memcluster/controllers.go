package memcluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Controllers is a set of the parts of a cluster that act on the loop's writes.
type Controllers uint

// The controllers.
const (
	// Kubelets finish the deletion of terminating pods, with no grace period. A Lifecycle takes their place.
	Kubelets Controllers = 1 << iota
	// Finalizers does the same for terminating pods that have finalizers.
	Finalizers
	// VolumeBinder binds a claim to the volume that names it.
	VolumeBinder
	// Provisioners make a volume for a claim that has a selected node.
	Provisioners
	// DeviceClaims takes deleted pods off their ResourceClaims, and deallocates those that no pod uses.
	DeviceClaims
	// DeviceDrivers make the binding conditions of allocated devices true.
	DeviceDrivers
	// Budgets takes evicted pods out of their PodDisruptionBudgets at once. A Lifecycle takes its place.
	Budgets

	AllControllers = Kubelets | Finalizers | VolumeBinder | Provisioners | DeviceClaims | DeviceDrivers | Budgets
)

// needsController reports whether an object is in a state that some controller acts on.
func needsController(object runtime.Object) bool {
	switch o := object.(type) {
	case *corev1.Pod:
		return o.DeletionTimestamp != nil
	case *corev1.PersistentVolume:
		return o.Spec.ClaimRef != nil && o.Status.Phase != corev1.VolumeBound
	case *corev1.PersistentVolumeClaim:
		return o.Spec.VolumeName == "" && selectedNode(o) != ""
	case *resourcev1.ResourceClaim:
		return awaitsDriver(o)
	}
	return false
}

// reconciler plays the Controllers.
type reconciler struct {
	*Cluster
	unsettled []key               // the objects that controllers have yet to look at
	claimsOf  map[types.UID][]key // by pod, the ResourceClaims that have been reserved for it
	deleted   map[types.UID]bool  // the pods with claims that were here, and have ended
}

func newReconciler(c *Cluster) *reconciler {
	return &reconciler{Cluster: c, claimsOf: map[types.UID][]key{}, deleted: map[types.UID]bool{}}
}

// Reconcile lets some controllers do all their work. The work of the others waits for a later call.
func (c *Cluster) Reconcile(running Controllers) {
	r := c.reconciler
	var left []key
	for len(r.unsettled) > 0 {
		k := r.unsettled[0]
		r.unsettled = r.unsettled[1:]
		controller, work := r.workOn(c.objects[k])
		switch {
		case work == nil:
		case running&controller != 0:
			work()
		default:
			left = append(left, k)
		}
	}
	r.unsettled = left
}

// workOn returns what a controller would do about an object, which may be nil. work is nil if that is nothing.
func (r *reconciler) workOn(object runtime.Object) (controller Controllers, work func()) {
	if claim, ok := object.(*resourcev1.ResourceClaim); ok && r.hasDeletedConsumer(claim) {
		return DeviceClaims, func() { r.dropDeletedConsumers(claim) }
	}
	if !needsController(object) {
		return 0, nil
	}
	switch o := object.(type) {
	case *corev1.Pod:
		if r.pods != nil {
			return 0, nil
		}
		if len(o.Finalizers) > 0 {
			return Finalizers, func() { r.Delete(o) }
		}
		return Kubelets, func() { r.Delete(o) }
	case *corev1.PersistentVolume:
		return VolumeBinder, func() { r.bindVolume(o) }
	case *corev1.PersistentVolumeClaim:
		return Provisioners, func() { r.provision(o) }
	case *resourcev1.ResourceClaim:
		return DeviceDrivers, func() { r.prepareDevices(o) }
	}
	return 0, nil
}

// releaseClaimsOf gives DeviceClaims the claims of a pod that has ended.
func (r *reconciler) releaseClaimsOf(pod *corev1.Pod) {
	if len(pod.Spec.ResourceClaims) == 0 && len(r.claimsOf[pod.UID]) == 0 {
		return
	}
	r.unsettled = append(r.unsettled, r.claimsOf[pod.UID]...)
	r.deleted[pod.UID] = true
	delete(r.claimsOf, pod.UID)
}

func (r *reconciler) hasDeletedConsumer(claim *resourcev1.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return r.deleted[consumer.UID]
	})
}

// dropDeletedConsumers leaves alone a consumer that the cluster never had, since a simulation's input may be partial.
func (r *reconciler) dropDeletedConsumers(claim *resourcev1.ResourceClaim) {
	for _, consumer := range claim.Status.ReservedFor {
		if r.deleted[consumer.UID] {
			r.unreserve(current(r.Cluster, claim), consumer.UID)
		}
	}
}

package memcluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

// Reconcile lets some controllers do all their work. The work of the others waits for a later call.
func (c *Cluster) Reconcile(running Controllers) {
	var left []key
	for len(c.unsettled) > 0 {
		k := c.unsettled[0]
		c.unsettled = c.unsettled[1:]
		controller, work := c.workOn(c.objects[k])
		switch {
		case work == nil:
		case running&controller != 0:
			work()
		default:
			left = append(left, k)
		}
	}
	c.unsettled = left
}

// workOn returns what a controller would do about an object, which may be nil. work is nil if that is nothing.
func (c *Cluster) workOn(object runtime.Object) (controller Controllers, work func()) {
	if claim, ok := object.(*resourcev1.ResourceClaim); ok && c.hasDeletedConsumer(claim) {
		return DeviceClaims, func() { c.dropDeletedConsumers(claim) }
	}
	if !needsController(object) {
		return 0, nil
	}
	switch o := object.(type) {
	case *corev1.Pod:
		if c.pods != nil {
			return 0, nil
		}
		if len(o.Finalizers) > 0 {
			return Finalizers, func() { c.Delete(o) }
		}
		return Kubelets, func() { c.Delete(o) }
	case *corev1.PersistentVolume:
		return VolumeBinder, func() { c.bindVolume(o) }
	case *corev1.PersistentVolumeClaim:
		return Provisioners, func() { c.provision(o) }
	case *resourcev1.ResourceClaim:
		return DeviceDrivers, func() { c.prepareDevices(o) }
	}
	return 0, nil
}

// releaseClaimsOf gives DeviceClaims the claims of a pod that has ended.
func (c *Cluster) releaseClaimsOf(pod *corev1.Pod) {
	if len(pod.Spec.ResourceClaims) == 0 && len(c.claimsOf[pod.UID]) == 0 {
		return
	}
	c.unsettled = append(c.unsettled, c.claimsOf[pod.UID]...)
	c.deleted[pod.UID] = true
	delete(c.claimsOf, pod.UID)
}

func (c *Cluster) hasDeletedConsumer(claim *resourcev1.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return c.deleted[consumer.UID]
	})
}

// dropDeletedConsumers leaves alone a consumer that the cluster never had, since a simulation's input may be partial.
func (c *Cluster) dropDeletedConsumers(claim *resourcev1.ResourceClaim) {
	for _, consumer := range claim.Status.ReservedFor {
		if c.deleted[consumer.UID] {
			c.unreserve(current(c, claim), consumer.UID)
		}
	}
}

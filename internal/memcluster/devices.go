package memcluster

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// createExtendedClaim makes and allocates the claim for a pod's extended resources, and names it in the pod's status.
func (w writer) createExtendedClaim(wanted *resourcev1.ResourceClaim, p binder.Preparation) error {
	claim := wanted.DeepCopy()
	claim.UID = types.UID(claim.Namespace + "/" + claim.Name)
	if w.objects[keyOf(claim)] == nil {
		unallocated := shallowCopy(claim)
		unallocated.Status = resourcev1.ResourceClaimStatus{}
		w.Set(unallocated)
	}
	if err := w.reserveDevices(claim, p); err != nil {
		return err
	}
	pod := current(w.Cluster, p.Pod)
	if pod == nil {
		return errConflict
	}
	pod = shallowCopy(pod)
	pod.Status.ExtendedResourceClaimStatus = p.Extended
	w.Set(pod)
	return nil
}

// awaitsDriver reports whether a claim has a device with binding conditions, of which its driver has said nothing.
func awaitsDriver(claim *resourcev1.ResourceClaim) bool { return len(missingDeviceStatuses(claim)) > 0 }

// prepareDevices makes the binding conditions of those devices true.
func (r *reconciler) prepareDevices(claim *resourcev1.ResourceClaim) {
	claim = claim.DeepCopy()
	claim.Status.Devices = append(claim.Status.Devices, missingDeviceStatuses(claim)...)
	r.Set(claim)
}

// missingDeviceStatuses returns what a driver that succeeds would add to the claim's status.
func missingDeviceStatuses(claim *resourcev1.ResourceClaim) []resourcev1.AllocatedDeviceStatus {
	if claim.Status.Allocation == nil {
		return nil
	}
	var missing []resourcev1.AllocatedDeviceStatus
	for _, result := range claim.Status.Allocation.Devices.Results {
		reported := slices.ContainsFunc(claim.Status.Devices, func(s resourcev1.AllocatedDeviceStatus) bool {
			return s.Driver == result.Driver && s.Pool == result.Pool && s.Device == result.Device
		})
		if reported || len(result.BindingConditions) == 0 {
			continue
		}
		status := resourcev1.AllocatedDeviceStatus{
			Driver: result.Driver, Pool: result.Pool, Device: result.Device, ShareID: (*string)(result.ShareID),
		}
		for _, condition := range result.BindingConditions {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
		}
		missing = append(missing, status)
	}
	return missing
}

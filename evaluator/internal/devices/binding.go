package devices

import (
	"errors"
	"fmt"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// hasBindingConditions reports whether a pod must wait for a driver to prepare some of a claim's devices.
func hasBindingConditions(claim *resourcev1.ResourceClaim) bool {
	return allocated(claim) && slices.ContainsFunc(claim.Status.Allocation.Devices.Results,
		func(result resourcev1.DeviceRequestAllocationResult) bool { return len(result.BindingConditions) > 0 })
}

// bindingProgress reports whether all the binding conditions of a claim's devices are true.
// The error tells of a failure condition that is.
func bindingProgress(claim *resourcev1.ResourceClaim) (ready bool, failure error) {
	if !hasBindingConditions(claim) {
		return true, nil
	}
	ready = true
	for i := range claim.Status.Allocation.Devices.Results {
		result := &claim.Status.Allocation.Devices.Results[i]
		conditions := conditionsOf(claim, result)
		for _, condition := range result.BindingFailureConditions {
			if meta.IsStatusConditionTrue(conditions, condition) {
				return false, fmt.Errorf("device %s/%s/%s failed to bind: condition %s is true",
					result.Driver, result.Pool, result.Device, condition)
			}
		}
		for _, condition := range result.BindingConditions {
			ready = ready && meta.IsStatusConditionTrue(conditions, condition)
		}
	}
	return ready, nil
}

func conditionsOf(claim *resourcev1.ResourceClaim, result *resourcev1.DeviceRequestAllocationResult) []metav1.Condition {
	for _, status := range claim.Status.Devices {
		sameDevice := status.Driver == result.Driver && status.Pool == result.Pool && status.Device == result.Device
		if sameDevice && unsetOr(status.ShareID, string(ptr.Deref(result.ShareID, ""))) {
			return status.Conditions
		}
	}
	return nil
}

// AwaitsDevices reports whether the pod must wait for binding conditions once the grant is written.
func (g *Grant) AwaitsDevices() bool {
	return slices.ContainsFunc(g.Devices, hasBindingConditions)
}

// Ready reports whether the binding conditions of every device of a grant, whose writes have succeeded,
// are true. An error says that they never will be, or that their BindingTimeout has passed.
func (s *Store) Ready(g *Grant, now time.Time) (bool, error) {
	all := true
	for _, claim := range g.Devices {
		if !hasBindingConditions(claim) {
			continue
		}
		ready, err := s.progress(g, claim, now)
		if err != nil {
			return false, fmt.Errorf("resourceclaim %q: %w", claim.Name, err)
		}
		all = all && ready
	}
	return all, nil
}

func (s *Store) progress(g *Grant, written *resourcev1.ResourceClaim, now time.Time) (ready bool, err error) {
	claim := s.claims[lookup.NameOf(written)]
	switch {
	case s.promised.MadeBy(lookup.NameOf(written), g):
		claim = written // the watch is yet to show the write
	case claim == nil || written.UID != "" && claim.UID != written.UID:
		return false, errors.New("it was deleted")
	case !allocated(claim):
		return false, errors.New("its devices were taken back")
	}
	ready, err = bindingProgress(claim)
	if ready || err != nil {
		return ready, err
	}
	since := claim.Status.Allocation.AllocationTimestamp
	if since == nil {
		since = &metav1.Time{Time: g.made}
	}
	if now.Sub(since.Time) > g.BindingTimeout {
		return false, errors.New("device binding timeout")
	}
	return false, nil
}

package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// deviceSearch looks for devices for one pod, at most once on each node.
type deviceSearch struct {
	claims    []*resourcev1.ResourceClaim // those of the pod's that exist
	allocator structured.Allocator
	bySlot    map[int32]deviceResult
	spent     time.Duration
	timedOut  bool
}

type deviceResult struct {
	facts.DeviceFit
	allocations []resourcev1.AllocationResult // parallel to the unallocated claims
}

func allocated(claim *resourcev1.ResourceClaim) bool { return claim.Status.Allocation != nil }

func (v *View) fitDevices(slot int32) deviceResult {
	search := &v.search
	result, known := search.bySlot[slot]
	if known {
		return result
	}
	n := v.state.slots[slot].object
	result.Reachable = !slices.ContainsFunc(search.claims, func(c *resourcev1.ResourceClaim) bool { return !deviceReaches(c, n) })
	unallocated := slices.DeleteFunc(slices.Clone(search.claims), allocated)
	if result.Allocatable = len(unallocated) == 0; result.Allocatable {
		return result
	}
	started := time.Now()
	ctx, cancel := context.WithTimeout(v.ctx, v.DeviceTimeout-search.spent)
	defer cancel()
	err := ctx.Err()
	if search.allocator == nil && err == nil {
		search.allocator, err = v.state.devices.newAllocator(v.ctx)
	}
	if err == nil {
		result.allocations, err = search.allocator.Allocate(ctx, n, unallocated)
	}
	switch search.spent += time.Since(started); {
	case err == nil:
		result.Allocatable = len(result.allocations) == len(unallocated)
	case ctx.Err() != nil:
		result.Error, search.timedOut = "timed out trying to allocate devices", true
	case errors.Is(err, structured.ErrFailedAllocationOnNode) && err.Error() == "":
	default:
		result.Error = err.Error()
	}
	if search.bySlot == nil {
		search.bySlot = map[int32]deviceResult{}
	}
	search.bySlot[slot] = result
	return result
}

// TimedOut reports whether the search for devices was cut short, so that its facts may be too gloomy.
func (v *View) TimedOut() bool { return v.search.timedOut }

// StuckClaim returns a claim whose devices keep the pod off one of slots, and that no other pod uses.
// Giving those devices back lets the pod start afresh. It returns nil if there is none.
func (v *View) StuckClaim(slots []int32) *resourcev1.ResourceClaim {
	for _, claim := range v.search.claims {
		_, promised := v.state.devices.promised[nameOf(claim)]
		shared := slices.ContainsFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID != v.pod.UID })
		if !promised && !shared && !v.state.reservesClaim(claim) &&
			slices.ContainsFunc(slots, func(slot int32) bool { return !deviceReaches(claim, v.state.slots[slot].object) }) {
			return claim
		}
	}
	return nil
}

package devices

import (
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
)

var (
	Features  = deviceFeatures
	Selectors = deviceSelectors
	UnsetOr   = unsetOr
)

func (s *Store) Classes() structured.DeviceClassLister { return s.classes }

// AllocateRanked has no other order to fall back on.
func (p *Search) AllocateRanked(slot int32, scores []float64) ([]resourcev1.AllocationResult, error) {
	return p.store.rankedOffer(slot, nil, scores).allocate(p.ctx, p.claims)
}

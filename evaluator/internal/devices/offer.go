package devices

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
)

// deviceFeatures are those that are on by default in Kubernetes 1.37. They cost nothing
// on a server that has them switched off, since it drops their fields.
var deviceFeatures = structured.Features{
	AdminAccess:             true,
	ConsumableCapacity:      true,
	DeviceBindingAndStatus:  true,
	DeviceTaints:            true,
	FractionalCapacityRange: true,
	PartitionableDevices:    true,
	PrioritizedList:         true,
}

var deviceSelectors = sync.OnceValue(func() *dracel.Cache {
	return dracel.NewCache(256, dracel.Features{EnableConsumableCapacity: true})
})

// offer is what the allocator is shown for one node: the devices that matter there, and their use.
type offer struct {
	store   *Store
	node    *corev1.Node
	overlay *Overlay

	slices    []*resourcev1.ResourceSlice
	complete  map[poolID]bool   // by the name that the allocator sees
	realPools map[string]string // the real names of renamed pools
	taken     structured.AllocatedState
}

func (s *Store) newOffer(slot int32, overlay *Overlay) *offer {
	return &offer{
		store:     s,
		node:      s.nodes.Object(slot),
		overlay:   overlay,
		complete:  map[poolID]bool{},
		realPools: map[string]string{},
		taken: structured.AllocatedState{
			AllocatedDevices:   sets.New[structured.DeviceID](),
			AggregatedCapacity: structured.NewConsumedCapacityCollection(),
		},
	}
}

// offer shows the devices in the order in which their drivers publish them.
func (s *Store) offer(slot int32, overlay *Overlay) *offer {
	o := s.newOffer(slot, overlay)
	for _, slice := range s.inventory(slot).slices {
		o.addWithCounters(slice, slice.Name, slice.pool.id.name, slice.Spec.Devices)
	}
	return o
}

// rankedOffer shows the devices by their scores, highest first. The scores are parallel to Store.On.
//
// The allocator takes the first devices that fit, going by the names of drivers, pools and slices. So each device gets
// a slice and a pool that are named after its rank. A pool that must be judged as a whole takes its best device's rank.
func (s *Store) rankedOffer(slot int32, overlay *Overlay, scores []float64) *offer {
	type scored struct {
		slice *deviceSlice
		index int
		score float64
	}
	o := s.newOffer(slot, overlay)
	inv := s.inventory(slot)
	var ranked []scored
	offered := sets.New[deviceID]()
	indivisible := map[*pool]bool{}
	for slice, i := range inv.reachable(o.node) {
		ranked = append(ranked, scored{slice, i, scores[len(ranked)]})
		duplicate := offered.Has(slice.deviceID(i)) // makes the pool invalid
		offered.Insert(slice.deviceID(i))
		if duplicate || slice.pool.partitioned || !slice.pool.complete {
			indivisible[slice.pool] = true
		}
	}
	slices.SortStableFunc(ranked, func(a, b scored) int { return cmp.Compare(b.score, a.score) })

	poolNames := map[*pool]string{} // of the indivisible ones
	for rank, device := range ranked {
		p := device.slice.pool
		name := fmt.Sprintf("%09d", rank)
		poolName := cmp.Or(poolNames[p], name)
		if indivisible[p] {
			poolNames[p] = poolName
		}
		o.realPools[poolName] = p.id.name
		o.add(device.slice, name, poolName, device.slice.Spec.Devices[device.index:device.index+1])
	}

	// What is left are the counters of partitioned pools, and other nodes' devices that draw on them.
	for _, slice := range inv.slices {
		poolName, indivisible := poolNames[slice.pool]
		if indivisible {
			rest := slices.DeleteFunc(slices.Clone(slice.Spec.Devices), func(d resourcev1.Device) bool {
				return offered.Has(deviceID{slice.pool.id, d.Name})
			})
			o.addWithCounters(slice, "rest-"+slice.Name, poolName, rest)
		}
	}
	return o
}

// addWithCounters also shows the slice's counters, in a slice of their own. Kubernetes 1.34 keeps counters beside
// their devices, and the allocator ignores the devices of a slice that has counters.
func (o *offer) addWithCounters(slice *deviceSlice, name, poolName string, devices []resourcev1.Device) {
	counters := slice.Spec.SharedCounters
	if len(counters) > 0 {
		o.add(slice, name+" counters", poolName, nil)
		o.slices[len(o.slices)-1].Spec.SharedCounters = counters
	}
	if len(devices) > 0 || len(counters) == 0 {
		o.add(slice, name, poolName, devices)
	}
}

// add shows some of a slice's devices as a slice of this name, in a pool of this name.
func (o *offer) add(slice *deviceSlice, name, poolName string, devices []resourcev1.Device) {
	shown := &resourcev1.ResourceSlice{Spec: slice.Spec}
	shown.Name = name
	shown.Spec.Pool.Name = poolName
	shown.Spec.Devices = devices
	shown.Spec.SharedCounters = nil
	o.slices = append(o.slices, shown)
	o.complete[poolID{slice.Spec.Driver, poolName}] = slice.pool.complete

	for i := range devices {
		id := deviceID{slice.pool.id, devices[i].Name}
		use := useOf(&devices[i], o.overlay.apply(id, o.store.holdsByDevice[id]))
		if use.exclusive {
			o.taken.AllocatedDevices.Insert(structured.MakeDeviceID(slice.Spec.Driver, poolName, devices[i].Name))
		} else if use.shared != nil {
			o.taken.AggregatedCapacity[structured.MakeDeviceID(slice.Spec.Driver, poolName, devices[i].Name)] = use.shared
		}
	}
}

// countSlices makes each pool look as complete as it is, though only a part of it is shown.
func (o *offer) countSlices() {
	shown := map[poolID]int64{}
	for _, slice := range o.slices {
		shown[poolID{slice.Spec.Driver, slice.Spec.Pool.Name}]++
	}
	for _, slice := range o.slices {
		id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
		slice.Spec.Pool.ResourceSliceCount = shown[id]
		if !o.complete[id] {
			slice.Spec.Pool.ResourceSliceCount++
		}
	}
}

// allocate returns an allocation for each claim, or nil if they cannot all have one.
func (o *offer) allocate(ctx context.Context, claims []*resourcev1.ResourceClaim) ([]resourcev1.AllocationResult, error) {
	o.countSlices()
	allocator, err := structured.NewAllocator(ctx, deviceFeatures, o.taken, o.store.classes, o.slices, deviceSelectors())
	if err != nil {
		return nil, err
	}
	allocations, err := allocator.Allocate(ctx, o.node, claims)
	for _, allocation := range allocations {
		for i := range allocation.Devices.Results {
			result := &allocation.Devices.Results[i]
			result.Pool = cmp.Or(o.realPools[result.Pool], result.Pool)
		}
	}
	return allocations, err
}

package devices

import (
	"cmp"
	"crypto/sha256"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
)

// inventory is the part of the cluster's devices that matters to one node.
type inventory struct {
	// slices are those that the node reaches, with the rest of their pools where those are partitioned.
	// They are sorted by driver, pool and name, which is the allocator's order.
	slices  []*deviceSlice
	devices []facts.Device // nil until asked for
	// nodeVersion is that of the Node object that it was built for, or 0 if a device has changed since.
	nodeVersion uint64
}

// inventories keeps each node's inventory, and sorts the nodes into equivalence classes:
// any set of claims can be allocated on all the nodes of a class, or on none.
type inventories struct {
	bySlot  []inventory
	classes intern.Column
	// stamps names the present meaning of each class. Class numbers are reused; stamps never are.
	stamps    []uint64
	lastStamp uint64
}

func (all *inventories) invalidate(slot int32) {
	if int(slot) < len(all.bySlot) {
		all.bySlot[slot] = inventory{}
	}
}

// inventory returns an existing node's inventory, brought up to date.
func (s *Store) inventory(slot int32) *inventory {
	all := &s.inventories
	if missing := s.nodes.Slots() - len(all.bySlot); missing > 0 {
		all.bySlot = append(all.bySlot, make([]inventory, missing)...)
		all.classes.Grow(s.nodes.Slots())
	}
	inv := &all.bySlot[slot]
	version := s.nodes.ObjectVersion(slot)
	if inv.nodeVersion == version {
		return inv
	}
	n := s.nodes.Object(slot)
	*inv = inventory{slices: s.slicesFor(n), nodeVersion: version}
	class, fresh := all.classes.Set(slot, s.classKey(inv, n))
	if fresh {
		all.stamps = append(all.stamps, make([]uint64, all.classes.Classes()-len(all.stamps))...)
		all.lastStamp++
		all.stamps[class] = all.lastStamp
	}
	return inv
}

func (s *Store) slicesFor(n *corev1.Node) []*deviceSlice {
	var found []*deviceSlice
	for _, slice := range slices.Concat(s.local[n.Name], s.remote) {
		switch {
		case !slice.current() || !slice.reaches(n):
		case slice.pool.partitioned:
			found = append(found, slice.pool.slices...)
		default:
			found = append(found, slice)
		}
	}
	found = slices.DeleteFunc(found, func(slice *deviceSlice) bool { return !slice.current() })
	slices.SortFunc(found, func(a, b *deviceSlice) int {
		return cmp.Or(
			cmp.Compare(a.pool.id.driver, b.pool.id.driver),
			cmp.Compare(a.pool.id.name, b.pool.id.name),
			cmp.Compare(a.Name, b.Name),
		)
	})
	return slices.Compact(found)
}

// classKey covers all that the allocator is given for a node, but for the names of the node, the pools and the slices.
func (s *Store) classKey(inv *inventory, n *corev1.Node) []byte {
	var key []byte
	for i, slice := range inv.slices {
		startsPool := i == 0 || inv.slices[i-1].pool != slice.pool
		key = facts.AppendBool(key, startsPool)
		key = facts.AppendBool(key, slice.pool.complete)
		key = append(key, slice.contentDigest()...)
		key = append(key, s.useDigest(slice)...)
		for _, placement := range slice.placements {
			key = facts.AppendBool(key, placement.reaches(n))
		}
	}
	return facts.Shorten(key, 0)
}

// useDigest covers what is taken of each device of a slice.
func (s *Store) useDigest(slice *deviceSlice) []byte {
	if slice.use != nil {
		return slice.use
	}
	var key []byte
	for i := range slice.Spec.Devices {
		use := useOf(&slice.Spec.Devices[i], s.holdsByDevice[slice.deviceID(i)])
		key = facts.AppendBool(key, use.exclusive)
		key = facts.AppendBool(key, use.shared != nil)
		for _, name := range slices.Sorted(maps.Keys(use.shared)) {
			key = facts.AppendText(key, string(name))
			key = facts.AppendText(key, use.shared[name].String())
		}
		key = facts.AppendText(key, "")
	}
	digest := sha256.Sum256(key)
	slice.use = digest[:]
	return slice.use
}

// deviceUse sums up the holds on a device.
type deviceUse struct {
	exclusive bool
	shared    structured.ConsumedCapacity // nil if there is no share
}

// useOf takes a share of a device that is no longer shareable for the whole device.
func useOf(device *resourcev1.Device, holds []hold) deviceUse {
	var use deviceUse
	for _, h := range holds {
		if h.ShareID == nil || !ptr.Deref(device.AllowMultipleAllocations, false) {
			return deviceUse{exclusive: true}
		}
		if use.shared == nil {
			use.shared = structured.ConsumedCapacity{}
		}
		for name, amount := range h.ConsumedCapacity {
			if use.shared[name] == nil {
				use.shared[name] = &resource.Quantity{}
			}
			use.shared[name].Add(amount)
		}
	}
	return use
}

// reachable yields each device that the node can use, as its slice and its index there.
func (inv *inventory) reachable(n *corev1.Node) iter.Seq2[*deviceSlice, int] {
	return func(yield func(*deviceSlice, int) bool) {
		for _, slice := range inv.slices {
			if !slice.reaches(n) {
				continue
			}
			for i := range slice.Spec.Devices {
				if slice.perDevice() && !slice.placements[i].reaches(n) {
					continue
				}
				if !yield(slice, i) {
					return
				}
			}
		}
	}
}

// On returns the devices that an existing node can use. The list is read-only. overlay may be nil.
func (s *Store) On(slot int32, overlay *Overlay) []facts.Device {
	if len(s.slices) == 0 {
		return nil
	}
	inv := s.inventory(slot)
	if overlay == nil && inv.devices != nil {
		return inv.devices
	}
	devices := []facts.Device{}
	for slice, i := range inv.reachable(s.nodes.Object(slot)) {
		devices = append(devices, s.deviceFact(slice, i, overlay))
	}
	if overlay == nil {
		inv.devices = devices
	}
	return devices
}

func (s *Store) deviceFact(slice *deviceSlice, index int, overlay *Overlay) facts.Device {
	device := &slice.Spec.Devices[index]
	holds := overlay.apply(slice.deviceID(index), s.holdsByDevice[slice.deviceID(index)])
	fact := facts.Device{
		Driver:     slice.pool.id.driver,
		Pool:       slice.pool.id.name,
		Name:       device.Name,
		Attributes: attributesOf(device),
		Shareable:  ptr.Deref(device.AllowMultipleAllocations, false),
		Capacity:   make(facts.Amounts, len(device.Capacity)),
		Used:       make(facts.Amounts, len(device.Capacity)),
	}
	for i, h := range holds {
		if i == 0 || holds[i-1].claim != h.claim { // one claim's holds are adjacent
			fact.Claims++
		}
	}
	use := useOf(device, holds)
	for name, capacity := range device.Capacity {
		var used resource.Quantity
		if use.exclusive {
			used = capacity.Value
		} else if shared := use.shared[name]; shared != nil {
			used = *shared
		}
		fact.Capacity[string(name)] = baseUnits(capacity.Value)
		fact.Used[string(name)] = baseUnits(used)
	}
	return fact
}

// baseUnits differs from facts.AmountOf in that a capacity named cpu is not in millicores.
func baseUnits(quantity resource.Quantity) int64 { return facts.AmountOf("", quantity) }

func attributesOf(device *resourcev1.Device) map[string]any {
	attributes := make(map[string]any, len(device.Attributes))
	for name, attribute := range device.Attributes {
		switch {
		case attribute.StringValue != nil:
			attributes[string(name)] = *attribute.StringValue
		case attribute.VersionValue != nil:
			attributes[string(name)] = *attribute.VersionValue
		case attribute.IntValue != nil:
			attributes[string(name)] = *attribute.IntValue
		case attribute.BoolValue != nil:
			attributes[string(name)] = *attribute.BoolValue
		}
	}
	return attributes
}

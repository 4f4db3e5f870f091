package cluster

import (
	"context"
	"encoding/binary"
	"reflect"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// fitCacheBytes is the size of one generation of the cache of fit tables.
const fitCacheBytes = 8 << 20

// The fits that do not depend on the claims.
var (
	nothingToAllocate = &facts.DeviceFit{Reachable: true, Allocatable: true}
	cannotAllocate    = &facts.DeviceFit{Reachable: true}
	searchTimedOut    = &facts.DeviceFit{Reachable: true, Error: "timed out trying to allocate devices"}
)

// fitTable is what is known of one list of requests, on each class of node. It serves every pod that asks the same.
type fitTable struct {
	cells    []fitCell          // by class of inventory
	distinct []*facts.DeviceFit // the successful fits that the cells share
}

// fitCell holds for as long as its class keeps the stamp.
type fitCell struct {
	stamp uint64
	fit   *facts.DeviceFit
}

const fitCellBytes = 16

func (t *fitTable) bytes() int { return 512 + fitCellBytes*len(t.cells) }

// share returns the table's own copy of a fit, so that equal fits are one pointer.
func (t *fitTable) share(fit *facts.DeviceFit) *facts.DeviceFit {
	for _, known := range t.distinct {
		if reflect.DeepEqual(known, fit) {
			return known
		}
	}
	t.distinct = append(t.distinct, fit)
	return fit
}

// deviceSearch looks for devices for one pod.
type deviceSearch struct {
	podDevices
	// demands has one entry, unless nodes differ in which of the pod's extended resources they list.
	demands map[string]*demand
	latest  *demand
	// bySlot has the fits that hold for this pod and one node only: errors, which name both, and nodes with nominees.
	bySlot      map[int32]*facts.DeviceFit
	unreachable map[*facts.DeviceFit]*facts.DeviceFit // copies with Reachable false
	spent       time.Duration
	timedOut    bool
}

// demand is the claims to allocate on a node.
type demand struct {
	lacking string // for each extended resource, whether the node lacks it
	claims  []*resourcev1.ResourceClaim
	met     []facts.DeviceChoice // by the pod's other claims, which are allocated
	table   *fitTable
}

// fillDeviceClaims points the view's search at its pod.
func (v *View) fillDeviceClaims() {
	v.search.podDevices = v.state.devices.podDevices(v.pod, v.Input.Pod)
	v.Input.DeviceClaims = v.search.facts
}

// DeviceFit says what the pod's claims could get on a node. The result is read-only.
// Most nodes with equal results get the same pointer.
func (v *View) DeviceFit(slot int32) *facts.DeviceFit {
	search := &v.search
	n := v.state.slots[slot]
	fit := v.fitOn(n)
	if search.reachesAll(n) {
		return fit
	}
	if search.unreachable[fit] == nil {
		if search.unreachable == nil {
			search.unreachable = map[*facts.DeviceFit]*facts.DeviceFit{}
		}
		copied := *fit
		copied.Reachable = false
		search.unreachable[fit] = &copied
	}
	return search.unreachable[fit]
}

// fitOn asks the allocator once for each class of node, and keeps the answer for later pods.
func (v *View) fitOn(n *node) *facts.DeviceFit {
	search := &v.search
	if len(search.facts) == 0 {
		return nothingToAllocate
	}
	wanted := v.demandOn(n)
	if fit := search.bySlot[n.slot]; fit != nil {
		return fit
	}
	if held := v.nomineeHolds(n); len(held) > 0 {
		return search.keepFor(n.slot, v.searchOn(n, wanted, held))
	}

	v.state.inventory(n.slot)
	inventories := &v.state.devices.inventories
	class := inventories.classes.Class[n.slot]
	table := wanted.table
	if missing := inventories.classes.Classes() - len(table.cells); missing > 0 {
		table.cells = append(table.cells, make([]fitCell, missing)...)
		v.state.devices.fits.Charge(missing * fitCellBytes)
	}
	cell := &table.cells[class]
	if cell.stamp == inventories.stamps[class] {
		return cell.fit
	}
	fit := v.searchOn(n, wanted, nil)
	if fit.Error != "" {
		return search.keepFor(n.slot, fit)
	}
	*cell = fitCell{inventories.stamps[class], fit}
	return fit
}

func (s *deviceSearch) keepFor(slot int32, fit *facts.DeviceFit) *facts.DeviceFit {
	if s.bySlot == nil {
		s.bySlot = map[int32]*facts.DeviceFit{}
	}
	s.bySlot[slot] = fit
	return fit
}

func (v *View) demandOn(n *node) *demand {
	search := &v.search
	lacking := make([]byte, 0, 8)
	for _, name := range search.extended.names {
		lacking = facts.AppendBool(lacking, n.lacks(name))
	}
	if search.latest != nil && search.latest.lacking == string(lacking) {
		return search.latest
	}
	search.latest = search.demands[string(lacking)]
	if search.latest != nil {
		return search.latest
	}

	wanted := &demand{lacking: string(lacking), claims: search.toAllocate(n)}
	for _, claim := range search.claims {
		if allocated(claim) {
			wanted.met = appendChoices(wanted.met, claim, claim.Status.Allocation)
		}
	}
	key := v.state.devices.appendRequests(nil, wanted.claims)
	for _, choice := range wanted.met {
		key = binary.AppendVarint(facts.AppendText(key, choice.Request), choice.Rank)
	}
	fits := v.state.devices.fits
	wanted.table, _ = fits.Get(key)
	if wanted.table == nil {
		wanted.table = &fitTable{}
		fits.Put(key, wanted.table)
	}
	if search.demands == nil {
		search.demands = map[string]*demand{}
	}
	search.demands[wanted.lacking] = wanted
	search.latest = wanted
	return wanted
}

// appendRequests appends all that decides whether claims can be allocated, other than the devices.
func (d *devices) appendRequests(key []byte, claims []*resourcev1.ResourceClaim) []byte {
	start := len(key)
	key = binary.AppendUvarint(key, d.classVersion)
	key = binary.AppendUvarint(key, uint64(len(claims)))
	for _, claim := range claims {
		wanted := claim.Spec.Devices
		wanted.Config = nil
		encoded, _ := wanted.Marshal() // fails only for a value that could not have been decoded
		key = facts.AppendText(key, string(encoded))
	}
	return facts.Shorten(key, start)
}

// appendDeviceVersion appends a value that changes whenever the fit on a node,
// or the claim to give back, may have changed though the node has not.
func (v *View) appendDeviceVersion(key []byte) []byte {
	search := &v.search
	if len(search.facts) == 0 {
		return key
	}
	d := &v.state.devices
	if slices.ContainsFunc(search.claims, allocated) || search.extended.stored != nil || len(v.state.nominations.on) > 0 {
		return binary.AppendUvarint(facts.AppendText(key, "any change"), d.version)
	}
	return d.appendRequests(facts.AppendText(key, "requests"), search.claims)
}

// AppendDeviceIdentity appends what sets the pod's fit apart from that of pods with an equal Subject identity.
func (v *View) AppendDeviceIdentity(key []byte) []byte {
	if v.search.extended.stored != nil {
		return facts.AppendText(key, string(v.pod.UID))
	}
	return key
}

// searchOn runs the allocator.
func (v *View) searchOn(n *node, wanted *demand, held []hold) *facts.DeviceFit {
	fit := &facts.DeviceFit{Reachable: true, Allocatable: true, Choices: slices.Clone(wanted.met)}
	if len(wanted.claims) == 0 {
		return wanted.table.share(fit)
	}
	allocations, timedOut, err := v.allocateInTime(v.state.offer(n.slot, held), wanted.claims)
	switch {
	case timedOut:
		v.search.timedOut = true
		return searchTimedOut
	case err != nil && err.Error() != "":
		return &facts.DeviceFit{Reachable: true, Error: err.Error()}
	case allocations == nil:
		return cannotAllocate
	}
	for i, claim := range wanted.claims {
		fit.Choices = appendChoices(fit.Choices, claim, &allocations[i])
	}
	return wanted.table.share(fit)
}

// allocateInTime runs the allocator within what is left of the pod's DeviceTimeout.
func (v *View) allocateInTime(
	o *offer, claims []*resourcev1.ResourceClaim,
) (allocations []resourcev1.AllocationResult, timedOut bool, err error) {
	ctx := cputime.Limit(v.ctx, v.DeviceTimeout-v.search.spent)
	defer func() { v.search.spent += ctx.Stop() }()
	err = ctx.Err()
	if err == nil {
		allocations, err = o.allocate(ctx, claims)
	}
	return allocations, err != nil && ctx.Err() != nil, err
}

// nomineeHolds returns the devices that a node's nominees of no lower priority would get. Without these holds, another
// pod could take the devices while a nominee waits for its victims, and the victims would have gone for nothing.
func (v *View) nomineeHolds(n *node) []hold {
	var held []hold
	for _, nominee := range v.state.Nominees(n.name) {
		if nominee.Priority < v.pod.Priority || nominee.UID == v.pod.UID {
			continue
		}
		theirs := v.state.devices.podDevices(nominee, nominee.Object)
		claims := slices.DeleteFunc(theirs.toAllocate(n), func(claim *resourcev1.ResourceClaim) bool {
			counted := slices.ContainsFunc(held, func(h hold) bool { return h.claim == nameOf(claim) })
			return counted || v.search.uses(nameOf(claim))
		})
		if len(claims) == 0 {
			continue
		}
		allocations, _, _ := v.allocateInTime(v.state.offer(n.slot, held), claims) // one that gets nothing holds nothing
		for i := range allocations {
			held = appendHolds(held, nameOf(claims[i]), &allocations[i])
		}
	}
	return held
}

// NeedsDevices reports whether devices would be allocated for the pod on a node.
func (v *View) NeedsDevices(slot int32) bool {
	n := v.state.slots[slot]
	return v.fitOn(n).Allocatable && len(v.search.facts) > 0 && len(v.demandOn(n).claims) > 0
}

// allocateOn returns copies of the claims that need devices on a node, each with its allocation, or nil if they cannot
// have them. scores is parallel to DevicesOn, or nil.
func (v *View) allocateOn(n *node, scores []float64) []*resourcev1.ResourceClaim {
	if !v.NeedsDevices(n.slot) {
		return nil
	}
	claims := v.demandOn(n).claims
	v.search.spent = 0 // the search over the other nodes may have used up the time
	held := v.nomineeHolds(n)
	var allocations []resourcev1.AllocationResult
	if scores != nil {
		// In another order the search can take too long, or meet a device on which a selector fails.
		allocations, _, _ = v.allocateInTime(v.state.rankedOffer(n.slot, held, scores), claims)
	}
	if allocations == nil {
		// This repeats a search that succeeded in time, so it needs no limit and cannot fail.
		allocations, _ = v.state.offer(n.slot, held).allocate(context.WithoutCancel(v.ctx), claims)
	}
	var result []*resourcev1.ResourceClaim
	for i := range allocations {
		claim := claims[i].DeepCopy()
		claim.Status.Allocation = &allocations[i]
		result = append(result, claim)
	}
	return result
}

// TimedOut reports whether the search for devices was cut short, so that its facts may be too gloomy.
func (v *View) TimedOut() bool { return v.search.timedOut }

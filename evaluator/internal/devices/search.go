package devices

import (
	"context"
	"encoding/binary"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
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

// Search looks for devices for one pod. It is valid until the store changes.
type Search struct {
	podDevices
	store    *Store
	pod      types.UID
	ctx      context.Context
	timeout  time.Duration // of CPU time, over all nodes
	spent    time.Duration
	timedOut bool

	// demands has one entry, unless nodes differ in which of the pod's extended resources they list.
	demands map[string]*demand
	latest  *demand
	// failed has, by slot, the fits with an error. Those name the pod and the node, so no other shares them.
	failed      map[int32]*facts.DeviceFit
	unreachable map[*facts.DeviceFit]*facts.DeviceFit // copies with Reachable false
	overlays    map[string]*Overlay                   // those that reach beyond one node, by their change
}

// Search starts one. It calls the allocator only when it is asked about a node.
func (s *Store) Search(ctx context.Context, pod Pod, timeout time.Duration) Search {
	return Search{podDevices: s.podDevices(pod), store: s, pod: pod.UID, ctx: ctx, timeout: timeout}
}

// Claims returns the fact device_claims.
func (p *Search) Claims() []facts.DeviceClaim { return p.facts }

// Extended lists the pod's extended resources that a DeviceClass backs.
func (p *Search) Extended() []string { return p.extended.names }

// Wanted returns the devices that the pod asks for, or nil.
func (p *Search) Wanted() facts.Amounts { return p.store.wanted(&p.podDevices, p.pod) }

// TimedOut reports whether the search was cut short, so that its fits may be too gloomy.
func (p *Search) TimedOut() bool { return p.timedOut }

// Fit says what the pod's claims could get on a node. The result is read-only. overlay may be nil.
// Most nodes with equal results get the same pointer.
func (p *Search) Fit(slot int32, overlay *Overlay) *facts.DeviceFit {
	fit := p.fitOn(slot, overlay)
	if p.reachesAll(p.store.nodes.Object(slot)) {
		return fit
	}
	if p.unreachable[fit] == nil {
		if p.unreachable == nil {
			p.unreachable = map[*facts.DeviceFit]*facts.DeviceFit{}
		}
		copied := *fit
		copied.Reachable = false
		p.unreachable[fit] = &copied
	}
	return p.unreachable[fit]
}

// fitOn asks the allocator once for each class of node, and keeps the answer for later pods.
func (p *Search) fitOn(slot int32, overlay *Overlay) *facts.DeviceFit {
	if len(p.facts) == 0 {
		return nothingToAllocate
	}
	s := p.store
	wanted := p.demandOn(s.nodes.Object(slot))
	if overlay != nil {
		return p.fitUnder(overlay, slot, wanted)
	}
	if fit := p.failed[slot]; fit != nil {
		return fit
	}

	s.inventory(slot)
	class := s.inventories.classes.Class[slot]
	table := wanted.table
	if missing := s.inventories.classes.Classes() - len(table.cells); missing > 0 {
		table.cells = append(table.cells, make([]fitCell, missing)...)
		s.fits.Charge(missing * fitCellBytes)
	}
	cell := &table.cells[class]
	if cell.stamp == s.inventories.stamps[class] {
		return cell.fit
	}
	fit := p.searchOn(slot, wanted, nil)
	if fit.Error == "" {
		*cell = fitCell{s.inventories.stamps[class], fit}
		return fit
	}
	if p.failed == nil {
		p.failed = map[int32]*facts.DeviceFit{}
	}
	p.failed[slot] = fit
	return fit
}

// fitUnder asks the allocator once for the nodes of a class that an overlay changes in the same slices.
func (p *Search) fitUnder(overlay *Overlay, slot int32, wanted *demand) *facts.DeviceFit {
	s := p.store
	if len(p.overlays) == 0 {
		return p.searchOn(slot, wanted, overlay)
	}
	key := overlaidFit{demand: wanted}
	var touched []byte
	for _, slice := range s.inventory(slot).slices {
		if overlay.touches(s, slice.pool.id) {
			touched = facts.AppendText(touched, slice.Name)
		} else {
			touched = facts.AppendText(touched, "")
		}
	}
	key.stamp, key.touched = s.inventories.stamps[s.inventories.classes.Class[slot]], string(touched)
	fit := overlay.fits[key]
	if fit == nil {
		if fit = p.searchOn(slot, wanted, overlay); overlay.fits == nil {
			overlay.fits = map[overlaidFit]*facts.DeviceFit{}
		}
		lookup.Put(overlay.fits, key, fit, fit.Error == "") // an error names its node
	}
	return fit
}

// demand is the claims to allocate on a node.
type demand struct {
	lacking string // for each extended resource, whether the node lacks it
	claims  []*resourcev1.ResourceClaim
	met     []facts.DeviceChoice // by the pod's other claims, which are allocated
	table   *fitTable
}

func (p *Search) demandOn(n *corev1.Node) *demand {
	lacking := make([]byte, 0, 8)
	for _, name := range p.extended.names {
		lacking = facts.AppendBool(lacking, lacks(n, name))
	}
	if p.latest != nil && p.latest.lacking == string(lacking) {
		return p.latest
	}
	p.latest = p.demands[string(lacking)]
	if p.latest != nil {
		return p.latest
	}

	wanted := &demand{lacking: string(lacking), claims: p.toAllocate(n)}
	for _, claim := range p.claims {
		if allocated(claim) {
			wanted.met = appendChoices(wanted.met, claim, claim.Status.Allocation)
		}
	}
	key := p.store.appendRequests(nil, wanted.claims)
	for _, choice := range wanted.met {
		key = binary.AppendVarint(facts.AppendText(key, choice.Request), choice.Rank)
	}
	fits := p.store.fits
	wanted.table, _ = fits.Get(key)
	if wanted.table == nil {
		wanted.table = &fitTable{}
		fits.Put(key, wanted.table)
	}
	if p.demands == nil {
		p.demands = map[string]*demand{}
	}
	p.demands[wanted.lacking] = wanted
	p.latest = wanted
	return wanted
}

// appendRequests appends all that decides whether claims can be allocated, other than the devices.
func (s *Store) appendRequests(key []byte, claims []*resourcev1.ResourceClaim) []byte {
	start := len(key)
	key = binary.AppendUvarint(key, s.classVersion)
	key = binary.AppendUvarint(key, uint64(len(claims)))
	for _, claim := range claims {
		wanted := claim.Spec.Devices
		wanted.Config = nil
		encoded, _ := wanted.Marshal() // fails only for a value that could not have been decoded
		key = facts.AppendText(key, string(encoded))
	}
	return facts.Shorten(key, start)
}

// searchOn runs the allocator.
func (p *Search) searchOn(slot int32, wanted *demand, overlay *Overlay) *facts.DeviceFit {
	fit := &facts.DeviceFit{Reachable: true, Allocatable: true, Choices: slices.Clone(wanted.met)}
	if len(wanted.claims) == 0 {
		return wanted.table.share(fit)
	}
	allocations, timedOut, err := p.allocateInTime(p.store.offer(slot, overlay), wanted.claims)
	switch {
	case timedOut:
		p.timedOut = true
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

// allocateInTime runs the allocator within what is left of the pod's time.
func (p *Search) allocateInTime(
	o *offer, claims []*resourcev1.ResourceClaim,
) (allocations []resourcev1.AllocationResult, timedOut bool, err error) {
	ctx := cputime.Limit(p.ctx, p.timeout-p.spent)
	defer func() { p.spent += ctx.Stop() }()
	err = ctx.Err()
	if err == nil {
		allocations, err = o.allocate(ctx, claims)
	}
	return allocations, err != nil && ctx.Err() != nil, err
}

// AppendVersion appends a value that changes whenever the fit on a node, or the claim to give back, may have
// changed though the node has not. others tells that room is promised to other pods, whose claims then matter too.
func (p *Search) AppendVersion(key []byte, others bool) []byte {
	if len(p.facts) == 0 {
		return key
	}
	if others || slices.ContainsFunc(p.claims, allocated) || p.extended.stored != nil {
		return binary.AppendUvarint(facts.AppendText(key, "any change"), p.store.version)
	}
	return p.store.appendRequests(facts.AppendText(key, "requests"), p.claims)
}

// AppendIdentity appends what sets the pod's fit apart from that of pods with the same spec.
func (p *Search) AppendIdentity(key []byte) []byte {
	if p.extended.stored != nil {
		return facts.AppendText(key, string(p.pod))
	}
	return key
}

// Allocates reports whether devices would be allocated for the pod on a node.
func (p *Search) Allocates(slot int32) bool {
	return len(p.facts) > 0 && p.fitOn(slot, nil).Allocatable && len(p.demandOn(p.store.nodes.Object(slot)).claims) > 0
}

// allocateOn returns copies of the claims that need devices on a node, each with its allocation, or nil if they cannot
// have them.
func (p *Search) allocateOn(slot int32, scores []float64, overlay *Overlay) []*resourcev1.ResourceClaim {
	if !p.Allocates(slot) {
		return nil
	}
	s := p.store
	claims := p.demandOn(s.nodes.Object(slot)).claims
	p.spent = 0 // the search over the other nodes may have used up the time
	if overlay != nil {
		overlay = &Overlay{extra: overlay.extra} // a device that is yet to be freed cannot be given
	}
	var allocations []resourcev1.AllocationResult
	if scores != nil {
		// In another order the search can take too long, or meet a device on which a selector fails.
		allocations, _, _ = p.allocateInTime(s.rankedOffer(slot, overlay, scores), claims)
	}
	// These repeat a search that succeeded in time, so they need no limit. The last cannot fail.
	if allocations == nil && overlay != nil {
		allocations, _ = s.offer(slot, overlay).allocate(context.WithoutCancel(p.ctx), claims)
	}
	if allocations == nil {
		allocations, _ = s.offer(slot, nil).allocate(context.WithoutCancel(p.ctx), claims)
	}
	var result []*resourcev1.ResourceClaim
	for i := range allocations {
		claim := claims[i].DeepCopy()
		claim.Status.Allocation = &allocations[i]
		result = append(result, claim)
	}
	return result
}

package attempt

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// roomIsHeld stands in for the reasons of a filter that refuses a node only because of a hold.
var roomIsHeld = &verdict.Note{Reasons: []string{"node(s) had their room held for a waiting gang"}}

// Claimant is how a pod stands against the ledger.
type Claimant struct {
	Rank ledger.Rank
	// Gang is the key of its gang, whose entries do not bind it.
	Gang string
	// Cleared has the nodes where pods were evicted for it or its gang. There it ranks as a preemptor.
	Cleared map[string]bool
	// Awaited tells that a hold waits for its gang to end. No hold then binds it, or they would wait for each other.
	Awaited bool
	// Later tells that it looks for room to hold, and does not start now.
	Later bool
	// SparesMoves has the room of moves bind it, though it outranks them.
	SparesMoves bool
	// Yields tells that it is a pod to be moved, or one that moves make room for. It comes after every entry.
	Yields bool
}

// promises keeps a pod out of the room that the ledger promises to pods of a higher rank.
type promises struct {
	Claimant
	filter    *Filter
	preemptor *preempt.Preemptor

	runTime        int64 // 0 if no policy gives one
	runTimeKnown   bool
	contested      []rival
	contestedKnown bool
	wouldEvict     map[*cluster.Entry]bool
}

// rival is an entry whose pod could get some of the devices that the pod could, from another node too.
type rival struct {
	*cluster.Entry
	slot    int32
	devices devices.Shared
}

// rivals returns those that the ledger has.
func (p *promises) rivals() []rival {
	s := p.filter.session
	if p.contestedKnown || len(s.View.Input.DeviceClaims) == 0 {
		return p.contested
	}
	p.contestedKnown = true
	own := s.State.SharedDevices(s.Subject.Pod())
	if len(own) == 0 {
		return nil
	}
	for e := range s.State.Ledger.All() {
		if slot, exists := s.State.Slot(e.Node); exists {
			if theirs := s.State.Devices.SharedOn(slot, s.State.SharedDevices(e.Pod)); theirs.Overlaps(own) {
				p.contested = append(p.contested, rival{e, slot, theirs})
			}
		}
	}
	slices.SortFunc(p.contested, func(a, b rival) int { return cmp.Compare(a.UID, b.UID) })
	return p.contested
}

// pass removes from rows, in place, the nodes that would not take both the pod and those that are promised room there.
func (p *promises) pass(rows []int32, refuse func(refusal)) []int32 {
	s := p.filter.session
	if s.State.Ledger.Len() == 0 || len(rows) == 0 {
		return rows
	}
	mayBind := func(int32) bool { return true }
	if len(rows) > s.State.Ledger.Len() && len(p.rivals()) == 0 {
		promised := s.View.Zeros(s.State.Slots())
		for e := range s.State.Ledger.All() {
			if slot, exists := s.State.Slot(e.Node); exists {
				promised[slot] = 1
			}
		}
		mayBind = func(slot int32) bool { return promised[slot] != 0 }
	}
	return slices.DeleteFunc(rows, func(slot int32) bool {
		if !mayBind(slot) {
			return false
		}
		entries := p.binding(slot, false)
		if len(entries) == 0 {
			return false
		}
		r := p.judgeWith(s.View.Trial(slot, nil, volumes.DetachNone), entries, swayedByPods)
		if r.Refuses() {
			refuse(refusal{slot, r})
		}
		return r.Refuses()
	})
}

// binding returns the entries whose room on a node, or whose devices that it reaches, are kept from the pod,
// the highest rank first. preemptor tells that the pod is about to evict there.
func (p *promises) binding(slot int32, preemptor bool) (entries []*cluster.Entry) {
	s := p.filter.session
	node := s.State.Name(slot)
	rank := p.Rank
	if preemptor || p.Cleared[node] {
		rank = ledger.Rank{Priority: rank.Priority, Standing: ledger.Preempting}
	}
	binds := func(e *cluster.Entry, on int32) bool {
		return e.UID != s.Subject.Pod().UID && p.binds(e, slot, rank) && (!e.Hold || !p.mayUse(e, on))
	}
	for _, e := range s.State.Ledger.On(node) {
		if binds(e, slot) {
			entries = append(entries, e)
		}
	}
	own := len(entries)
	for _, r := range p.rivals() {
		if r.slot != slot && len(s.State.Devices.SharedOn(slot, r.devices)) > 0 && binds(r.Entry, r.slot) {
			entries = append(entries, r.Entry)
		}
	}
	if len(entries) > own {
		slices.SortStableFunc(entries, func(a, b *cluster.Entry) int { return a.Compare(b.Rank) })
	}
	return entries
}

// mayUse reports whether the pod may take held room: if it ends before the gang can start, or if the eviction rules
// would give it that room anyway.
func (p *promises) mayUse(hold *cluster.Entry, slot int32) bool {
	if p.Awaited || p.Later {
		return p.Awaited
	}
	s := p.filter.session
	if hold.Start > 0 && !p.runTimeKnown {
		p.runTime, p.runTimeKnown = roster.RunTimeOf(s), true
	}
	endsInTime := hold.Start > 0 && p.runTime > 0 && s.View.Now.Unix()+p.runTime <= hold.Start
	if endsInTime {
		return true
	}
	if len(p.contested) == 0 {
		return p.preemptor.WouldEvict(slot, hold.Pod)
	}
	would, known := p.wouldEvict[hold] // a rival is met on many nodes
	if !known {
		if would = p.preemptor.WouldEvict(slot, hold.Pod); p.wouldEvict == nil {
			p.wouldEvict = map[*cluster.Entry]bool{}
		}
		p.wouldEvict[hold] = would
	}
	return would
}

// judge returns the first refusal, by a filter that pick accepts, once the pods that are promised room have come.
func (p *promises) judge(trial *cluster.Trial, preemptor bool, pick func(*verdict.Run) bool) verdict.Refusal {
	return p.judgeWith(trial, p.binding(trial.Slot(), preemptor), pick)
}

// judgeWith first adds the preemptors. Then it plays each hold in turn: the pods that it waits for end,
// and its members start. It leaves the trial as it was.
func (p *promises) judgeWith(trial *cluster.Trial, entries []*cluster.Entry, pick func(*verdict.Run) bool) verdict.Refusal {
	if len(entries) == 0 {
		return verdict.Refusal{}
	}
	slices.SortStableFunc(entries, preemptorsFirst)
	var came, left []*cluster.Pod
	defer func() {
		for _, pod := range came {
			trial.Remove(pod)
		}
		for _, pod := range left {
			trial.Add(pod)
		}
	}()
	for i, e := range entries {
		came, left = append(came, e.Pod), append(left, trial.Admit(e)...)
		comesWithNext := i+1 < len(entries) && e.Hold == entries[i+1].Hold && (!e.Hold || e.Holder == entries[i+1].Holder)
		if comesWithNext {
			continue
		}
		if r := p.filter.judgeOnly(trial, pick); r.Refuses() {
			if e.Hold && r.Note.Err == "" {
				r.Note = roomIsHeld
			}
			return r
		}
	}
	return verdict.Refusal{}
}

func preemptorsFirst(a, b *cluster.Entry) int {
	switch {
	case a.Hold == b.Hold:
		return 0
	case b.Hold:
		return -1
	}
	return 1
}

// kept returns a node as it will be once the promises that bind the pod are kept, or nil if there are none.
func (p *promises) kept(slot int32) *cluster.Trial {
	entries := p.binding(slot, false)
	if len(entries) == 0 {
		return nil
	}
	trial := p.filter.session.View.Trial(slot, nil, volumes.DetachNone)
	for _, e := range entries {
		trial.Admit(e)
	}
	return trial
}

// appendVersion appends what decides which entries bind the pod, other than the entries and the rules of eviction.
func (p *promises) appendVersion(key []byte) []byte {
	s := p.filter.session
	if s.State.Ledger.Len() == 0 {
		return key
	}
	if len(p.rivals()) > 0 { // an entry then bears on other nodes than its own
		key = binary.AppendUvarint(key, s.State.Ledger.Version())
	}
	key = facts.AppendBool(append(key, byte(p.Rank.Standing)), p.Awaited)
	key = binary.AppendUvarint(key, s.State.Ledger.MovesVersion()) // a move also bears on other nodes than its own
	return binary.AppendVarint(key, roster.RunTimeOf(s))
}

package attempt

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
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
}

// promises keeps a pod out of the room that the ledger promises to pods of a higher rank.
type promises struct {
	Claimant
	filter    *Filter
	preemptor *preempt.Preemptor

	runTime      int64 // 0 if no policy gives one
	runTimeKnown bool
}

// pass removes from rows, in place, the nodes that would not take both the pod and those that are promised room there.
func (p *promises) pass(rows []int32, refuse func(refusal)) []int32 {
	s := p.filter.session
	if s.State.Ledger.Len() == 0 || len(rows) == 0 {
		return rows
	}
	mayBind := func(int32) bool { return true }
	if len(rows) > s.State.Ledger.Len() {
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

// binding returns the entries whose room on a node is kept from the pod, the highest rank first.
// preemptor tells that the pod is about to evict there.
func (p *promises) binding(slot int32, preemptor bool) (entries []*cluster.Entry) {
	s := p.filter.session
	node := s.State.Name(slot)
	rank := p.Rank
	if preemptor || p.Cleared[node] {
		rank = ledger.Rank{Priority: rank.Priority, Standing: ledger.Preempting}
	}
	for _, e := range s.State.Ledger.On(node) {
		if e.UID != s.Subject.Pod().UID && e.Binds(rank, p.Gang) && (!e.Hold || !p.mayUse(e, slot)) {
			entries = append(entries, e)
		}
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
	return endsInTime || p.preemptor.WouldEvict(slot, hold.Pod)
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
		came, left = append(came, e.Pod), append(left, admit(trial, e)...)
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

// admit puts an entry's pod on a trial's node, and returns the pods that it has waited for and that leave.
func admit(trial *cluster.Trial, e *cluster.Entry) (left []*cluster.Pod) {
	for _, pod := range trial.Pods() {
		if slices.Contains(e.Awaited, pod.UID) {
			left = append(left, pod)
		}
	}
	for _, pod := range left {
		trial.Remove(pod)
	}
	trial.Add(e.Pod)
	return left
}

// kept returns a node as it will be once the promises that bind the pod are kept, or nil if there are none.
func (p *promises) kept(slot int32) *cluster.Trial {
	entries := p.binding(slot, false)
	if len(entries) == 0 {
		return nil
	}
	trial := p.filter.session.View.Trial(slot, nil, volumes.DetachNone)
	for _, e := range entries {
		admit(trial, e)
	}
	return trial
}

// appendVersion appends what decides which entries bind the pod, other than the entries and the rules of eviction.
func (p *promises) appendVersion(key []byte) []byte {
	s := p.filter.session
	if s.State.Ledger.Len() == 0 {
		return key
	}
	key = facts.AppendBool(append(key, byte(p.Rank.Standing)), p.Awaited)
	return binary.AppendVarint(key, roster.RunTimeOf(s))
}

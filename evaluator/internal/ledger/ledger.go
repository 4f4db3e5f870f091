// Package ledger lists all room that is promised to pods that are not on it yet, and says whom each promise binds.
package ledger

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Standing orders pods and entries of one priority. A higher one goes first.
type Standing uint8

// The standings.
const (
	// Queued is a pod with no claim to any room.
	Queued Standing = iota
	// Holding is a member of a gang that holds room as it frees.
	Holding
	// Resuming is a missing member of a gang that has started.
	Resuming
	// Preempting is a pod on a node where pods were evicted for it.
	Preempting
)

// Age orders gangs by their oldest pending member.
type Age struct {
	Created         int64 // Unix seconds
	Namespace, Name string
}

// Compare puts the older first.
func (a Age) Compare(b Age) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Rank is the place of a pod, or of an entry, in the one order that they share.
type Rank struct {
	Priority int32
	Standing Standing
	// Age is set if the standing is Holding or Resuming.
	Age Age
}

// Compare puts first the higher priority, then the higher standing, and then the older.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Priority, r.Priority), cmp.Compare(other.Standing, r.Standing), r.Age.Compare(other.Age))
}

// Terms are all of an entry but its pod.
type Terms struct {
	Node string
	Rank
	// Holder is the key of the gang that the room is for. It is empty for a pod by itself.
	Holder string
	// Hold tells that the room frees as pods end by themselves. Otherwise it is free, or its pods were evicted.
	Hold bool
	// Awaited lists the pods that a hold waits for: on the node, or with devices that the node reaches.
	Awaited []types.UID
	// Start is when the holder can start, as the pods that it waits for end or are evicted, in Unix seconds.
	// It is 0 if that is not known.
	Start int64
	// End is when the entry is to be given up, in Unix seconds, or 0 for never.
	End int64
	// Replaces is the moved pod whose replacement the room is for, if any.
	Replaces types.UID
}

// Binds reports whether the room is kept from a pod of this rank, in the gang with this key or in none.
// Of two preemptors, each has counted on what the other was promised, so each binds the other.
func (t *Terms) Binds(rank Rank, gang string) bool {
	return (gang == "" || gang != t.Holder) && t.Compare(rank) <= 0
}

// Nominated returns what belongs in the pod's nominatedNodeName. That is nothing while a hold waits for pods to end,
// because autoscalers pass over nominated pods. t may be nil.
func (t *Terms) Nominated() string {
	if t == nil || len(t.Awaited) > 0 {
		return ""
	}
	return t.Node
}

// Equal reports whether two terms, of which either may be nil, promise the same.
func (t *Terms) Equal(other *Terms) bool {
	if t == nil || other == nil {
		return t == other
	}
	return t.Node == other.Node && t.Rank == other.Rank && t.Holder == other.Holder && t.Hold == other.Hold &&
		t.Start == other.Start && t.End == other.End && t.Replaces == other.Replaces &&
		slices.Equal(t.Awaited, other.Awaited)
}

// Entry promises room to one pod. It is read-only.
type Entry[Pod any] struct {
	UID types.UID
	Pod Pod
	Terms
}

// Ledger has at most one entry for each pod. One goroutine owns it.
type Ledger[Pod any] struct {
	byPod   map[types.UID]*Entry[Pod]
	byNode  map[string][]*Entry[Pod]
	holders map[Rank]int              // how many entries each hold has
	moves   map[types.UID]*Entry[Pod] // those of byPod that replace a moved pod
	changed func(node string)
	version uint64
	moved   uint64 // the version at which moves last changed
}

// New returns an empty ledger, which calls changed whenever a node's entries change.
func New[Pod any](changed func(node string)) *Ledger[Pod] {
	return &Ledger[Pod]{
		byPod: map[types.UID]*Entry[Pod]{}, byNode: map[string][]*Entry[Pod]{}, holders: map[Rank]int{}, changed: changed,
		moves: map[types.UID]*Entry[Pod]{},
	}
}

// Enter adds an entry in place of any other for its pod. It does nothing with nil.
func (l *Ledger[Pod]) Enter(e *Entry[Pod]) {
	if e == nil {
		return
	}
	l.Remove(e.UID)
	l.byPod[e.UID] = e
	at, _ := slices.BinarySearchFunc(l.byNode[e.Node], e, func(a, b *Entry[Pod]) int {
		return cmp.Or(a.Compare(b.Rank), cmp.Compare(a.UID, b.UID))
	})
	l.byNode[e.Node] = slices.Insert(slices.Clip(l.byNode[e.Node]), at, e)
	l.account(e, +1)
}

// Remove ends a pod's entry and returns it, or nil if there is none.
func (l *Ledger[Pod]) Remove(pod types.UID) *Entry[Pod] {
	e := l.byPod[pod]
	if e == nil {
		return nil
	}
	delete(l.byPod, pod)
	rest := slices.DeleteFunc(slices.Clone(l.byNode[e.Node]), func(other *Entry[Pod]) bool { return other == e })
	lookup.Put(l.byNode, e.Node, rest, len(rest) > 0)
	l.account(e, -1)
	return e
}

func (l *Ledger[Pod]) account(e *Entry[Pod], sign int) {
	if e.Hold {
		lookup.Put(l.holders, e.Rank, l.holders[e.Rank]+sign, l.holders[e.Rank]+sign > 0)
	}
	if e.Replaces != "" {
		lookup.Put(l.moves, e.UID, e, sign > 0)
		l.moved = l.version
	}
	l.version++
	l.changed(e.Node)
}

// Of returns the terms of a pod's entry, or nil.
func (l *Ledger[Pod]) Of(pod types.UID) *Terms {
	if e := l.byPod[pod]; e != nil {
		return &e.Terms
	}
	return nil
}

// On returns a node's entries, the highest rank first. The list never changes, so a caller may keep it.
func (l *Ledger[Pod]) On(node string) []*Entry[Pod] { return l.byNode[node] }

// All yields every entry, in no order.
func (l *Ledger[Pod]) All() iter.Seq[*Entry[Pod]] { return maps.Values(l.byPod) }

// Moves yields the entries that replace a moved pod, in no order.
func (l *Ledger[Pod]) Moves() iter.Seq[*Entry[Pod]] { return maps.Values(l.moves) }

// MovesVersion changes when an entry of Moves comes or goes.
func (l *Ledger[Pod]) MovesVersion() uint64 { return l.moved }

// Len counts the entries.
func (l *Ledger[Pod]) Len() int { return len(l.byPod) }

// Version grows with every change.
func (l *Ledger[Pod]) Version() uint64 { return l.version }

// Holders returns the ranks of the gangs that hold room, the highest first.
func (l *Ledger[Pod]) Holders() []Rank {
	if len(l.holders) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Keys(l.holders), Rank.Compare)
}

// HoldsAhead counts the gangs that hold room and would outrank a hold of this priority and age.
func (l *Ledger[Pod]) HoldsAhead(priority int32, age Age) (gangs int64) {
	for rank := range l.holders {
		if rank.Standing == Holding && rank.Compare(Rank{priority, Holding, age}) < 0 {
			gangs++
		}
	}
	return gangs
}

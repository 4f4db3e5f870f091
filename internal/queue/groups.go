package queue

import (
	"iter"
	"maps"
	"slices"
)

// Group is the refused pods that the filters cannot tell apart. One check serves
// them all, and they wake one at a time: each that finds a node wakes the next,
// so room for one pod costs one failed attempt, not thousands.
type Group struct {
	// Refusal is the caller's record of why they wait, from the latest one to join.
	Refusal any

	twin    string
	members itemHeap
	scout   *Item // woken, and without a verdict yet
}

// Members returns the waiting pods. The slice is valid until the queue changes.
func (g *Group) Members() []*Item { return g.members.items }

// InOrder returns a copy of Members, most urgent first.
func (g *Group) InOrder() []*Item { return slices.SortedFunc(slices.Values(g.members.items), ahead) }

// Group returns the pods that wait under twin, or nil.
func (q *Queue) Group(twin string) *Group { return q.groups[twin] }

// Groups yields all groups, in no order.
func (q *Queue) Groups() iter.Seq[*Group] { return maps.Values(q.groups) }

// Asleep reports whether the group has members and none of them is being tried.
func (g *Group) Asleep() bool { return g.scout == nil && g.members.Len() > 0 }

// Wait puts a refused pod with its twins, until Wake.
func (q *Queue) Wait(it *Item, twin string, refusal any) {
	q.Take(it)
	it.rejections, it.errors = it.rejections+1, 0
	q.fail(it, it.rejections)
	g := q.groups[twin]
	if g == nil {
		g = &Group{twin: twin, members: itemHeap{order: ahead}}
		q.groups[twin] = g
	}
	if it.scoutOf == g {
		g.scout, it.scoutOf = nil, nil
	}
	g.Refusal, it.group = refusal, g
	g.members.push(it)
	q.move(it, Unschedulable, "ScheduleAttemptFailure")
	q.Settle(it)
}

// Settle tells that a popped pod has had its verdict, and has not gone back to the group that it came from.
func (q *Queue) Settle(it *Item) {
	if g := it.scoutOf; g != nil {
		g.scout, it.scoutOf = nil, nil
		q.Wake(g)
		q.dropIfEmpty(g)
	}
}

// Wake sends on the first pod of a group that is asleep.
func (q *Queue) Wake(g *Group) {
	if !g.Asleep() {
		return
	}
	it := g.members.first()
	g.scout, it.scoutOf = it, g
	q.Take(it)
	q.resume(it, "ClusterChange")
}

func (q *Queue) leave(it *Item) {
	it.group.members.remove(it)
	q.dropIfEmpty(it.group)
	it.group = nil
}

func (q *Queue) dropIfEmpty(g *Group) {
	if g.scout == nil && g.members.Len() == 0 && q.groups[g.twin] == g {
		delete(q.groups, g.twin)
	}
}

// Sleeping returns the groups that are asleep, most urgent first.
func (q *Queue) Sleeping() []*Group {
	var groups []*Group
	for _, g := range q.groups {
		if g.Asleep() {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b *Group) int { return ahead(a.members.first(), b.members.first()) })
	return groups
}

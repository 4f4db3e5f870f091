package queue

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Group is pods that wait together: the pending members of a gang, or an equivalence class, which
// is refused pods that the filters cannot tell apart. One check serves a whole class. Its pods wake
// one at a time, and each that finds a node wakes the next. If 1,000 replicas wait and there is room
// for one, that one is placed, the second is refused, and the rest are never tried.
type Group struct {
	// Record is the caller's record of why they wait, from the latest one to join.
	Record any

	key     string
	members itemHeap
	awake   *Item // the member that was woken, until it has its verdict
}

// Members returns the waiting pods. The slice is valid until the queue changes.
func (g *Group) Members() []*Item { return g.members.items }

// InOrder returns a copy of Members, most urgent first.
func (g *Group) InOrder() []*Item { return slices.SortedFunc(slices.Values(g.members.items), ahead) }

// First returns the most urgent member, or nil.
func (g *Group) First() *Item { return g.members.first() }

// Group returns the pods that wait under key, or nil.
func (q *Queue) Group(key string) *Group { return q.groups[key] }

// Groups yields all groups, in no order.
func (q *Queue) Groups() iter.Seq[*Group] { return maps.Values(q.groups) }

// Asleep reports whether the group has members and none of them is being tried.
func (g *Group) Asleep() bool { return g.awake == nil && g.members.Len() > 0 }

// Wait puts a refused pod in the group that key names, until Wake.
func (q *Queue) Wait(it *Item, key string, record any) {
	q.Take(it)
	it.errors = 0
	g := q.groups[key]
	if g == nil {
		g = &Group{key: key, members: itemHeap{order: ahead}}
		q.groups[key] = g
	}
	if it.wokenFrom == g {
		g.awake = nil
		it.wokenFrom = nil
	}
	g.Record = record
	it.group = g
	it.standing, it.rank = evaluator.Standing{}, 0 // they go out of date, so each pod is ranked afresh when it wakes
	g.members.push(it)
	q.move(it, Unschedulable, "ScheduleAttemptFailure")
	q.Settle(it)
}

// Settle tells that a popped pod has had its verdict, and has not gone back to the group that it came from.
func (q *Queue) Settle(it *Item) {
	if g := it.wokenFrom; g != nil {
		g.awake = nil
		it.wokenFrom = nil
		q.Wake(g)
		q.dropIfEmpty(g)
	}
}

// Wake sends on the first pod of a group that is asleep.
func (q *Queue) Wake(g *Group) { q.WakeMember(g, g.First()) }

// WakeMember sends on one pod of a group that is asleep. It competes with the active pods at once.
func (q *Queue) WakeMember(g *Group, it *Item) {
	if g.Asleep() {
		g.awake, it.wokenFrom = it, g
		q.Activate(it, "ClusterChange")
	}
}

func (q *Queue) leave(it *Item) {
	q.dropIfEmpty(it.group)
	it.group = nil
}

func (q *Queue) dropIfEmpty(g *Group) {
	if g.awake == nil && g.members.Len() == 0 && q.groups[g.key] == g {
		delete(q.groups, g.key)
	}
}

// Sleeping returns the groups that are asleep, the highest priority first and then the oldest.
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

// All is InOrder with the member that is being tried, if one is.
func (g *Group) All() []*Item {
	if g.awake == nil {
		return g.InOrder()
	}
	return append([]*Item{g.awake}, g.InOrder()...)
}

// Waiting is Sleeping with the groups of which a member is being tried.
func (q *Queue) Waiting() []*Group {
	groups := slices.Collect(maps.Values(q.groups))
	slices.SortFunc(groups, func(a, b *Group) int {
		return ahead(cmp.Or(a.First(), a.awake), cmp.Or(b.First(), b.awake))
	})
	return groups
}

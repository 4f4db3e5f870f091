package shadow

import (
	"cmp"
	"container/heap"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// change is an update of the cluster, the policies or their data that a shadow has yet to apply.
type change struct {
	apply   func()
	bind    *observedBind // set if the change gives a pod its node
	arrived time.Time

	version  uint64
	serial   uint64 // the order of arrival
	released bool
}

func compareChanges(a, b *change) int {
	return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.serial, b.serial))
}

// timeline puts the changes from all watches back in the order in which they were stored.
//
// Kubernetes promises that resource versions are ordered only within one resource. With one etcd they are its revisions,
// and so ordered across resources too. Otherwise each resource still keeps its order, and no change is held for longer.
type timeline struct {
	byVersion changeHeap
	byArrival []*change // may begin with released ones
	newest    uint64    // the highest version so far
	serial    uint64
}

// versionOf returns the resource version that a change was stored with, or 0. Either object may be nil.
func versionOf(before, after runtime.Object) uint64 {
	object := after
	if object == nil {
		object = before // a watch delivers it with the version of the deletion
	}
	version, err := strconv.ParseUint(object.(metav1.Object).GetResourceVersion(), 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// add takes in a change. With version 0, it goes after all that have arrived so far.
func (t *timeline) add(c *change, version uint64) {
	t.newest = max(t.newest, version)
	t.serial++
	c.version = cmp.Or(version, t.newest)
	c.serial = t.serial
	heap.Push(&t.byVersion, c)
	t.byArrival = append(t.byArrival, c)
}

func (t *timeline) len() int { return len(t.byVersion) }

// next returns the change that was stored first, provided that some change arrived no later than dueBefore.
// oldest is the earliest arrival among the changes that wait, or zero if none does.
func (t *timeline) next(dueBefore time.Time) (c *change, oldest time.Time) {
	for len(t.byArrival) > 0 && t.byArrival[0].released {
		t.byArrival[0] = nil
		t.byArrival = t.byArrival[1:]
	}
	if len(t.byArrival) == 0 {
		return nil, time.Time{}
	}
	oldest = t.byArrival[0].arrived
	if oldest.After(dueBefore) {
		return nil, oldest
	}
	return t.byVersion[0], oldest
}

// removeNext removes the change that next has returned.
func (t *timeline) removeNext() { heap.Pop(&t.byVersion).(*change).released = true }

type changeHeap []*change

func (h changeHeap) Len() int           { return len(h) }
func (h changeHeap) Less(i, j int) bool { return compareChanges(h[i], h[j]) < 0 }
func (h changeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *changeHeap) Push(c any)        { *h = append(*h, c.(*change)) }

func (h *changeHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return c
}

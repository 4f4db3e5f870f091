package memcluster

import (
	"cmp"
	"container/heap"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// Patience is how long Play waits, after the last change, for a rule that reads the time to let a pod in.
	// It covers a weekly window.
	Patience = 8 * 24 * time.Hour
	// afterEviction is how long the limits that follow an eviction may keep a pod waiting.
	afterEviction = 12 * time.Minute
	// lastPauses is how many pauses between moves Play waits out once nothing else is to happen. Two rules can pass
	// a pod back and forth for ever.
	lastPauses = 10
)

// timer is something that happens at a time. Timers of one time fire in the order in which they were set.
type timer struct {
	at     time.Time
	serial uint64
	fire   func()
	index  int // in the heap, or -1
}

// timeline is a heap of timers.
type timeline struct {
	timers []*timer
	serial uint64
}

func (l *timeline) Len() int { return len(l.timers) }

func (l *timeline) Less(i, j int) bool {
	a, b := l.timers[i], l.timers[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.serial, b.serial)) < 0
}

func (l *timeline) Swap(i, j int) {
	l.timers[i], l.timers[j] = l.timers[j], l.timers[i]
	l.timers[i].index, l.timers[j].index = i, j
}

func (l *timeline) Push(x any) {
	t := x.(*timer)
	t.index = len(l.timers)
	l.timers = append(l.timers, t)
}

func (l *timeline) Pop() any {
	last := len(l.timers) - 1
	t := l.timers[last]
	l.timers[last], l.timers, t.index = nil, l.timers[:last], -1
	return t
}

func (l *timeline) add(at time.Time, fire func()) *timer {
	l.serial++
	t := &timer{at: at, serial: l.serial, fire: fire}
	heap.Push(l, t)
	return t
}

// cancel takes a timer off the timeline. It may be nil, or have fired.
func (l *timeline) cancel(t *timer) {
	if t != nil && t.index >= 0 {
		heap.Remove(l, t.index)
	}
}

// next returns the time of the first timer, or the zero time.
func (l *timeline) next() time.Time {
	if len(l.timers) == 0 {
		return time.Time{}
	}
	return l.timers[0].at
}

// fireDue reports whether it fired any timer.
func (l *timeline) fireDue(now time.Time) (fired bool) {
	for len(l.timers) > 0 && !l.timers[0].at.After(now) {
		heap.Pop(l).(*timer).fire()
		fired = true
	}
	return fired
}

// earliest returns the earlier of two times, of which a zero one means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// At has Sync call do once the clock has reached a time. Calls for one time are made in the
// order in which they were asked for, and the loop takes all of them in before it decides.
func (c *Cluster) At(at time.Time, do func()) { c.timeline.add(at, do) }

// Arrive creates each object at its creationTimestamp, or at the next Sync if that has passed.
func (c *Cluster) Arrive(objects ...runtime.Object) {
	for _, object := range objects {
		c.ArriveFrom(func() runtime.Object { return object })
	}
}

// ArriveFrom is Arrive for an object that need not be in memory meanwhile. It calls load now, and again at that time.
func (c *Cluster) ArriveFrom(load func() runtime.Object) {
	expect := func(object runtime.Object, delta int) {
		if pod, isPod := object.(*corev1.Pod); isPod && c.pods != nil {
			c.pods.expect(pod, delta)
		}
	}
	announced := load()
	expect(announced, +1)
	c.At(metaOf(announced).GetCreationTimestamp().Time, func() {
		object := load()
		c.Set(object)
		expect(object, -1)
	})
}

// Play lets the cluster and its loop work until nothing more can change, or until a time, unless that is zero.
// It reports whether nothing more can change. The only error is ctx's.
//
// Whenever the loop has no work left, the clock jumps to the next event. It stops at each
// minute on the way only while a pod waits whose refusal the time alone could lift.
func (c *Cluster) Play(ctx context.Context, until time.Time) (drained bool, err error) {
	c.Sync()
	lastEvent, pauses := c.now, 0
	for ctx.Err() == nil {
		pause := c.Step(ctx)
		if len(c.writes) > 0 { // and not just a new message for a waiting pod, which a rule could give for ever
			lastEvent = c.now
		}
		if c.Sync() || pause <= 0 {
			continue
		}
		next := c.timeline.next()
		if c.loop.Busy() {
			next = earliest(next, c.now.Add(pause))
		} else {
			if c.Rested != nil {
				c.Rested()
			}
			next = c.timeline.next() // Rested may have added to it
			if c.waitsForClock() && (!next.IsZero() || c.now.Sub(lastEvent) < Patience) {
				next = earliest(next, c.now.Truncate(time.Minute).Add(time.Minute))
			}
			if at := c.loop.MovesResume(); at.After(c.now) && (!next.IsZero() || pauses < lastPauses) {
				if next.IsZero() {
					pauses++
				}
				next = earliest(next, at)
			}
			if len(c.changes) > 0 && c.Sync() {
				continue
			}
		}
		if next.IsZero() {
			c.loop.RefreshMessages(ctx)
			if !c.loop.Busy() {
				c.Sync()
				return true, ctx.Err()
			}
			continue
		}
		if !until.IsZero() && next.After(until) {
			c.Advance(max(0, until.Sub(c.now)))
			return false, ctx.Err()
		}
		c.Advance(max(0, next.Sub(c.now)))
		if c.timeline.fireDue(c.now) {
			lastEvent = c.now
			c.Sync()
		}
	}
	return false, ctx.Err()
}

// waitsForClock reports whether some pod waits that might be placed, or one runs that might be moved, merely because
// time passes.
func (c *Cluster) waitsForClock() bool {
	if c.loop.MovesFollowClock() {
		return true
	}
	if c.unbound == 0 {
		return false
	}
	if n := len(c.evictions); n > 0 && c.now.Sub(c.evictions[n-1].At) < afterEviction {
		return true
	}
	return c.loop.Evaluator().FollowsClock()
}

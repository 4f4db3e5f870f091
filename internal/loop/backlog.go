package loop

import "time"

// Back-pressure keeps decisions from running far ahead of their writes. If they did, an
// urgent pod or a new policy would wait behind all the decisions already made.
const (
	// maxBacklog is how many unanswered writes stop the loop. One namespace may have as many before its pods wait.
	maxBacklog = 64
	// resumeAt is how few writes must be moving before a loop or a namespace that has stopped goes on. Pods are then decided
	// on in runs, which takes less CPU than one decision for each answer, since the processor's caches stay warm.
	resumeAt = maxBacklog / 2
	// namespaceShare is the most that one namespace adds to the loop's count, so that it cannot stop the loop alone.
	namespaceShare = 48
	// stallAfter is how far a write may fall behind before it counts against its own namespace only.
	stallAfter = 250 * time.Millisecond
	// maxStalled bounds what piles up in an outage. Past it, a namespace gets one write at a time.
	maxStalled = 1024
)

// backlog counts the unanswered writes of placements: binds, and the writes of volumes and devices.
//
// A write is stalled once it is stallAfter older than one that has succeeded, or once nothing
// has succeeded for that long. That is how a failing or hanging webhook looks from here.
type backlog struct {
	namespaces map[string]*namespaceBacklog
	recent     []*write // oldest first; it has every open write that is not stalled
	load       int      // those writes, up to namespaceShare for each namespace
	open       int
	stopped    bool // see mustStop
	resting    int  // how many namespaces are stopped

	stalledBefore time.Time // writes that began earlier are stalled
	lastSuccess   time.Time
}

type namespaceBacklog struct {
	open    int
	moving  int  // those that are not stalled
	stopped bool // see mustStop
}

type write struct {
	namespace string
	began     time.Time
	moving    bool // open, and not stalled
}

func (b *backlog) begin(namespace string, now time.Time) *write {
	counts := b.namespaces[namespace]
	if counts == nil {
		counts = &namespaceBacklog{}
		b.namespaces[namespace] = counts
	}
	b.open++
	counts.open++
	counts.moving++
	if counts.moving <= namespaceShare {
		b.load++
	}
	b.stopOrResume(counts)
	w := &write{namespace: namespace, began: now, moving: true}
	b.recent = append(b.recent, w)
	return w
}

func (b *backlog) end(w *write, now time.Time, err error) {
	b.unload(w)
	b.open--
	counts := b.namespaces[w.namespace]
	counts.open--
	if counts.open == 0 {
		delete(b.namespaces, w.namespace)
	}
	if err == nil {
		b.lastSuccess = now
		b.stall(w.began.Add(-stallAfter))
	}
}

// unload takes a write out of the loop's count.
func (b *backlog) unload(w *write) {
	if !w.moving {
		return
	}
	w.moving = false
	counts := b.namespaces[w.namespace]
	if counts.moving <= namespaceShare {
		b.load--
	}
	counts.moving--
	b.stopOrResume(counts)
}

// mustStop is the rule for the loop and for a namespace: stop at maxBacklog open writes, until only resumeAt are moving.
func mustStop(stopped bool, open, moving int) bool {
	return (stopped || open >= maxBacklog) && moving > resumeAt
}

func (b *backlog) stopOrResume(counts *namespaceBacklog) {
	if counts.stopped {
		b.resting--
	}
	if counts.stopped = mustStop(counts.stopped, counts.open, counts.moving); counts.stopped {
		b.resting++
	}
}

func (b *backlog) stall(before time.Time) {
	if before.After(b.stalledBefore) {
		b.stalledBefore = before
	}
}

// full reports whether the loop must wait before it decides on any pod.
func (b *backlog) full(now time.Time) bool {
	if now.Sub(b.lastSuccess) >= stallAfter {
		b.stall(now.Add(-stallAfter))
	}
	for len(b.recent) > 0 {
		oldest := b.recent[0]
		if oldest.moving && !oldest.began.Before(b.stalledBefore) {
			break
		}
		b.unload(oldest)
		b.recent = b.recent[1:]
	}
	b.stopped = mustStop(b.stopped, b.load, b.load)
	return b.stopped
}

// admits reports whether a pod of this namespace may be tried.
func (b *backlog) admits(namespace string) bool {
	counts := b.namespaces[namespace]
	return counts == nil || !counts.stopped && counts.open < maxBacklog && b.open < maxStalled
}

package feed

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// FirstReadWait is how long new policies wait for the first reading of their new feeds.
const FirstReadWait = 2 * time.Second

// Scheduler takes policies and what their feeds hold. Its methods must not block.
type Scheduler interface {
	// SetPolicies puts a set in force together with the first content of its new feeds.
	SetPolicies(set *evaluator.PolicySet, first ...loop.Fed)
	Feed(loop.Fed)
}

// Options configure Readers.
type Options struct {
	Servers   Servers // must have a Cluster
	Scheduler Scheduler
	// Troubled, if set, is given the state of the feeds in force whenever a problem begins, changes or ends. It must not block.
	Troubled func([]Status)
	IsNode   NodeTest     // may be nil
	Log      *slog.Logger // nil for no logging
}

// Readers stands between the sources of policies and the scheduler. It runs a reader for each feed,
// and passes a new set on once its new feeds have been tried, so that its rules find their data.
// It is safe for concurrent use.
type Readers struct {
	opts      Options
	log       *slog.Logger
	firstWait time.Duration
	offered   chan struct{} // holds a token when Run may have readers to start

	mu       sync.Mutex // guards the fields below and the readers' states, and orders the calls of the Scheduler
	readers  map[definition]*reader
	feeds    []evaluator.Feed     // of the set in force
	next     *evaluator.PolicySet // waits for its feeds; nil if none does
	deadline time.Time            // when that wait ends
}

// New starts nothing.
func New(opts Options) *Readers {
	return &Readers{
		opts:      opts,
		log:       cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		firstWait: FirstReadWait,
		offered:   make(chan struct{}, 1),
		readers:   map[definition]*reader{},
	}
}

// SetPolicies offers a set, and does not block. One with no new feed is passed on at once.
func (rs *Readers) SetPolicies(set *evaluator.PolicySet) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.next = set
	for _, f := range set.Feeds() {
		if rs.readers[definitionOf(f)] == nil {
			rs.readers[definitionOf(f)] = rs.newReader(f)
		}
		rs.readers[definitionOf(f)].byNode.Store(f.ByNode)
	}
	rs.publishIfDue()
	select {
	case rs.offered <- struct{}{}:
	default:
	}
}

// newReader needs the lock. A feed keeps its values if only its interval changes.
func (rs *Readers) newReader(f evaluator.Feed) *reader {
	r := &reader{readers: rs, feed: f}
	if i := slices.IndexFunc(rs.feeds, f.Same); i >= 0 {
		earlier := rs.statuses()[i]
		r.status = Status{Entries: earlier.Entries, LastSuccess: earlier.LastSuccess, Defaulted: earlier.Defaulted}
	}
	return r
}

// Run reads the feeds until ctx ends, and returns once its goroutines have.
func (rs *Readers) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		var overdue <-chan time.Time
		if deadline := rs.startReaders(ctx, &running); !deadline.IsZero() {
			overdue = time.After(time.Until(deadline))
		}
		select {
		case <-rs.offered:
		case <-overdue:
		case <-ctx.Done():
			return
		}
	}
}

// startReaders returns the time at which a waiting set is overdue, or zero.
// A stream of edits does not put that time off.
func (rs *Readers) startReaders(ctx context.Context, running *sync.WaitGroup) time.Time {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.readers {
		if r.stop == nil {
			reading, stop := context.WithCancel(ctx)
			r.stop = stop
			running.Go(func() { r.run(reading) })
		}
	}
	rs.publishIfDue()
	if rs.next != nil && rs.deadline.IsZero() {
		rs.deadline = time.Now().Add(rs.firstWait)
	}
	return rs.deadline
}

// publishIfDue passes the waiting set on, unless a new feed has yet to be tried and there is time left. It needs the lock.
func (rs *Readers) publishIfDue() {
	if rs.next == nil {
		return
	}
	feeds := rs.next.Feeds()
	overdue := !rs.deadline.IsZero() && !time.Now().Before(rs.deadline)
	wanted := map[definition]bool{}
	for _, f := range feeds {
		r := rs.readers[definitionOf(f)]
		if !r.tried && !r.inForce && !overdue {
			return
		}
		wanted[definitionOf(f)] = true
	}
	var first []loop.Fed
	for d, r := range rs.readers {
		if !wanted[d] {
			rs.retire(d)
			continue
		}
		first = append(first, r.held...)
		r.held = nil
		r.inForce = true
	}
	rs.opts.Scheduler.SetPolicies(rs.next, first...)
	hadFeeds := len(rs.feeds) > 0
	rs.feeds = feeds
	rs.next = nil
	rs.deadline = time.Time{}
	if hadFeeds || len(feeds) > 0 {
		rs.announce()
	}
}

// retire stops a reader. It needs the lock.
func (rs *Readers) retire(d definition) {
	r := rs.readers[d]
	delete(rs.readers, d)
	r.retired = true
	if r.stop != nil {
		r.stop()
	}
}

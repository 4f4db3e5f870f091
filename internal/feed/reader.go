package feed

import (
	"context"
	"errors"
	"iter"
	"maps"
	"sync/atomic"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

const (
	// After a failure the pause doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = 10 * time.Second
	// tooLargeRetry is longer, because finding that out is hard work for the server.
	tooLargeRetry = time.Minute
	// longestRest bounds the pause that a server can ask for.
	longestRest = time.Hour
)

// reader follows one feed, on a goroutine of its own.
type reader struct {
	readers  *Readers
	feed     evaluator.Feed
	resource atomic.Pointer[resource] // nil until discovery has found the kind of a feed of objects
	retry    time.Duration            // the last pause after a failure; zero after a success
	byNode   atomic.Bool              // the newest set has a rule that reads the feed by node name
	// whole is the last result of a query that came with no warning. It fills the gaps in those that do.
	whole map[string]evaluator.FeedEntry

	// The lock of the Readers guards the rest.
	stop     context.CancelFunc // nil until it starts
	retired  bool               // its feed is no longer wanted
	inForce  bool               // the scheduler has a set with its feed
	held     []loop.Fed         // the updates that wait for that
	tried    bool               // its first reading has succeeded or failed
	status   Status
	watching bool // a watch is open, so the values are those of this moment
}

// run reads the feed again and again, until ctx ends.
func (r *reader) run(ctx context.Context) {
	for {
		began := time.Now()
		err := r.read(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			r.failed(err)
		}
		sleep(ctx, r.pauseAfter(err, time.Since(began)))
	}
}

func (r *reader) read(ctx context.Context) error {
	servers := r.readers.opts.Servers
	if r.feed.Objects != nil {
		return r.readObjects(ctx, servers.Cluster)
	}
	answer, err := servers.Prometheus.read(ctx, r.feed)
	if err != nil {
		return err
	}
	if answer.partial {
		filled := map[string]evaluator.FeedEntry{}
		maps.Copy(filled, r.whole)
		maps.Copy(filled, answer.entries)
		answer.entries = filled
	} else {
		r.whole = answer.entries
	}
	r.deliver(answer.content(r.feed), len(answer.entries))
	r.succeeded(answer.note, maps.Keys(answer.entries))
	return nil
}

// pauseAfter returns the time until the next reading.
func (r *reader) pauseAfter(err error, took time.Duration) time.Duration {
	every := r.feed.Every
	overload, isOverload := errors.AsType[*overloadError](err)
	switch {
	case isOverload: // a query that is too heavy must not come ever more often than the file asks
		r.retry = min(max(2*r.retry, lastRetry), every)
		return max(r.retry, min(overload.retryAfter, longestRest))
	case errors.Is(err, errTooLarge):
		return max(every, tooLargeRetry)
	case err != nil:
		r.retry = min(max(2*r.retry, firstRetry), lastRetry, every)
		return r.retry
	case r.watches():
		return firstRetry
	}
	return max(every-took, every/2) // a slow server gets a rest too
}

func (r *reader) watches() bool {
	resource := r.resource.Load()
	return resource != nil && resource.watchable
}

// deliver passes an update on, or holds it until the feed is in force. entries is the feed's size afterwards.
func (r *reader) deliver(update loop.Fed, entries int) {
	r.readers.mu.Lock()
	defer r.readers.mu.Unlock()
	r.status.Entries = entries
	r.status.LastSuccess = time.Now()
	r.status.Defaulted = false
	r.pass(update)
}

// pass needs the lock.
func (r *reader) pass(update loop.Fed) {
	switch {
	case r.retired:
	case r.inForce:
		r.readers.opts.Scheduler.Feed(update)
	case update.Replace:
		r.held = []loop.Fed{update}
	default:
		r.held = append(r.held, update)
	}
}

// succeeded notes that the feed is up to date, and has these keys. note says what it lacks, if anything.
func (r *reader) succeeded(note string, keys iter.Seq[string]) {
	r.retry = 0
	if r.byNode.Load() {
		note = joinNotes(note, r.readers.opts.IsNode.noteStrayKeys(keys))
	}
	r.readers.report(r, "", note)
}

// watchEnded stops the values from counting as those of this moment, until the next watch has begun.
func (r *reader) watchEnded() {
	r.readers.mu.Lock()
	defer r.readers.mu.Unlock()
	r.watching = false
	r.status.LastSuccess = time.Now()
}

func (r *reader) failed(err error) {
	r.useDefault(defaults(r.feed, err))
	r.readers.report(r, err.Error(), "")
}

// useDefault gives a feed that has never been read its default, or takes that away. It follows a failure, so that
// a first reading that is merely slow lets no pod past a rule.
func (r *reader) useDefault(use bool) {
	update := evaluator.FeedUpdate{Feed: r.feed, Unread: true}
	if use {
		update, _ = r.feed.DefaultUpdate()
	}
	r.readers.mu.Lock()
	defer r.readers.mu.Unlock()
	if r.status.LastSuccess.IsZero() && r.status.Defaulted != use {
		r.status.Defaulted, r.status.Entries = use, len(update.Set)
		r.pass(loop.Fed{FeedUpdate: update})
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

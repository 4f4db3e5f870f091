package feed

import (
	"context"
	"errors"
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
)

// reader follows one feed, on a goroutine of its own.
type reader struct {
	readers  *Readers
	feed     evaluator.Feed
	resource atomic.Pointer[resource] // nil until discovery has found the kind of a feed of objects
	retry    time.Duration            // the last pause after a failure; zero after a success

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
	content, note, err := servers.Prometheus.read(ctx, r.feed)
	if err != nil {
		return err
	}
	r.deliver(content, len(content.Set))
	r.succeeded(note)
	return nil
}

// pauseAfter returns the time until the next reading.
func (r *reader) pauseAfter(err error, took time.Duration) time.Duration {
	every := r.feed.Every
	switch {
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

// succeeded notes that the feed is up to date. note says what it lacks, if anything.
func (r *reader) succeeded(note string) {
	r.retry = 0
	r.readers.report(r, "", note)
}

func (r *reader) failed(err error) { r.readers.report(r, err.Error(), "") }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

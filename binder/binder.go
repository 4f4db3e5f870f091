// Package binder makes every API write about a pod: its volumes and devices, its
// binding, its PodScheduled condition, its eviction and its events.
//
// Binds, refusals, events and the rest each have their own queue and workers, so
// a flood of one kind does not hold up another. Nor do one namespace's writes hold up
// those of another, if they fail or hang.
package binder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	defaultWorkers = 16
	refusalWorkers = 4
	eventWorkers   = 8
)

// ErrStopped is the cause of a bind that was cut short by Abort or by the end
// of Run. Such a bind may have reached the API server.
var ErrStopped = errors.New("the scheduler is stopping")

// Options configure a Binder. The zero value is usable.
type Options struct {
	// Workers is the most binds in flight at once. The default is 16. A request that has had no answer
	// for 250 ms counts only against its own namespace, so a webhook that hangs there holds up no other.
	Workers int
	// Instance names this process in events. The default is the host name.
	Instance string
	// EventClient writes events, and StatusClient refusals and the pods of CreateNominated, so that these do
	// not use up the binds' client-side rate limit. Both default to the binds' client.
	EventClient, StatusClient kubernetes.Interface
	// Moves names the ConfigMap of SaveMoves and LoadMoves.
	Moves types.NamespacedName
	// Log defaults to no logging.
	Log *slog.Logger
}

// timing holds the waits, so that tests can shorten them.
type timing struct {
	request  time.Duration // one API request
	retry    time.Duration // before the first retry; doubles up to maxRetry
	maxRetry time.Duration
	drain    time.Duration // for accepted binds at shutdown
	flush    time.Duration // then for refusals and events
	series   time.Duration // between updates of a repeating event's count
}

// Binder writes to the API server in the background. Its methods are safe for
// concurrent use and, except for Run, return at once. It never changes the
// objects that it is given, and the caller must not change them afterwards.
type Binder struct {
	preemptors preemptors
	client     kubernetes.Interface
	pods       rest.Interface
	statuses   rest.Interface // for pods too, under the rate limit of refusals
	workers    int
	log        *slog.Logger
	timing     timing
	moves      types.NamespacedName

	// writes outlives Run's context, so that accepted work can finish.
	writes context.Context
	abort  context.CancelFunc

	binds      *pool[*bindJob]
	operations *pool[*operation]
	refusals   *refuser
	events     *recorder
}

// New returns a Binder that writes nothing until Run is called. The clients
// must talk to a server: client-go's fake has no REST client.
func New(client kubernetes.Interface, opts Options) *Binder {
	b := &Binder{
		client:     client,
		moves:      opts.Moves,
		operations: newPool[*operation](),
		pods:       client.CoreV1().RESTClient(),
		statuses:   cmp.Or(opts.StatusClient, client).CoreV1().RESTClient(),
		workers:    cmp.Or(max(opts.Workers, 0), defaultWorkers),
		log:        cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		binds:      newPool[*bindJob](),
		timing: timing{
			request: 15 * time.Second, retry: 100 * time.Millisecond, maxRetry: 5 * time.Second,
			drain: 15 * time.Second, flush: 2 * time.Second, series: 30 * time.Second,
		},
	}
	b.writes, b.abort = context.WithCancel(logr.NewContext(context.Background(), logr.FromSlogHandler(b.log.Handler())))
	if opts.Instance == "" {
		host, _ := os.Hostname()
		opts.Instance = cmp.Or(host, "unknown")
	}
	b.events = newRecorder(cmp.Or(opts.EventClient, client).EventsV1().RESTClient(), opts.Instance, &b.timing, b.log)
	b.refusals = newRefuser(b.statuses, b.events, &b.timing, b.log)
	return b
}

// Run writes until ctx ends or Abort is called. When ctx ends it accepts no
// more binds, gives those accepted 15 seconds to finish, and then gives queued
// refusals and events 2 seconds. It returns nil once its goroutines have ended
// and every accepted bind has had its answer. Call it once.
func (b *Binder) Run(ctx context.Context) error {
	defer b.abort()
	var binds, refusals, events sync.WaitGroup
	binds.Go(func() { b.binds.run(b.writes, b.workers, b.tryBind) })
	binds.Go(func() { b.operations.run(b.writes, operationWorkers, b.tryOperation) })
	refusals.Go(func() { b.refusals.queue.run(b.writes, refusalWorkers, b.refusals.try) })
	events.Go(func() { b.events.queue.run(b.writes, eventWorkers, b.events.try) })

	series := time.NewTicker(b.timing.series)
	defer series.Stop()
	for ctx.Err() == nil && b.writes.Err() == nil {
		select {
		case <-series.C:
			b.events.flush()
		case <-ctx.Done():
		case <-b.writes.Done():
		}
	}

	deadline := time.AfterFunc(b.timing.drain, b.abort)
	defer deadline.Stop()
	b.binds.close()
	b.operations.close()
	binds.Wait()
	deadline.Reset(b.timing.flush)
	b.refusals.queue.close()
	refusals.Wait()
	b.events.flush()
	b.events.queue.close()
	events.Wait()
	return nil
}

// Abort stops all writing for good, as a leader must when it loses its lease.
// Requests in flight are cancelled, unfinished binds fail with ErrStopped, and
// Run returns.
func (b *Binder) Abort() { b.abort() }

package binder

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
)

const (
	// maxEvents bounds each of the queue, the remembered events and the held counts.
	maxEvents     = 8192
	eventAttempts = 8
)

// series is one Event object. It is pending while it is in the queue or held,
// and is in at most one of them.
type series struct {
	occurrence
	first time.Time

	// Guarded by recorder.mu.
	count   int32
	last    time.Time
	pending bool

	// Owned by the worker that has the job.
	created  bool
	failures int
}

// recorder stands in for client-go's broadcaster, which starts a goroutine for
// each event, copies it twice and remembers all of the last minutes' events.
type recorder struct {
	client   rest.Interface
	instance string
	timing   *timing
	log      *slog.Logger
	queue    *pool[*series]
	complain rate.Sometimes

	mu      sync.Mutex // guards the fields below
	recent  *lru.Cache // of occurrence to *series
	held    []*series  // counted since their last write, and waiting for flush
	stamp   int64      // the newest event's time, kept distinct because it names the event
	dropped int
}

func newRecorder(client rest.Interface, instance string, t *timing, log *slog.Logger) *recorder {
	return &recorder{
		client: client, instance: cut(instance, maxInstance), timing: t, log: log,
		queue: newPool[*series](), recent: lru.New(maxEvents), complain: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// recordOnce records something that will not repeat.
func (r *recorder) recordOnce(o occurrence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enqueue(r.start(o))
}

func (r *recorder) record(o occurrence) {
	o.note = cut(o.note, maxNote)
	r.mu.Lock()
	defer r.mu.Unlock()
	found, ok := r.recent.Get(o)
	if !ok {
		s := r.start(o)
		queued := r.enqueue(s)
		if queued {
			r.recent.Add(o, s)
		}
		return
	}
	s, _ := found.(*series)
	s.count++
	s.last = time.Now()
	switch {
	case s.pending:
	case s.count == 2: // show at once that it repeats
		r.enqueue(s)
	default:
		r.hold(s)
	}
}

func (r *recorder) start(o occurrence) *series {
	r.stamp = max(r.stamp+1, time.Now().UnixNano())
	return &series{occurrence: o, first: time.Unix(0, r.stamp), count: 1}
}

func (r *recorder) enqueue(s *series) bool {
	s.pending = r.queue.size() < maxEvents && r.queue.add(s.namespace(), s)
	if !s.pending {
		r.dropped++
	}
	return s.pending
}

func (r *recorder) hold(s *series) {
	s.pending = len(r.held) < maxEvents
	if s.pending {
		r.held = append(r.held, s)
	}
}

// flush queues the held counts and reports dropped events.
func (r *recorder) flush() {
	r.mu.Lock()
	for _, s := range r.held {
		r.enqueue(s)
	}
	dropped := r.dropped
	r.held = nil
	r.dropped = 0
	r.mu.Unlock()
	if dropped > 0 {
		r.log.Warn("Dropped events that came faster than they could be written", "count", dropped)
	}
}

func (r *recorder) try(ctx context.Context, s *series) time.Duration {
	r.mu.Lock()
	count, last := s.count, s.last
	r.mu.Unlock()

	var repeats *eventsv1.EventSeries
	if count > 1 {
		repeats = &eventsv1.EventSeries{Count: count, LastObservedTime: metav1.NewMicroTime(last)}
	}
	err := r.write(ctx, s, repeats)
	switch {
	case err == nil, ctx.Err() != nil:
	case transient(err) && s.failures+1 < eventAttempts:
		s.failures++
		return r.timing.backoff(s.failures, err)
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// The namespace is going or gone, and nobody is left to read the event.
	default:
		r.complain.Do(func() {
			r.log.Error("Cannot record an event", "object", s.namespace()+"/"+s.regarding.Name, "reason", s.reason, "err", err)
		})
	}
	s.failures = 0

	r.mu.Lock()
	defer r.mu.Unlock()
	s.pending = false
	if s.count != count {
		r.hold(s)
	}
	return finished
}

func (r *recorder) write(ctx context.Context, s *series, repeats *eventsv1.EventSeries) error {
	if s.created {
		// The server deletes events after an hour; then the series starts anew.
		if err := r.patch(ctx, s, repeats); !apierrors.IsNotFound(err) {
			return err
		}
	}
	request := r.client.Post().Namespace(s.namespace()).Resource("events").UseProtobufAsDefault()
	err := r.timing.send(ctx, request.Body(s.object(s.first, r.instance, repeats))).Error()
	s.created = err == nil || apierrors.IsAlreadyExists(err)
	if err != nil && s.created { // an earlier reply was lost
		return r.patch(ctx, s, repeats)
	}
	return err
}

func (r *recorder) patch(ctx context.Context, s *series, repeats *eventsv1.EventSeries) error {
	if repeats == nil {
		return nil
	}
	body, err := json.Marshal(struct {
		Series *eventsv1.EventSeries `json:"series"`
	}{repeats})
	if err != nil {
		return err
	}
	request := r.client.Patch(types.MergePatchType).Namespace(s.namespace()).Resource("events").Name(s.name(s.first))
	return r.timing.send(ctx, request.Body(body)).Error()
}

package recording

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	// flushInterval is the most that a kill loses.
	flushInterval = 250 * time.Millisecond
	// maxBacklog is how many changes may wait for the disk, besides the cluster's first state.
	maxBacklog = 50_000
	// closeLimit is how long a scheduler that stops waits for the disk.
	closeLimit = 5 * time.Second
	// markInterval is the time between lines that only say how far the recording of a quiet cluster has come.
	markInterval = time.Minute
)

var errFellBehind = errors.New("writing fell too far behind the cluster's changes")

// Recorder records a running scheduler. Its methods are safe for concurrent use, and but for Run they only add to a
// queue in memory. Whatever goes wrong ends the recording, and nothing else. A nil Recorder records nothing.
type Recorder struct {
	log     *slog.Logger
	dir     string
	encoder *encoder // belongs to Run

	mu       sync.Mutex // guards the fields below
	queue    []task
	limit    int                  // on the queue; zero until the first state is complete
	policies *evaluator.PolicySet // the first set, without which nobody knows what to withhold
	ended    error
}

type task struct {
	at time.Time
	do func(*encoder, time.Time) error
}

// NewRecorder starts a segment. A folder that is full is no error, since a restart must not
// fail for that: the Recorder says so in the log, and records nothing. log may be nil.
func NewRecorder(opts Options, log *slog.Logger) (*Recorder, error) {
	r := &Recorder{log: cmp.Or(log, slog.New(slog.DiscardHandler)), dir: opts.Dir}
	var err error
	r.encoder, err = newEncoder(opts, time.Now())
	if isFull(err) {
		r.end(err)
		return r, nil
	}
	return r, err
}

// Active reports whether changes are still being recorded.
func (r *Recorder) Active() bool { return r.cause() == nil }

func (r *Recorder) cause() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended
}

func (r *Recorder) end(cause error) {
	r.mu.Lock()
	first := r.ended == nil
	r.ended, r.queue = cmp.Or(r.ended, cause), nil
	r.mu.Unlock()
	if first {
		r.log.Error("Recording has stopped; scheduling goes on", "folder", r.dir, "cause", cause)
	}
}

func (r *Recorder) post(do func(*encoder, time.Time) error) {
	if r == nil {
		return
	}
	r.mu.Lock()
	full := r.limit > 0 && len(r.queue) >= r.limit
	if !full && r.ended == nil {
		r.queue = append(r.queue, task{at: time.Now(), do: do})
	}
	r.mu.Unlock()
	if full {
		r.end(errFellBehind)
	}
}

// Set records the present version of an object. The caller may then clear the object's
// fields, as Slim does, but must not write to the maps and slices that it refers to.
func (r *Recorder) Set(object runtime.Object) {
	if r == nil {
		return
	}
	original := reflect.ValueOf(object).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	object = copied.Interface().(runtime.Object)
	if _, isPod := object.(*corev1.Pod); !isPod {
		evaluator.Slim(object, false)
	}
	r.post(func(e *encoder, at time.Time) error { return e.set(at, object) })
}

// Observe records that an object is gone, if a change says so: after is nil, or another object of the same name.
func (r *Recorder) Observe(before, after runtime.Object) {
	if r != nil && before != nil &&
		(after == nil || after.(metav1.Object).GetUID() != before.(metav1.Object).GetUID()) {
		r.post(func(e *encoder, at time.Time) error { return e.delete(at, before) })
	}
}

// Synced records that Set has been called for every object that exists.
func (r *Recorder) Synced() {
	if r == nil {
		return
	}
	r.mu.Lock()
	r.limit = len(r.queue) + maxBacklog
	r.mu.Unlock()
	r.post(func(e *encoder, at time.Time) error { return e.add(at, line{Synced: true}) })
}

// SetKubernetesVersion records the server's release.
func (r *Recorder) SetKubernetesVersion(release string) {
	r.post(func(e *encoder, at time.Time) error { return e.add(at, line{Kubernetes: release}) })
}

// SetPolicies records the set that is in force from now.
func (r *Recorder) SetPolicies(set *evaluator.PolicySet) {
	if r == nil {
		return
	}
	r.post(func(e *encoder, at time.Time) error { return e.policies(at, set) })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.policies = cmp.Or(r.policies, set)
}

// Feed records a change to a feed.
func (r *Recorder) Feed(update evaluator.FeedUpdate) {
	r.post(func(e *encoder, at time.Time) error { return e.feed(at, update) })
}

// Moving records that the scheduler asks for a pod's eviction, in order to move it.
func (r *Recorder) Moving(pod *corev1.Pod) {
	r.post(func(e *encoder, at time.Time) error { return e.add(at, line{Moving: pod.UID}) })
}

// Run writes until ctx ends or the recording does. It does not wait long for a disk that hangs.
// The error, which has been logged, is what cut the recording short.
func (r *Recorder) Run(ctx context.Context) error {
	if r.encoder == nil {
		return r.cause()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := r.write(ctx); err != nil {
			r.end(err)
		}
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(closeLimit):
		r.end(errFellBehind)
	}
	return r.cause()
}

func (r *Recorder) write(ctx context.Context) error {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	written := time.Now() // up to when the file tells the story
	measured := written
	for stopping := false; !stopping; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			stopping = true
		}
		tasks, now, err := r.take()
		if now.Sub(measured) >= markInterval { // other replicas may write to the folder too
			r.encoder.out.room.left, measured = r.encoder.opts.room(), now
		}
		if len(tasks) == 0 && err == nil && now.Sub(written) >= markInterval {
			tasks = []task{{at: now, do: func(e *encoder, at time.Time) error { return e.add(at, line{}) }}}
		}
		for i := 0; i < len(tasks) && err == nil; i++ {
			err = tasks[i].do(r.encoder, tasks[i].at)
			tasks[i].do = nil // so that its object can be freed
		}
		if err == nil {
			err = r.encoder.out.flush()
		}
		if err != nil {
			return r.encoder.close(written, err)
		}
		if len(tasks) > 0 {
			written = now
		}
	}
	return r.encoder.close(time.Now(), nil)
}

// take empties the queue, once there are policies. The error is what has ended the recording.
func (r *Recorder) take() (tasks []task, now time.Time, err error) {
	r.mu.Lock()
	first := r.policies
	if first != nil {
		tasks, r.queue = r.queue, nil
	}
	now, err = time.Now(), r.ended
	r.mu.Unlock()
	if first != nil && r.encoder.revision == "" {
		r.encoder.follow(first)
	}
	return tasks, now, err
}

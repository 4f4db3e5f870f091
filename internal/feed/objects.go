package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// watchPeriod is how long one request watches. A right that is taken away shows when the next begins.
	watchPeriod = 5 * time.Minute
	// batchPause is the least time between two updates from a watch. Changes that come sooner travel together.
	batchPause = 50 * time.Millisecond
	// notePeriod is how often a watched feed's note is brought up to date, which may take a look at every key.
	notePeriod = 5 * time.Second
)

var errHungUp = errors.New("the connection closed with no answer")

// tally keeps a feed of objects within the limits.
type tally struct {
	limits limits
	sizes  map[string]int // by key
	bytes  int
	cut    map[string]bool // the keys of the objects that are nested too deep
}

func newTally(l limits) *tally {
	return &tally{limits: l, sizes: map[string]int{}, cut: map[string]bool{}}
}

// set adds an object to a change. After an error, neither the change nor the tally may be used.
func (t *tally) set(change *Change, object *unstructured.Unstructured) error {
	size, err := change.Set(object)
	if err != nil {
		return err
	}
	key := KeyOf(object)
	t.bytes += size - t.sizes[key]
	t.sizes[key] = size
	mark(t.cut, key, change.cut[key])
	return t.limits.check(len(t.sizes), t.bytes)
}

func (t *tally) delete(change *Change, object *unstructured.Unstructured) {
	key := KeyOf(object)
	change.Delete(key)
	t.bytes -= t.sizes[key]
	delete(t.sizes, key)
	delete(t.cut, key)
}

// readObjects lists a feed's objects and then, if their API allows it, watches them for as long as it can.
// It returns nil when it is time to list again.
func (r *reader) readObjects(ctx context.Context, cluster *Cluster) error {
	resource, err := cluster.discover(ctx, r.feed.Objects)
	if err != nil {
		return err
	}
	r.resource.Store(resource)
	w := watcher{reader: r, resource: resource, tally: newTally(cluster.limits)}
	content := NewContent(r.feed)
	w.version, err = resource.list(ctx, func(object *unstructured.Unstructured) error { return w.tally.set(content, object) })
	if err != nil {
		return err
	}
	r.deliver(content.Update(), len(w.tally.sizes))
	if !resource.watchable {
		w.succeeded()
		return nil
	}
	for err == nil && ctx.Err() == nil {
		began := time.Now()
		err = w.watch(ctx)
		if err == nil {
			sleep(ctx, time.Until(began.Add(firstRetry))) // a server may end each watch at once
		}
	}
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return nil
	}
	return err
}

// watcher follows a feed's objects from one list onwards.
type watcher struct {
	reader   *reader
	resource *resource
	tally    *tally
	version  string // of the last change
}

func (w *watcher) succeeded() {
	w.reader.succeeded(noteCutObjects(w.tally.cut), maps.Keys(w.tally.sizes))
}

// watch makes one request. It returns nil if that ends with no fault.
func (w *watcher) watch(ctx context.Context) error {
	limit := w.resource.cluster.limits.time
	ctx, cancel := context.WithTimeout(ctx, watchPeriod+limit)
	defer cancel()
	unanswered := time.AfterFunc(limit, cancel)
	// If the connection closes or times out, client-go gives an empty stream and no error.
	var answered atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { answered.Store(true) }})
	stream, err := w.resource.client().Watch(ctx, metav1.ListOptions{
		LabelSelector: w.resource.feed.Selector, ResourceVersion: w.version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchPeriod / time.Second)),
	})
	if err == nil {
		defer stream.Stop()
	}
	if !unanswered.Stop() {
		err = context.DeadlineExceeded
	} else if err == nil && !answered.Load() {
		err = errHungUp
	}
	if err != nil {
		return w.resource.explain("watch", err)
	}
	w.succeeded()
	defer w.reader.watchEnded()
	return w.follow(stream)
}

// follow delivers a stream's changes in batches, until it ends.
func (w *watcher) follow(stream watch.Interface) error {
	var (
		batch     *Change // nil while there is nothing to deliver
		due       <-chan time.Time
		delivered time.Time
	)
	deliver := func() {
		if batch != nil {
			w.reader.deliver(batch.Update(), len(w.tally.sizes))
		}
		batch, due = nil, nil
		delivered = time.Now()
	}
	notes := time.NewTicker(notePeriod)
	defer notes.Stop()
	for {
		select {
		case <-notes.C:
			w.succeeded()
		case <-due:
			deliver()
		case event, open := <-stream.ResultChan():
			if !open {
				deliver()
				return nil
			}
			if event.Type == watch.Error {
				deliver()
				return w.resource.explain("watch", apierrors.FromObject(event.Object))
			}
			if batch == nil && event.Type != watch.Bookmark {
				batch = NewChange(w.reader.feed)
				due = time.After(time.Until(delivered.Add(batchPause)))
			}
			if err := w.take(batch, event); err != nil {
				return err
			}
		}
	}
}

func (w *watcher) take(batch *Change, event watch.Event) error {
	object, ok := event.Object.(*unstructured.Unstructured)
	if !ok {
		return fmt.Errorf("watch %s: the server sent something that is no object", w.resource.name.GroupResource())
	}
	w.version = object.GetResourceVersion()
	switch event.Type {
	case watch.Added, watch.Modified:
		return w.tally.set(batch, object)
	case watch.Deleted:
		w.tally.delete(batch, object)
	case watch.Bookmark, watch.Error:
	}
	return nil
}

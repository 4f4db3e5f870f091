package folder

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// pace holds the waits of a folder's watch.
type pace struct {
	quiet   time.Duration // without events, before a read
	maxWait time.Duration // from the first event to a read, however many follow
	rehash  time.Duration // between reads without an event, which a network disk never sends
	poll    time.Duration // the same, when watching is known to have failed
}

var defaultPace = pace{
	quiet:   50 * time.Millisecond,
	maxWait: 400 * time.Millisecond,
	rehash:  10 * time.Second,
	poll:    500 * time.Millisecond,
}

// dirWatch follows one folder. One goroutine owns it.
type dirWatch struct {
	dir  string
	pace pace
	log  *slog.Logger
	// offer gets the folder's content, or the reason that it cannot be read, when that changes.
	offer func(evaluator.Source, error)

	files    []evaluator.File // as last read
	failure  string           // the error last offered, if the latest read failed
	notifier *notifier        // nil if the system has none to give
	polling  bool
}

func (w *dirWatch) run(ctx context.Context) {
	var changed <-chan struct{}
	var err error
	w.notifier, err = newNotifier()
	if err != nil {
		w.setPolling(err)
	} else {
		var forwarding sync.WaitGroup
		defer forwarding.Wait()
		defer w.notifier.watcher.Close()
		forwarding.Go(w.notifier.forward)
		changed = w.notifier.changed
	}
	for ctx.Err() == nil {
		w.refresh(ctx)
		idle := w.pace.rehash
		if w.polling {
			idle = w.pace.poll
		}
		select {
		case <-changed:
			w.settle(ctx, changed)
		case <-time.After(idle):
		case <-ctx.Done():
		}
	}
}

// settle returns when events pause, or have gone on for too long.
func (w *dirWatch) settle(ctx context.Context, changed <-chan struct{}) {
	limit := time.After(w.pace.maxWait)
	for {
		select {
		case <-changed:
			continue
		case <-time.After(w.pace.quiet):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}

func (w *dirWatch) refresh(ctx context.Context) {
	src, err := w.read()
	// A read can fall in the middle of a save, when the file is briefly empty or
	// absent. Believing it would lift that file's rules for a moment.
	for range 3 {
		if err != nil || !w.lostFile(src.Files) {
			break
		}
		select {
		case <-time.After(w.pace.quiet):
		case <-ctx.Done():
			return
		}
		src, err = w.read()
	}
	switch {
	case err != nil && err.Error() != w.failure:
		w.failure = err.Error()
		w.offer(src, err)
	case err == nil && (w.failure != "" || !layers.SameFiles(src.Files, w.files)):
		w.files, w.failure = src.Files, ""
		w.offer(src, nil)
	}
}

// lostFile reports whether a file that had content is missing or empty in files.
func (w *dirWatch) lostFile(files []evaluator.File) bool {
	sizes := make(map[string]int, len(files))
	for _, file := range files {
		sizes[file.Name] = len(file.Data)
	}
	return slices.ContainsFunc(w.files, func(old evaluator.File) bool { return len(old.Data) > 0 && sizes[old.Name] == 0 })
}

func (w *dirWatch) read() (src evaluator.Source, err error) {
	if w.notifier == nil {
		return Read(w.dir)
	}
	w.setPolling(w.notifier.observe(func(o observer) { src, err = readDir(w.dir, o) }))
	return src, err
}

func (w *dirWatch) setPolling(cause error) {
	if cause != nil && !w.polling {
		w.log.Warn("Cannot watch a policy folder; polling it instead", "source", w.dir, "err", cause)
	}
	w.polling = cause != nil
}

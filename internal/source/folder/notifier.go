package folder

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// notifier watches what the latest scan depended on. One goroutine scans, and
// another runs forward: fsnotify's Add can block while its channels are unread.
type notifier struct {
	watcher *fsnotify.Watcher
	changed chan struct{}

	// Owned by the goroutine that scans.
	scan    int
	watches map[string]watch
	err     error // why a folder of this scan is not watched

	mu               sync.Mutex     // guards the fields below
	folders, entries map[string]int // to the last scan that needed them
}

type watch struct {
	scan int
	info fs.FileInfo
}

func newNotifier() (*notifier, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	return &notifier{
		watcher: watcher, changed: make(chan struct{}, 1),
		watches: map[string]watch{}, folders: map[string]int{}, entries: map[string]int{},
	}, nil
}

// forward signals on changed until the watcher is closed.
func (n *notifier) forward() {
	for {
		select {
		case event, ok := <-n.watcher.Events:
			if !ok {
				return
			}
			if !n.matters(filepath.Clean(event.Name)) {
				continue
			}
		case _, ok := <-n.watcher.Errors: // events may have been lost
			if !ok {
				return
			}
		}
		layers.Signal(n.changed)
	}
}

func (n *notifier) matters(path string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.entries[path] > 0 || n.folders[path] > 0 || n.folders[filepath.Dir(path)] > 0
}

// observe runs scan, and afterwards watches only what it reported. The error
// says why changes to some folder will go unnoticed.
func (n *notifier) observe(scan func(observer)) error {
	n.scan++
	n.err = nil
	scan(n)
	for dir, w := range n.watches {
		if w.scan != n.scan {
			n.unwatch(dir)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	old := func(_ string, scan int) bool { return scan != n.scan }
	maps.DeleteFunc(n.folders, old)
	maps.DeleteFunc(n.entries, old)
	return n.err
}

func (n *notifier) folder(path string) {
	n.mu.Lock()
	n.folders[path] = n.scan
	n.mu.Unlock()
	n.watch(path)
}

func (n *notifier) entry(path string) {
	n.mu.Lock()
	n.entries[path] = n.scan
	n.entries[filepath.Dir(path)] = n.scan // the folder may be moved with the entry in it
	n.mu.Unlock()
	n.watch(filepath.Dir(path))
}

// watch adds dir afresh in each scan, since a watch follows the folder that had
// the name, not the name.
func (n *notifier) watch(dir string) {
	before, known := n.watches[dir]
	if before.scan == n.scan {
		return
	}
	info, err := os.Stat(dir)
	if err == nil {
		if known && !os.SameFile(before.info, info) {
			n.unwatch(dir)
		}
		err = n.watcher.Add(dir)
	}
	if err == nil {
		n.watches[dir] = watch{n.scan, info}
	} else if !errors.Is(err, fs.ErrNotExist) {
		n.err = err
	}
}

func (n *notifier) unwatch(dir string) {
	_ = n.watcher.Remove(dir) // fails if the watch went with its folder
	delete(n.watches, dir)
}

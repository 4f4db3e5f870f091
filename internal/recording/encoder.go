package recording

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/version"
)

const (
	dirMode  = 0o750
	fileMode = 0o640

	// memberBytes is how much is gathered before it is written, at most.
	memberBytes = 1 << 20
	// maxWithheld bounds the names that are listed, since annotations may have any number.
	maxWithheld = 10_000
)

// Options say where and how to record.
type Options struct {
	Dir string
	// MaxBytes caps the folder, with what it holds already. Zero is no cap.
	MaxBytes int64
	// Keep names the fields and annotations to record though they might hold a secret.
	Keep []string
	// Config is a KubeSchedulerConfiguration with the profiles, or nil.
	Config []byte
}

// room measures how much more the folder may take.
func (o Options) room() int64 { return cmp.Or(o.MaxBytes, math.MaxInt64) - sizeOf(o.Dir) - endReserve }

// encoder turns what happens into the lines of one segment. It belongs to one goroutine.
type encoder struct {
	opts           Options
	out            *segmentWriter
	objects, feeds scrubber
	revision       string
	written        map[types.UID]writtenObject // the objects that exist
	withheld       map[withheld]bool
}

type writtenObject struct {
	resourceVersion string
	digest          [16]byte
}

// newEncoder starts a segment.
func newEncoder(opts Options, at time.Time) (*encoder, error) {
	if err := os.MkdirAll(filepath.Join(opts.Dir, revisionsDir), dirMode); err != nil {
		return nil, err
	}
	room := &allowance{left: opts.room()}
	if room.left < endReserve {
		return nil, errCapReached
	}
	name := at.UTC().Format("20060102T150405Z-") + strings.ToLower(rand.Text()[:6]) + segmentSuffix
	f, err := os.OpenFile(filepath.Join(opts.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	e := &encoder{
		opts: opts, out: &segmentWriter{file: f, room: room},
		written: map[types.UID]writtenObject{}, withheld: map[withheld]bool{},
	}
	e.objects = scrubber{keep: opts.Keep}
	e.feeds = e.objects
	if err = e.add(at, line{Format: formatName, Version: formatVersion, Program: version.Version}); err == nil {
		err = e.out.flush()
	}
	if err != nil {
		_, _ = f.Close(), os.Remove(f.Name())
		return nil, err
	}
	return e, nil
}

// sizeOf adds up the files below a folder, as far as they can be read.
func sizeOf(dir string) (size int64) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func stamp(at time.Time) time.Time { return at.UTC().Truncate(time.Millisecond) }

func (e *encoder) add(at time.Time, l line) error {
	l.At = stamp(at)
	if err := e.out.add(l); err != nil || e.out.pending.Len() < memberBytes {
		return err
	}
	return e.out.flush()
}

// clean returns a value's JSON without its secrets, and notes what that leaves out.
func (e *encoder) clean(at time.Time, s *scrubber, value any) (json.RawMessage, error) {
	s.withhold = func(name string) {
		if w := (withheld{Name: name, InFeed: s == &e.feeds}); !e.withheld[w] && len(e.withheld) < maxWithheld {
			e.withheld[w] = true
			_ = e.out.add(line{At: stamp(at), Withheld: &w}) // a time and a string cannot fail
		}
	}
	return json.Marshal(s.scrub("", value))
}

// set writes an object, unless nothing that is recorded of it has changed.
func (e *encoder) set(at time.Time, object runtime.Object) error {
	meta := object.(metav1.Object)
	earlier, known := e.written[meta.GetUID()]
	if known && earlier.resourceVersion == meta.GetResourceVersion() {
		return nil // an informer may pass an object again, and by then it has been slimmed
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return fmt.Errorf("encode %s: %w", meta.GetName(), err)
	}
	fields["apiVersion"], fields["kind"] = feed.KindOf(object).ToAPIVersionAndKind()
	text, err := e.clean(at, &e.objects, fields)
	if err != nil {
		return fmt.Errorf("encode %s: %w", meta.GetName(), err)
	}
	sum := sha256.Sum256(text)
	now := writtenObject{resourceVersion: meta.GetResourceVersion(), digest: [16]byte(sum[:16])}
	e.written[meta.GetUID()] = now
	if known && earlier.digest == now.digest {
		return nil
	}
	return e.add(at, line{Set: text})
}

func (e *encoder) delete(at time.Time, object runtime.Object) error {
	meta := object.(metav1.Object)
	delete(e.written, meta.GetUID())
	ref := reference{Kind: feed.KindOf(object).Kind, Namespace: meta.GetNamespace(), Name: meta.GetName(),
		UID: meta.GetUID()}
	return e.add(at, line{Delete: &ref})
}

// follow has the scrubbers spare what a set's rules read.
func (e *encoder) follow(set *evaluator.PolicySet) { e.objects.wanted, e.feeds.wanted = wantedBy(set) }

func (e *encoder) policies(at time.Time, set *evaluator.PolicySet) error {
	if set.Revision() == e.revision {
		return nil
	}
	e.follow(set)
	files := revisionFiles(set, e.revision, e.opts.Config)
	if err := writeRevision(e.opts.Dir, set.Revision(), files, e.out.room); err != nil {
		return err
	}
	e.revision = set.Revision()
	return e.add(at, line{Revision: e.revision})
}

func (e *encoder) feed(at time.Time, update evaluator.FeedUpdate) (err error) {
	change := &FeedChange{Source: SourceOf(update.Feed), Replace: update.Replace, Delete: update.Delete, Unread: update.Unread}
	change.Set = make(map[string]json.RawMessage, len(update.Set))
	for name, entry := range update.Set {
		if update.Feed.Objects != nil {
			change.Set[name], err = e.clean(at, &e.feeds, entry.Value())
		} else {
			change.Set[name], err = json.Marshal(entry.Value())
		}
		if err != nil {
			return fmt.Errorf("encode the entry %s of feed %s: %w", name, update.Feed.Key, err)
		}
	}
	return e.add(at, line{Feed: change})
}

// close ends the segment. cause is nil, unless something has cut the recording short.
func (e *encoder) close(at time.Time, cause error) error {
	if flushErr := e.out.flush(); cause == nil {
		cause = flushErr
	}
	last := line{At: stamp(at), End: endStopped}
	if cause != nil {
		last.End = fmt.Sprintf("%.300s", cause)
	}
	return cmp.Or(cause, e.out.close(last))
}

// Snapshot is one instant of a cluster.
type Snapshot struct {
	At         time.Time
	Kubernetes string // the server's release, or empty
	Objects    []runtime.Object
	Policies   *evaluator.PolicySet
	Feeds      []evaluator.FeedUpdate
	Files      *Files // nil if a cluster was read
}

// Write stores the instant as a recording.
func (s Snapshot) Write(opts Options) error {
	e, err := newEncoder(opts, s.At)
	if err != nil {
		return err
	}
	return e.close(s.At, s.encode(e))
}

func (s Snapshot) encode(e *encoder) error {
	if err := e.policies(s.At, s.Policies); err != nil {
		return err
	}
	for _, object := range s.Objects {
		if err := e.set(s.At, object); err != nil {
			return err
		}
	}
	for _, update := range s.Feeds {
		if err := e.feed(s.At, update); err != nil {
			return err
		}
	}
	return e.add(s.At, line{Synced: true, Kubernetes: s.Kubernetes, Files: s.Files})
}

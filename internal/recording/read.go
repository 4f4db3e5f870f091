package recording

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// MaxChanges bounds the changes that are read from one recording.
const MaxChanges = 20_000_000

// Recording is a folder of segments, or one of them.
type Recording struct {
	dir      string
	segments []string
}

// Find returns the recording at a path, or nil if there is something else or nothing.
func Find(path string) *Recording {
	if strings.HasSuffix(path, segmentSuffix) {
		return &Recording{dir: filepath.Dir(path), segments: []string{path}}
	}
	r := &Recording{dir: path}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), segmentSuffix) && !strings.HasPrefix(entry.Name(), ".") {
			r.segments = append(r.segments, filepath.Join(path, entry.Name()))
		}
	}
	if len(r.segments) == 0 {
		return nil
	}
	return r
}

// Change is one thing that happened after the first state: to an object, to a feed, or a move.
type Change struct {
	At time.Time
	// Before is nil for a new object, and After for a deleted one.
	Before, After runtime.Object
	Feed          *FeedChange
	// Moving is a pod that the scheduler is about to evict, in order to move it.
	Moving types.UID
}

// State is a cluster at one moment.
type State struct {
	At time.Time
	// Objects are oldest first.
	Objects []runtime.Object
	Feeds   map[FeedSource]map[string]json.RawMessage
}

// Content is what a recording holds besides its changes.
type Content struct {
	// First also has the first values of the feeds that were read only later.
	First, Last State
	Kubernetes  string   // the server's latest release, or empty
	Revisions   []string // in the order in which they came into force
	Files       *Files   // nil if it is of a cluster
	// Warnings tell of gaps, and of an end that was lost.
	Warnings []string

	withheld map[withheld]bool
}

// Lacks returns the fields and annotations that a set's rules read, and that were withheld.
func (c *Content) Lacks(set *evaluator.PolicySet) []string {
	ofObjects, ofFeeds := wantedBy(set)
	var lacking []string
	for w := range c.withheld {
		if w.InFeed && ofFeeds.reads(w.Name) || !w.InFeed && ofObjects.reads(w.Name) {
			lacking = append(lacking, w.Name)
		}
	}
	slices.Sort(lacking)
	return slices.Compact(lacking)
}

// span is the time that a segment covers, from when its first state is complete.
type span struct {
	path        string
	synced, end time.Time
}

// Read goes through the recording. It shows begin the first state, in which that may put other objects
// for Content.First, and then tells visit of each change in order of time. Both may be nil.
//
// Several segments make one history. Where they overlap, the later one takes over from its start. What
// changed in a gap between two happens at the end of that gap. Errors name the file and the line.
func (r *Recording) Read(ctx context.Context, begin func(State), visit func(Change)) (*Content, error) {
	h := &reader{
		ctx: ctx, begin: begin, visit: visit, content: &Content{withheld: map[withheld]bool{}},
		objects: map[types.UID]runtime.Object{}, feeds: map[FeedSource]map[string]json.RawMessage{},
	}
	spans, err := h.plan(r.segments)
	if err != nil {
		return nil, err
	}
	for i, s := range spans {
		var until time.Time
		if i+1 < len(spans) {
			until = spans[i+1].synced
		}
		if err := h.read(s.path, until); err != nil {
			return nil, err
		}
	}
	h.content.Last = h.state()
	return h.content, nil
}

type reader struct {
	ctx     context.Context
	begin   func(State)
	visit   func(Change)
	content *Content
	now     time.Time // zero until the first state is complete
	changes int
	objects map[types.UID]runtime.Object
	feeds   map[FeedSource]map[string]json.RawMessage
}

func (h *reader) warn(format string, args ...any) {
	h.content.Warnings = append(h.content.Warnings, fmt.Sprintf(format, args...))
}

// plan puts the segments in order, and leaves out those that add nothing.
func (h *reader) plan(paths []string) ([]span, error) {
	if len(paths) == 1 {
		return []span{{path: paths[0]}}, nil
	}
	var spans []span
	for _, path := range paths {
		s := span{path: path}
		err := readSegment(path, func(l *line) error {
			if l.Synced && s.synced.IsZero() {
				s.synced = l.At
			}
			s.end = later(s.end, l.At)
			return h.ctx.Err()
		})
		switch {
		case err != nil && !errors.Is(err, errTornAtStart):
			return nil, err
		case s.synced.IsZero():
			h.warn("%s: skipped: %v", path, errTornAtStart)
		default:
			spans = append(spans, s)
		}
	}
	if len(spans) == 0 {
		return nil, fmt.Errorf("%s: %w", paths[0], errTornAtStart)
	}
	slices.SortStableFunc(spans, func(a, b span) int { return a.synced.Compare(b.synced) })
	useful := spans[:1]
	for _, s := range spans[1:] {
		if s.end.After(useful[len(useful)-1].end) {
			useful = append(useful, s)
		}
	}
	return useful, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// read takes in one segment, up to a time unless that is zero.
func (h *reader) read(path string, until time.Time) error {
	listed := map[types.UID]runtime.Object{} // the segment's first state; nil once that is complete
	var ending string
	err := readSegment(path, func(l *line) error {
		if listed == nil && !until.IsZero() && l.At.After(until) {
			ending, h.now = endStopped, later(h.now, until)
			return errStop
		}
		if h.changes++; h.changes > MaxChanges {
			return fmt.Errorf("the recording has more than the limit of %d changes; name one of its files", MaxChanges)
		}
		if listed == nil {
			h.now = later(h.now, l.At)
		}
		ending = l.End
		h.note(l)
		switch {
		case l.Set != nil:
			object, err := decode(l.Set)
			if err != nil {
				return err
			}
			if uid := object.(metav1.Object).GetUID(); listed != nil {
				listed[uid] = object
			} else {
				h.apply(uid, object)
			}
		case l.Delete != nil && listed != nil:
			delete(listed, l.Delete.UID)
		case l.Delete != nil:
			h.apply(l.Delete.UID, nil)
		case l.Synced && listed != nil:
			h.relist(l.At, listed)
			listed = nil
		}
		return h.ctx.Err()
	})
	switch {
	case err != nil:
		return err
	case listed != nil && ending != "":
		return fmt.Errorf("%s: the recording ends before the cluster's first state does: %s", path, ending)
	case listed != nil:
		return fmt.Errorf("%s: %w", path, errTornAtStart)
	case ending == "":
		h.warn("%s: the recording breaks off at %s: it is still being written, or its scheduler was killed or its disk full",
			path, h.now.Format(time.RFC3339))
	case ending != endStopped:
		h.warn("%s: the recording breaks off at %s: %s", path, h.now.Format(time.RFC3339), ending)
	}
	return nil
}

// note takes in what a line says of anything but objects.
func (h *reader) note(l *line) {
	c := h.content
	c.Kubernetes, c.Files = cmp.Or(l.Kubernetes, c.Kubernetes), cmp.Or(l.Files, c.Files)
	if l.Withheld != nil {
		c.withheld[*l.Withheld] = true
	}
	if l.Revision != "" {
		c.Revisions = append(slices.DeleteFunc(c.Revisions, func(r string) bool { return r == l.Revision }), l.Revision)
	}
	if l.Moving != "" && !h.now.IsZero() && h.visit != nil {
		h.visit(Change{At: h.now, Moving: l.Moving})
	}
	if l.Feed == nil {
		return
	}
	source := l.Feed.Source
	if l.Feed.Replace || h.feeds[source] == nil {
		h.feeds[source] = map[string]json.RawMessage{}
	}
	for _, name := range l.Feed.Delete {
		delete(h.feeds[source], name)
	}
	maps.Copy(h.feeds[source], l.Feed.Set)
	if first := c.First.Feeds; first != nil && first[source] == nil {
		first[source] = maps.Clone(h.feeds[source])
	}
	if !h.now.IsZero() && h.visit != nil {
		h.visit(Change{At: h.now, Feed: l.Feed})
	}
}

func decode(text json.RawMessage) (runtime.Object, error) {
	var kind metav1.TypeMeta
	if err := json.Unmarshal(text, &kind); err != nil {
		return nil, err
	}
	object, err := scheme.Scheme.New(kind.GroupVersionKind())
	meta, hasMeta := object.(metav1.Object)
	if err != nil || !hasMeta {
		return nil, fmt.Errorf("the kind %q of %q is unknown", kind.Kind, kind.APIVersion)
	}
	if err := utiljson.Unmarshal(text, object); err != nil {
		return nil, fmt.Errorf("%s: %w", kind.Kind, err)
	}
	if meta.GetUID() == "" || meta.GetName() == "" {
		return nil, fmt.Errorf("the %s has no name or no uid", kind.Kind)
	}
	meta.SetResourceVersion("1") // it has been stored by a server
	return object, nil
}

// apply sets an object, or with nil deletes it.
func (h *reader) apply(uid types.UID, after runtime.Object) {
	before := h.objects[uid]
	if after != nil {
		h.objects[uid] = after
	} else {
		delete(h.objects, uid)
	}
	if h.visit != nil && (before != nil || after != nil) {
		h.visit(Change{At: h.now, Before: before, After: after})
	}
}

// relist takes in the first state of a segment.
func (h *reader) relist(at time.Time, listed map[types.UID]runtime.Object) {
	if h.now.IsZero() {
		h.now, h.objects = at, listed
		h.content.First = h.state()
		if h.begin != nil {
			h.begin(h.content.First)
		}
		return
	}
	if gap := at.Sub(h.now); gap > time.Second {
		h.warn("nothing was recorded for %s from %s", gap.Round(time.Second), h.now.Format(time.RFC3339))
	}
	h.now = later(h.now, at)
	for _, uid := range slices.Sorted(maps.Keys(h.objects)) {
		if listed[uid] == nil {
			h.apply(uid, nil)
		}
	}
	for _, object := range oldestFirst(listed) {
		h.apply(object.(metav1.Object).GetUID(), object)
	}
}

func (h *reader) state() State {
	s := State{At: h.now, Objects: oldestFirst(h.objects), Feeds: map[FeedSource]map[string]json.RawMessage{}}
	for source, entries := range h.feeds {
		s.Feeds[source] = maps.Clone(entries)
	}
	return s
}

func oldestFirst(objects map[types.UID]runtime.Object) []runtime.Object {
	return slices.SortedFunc(maps.Values(objects), func(x, y runtime.Object) int {
		a, b := x.(metav1.Object), y.(metav1.Object)
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()),
			cmp.Compare(a.GetUID(), b.GetUID()))
	})
}

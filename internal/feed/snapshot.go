package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Snapshot is what feeds hold at one moment, for a cluster in memory. In the zero value, a feed of
// objects has only those that the cluster itself holds, and a query is unread.
type Snapshot struct {
	// Objects come from files, and are of kinds that only feeds read. They replace a server's of the same name.
	Objects []*unstructured.Unstructured
	// Kinds are those of the files' other objects.
	Kinds []schema.GroupVersionKind
	// IsNode, if set, lets Read tell of a feed whose keys should name nodes and do not.
	IsNode NodeTest

	read map[definition]*reading
}

// reading is what a server gave for one feed.
type reading struct {
	objects    []*unstructured.Unstructured
	namespaced bool
	query      answer
	err        error
}

// Read asks the servers, side by side, for each feed that has not been read.
// It returns the state of each that is incomplete or stays unread.
func (s *Snapshot) Read(ctx context.Context, servers Servers, feeds []evaluator.Feed) (troubled []Status) {
	if s.read == nil {
		s.read = map[definition]*reading{}
	}
	feeds = slices.DeleteFunc(slices.Clone(feeds), func(f evaluator.Feed) bool { return s.read[definitionOf(f)] != nil })
	var running sync.WaitGroup
	for _, f := range feeds {
		r := &reading{}
		s.read[definitionOf(f)] = r
		running.Go(func() {
			if f.Prometheus != nil {
				r.query, r.err = servers.Prometheus.read(ctx, f)
			} else if servers.Cluster != nil {
				r.err = r.list(ctx, servers.Cluster, f)
			} else {
				r.err = s.checkSpelling(f)
			}
		})
	}
	running.Wait()
	for _, f := range feeds {
		r := s.read[definitionOf(f)]
		s.layOver(f, r)
		content, note, err := s.content(f, nil)
		if f.ByNode {
			note = joinNotes(note, s.IsNode.noteStrayKeys(maps.Keys(content.Set)))
		}
		if err != nil {
			troubled = append(troubled, Status{Key: f.Key, File: f.File, Failure: err.Error(), Defaulted: s.Defaults(f)})
		} else if note != "" {
			troubled = append(troubled, Status{Key: f.Key, File: f.File, Up: true, Note: note})
		}
	}
	return troubled
}

// checkSpelling refuses a near miss of a built-in kind or of one in the files, as a server does.
func (s *Snapshot) checkSpelling(f evaluator.Feed) error {
	want := kindOf(f.Objects)
	known := slices.Clone(s.Kinds)
	for _, object := range s.Objects {
		known = append(known, object.GroupVersionKind())
	}
	for name := range scheme.Scheme.KnownTypes(want.GroupVersion()) {
		known = append(known, want.GroupVersion().WithKind(name))
	}
	if slices.Contains(known, want) {
		return nil
	}
	for _, kind := range known {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		if kind.Group == want.Group && (strings.EqualFold(kind.Kind, want.Kind) || strings.EqualFold(plural.Resource, want.Kind)) {
			return fmt.Errorf("the input has no kind %s of %s; did you mean %s of %s?", want.Kind, want.GroupVersion(), kind.Kind, kind.GroupVersion())
		}
	}
	return nil
}

func (r *reading) list(ctx context.Context, cluster *Cluster, f evaluator.Feed) error {
	resource, err := cluster.discover(ctx, f.Objects)
	if err != nil {
		return err
	}
	r.namespaced = resource.namespaced
	sizes := newTally(cluster.limits)
	_, err = resource.list(ctx, func(object *unstructured.Unstructured) error {
		object.SetManagedFields(nil)
		r.objects = append(r.objects, object)
		return sizes.set(NewChange(f), object)
	})
	return err
}

// layOver does to the files' objects of a feed's kind what applying them to the server would.
func (s *Snapshot) layOver(f evaluator.Feed, r *reading) {
	stored := map[string]*unstructured.Unstructured{}
	for _, object := range r.objects {
		stored[KeyOf(object)] = object
	}
	for _, object := range s.Objects {
		if !Reads(f, object.GroupVersionKind()) {
			continue
		}
		if r.namespaced && object.GetNamespace() == "" {
			object.SetNamespace(metav1.NamespaceDefault)
		}
		if earlier := stored[KeyOf(object)]; earlier != nil {
			object.SetUID(earlier.GetUID())
		}
	}
}

// AllObjects returns the objects that were read from a server, and then those of the files.
func (s *Snapshot) AllObjects() []*unstructured.Unstructured {
	var all []*unstructured.Unstructured
	for _, r := range s.read {
		all = append(all, r.objects...)
	}
	return append(all, s.Objects...)
}

// Unread reports whether a feed has no reading, or one that failed.
func (s *Snapshot) Unread(f evaluator.Feed) bool {
	r := s.read[definitionOf(f)]
	return r == nil && f.Prometheus != nil || r != nil && r.err != nil
}

// Defaults reports whether rules see a feed's default. A command needs no Prometheus, so having none is no slip.
func (s *Snapshot) Defaults(f evaluator.Feed) bool {
	if r := s.read[definitionOf(f)]; r != nil && !errors.Is(r.err, errNoPrometheus) {
		return defaults(f, r.err)
	}
	return f.Prometheus != nil && f.Default != ""
}

// content returns all that a feed holds and a note of what it lacks, or why it is unread.
func (s *Snapshot) content(f evaluator.Feed, held []runtime.Object) (loop.Fed, string, error) {
	r := s.read[definitionOf(f)]
	switch {
	case r == nil && f.Prometheus != nil:
		return loop.Fed{}, "", errNoPrometheus
	case r == nil:
		r = &reading{}
	case r.err != nil || f.Prometheus != nil:
		return r.query.content(f), r.query.note, r.err
	}
	content := NewContent(f)
	var errs []error
	for _, object := range slices.Concat(r.objects, s.Objects) {
		errs = append(errs, content.Observe(object))
	}
	for _, object := range held {
		if err := content.Observe(object); err != nil {
			errs = append(errs, err)
		}
	}
	return content.Update(), noteCutObjects(content.cut), errors.Join(errs...)
}

// Contents returns the content of each of a set's feeds that has been read or has a default.
// held are the objects of the cluster in memory, which replace the snapshot's of the same name.
func (s *Snapshot) Contents(set *evaluator.PolicySet, held []runtime.Object) []loop.Fed {
	var all []loop.Fed
	for _, f := range set.Feeds() {
		if content, _, err := s.content(f, held); err == nil {
			all = append(all, content)
		} else if s.Defaults(f) {
			update, _ := f.DefaultUpdate()
			all = append(all, loop.Fed{FeedUpdate: update})
		}
	}
	return all
}

// Observe takes in the present version of an object of any kind, as the feed's watch would.
func (c *Change) Observe(object runtime.Object) error {
	f, kind := c.update.Feed, KindOf(object)
	if !Reads(f, kind) {
		return nil
	}
	if meta := object.(metav1.Object); !selects(f, meta) {
		c.Delete(KeyOf(meta))
		return nil
	}
	whole, isWhole := object.(*unstructured.Unstructured)
	if !isWhole {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		whole = &unstructured.Unstructured{Object: fields}
		whole.SetGroupVersionKind(kind)
	}
	_, err := c.Set(whole)
	return err
}

// KindOf returns the kind of an object, which a typed one need not state.
func KindOf(object runtime.Object) schema.GroupVersionKind {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return schema.GroupVersionKind{}
	}
	return kinds[0]
}

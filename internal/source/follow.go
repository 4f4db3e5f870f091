package source

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// orderWait is the longest that a compiled ConfigMap waits for those that changed before
// it. Without it, a name that two of them define would go to the faster compile.
const orderWait = 300 * time.Millisecond

// follower keeps the layers in step with a cluster's ConfigMaps. One goroutine
// owns it, and each ConfigMap compiles in a goroutine of its own.
type follower struct {
	*Registry
	publish func(*evaluator.PolicySet)
	store   cache.Store
	entries map[types.UID]*entry
	copies  map[string]*storedCopy
	// retired gives, by copy name, the version at which a source lost its label.
	// A copy from before then must not come back with the label.
	retired map[string]string
	results chan func() // edits from finished jobs, to make under the lock
	running sync.WaitGroup
}

type entry struct {
	*layer
	loaded   *corev1.ConfigMap // whose content was last given to a job
	restored *storedCopy       // the same for its copy
	job      *job              // nil if idle
}

type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// follow blocks until ctx ends and its goroutines have.
func (r *Registry) follow(ctx context.Context, publish func(*evaluator.PolicySet)) {
	f := &follower{Registry: r, publish: publish, entries: map[types.UID]*entry{}, retired: map[string]string{}, results: make(chan func())}
	defer f.running.Wait()
	changed, synced := f.watch(ctx)
	if !synced || f.adoptAll(ctx) != nil {
		return
	}
	f.running.Go(func() { newReporter(r).run(ctx) })
	for edit := func() {}; ; {
		sources := f.list()
		r.change(publish, func() {
			edit()
			f.reconcile(ctx, sources)
		})
		select {
		case edit = <-f.results:
		case <-changed:
			edit = func() {}
		case <-ctx.Done():
			return
		}
	}
}

// watch returns once the ConfigMaps have been listed, or ctx has ended.
func (f *follower) watch(ctx context.Context) (changed chan struct{}, synced bool) {
	informer := coreinformers.NewFilteredConfigMapInformer(f.cluster.Client, f.cluster.Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = selector })
	f.store, changed = informer.GetStore(), make(chan struct{}, 1)
	// Neither call can fail before the informer runs.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { signal(changed) },
		UpdateFunc: func(_, _ any) { signal(changed) },
		DeleteFunc: func(any) { signal(changed) },
	})
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		switch {
		case ctx.Err() != nil:
		case !informer.HasSynced():
			f.log.Error("Scheduling waits until the ConfigMaps of policies can be read; allow list and watch on them, or pass --policy-configmaps=false",
				"namespace", f.cluster.Namespace, "err", err)
		case apierrors.IsForbidden(err):
			f.log.Error("Cannot watch the ConfigMaps of policies; those last read stay in force", "namespace", f.cluster.Namespace, "err", err)
		default:
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	})
	f.running.Go(func() { informer.RunWithContext(ctx) })
	return changed, cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
}

// list returns the sources, oldest first, and brings f.copies up to date.
func (f *follower) list() (sources []*corev1.ConfigMap) {
	copies := map[string]*storedCopy{}
	for _, item := range f.store.List() {
		object := item.(*corev1.ConfigMap)
		if IsPolicyConfigMap(object) {
			sources = append(sources, object)
		} else if known := f.copies[object.Name]; known != nil && known.object == object {
			copies[object.Name] = known
		} else if strings.Contains(object.Name, copyInfix) { // never delete what is not ours
			copies[object.Name] = decodeCopy(object)
		}
	}
	f.copies = copies
	slices.SortFunc(sources, byAge)
	return sources
}

func (f *follower) adoptAll(ctx context.Context) error {
	sources := f.list()
	layers, err := f.adopt(ctx, sources, f.copyOf)
	if err != nil {
		return err
	}
	for i, object := range sources {
		f.entries[object.UID] = &entry{layer: layers[i], loaded: object, restored: f.copyOf(object)}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reconcile(ctx, sources)
	f.ready = true
	f.log.Info("Read the ConfigMaps of policies", "namespace", f.cluster.Namespace, "count", len(sources), "revision", f.set.Revision())
	f.logWarnings()
	f.publish(f.set)
	return nil
}

func (f *follower) copyOf(source *corev1.ConfigMap) *storedCopy {
	name := copyName(source)
	stored := f.copies[name]
	if version, retired := f.retired[name]; stored != nil && retired && compareVersions(stored.version, version) <= 0 {
		return nil
	}
	return stored
}

// reconcile notes what has gone and starts a job for what has changed. It needs the lock.
func (f *follower) reconcile(ctx context.Context, sources []*corev1.ConfigMap) {
	gone, unused := maps.Clone(f.entries), maps.Clone(f.copies)
	for _, object := range sources {
		delete(gone, object.UID)
		e := f.entries[object.UID]
		if e == nil {
			e = &entry{layer: f.addConfigMap(object)}
			f.entries[object.UID] = e
		}
		e.configMap.object, e.configMap.stored = object, f.copyOf(object)
		if e.configMap.stored != nil {
			delete(unused, copyName(object))
		}
		f.advance(ctx, e)
	}
	for uid, e := range gone {
		delete(f.entries, uid)
		if e.job != nil {
			e.job.cancel()
		}
		object := e.configMap.object
		e.leaving, e.waiting, e.fallback = true, nil, nil
		f.retired[copyName(object)] = object.ResourceVersion
		if f.leading {
			f.released = append(f.released, object)
		}
	}
	maps.DeleteFunc(f.retired, func(name, _ string) bool { return unused[name] == nil })
	f.orphans = slices.Collect(maps.Values(unused))
}

func (f *follower) advance(ctx context.Context, e *entry) {
	object, stored := e.configMap.object, e.configMap.stored
	edited := e.loaded == nil || !sameContent(e.loaded, object)
	switch {
	case e.job != nil:
		// New data waits its turn, or data that changes faster than it loads would never come into force.
		if edited && !sameRulesIn(e.loaded, object) {
			e.job.cancel()
		}
	case edited:
		f.arrivals++
		e.loaded, e.arrival = object, f.arrivals
		previous := e.begin()
		f.start(ctx, e, func(ctx context.Context) func() {
			next, err := loadConfigMap(ctx, object, previous)
			return func() { f.offer(e.layer, next, err) }
		})
	case e.failure != "" && stored != e.restored && stored.newerThan(e.good):
		// The leader saw a good version that this replica missed.
		e.restored = stored
		previous := e.good
		f.start(ctx, e, func(ctx context.Context) func() {
			c, err := restore(ctx, object, stored, previous)
			return func() { f.offerCopy(e.layer, c, err) }
		})
	}
	e.configMap.loading = e.job != nil
}

// start runs work in the background. Unless the job is cancelled, the edit that work returns is made under the lock.
func (f *follower) start(ctx context.Context, e *entry, work func(context.Context) func()) {
	var earlier []*job
	for _, other := range f.entries {
		if other.job != nil {
			earlier = append(earlier, other.job)
		}
	}
	jobCtx, cancel := context.WithCancel(ctx)
	j := &job{cancel: cancel, done: make(chan struct{})}
	e.job = j
	f.running.Go(func() {
		defer close(j.done)
		edit := work(jobCtx)
		patience, stop := context.WithTimeout(jobCtx, orderWait)
		defer stop()
		for _, other := range earlier {
			select {
			case <-other.done:
			case <-patience.Done():
			}
		}
		finish := func() {
			defer cancel()
			if e.job = nil; jobCtx.Err() == nil {
				edit()
				f.settle()
			} else {
				e.loaded = nil
			}
		}
		select {
		case f.results <- finish:
		case <-ctx.Done():
		}
	})
}

// sameContent ignores the metadata that does not name files, our own status included.
func sameContent(a, b *corev1.ConfigMap) bool {
	return a == b || maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal) &&
		a.Annotations[pathsAnnotation] == b.Annotations[pathsAnnotation]
}

func sameRulesIn(a, b *corev1.ConfigMap) bool {
	left, leftErr := readConfigMap(a)
	right, rightErr := readConfigMap(b)
	return leftErr == nil && rightErr == nil && sameRules(left.Files, right.Files)
}

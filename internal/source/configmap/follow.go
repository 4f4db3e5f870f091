package configmap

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

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// orderWait is the longest that a compiled ConfigMap waits for those that changed before
// it. Without it, a name that two of them define would go to the faster compile.
const orderWait = 300 * time.Millisecond

// follower keeps the layers in step with a cluster's ConfigMaps. One goroutine
// owns it, and each ConfigMap compiles in a goroutine of its own.
type follower struct {
	cluster *Cluster
	slot    *layers.Slot
	store   cache.Store
	copies  map[string]*storedCopy
	// retired gives, by copy name, the version at which a source lost its label.
	// A copy from before then must not come back with the label.
	retired      map[string]string
	predecessors predecessors
	results      chan func(*layers.Edit) // from finished jobs
	running      sync.WaitGroup

	// The reporter reads these too, so they are touched only within the slot's Change or Inspect.
	entries  map[types.UID]*entry
	orphans  []*storedCopy       // copies whose source has gone
	released []*corev1.ConfigMap // former sources whose status has yet to be removed
}

// entry is one ConfigMap that is a source.
type entry struct {
	layer    *layers.Layer
	object   *corev1.ConfigMap // as last seen
	stored   *storedCopy       // its copy as last seen, or nil
	loaded   *corev1.ConfigMap // whose content was last given to a job
	restored *storedCopy       // the copy that was last given to a job
	job      *job              // nil if idle
	appeared time.Time
}

type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func newFollower(cluster *Cluster, slot *layers.Slot) *follower {
	return &follower{
		cluster:      cluster,
		slot:         slot,
		retired:      map[string]string{},
		predecessors: predecessors{},
		results:      make(chan func(*layers.Edit)),
		entries:      map[types.UID]*entry{},
	}
}

// run blocks until ctx ends and its goroutines have.
func (f *follower) run(ctx context.Context) {
	defer f.running.Wait()
	changed, synced := f.watch(ctx)
	if !synced {
		return
	}
	if err := f.addExisting(ctx); err != nil {
		return // ctx has ended
	}
	f.running.Go(func() { newReporter(f).run(ctx) })
	for {
		var finishJob func(*layers.Edit)
		select {
		case finishJob = <-f.results:
		case <-changed:
		case <-ctx.Done():
			return
		}
		sources := f.list()
		f.slot.Change(func(edit *layers.Edit) {
			if finishJob != nil {
				finishJob(edit)
			}
			f.reconcile(ctx, edit, sources)
		})
	}
}

// watch returns once the ConfigMaps have been listed, or ctx has ended.
func (f *follower) watch(ctx context.Context) (changed chan struct{}, synced bool) {
	informer := coreinformers.NewFilteredConfigMapInformer(f.cluster.Client, f.cluster.Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = selector })
	f.store = informer.GetStore()
	changed = make(chan struct{}, 1)
	// Neither call can fail before the informer runs.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { layers.Signal(changed) },
		UpdateFunc: func(_, _ any) { layers.Signal(changed) },
		DeleteFunc: func(any) { layers.Signal(changed) },
	})
	log := f.slot.Log().With("namespace", f.cluster.Namespace)
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		switch {
		case ctx.Err() != nil:
		case !informer.HasSynced():
			log.Error("Scheduling waits until the ConfigMaps of policies can be read; "+
				"allow list and watch on them, or pass --policy-configmaps=false", "err", err)
		case apierrors.IsForbidden(err):
			log.Error("Cannot watch the ConfigMaps of policies; those last read stay in force", "err", err)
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
		known := f.copies[object.Name]
		switch {
		case IsSource(object):
			sources = append(sources, object)
		case known != nil && known.object == object:
			copies[object.Name] = known
		case strings.Contains(object.Name, copyInfix): // never delete what is not ours
			copies[object.Name] = decodeCopy(object)
		}
	}
	f.copies = copies
	slices.SortFunc(sources, byAge)
	return sources
}

// addExisting adds the ConfigMaps of the first list in one step. It fails only if ctx ends.
func (f *follower) addExisting(ctx context.Context) error {
	sources := f.list()
	var all []*existing
	for _, object := range sources {
		all = append(all, &existing{object: object, stored: f.copyOf(object)})
	}
	if err := loadAll(ctx, all); err != nil {
		return err
	}
	f.slot.Change(func(edit *layers.Edit) {
		addAll(edit, f.slot, all)
		for _, e := range all {
			f.entries[e.object.UID] = &entry{layer: e.layer, loaded: e.object, restored: e.stored}
		}
		f.reconcile(ctx, edit, sources)
		f.slot.Log().Info("Read the ConfigMaps of policies",
			"namespace", f.cluster.Namespace, "count", len(sources), "revision", edit.Revision())
		edit.Ready()
	})
	return nil
}

func (f *follower) copyOf(source *corev1.ConfigMap) *storedCopy {
	name := copyName(source)
	stored := f.copies[name]
	retiredAt, retired := f.retired[name]
	if stored != nil && retired && !laterVersion(stored.version, retiredAt) {
		return nil
	}
	return stored
}

// reconcile notes what has come and gone, and starts a job for what has changed.
func (f *follower) reconcile(ctx context.Context, edit *layers.Edit, sources []*corev1.ConfigMap) {
	gone := maps.Clone(f.entries)
	unused := maps.Clone(f.copies)
	for _, object := range sources {
		delete(gone, object.UID)
		e := f.entries[object.UID]
		if e == nil {
			e = &entry{layer: edit.AddPeer(sourceName(object)), appeared: time.Now()}
			f.entries[object.UID] = e
		}
		e.object = object
		e.stored = f.copyOf(object)
		if e.stored != nil {
			delete(unused, copyName(object))
		}
		f.loadEdit(ctx, edit, e)
	}
	for _, e := range gone {
		f.remove(edit, e)
	}
	edit.Settle()
	for _, e := range f.entries {
		if edit.Good(e.layer) != nil {
			f.predecessors.replacedBy(e.object)
		}
	}
	for _, object := range sources {
		f.findLastGood(ctx, edit, f.entries[object.UID])
	}
	f.predecessors.forget(f.entries)
	maps.DeleteFunc(f.retired, func(name, _ string) bool { return unused[name] == nil })
	f.orphans = slices.Collect(maps.Values(unused))
}

func (f *follower) remove(edit *layers.Edit, e *entry) {
	delete(f.entries, e.object.UID)
	if e.job != nil {
		e.job.cancel()
	}
	f.predecessors.add(e.object, edit.Good(e.layer))
	edit.Remove(e.layer)
	f.retired[copyName(e.object)] = e.object.ResourceVersion
	if edit.Leading() {
		f.released = append(f.released, e.object)
	}
}

// loadEdit starts to load a ConfigMap's content, if that is new.
func (f *follower) loadEdit(ctx context.Context, edit *layers.Edit, e *entry) {
	object := e.object
	if e.loaded != nil && sameContent(e.loaded, object) {
		return
	}
	if e.job != nil {
		// New data waits its turn, or data that changes faster than it loads would never come into force.
		if !sameRulesIn(e.loaded, object) {
			e.job.cancel()
		}
		return
	}
	e.loaded = object
	previous := edit.Begin(e.layer)
	f.start(ctx, e, func(ctx context.Context) func(*layers.Edit) {
		loaded := load(ctx, object, previous)
		return func(edit *layers.Edit) { edit.Offer(e.layer, loaded) }
	})
}

// findLastGood starts to restore a broken ConfigMap's last good content, if there is any that it lacks.
func (f *follower) findLastGood(ctx context.Context, edit *layers.Edit, e *entry) {
	if e.job != nil {
		return
	}
	state := edit.State(e.layer)
	if state.Failure == "" {
		return
	}
	var stored *storedCopy
	if e.stored != e.restored && e.stored.newerThan(state.Good) {
		// The leader saw a good version that this replica missed.
		stored = e.stored
		e.restored = stored
	} else if state.Good == nil {
		stored = f.predecessors.take(e)
	}
	if stored == nil {
		return
	}
	object := e.object
	f.start(ctx, e, func(ctx context.Context) func(*layers.Edit) {
		good, err := restore(ctx, object, stored, state.Good)
		return func(edit *layers.Edit) {
			if err != nil {
				rejectCopy(edit, f.slot, e.layer, object, err)
				return
			}
			edit.SetRestoreProblem(e.layer, "")
			edit.Restore(e.layer, good)
		}
	})
}

// start runs work in the background. Unless the job is cancelled, the edit that work returns is then made.
func (f *follower) start(ctx context.Context, e *entry, work func(context.Context) func(*layers.Edit)) {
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
		apply := work(jobCtx)
		awaitJobs(jobCtx, earlier)
		finish := func(edit *layers.Edit) {
			defer cancel()
			e.job = nil
			if jobCtx.Err() != nil {
				e.loaded = nil
				return
			}
			apply(edit)
			edit.Settle()
		}
		select {
		case f.results <- finish:
		case <-ctx.Done():
		}
	})
}

// awaitJobs waits for jobs to end, for at most orderWait in all.
func awaitJobs(ctx context.Context, jobs []*job) {
	ctx, cancel := context.WithTimeout(ctx, orderWait)
	defer cancel()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}
}

// sameContent ignores the metadata that does not name files, our own status included.
func sameContent(a, b *corev1.ConfigMap) bool {
	return a == b || maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal) &&
		a.Annotations[pathsAnnotation] == b.Annotations[pathsAnnotation]
}

func sameRulesIn(a, b *corev1.ConfigMap) bool {
	left, leftErr := read(a)
	right, rightErr := read(b)
	return leftErr == nil && rightErr == nil && layers.SameRules(left.Files, right.Files)
}

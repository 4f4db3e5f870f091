package configmap

import (
	"bytes"
	"context"
	"maps"
	"slices"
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
	copies  copies
	// retired gives, by a copy's UID, the version at which its source was deleted or lost its label.
	// A copy from before then must not come back with the name or the label.
	retired      map[types.UID]string
	predecessors predecessors
	results      chan func(*layers.Edit) // from finished jobs
	running      sync.WaitGroup

	// The reporter reads these too, so they are touched only within the slot's Change or Inspect.
	entries  map[types.UID]*entry
	record   *corev1.ConfigMap // see Cluster.Record; as last seen, or nil
	orphans  []orphan
	released []*corev1.ConfigMap // former sources whose status has yet to be removed
}

// orphan is a copy that no source needs.
type orphan struct {
	*storedCopy
	wait time.Duration // from its creation, for a source that may be on its way back from a backup
}

// entry is one ConfigMap that is a source.
type entry struct {
	layer    *layers.Layer
	object   *corev1.ConfigMap // as last seen
	stored   *storedCopy       // its copy as last seen, or nil
	backup   *storedCopy       // see copies.backupOf
	loaded   *corev1.ConfigMap // whose content was last given to a job
	content  string            // see contentDigest; of loaded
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
		retired:      map[types.UID]string{},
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
		sources, record := f.list()
		f.slot.Change(func(edit *layers.Edit) {
			if finishJob != nil {
				finishJob(edit)
			}
			f.reconcile(ctx, edit, sources)
			f.expect(edit, record)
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

// list returns the sources, oldest first, and the record if there is one. It brings f.copies up to date.
func (f *follower) list() (sources []*corev1.ConfigMap, record *corev1.ConfigMap) {
	listed := copies{}
	for _, item := range f.store.List() {
		object := item.(*corev1.ConfigMap)
		known := f.copies[object.Name]
		switch {
		case IsSource(object):
			sources = append(sources, object)
		case object.Labels[Label] == recordLabelValue:
			if object.Name == f.cluster.Record {
				record = object
			}
		case known != nil && known.object == object:
			listed[object.Name] = known
		case isCopy(object):
			listed[object.Name] = decodeCopy(object)
		}
	}
	f.copies = listed
	slices.SortFunc(sources, byAge)
	return sources, record
}

// addExisting adds the ConfigMaps of the first list in one step. It fails only if ctx ends.
func (f *follower) addExisting(ctx context.Context) error {
	sources, record := f.list()
	var all []*existing
	for _, object := range sources {
		best := lastGood(f.copies[copyName(object)], f.copies.backupOf(object))
		all = append(all, &existing{object: object, stored: best})
	}
	if err := loadAll(ctx, all); err != nil {
		return err
	}
	f.slot.Change(func(edit *layers.Edit) {
		addAll(edit, f.slot, all)
		for _, e := range all {
			edit.EditedAgo(e.layer, editedAgo(e.object, time.Now()))
			if !e.neverGood() {
				edit.Await(e.layer)
			}
			f.entries[e.object.UID] = &entry{
				layer: e.layer, loaded: e.object, content: contentDigest(e.object), restored: e.stored,
			}
		}
		f.reconcile(ctx, edit, sources)
		f.expect(edit, record)
		f.slot.Log().Info("Read the ConfigMaps of policies",
			"namespace", f.cluster.Namespace, "count", len(sources), "revision", edit.Revision())
		edit.Ready()
	})
	return nil
}

// usableCopies leaves out those that are retired.
func (f *follower) usableCopies() copies {
	usable := maps.Clone(f.copies)
	maps.DeleteFunc(usable, func(_ string, c *storedCopy) bool {
		retiredAt, retired := f.retired[c.object.UID]
		return retired && !laterVersion(c.version, retiredAt)
	})
	return usable
}

// reconcile notes what has come and gone, and starts a job for what has changed.
func (f *follower) reconcile(ctx context.Context, edit *layers.Edit, sources []*corev1.ConfigMap) {
	gone := maps.Clone(f.entries)
	for _, object := range sources {
		delete(gone, object.UID)
	}
	for _, e := range gone {
		f.remove(edit, e)
	}
	usable := f.usableCopies()
	for _, object := range sources {
		e := f.entries[object.UID]
		if e == nil {
			e = &entry{layer: edit.AddPeer(sourceName(object)), appeared: time.Now()}
			f.entries[object.UID] = e
		}
		e.object = object
		e.stored, e.backup = usable[copyName(object)], usable.backupOf(object)
		f.loadEdit(ctx, edit, e)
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
	f.findOrphans(edit)
}

// findOrphans lists the copies to delete. That of a backup stays until its source is good and has one of its own.
func (f *follower) findOrphans(edit *layers.Edit) {
	unused := map[*storedCopy]time.Duration{}
	for _, c := range f.copies {
		unused[c] = restoreWindow
	}
	for _, e := range f.entries {
		delete(unused, e.stored)
		delete(unused, e.backup)
		if e.backup != nil && e.job == nil && e.stored.hasContent() && edit.State(e.layer).Failure == "" {
			unused[e.backup] = 0
		}
	}
	f.orphans = nil
	retired := map[types.UID]string{}
	for c, wait := range unused {
		if version, is := f.retired[c.object.UID]; is {
			retired[c.object.UID], wait = version, 0
		}
		f.orphans = append(f.orphans, orphan{c, wait})
	}
	f.retired = retired
}

func (f *follower) remove(edit *layers.Edit, e *entry) {
	delete(f.entries, e.object.UID)
	if e.job != nil {
		e.job.cancel()
	}
	f.predecessors.add(e.object, edit.Good(e.layer))
	edit.Remove(e.layer)
	if own := f.copies[copyName(e.object)]; own != nil {
		f.retired[own.object.UID] = e.object.ResourceVersion
	}
	if e.backup != nil {
		f.retired[e.backup.object.UID] = e.backup.version
	}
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
	e.loaded, e.content = object, contentDigest(object)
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
		edit.SetRestoreProblem(e.layer, "")
		return
	}
	stored := e.stored
	if state.Good == nil {
		stored = lastGood(e.stored, e.backup)
	}
	switch {
	case stored != e.restored && !stored.isEmpty() && stored.newerThan(state.Good):
		// The leader saw a good version that this replica missed, or a backup has brought one.
		e.restored = stored
	case state.Good != nil:
		return
	default:
		if stored.isEmpty() {
			edit.Excuse(e.layer)
			edit.SetRestoreProblem(e.layer, "")
		}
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

// Package configmap reads policies from labelled ConfigMaps. While it follows a cluster's, the
// leader also stores each one's last good content, sets its status and records events about it.
package configmap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// selector picks sources, their stored copies, and records.
const selector = Label + " in (true," + copyLabelValue + "," + recordLabelValue + ")"

// Cluster says where a cluster's policies are.
type Cluster struct {
	Client    kubernetes.Interface
	Namespace string
	// Follow leaves the ConfigMaps to Registry.Watch, so that opening sends no request.
	// ConfigMaps from files are then ignored.
	Follow bool
	// Record names the ConfigMap with the leader's layers.Record. If it is empty, none is read or written.
	Record string
	// Events must be set before Registry.Watch follows the ConfigMaps.
	Events EventRecorder
}

// EventRecorder writes events in the background. A binder.Binder is one.
type EventRecorder interface {
	Event(regarding, related runtime.Object, controller, eventType, reason, action, note string)
}

// Kind returns the source of policies that is the ConfigMaps of a cluster, which may be nil, and of files.
// One from a file replaces the cluster's of the same name, and is an error if it is broken.
func Kind(cluster *Cluster, fromFiles []*corev1.ConfigMap) layers.Kind {
	return &kind{cluster: cluster, fromFiles: fromFiles}
}

type kind struct {
	cluster   *Cluster
	fromFiles []*corev1.ConfigMap
}

func (k *kind) follows() bool { return k.cluster != nil && k.cluster.Follow }

func (k *kind) Open(ctx context.Context, slot *layers.Slot) error {
	if k.cluster == nil && len(k.fromFiles) == 0 {
		return nil
	}
	if err := slot.LinkEarlier(); err != nil {
		return err
	}
	if k.follows() {
		slot.Postpone()
		return nil
	}
	return k.readOnce(ctx, slot)
}

func (k *kind) Follow(ctx context.Context, slot *layers.Slot) {
	if k.follows() {
		newFollower(k.cluster, slot).run(ctx)
	}
}

// readOnce adds the cluster's ConfigMaps as they are now, and then those of the files.
func (k *kind) readOnce(ctx context.Context, slot *layers.Slot) error {
	given := map[string]bool{}
	var fromFiles []*existing
	for _, object := range k.fromFiles {
		if !IsSource(object) {
			continue
		}
		if given[object.Name] {
			return fmt.Errorf("%s: two ConfigMaps of policies have this name", sourceName(object))
		}
		given[object.Name] = true
		fromFiles = append(fromFiles, &existing{object: object})
	}
	live, err := k.list(ctx)
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(e *existing) bool { return given[e.object.Name] })
	all := append(live, fromFiles...)
	if err := loadAll(ctx, all); err != nil {
		return err
	}
	var errs []error
	slot.Change(func(edit *layers.Edit) {
		addAll(edit, slot, all)
		for _, e := range live {
			if state := edit.State(e.layer); state.Good == nil && !e.neverGood() {
				why := cmp.Or(state.RestoreProblem, "it has no usable last good copy")
				edit.SetRestoreProblem(e.layer, why+"; a scheduler that started so places no pod")
			}
		}
		for _, e := range fromFiles {
			if failure := edit.State(e.layer).Failure; failure != "" {
				errs = append(errs, errors.New(failure))
			}
		}
	})
	return errors.Join(errs...)
}

// list returns the cluster's sources, oldest first.
func (k *kind) list(ctx context.Context) ([]*existing, error) {
	if k.cluster == nil {
		return nil, nil
	}
	list, err := k.cluster.Client.CoreV1().ConfigMaps(k.cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("list the ConfigMaps of policies in %s (--policy-configmaps=false does without them): %w",
			k.cluster.Namespace, err)
	}
	var sources []*corev1.ConfigMap
	stored := copies{}
	for i := range list.Items {
		object := &list.Items[i]
		if IsSource(object) {
			sources = append(sources, object)
		} else if isCopy(object) {
			stored[object.Name] = decodeCopy(object)
		}
	}
	slices.SortFunc(sources, byAge)
	var found []*existing
	for _, object := range sources {
		best := lastGood(stored[copyName(object)], stored.backupOf(object))
		found = append(found, &existing{object: object, stored: best})
	}
	return found, nil
}

func byAge(a, b *corev1.ConfigMap) int {
	byVersion, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // 0 if malformed
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), byVersion)
}

// laterVersion reports whether resourceVersion a is known to be after b.
func laterVersion(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// existing is a ConfigMap that is there at the start.
type existing struct {
	object *corev1.ConfigMap
	stored *storedCopy // nil if it has no copy

	// Set by loadAll.
	newest     layers.Loaded
	restored   *layers.Content
	restoreErr error

	layer *layers.Layer // set by addAll
}

// neverGood reports whether its copy shows that no rules are missing while it is broken.
func (e *existing) neverGood() bool { return e.stored.isEmpty() && e.restoreErr == nil }

// editedAgo returns how long ago a ConfigMap's content changed. An edit that its status does not describe is new,
// since no leader has seen it. Any other is older than the status, whatever has changed the metadata since.
func editedAgo(object *corev1.ConfigMap, now time.Time) time.Duration {
	if statusOf(object.ObjectMeta).Content != contentDigest(object) {
		return 0
	}
	edited, described := object.CreationTimestamp.Time, now
	for _, write := range object.ManagedFields {
		switch {
		case write.Time == nil:
		case write.Manager == fieldManager:
			described = write.Time.Time
		case write.Time.After(edited):
			edited = write.Time.Time
		}
	}
	return max(now.Sub(edited), now.Sub(described), 0)
}

// loadAll compiles the ConfigMaps and their copies, one on each core. It fails only if ctx ends.
func loadAll(ctx context.Context, all []*existing) error {
	var loading sync.WaitGroup
	cores := make(chan struct{}, goruntime.GOMAXPROCS(0))
	for _, e := range all {
		cores <- struct{}{}
		loading.Go(func() {
			defer func() { <-cores }()
			e.restored, e.restoreErr = restore(ctx, e.object, e.stored, nil)
			e.newest = load(ctx, e.object, e.restored)
		})
	}
	loading.Wait()
	return ctx.Err()
}

// addAll adds the ConfigMaps, oldest first. Their stored copies go in first,
// so that each keeps the names that it had before a restart.
func addAll(edit *layers.Edit, slot *layers.Slot, all []*existing) {
	for _, e := range all {
		e.layer = edit.AddPeer(sourceName(e.object))
		if e.restoreErr != nil {
			rejectCopy(edit, slot, e.layer, e.object, e.restoreErr)
		} else if e.restored != nil {
			edit.Restore(e.layer, e.restored)
		}
	}
	edit.Settle()
	for _, e := range all {
		edit.Offer(e.layer, e.newest)
	}
	edit.Settle()
}

func rejectCopy(edit *layers.Edit, slot *layers.Slot, layer *layers.Layer, source *corev1.ConfigMap, err error) {
	edit.SetRestoreProblem(layer, err.Error())
	slot.Log().Warn("Cannot use a ConfigMap's stored policies", "source", sourceName(source), "err", err)
}

// load compiles and tests a ConfigMap, unless previous has passed with the same files.
func load(ctx context.Context, object *corev1.ConfigMap, previous *layers.Content) layers.Loaded {
	src, err := read(object)
	if err != nil {
		return layers.Unreadable(err)
	}
	if previous != nil && layers.SameFiles(previous.Files, src.Files) {
		return layers.Passed(&layers.Content{Files: previous.Files, Bundle: previous.Bundle, Version: object.ResourceVersion})
	}
	loaded := layers.Load(ctx, src, previous)
	if loaded.Err == nil {
		loaded.Content.Version = object.ResourceVersion
	}
	return loaded
}

// restore compiles a stored copy, if there is one. Its tests passed before it was stored.
func restore(ctx context.Context, source *corev1.ConfigMap, stored *storedCopy, previous *layers.Content) (*layers.Content, error) {
	if stored == nil || stored.isEmpty() {
		return nil, nil
	}
	if stored.err != nil {
		return nil, stored.err
	}
	c, err := layers.Compile(ctx, evaluator.Source{Name: sourceName(source), Files: stored.files}, previous)
	if err != nil {
		return nil, fmt.Errorf("the stored copy %s does not compile: %w", stored.object.Name, err)
	}
	if stored.object.Name == copyName(source) { // another's version may be from another cluster
		c.Version = stored.version
	}
	return c, nil
}

package configmap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

const (
	// rewritePause spaces out the writes that could otherwise come without end: a copy
	// whose data keeps changing, and a status or copy that someone else keeps overwriting.
	rewritePause = 10 * time.Second
	watchLag     = 2 * time.Second // for which a write's reply is trusted over the watch
	retryPause   = 2 * time.Second
	writeLimit   = 10 * time.Second
	flushLimit   = 2 * time.Second // for the last writes before stopping
)

// reporter makes the leader's writes. It compares what is in force with what the
// cluster says, so a new leader finishes whatever the last one left undone.
// One goroutine owns it.
type reporter struct {
	sources *follower
	api     typedcorev1.ConfigMapInterface
	records map[types.UID]*record
	next    time.Duration   // until the next pass, if nothing changes first
	failed  map[string]bool // the errors of this pass
	logged  map[string]bool // and of the one before

	lastRecord   *corev1.ConfigMap // see Cluster.Record; as last written, or nil
	lastRecordAt time.Time
}

// record is what the reporter last wrote about one ConfigMap.
type record struct {
	stored       *storedCopy
	storedAt     time.Time
	status       string
	statusAt     time.Time
	announced    *view    // the last to get an event, or to differ from that only in data
	failing      []string // the policies' failures that have had an event
	feedProblems []string // and the feeds'
}

// view is a ConfigMap at one moment.
type view struct {
	layers.State
	object       *corev1.ConfigMap
	content      string      // see contentDigest
	stored       *storedCopy // nil if it has no copy
	storeProblem string      // why Good would not survive a restart
}

func newReporter(f *follower) *reporter {
	api := f.cluster.Client.CoreV1().ConfigMaps(f.cluster.Namespace)
	return &reporter{sources: f, api: api, records: map[types.UID]*record{}}
}

func (p *reporter) run(ctx context.Context) {
	for {
		p.pass(ctx)
		select {
		case <-p.sources.slot.Changed():
		case <-time.After(p.next):
		case <-ctx.Done():
			p.flush(ctx)
			return
		}
	}
}

// snapshot returns nothing unless this replica leads.
func (p *reporter) snapshot() (views []view, orphans []orphan, released []*corev1.ConfigMap) {
	f := p.sources
	f.slot.Inspect(func(registry layers.View) {
		if !registry.Leading() {
			return
		}
		for _, e := range f.entries {
			v := view{State: registry.State(e.layer), object: e.object, content: e.content, stored: e.stored}
			v.Loading = v.Loading || e.job != nil // a job may also be restoring its last good content
			views = append(views, v)
		}
		orphans = f.orphans
		released = f.released
		f.released = nil
	})
	slices.SortFunc(views, func(a, b view) int { return strings.Compare(a.object.Name, b.object.Name) })
	return views, orphans, released
}

func (p *reporter) pass(ctx context.Context) {
	p.next = time.Hour
	p.logged = p.failed
	p.failed = map[string]bool{}
	views, orphans, released := p.snapshot()
	p.storeRecord(ctx) // after the snapshot, so that it is no older than any status
	for _, orphan := range orphans {
		if orphan.wait > 0 && p.within(orphan.wait, orphan.object.CreationTimestamp.Time) {
			continue
		}
		p.write(ctx, "delete the unused copy", orphan.object, func(ctx context.Context) error {
			return p.api.Delete(ctx, orphan.object.Name, *metav1.NewRVDeletionPrecondition(orphan.object.ResourceVersion))
		})
	}
	for _, object := range released {
		p.clearStatus(ctx, object)
	}
	maps.DeleteFunc(p.records, func(uid types.UID, _ *record) bool {
		return !slices.ContainsFunc(views, func(v view) bool { return v.object.UID == uid })
	})
	for _, v := range views {
		// The copy comes first, so that whoever reads the status can rely on it.
		if p.keep(ctx, &v, v.Failure != "") && !v.Loading {
			p.announce(v)
			p.announceFailures(v)
			p.setStatus(ctx, v)
		}
	}
}

// flush stores the data that was waiting for rewritePause.
func (p *reporter) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushLimit)
	defer cancel()
	p.storeRecord(ctx)
	views, _, _ := p.snapshot()
	for _, v := range views {
		p.keep(ctx, &v, true)
	}
}

func (p *reporter) recordOf(v view) *record {
	if p.records[v.object.UID] == nil {
		p.records[v.object.UID] = &record{}
	}
	return p.records[v.object.UID]
}

// within reports whether pause has yet to pass since a time, and if so plans a pass for its end.
func (p *reporter) within(pause time.Duration, since time.Time) bool {
	left := pause - time.Since(since)
	if left > 0 {
		p.next = min(p.next, left)
	}
	return left > 0
}

// keep stores a ConfigMap's good content, or notes in v why it cannot. One that was born broken gets an empty copy,
// which tells the next start that no rules are missing.
// It returns false if the watch is behind, so that v is not worth reporting.
func (p *reporter) keep(ctx context.Context, v *view, urgent bool) bool {
	rec, stored := p.recordOf(*v), v.stored
	behind := rec.stored != nil &&
		(stored == nil || laterVersion(rec.stored.object.ResourceVersion, stored.object.ResourceVersion))
	if behind && p.within(watchLag, rec.storedAt) {
		stored = rec.stored
	}
	good := cmp.Or(v.Good, &layers.Content{})
	switch {
	case stored != nil && errors.Is(stored.err, errNewerFormat):
		v.storeProblem = stored.err.Error()
		p.complain("store the last good policies", v.object, stored.err)
		return true
	case v.Good == nil && (stored != nil || v.Awaited || v.Loading || v.Failure == "" || v.RestoreProblem != ""):
		v.storeProblem = v.RestoreProblem
		return true
	case v.object.DeletionTimestamp != nil:
		return true
	case stored != nil && stored.err == nil:
		if layers.SameFiles(stored.files, v.Good.Files) || stored.newerThan(v.Good) && (v.Failure != "" || v.Loading) {
			return true
		}
		repeat := rec.stored != nil && layers.SameFiles(rec.stored.files, v.Good.Files)
		if (repeat || !urgent && layers.SameRules(stored.files, v.Good.Files)) && p.within(rewritePause, rec.storedAt) {
			return true
		}
	}
	var failure error
	ok := p.write(ctx, "store the last good policies", v.object, func(ctx context.Context) error {
		var written *corev1.ConfigMap
		written, failure = p.putCopy(ctx, v.object, good, stored)
		if failure == nil {
			rec.stored = &storedCopy{object: written, files: good.Files, version: good.Version}
			rec.storedAt = time.Now()
		}
		return failure
	})
	switch {
	case ok || outdated(failure):
	case v.Good == nil:
		v.storeProblem = fmt.Sprintf("it has no stored copy, so a restart while it is broken "+
			"would hold every pod back: %v", failure)
	default:
		v.storeProblem = fmt.Sprintf("the content in force is not stored, so a restart while the ConfigMap is broken "+
			"could lose it: %v", failure)
	}
	return !outdated(failure)
}

func (p *reporter) putCopy(
	ctx context.Context, source *corev1.ConfigMap, good *layers.Content, stored *storedCopy,
) (*corev1.ConfigMap, error) {
	object, err := encodeCopy(source, good)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return p.put(ctx, object, nil)
	}
	return p.put(ctx, object, stored.object)
}

// put writes a ConfigMap in place of one that was read, which may be nil.
func (p *reporter) put(ctx context.Context, object, read *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	if read == nil {
		return p.api.Create(ctx, object, metav1.CreateOptions{})
	}
	object.ResourceVersion = read.ResourceVersion
	return p.api.Update(ctx, object, metav1.UpdateOptions{})
}

// write makes one request and reports whether it succeeded. If not, it plans another pass.
func (p *reporter) write(ctx context.Context, action string, object *corev1.ConfigMap, request func(context.Context) error) bool {
	limited, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	err := request(limited)
	switch {
	case err == nil:
		return true
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		p.next = min(p.next, rewritePause)
	default:
		p.next = min(p.next, retryPause)
	}
	if !outdated(err) && !errors.Is(ctx.Err(), context.Canceled) {
		p.complain(action, object, err)
	}
	return false
}

// outdated reports whether a write failed because of a change that the watch will bring.
func outdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// complain logs a failure once, for as long as it lasts.
func (p *reporter) complain(action string, object *corev1.ConfigMap, err error) {
	key := action + " " + object.Name
	p.failed[key] = true
	if !p.logged[key] {
		p.sources.slot.Log().Error("Cannot write to the cluster; still trying", "action", action, "source", sourceName(object), "err", err)
	}
}

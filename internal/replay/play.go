package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
)

// MaxEvictions is how often one pod may be evicted. Policies that do so have a loop, and the replay would not end.
const MaxEvictions = 1000

// Options say how to play a history.
type Options struct {
	Policies *evaluator.PolicySet
	// Evaluator has the seed. Its clock is replaced.
	Evaluator evaluator.Options
	// Feeds is what the policies' feeds hold at the start.
	Feeds             feed.Snapshot
	KubernetesVersion kubeversion.Version
	// Autoscaler, if its Kind is set, adds and removes nodes. A new one takes BootTime to come.
	Autoscaler autoscale.Options
	BootTime   time.Duration
	// By is the label by which pods are grouped. The default is their namespace.
	By string
	// MaxMoves is how many running pods may be moving at once.
	MaxMoves int
	// Like, if set, settles ties between nodes as that run did, so that only the policies make a difference.
	Like *Run
	// Progress, if set, is told how many of the pods have been bound or are gone.
	Progress func(done, total int)
}

// player is one run of a history.
type player struct {
	*History
	opts    Options
	cluster *memcluster.Cluster
	tracker *tracker
	inUse   references
	stop    context.CancelCauseFunc
}

// Play runs the history until nothing more can change. The same options always give the same result.
func (h *History) Play(ctx context.Context, opts Options) (*Run, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := &player{History: h, opts: opts, stop: stop, tracker: newTracker(h, opts), inUse: newReferences()}
	opts.Evaluator.Now = nil
	cluster := memcluster.Options{
		Loop: loop.Options{
			Evaluator: opts.Evaluator, KubernetesVersion: opts.KubernetesVersion,
			Preferred: opts.Like.nodes(), PolicyFailed: p.tracker.policyFailed, Quiet: true,
			Moves: &loop.MoveOptions{Max: opts.MaxMoves, Landed: p.tracker.landed},
		},
		Policies: opts.Policies, Feeds: opts.Feeds, Start: h.start,
		Controllers: memcluster.AllControllers, Lifecycle: &memcluster.Lifecycle{Linger: h.linger, Completions: maps.Clone(h.completions)},
		InstantSteps: true, DropEvents: true,
	}
	p.tracker.fleet = newFleet(h, opts, &cluster)
	p.cluster = memcluster.New(cluster, h.first...)
	for _, object := range h.first {
		p.changed(nil, object)
	}
	p.cluster.Changed = p.changed
	for i := range h.events {
		p.schedule(&h.events[i])
	}
	if _, err := p.cluster.Play(ctx, time.Time{}); err != nil {
		return nil,
			fmt.Errorf("replay stopped at %s: %w", p.cluster.Now().UTC().Format(time.RFC3339), context.Cause(ctx))
	}
	return p.tracker.result(p.cluster), nil
}

func (p *player) schedule(e *event) {
	if p.tracker.fleet.replaces(e) {
		return
	}
	if e.create != nil || e.packed != nil {
		p.cluster.ArriveFrom(e.created)
		return
	}
	p.cluster.At(e.at, func() {
		switch {
		case e.edit != nil:
			p.edit(e.edit)
		case e.ifRestarted:
			if stored := p.stored(e.remove); stored != nil && metaOf(stored).GetUID() != metaOf(e.remove).GetUID() {
				p.remove(e.remove)
			}
		case e.remove != nil:
			p.remove(e.remove)
		default:
			p.feed(e.feed)
		}
	})
}

func (p *player) changed(before, after runtime.Object) {
	if evictions, pod := p.tracker.changed(p.cluster.Now(), before, after); evictions >= MaxEvictions {
		p.stop(fmt.Errorf("pod %s/%s has started over %d times, so the policies seem to evict in a loop",
			pod.Namespace, pod.Name, evictions))
	}
	for _, unused := range p.inUse.changed(before, after) {
		p.cluster.At(p.cluster.Now(), func() { p.remove(unused) })
	}
}

// stored returns the object that stands for one of the history, which it may have replaced, or nil.
func (p *player) stored(object runtime.Object) runtime.Object {
	found := p.cluster.Namesake(object)
	if found == nil || memcluster.FirstUID(metaOf(found).GetUID()) != metaOf(object).GetUID() {
		return nil
	}
	return found
}

// edit sets an object. A pod keeps what the replay has made of it.
func (p *player) edit(object runtime.Object) {
	edited, isPod := object.(*corev1.Pod)
	if !isPod {
		p.cluster.Set(object)
		return
	}
	stored, _ := p.stored(edited).(*corev1.Pod)
	if stored == nil {
		return
	}
	pod := *stored
	pod.Labels, pod.Annotations, pod.Spec = edited.Labels, maps.Clone(edited.Annotations), edited.Spec
	delete(pod.Annotations, memcluster.RunsForAnnotation) // the recording knows better
	pod.Spec.NodeName, pod.Status.ResourceClaimStatuses = stored.Spec.NodeName, edited.Status.ResourceClaimStatuses
	p.cluster.Set(&pod)
}

// remove deletes an object, but waits for the pods that need it, since they may run later than they did.
func (p *player) remove(object runtime.Object) {
	if object = p.stored(object); object == nil || p.inUse.postpone(object) {
		return
	}
	p.cluster.Delete(object)
	if node, isNode := object.(*corev1.Node); isNode {
		for _, pod := range p.tracker.podsOn(node.Name) {
			p.cluster.Fail(pod)
		}
	}
}

func (p *player) feed(change *recording.FeedChange) {
	for _, f := range p.opts.Policies.Feeds() {
		if recording.SourceOf(f) != change.Source || !Recordable(f) {
			continue
		}
		update, err := feed.Decode(f, change.Replace, change.Set, change.Delete)
		if err != nil {
			p.stop(errors.Join(fmt.Errorf("the recorded values of feed %s cannot be read", f.Key), err))
			return
		}
		update.Unread = change.Unread
		p.cluster.Feed(update)
	}
}

// Recordable reports whether a replay takes a feed's values from a recording. A feed of pods follows the replay's own.
func Recordable(f evaluator.Feed) bool {
	return f.Objects == nil || f.Objects.APIVersion != "v1" || f.Objects.Kind != "Pod"
}

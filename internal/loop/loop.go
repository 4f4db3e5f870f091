// Package loop is the scheduling loop. It is told of changes to a cluster, decides on one
// pod at a time, and hands its writes to a Writer. It knows no informer and no client:
// package kube drives it from an API server, and package memcluster from memory.
//
// One goroutine, the one that calls Run or Step, owns the cluster state, the queue and the
// evaluator. Everything else posts to its inbox, which it empties between attempts. So nothing
// changes during an attempt, and no change can slip between a refusal and its wait.
package loop

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// RevisionAnnotation on a bound pod names the policies that placed it.
const RevisionAnnotation = "policy-scheduler/revision"

// idle is the pause of a part of the loop that has nothing to wait for.
const idle = time.Hour

// Writer carries out the loop's requests. Every method returns at once. One that takes
// done calls it exactly once, from any goroutine. Package binder documents the writes.
type Writer interface {
	Bind(binding binder.Binding, done func(error))
	Prepare(writes binder.Preparation, done func(error))
	Unreserve(pod *corev1.Pod, claims []*resourcev1.ResourceClaim, done func(error))
	EvictBecause(victim, preemptor *corev1.Pod, node, cause string, done func(error))
	MarkWithGang(victim, preemptor *corev1.Pod, done func(error))
	DeleteMarked(victim, preemptor *corev1.Pod, node, cause string, done func(error))
	EvictPolitely(pod *corev1.Pod, done func(error))
	SaveMoves(record []byte, done func(error))
	LoadMoves(done func(record []byte, err error))
	Refuse(binder.Refusal)
	Forget(types.UID)
	Event(regarding, related runtime.Object, controller, eventType, reason, action, note string)
	// LookUpOwner reads an owner that the watch has not delivered. The owner is nil if there is none.
	LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference, done func(runtime.Object, error))
}

// Options configure a Loop. The zero value is usable.
type Options struct {
	// Names are the schedulerNames to serve. With none, every pod is served.
	Names []string
	// AllPods serves the pods of every schedulerName, each by the profile that ProfileOf names.
	AllPods   bool
	Evaluator evaluator.Options
	// Now times backoffs, budgets and deadlines. The default is time.Now, and CPU time for budgets.
	// Policies see the same time, unless Evaluator.Now is set.
	Now                        func() time.Time
	InitialBackoff, MaxBackoff time.Duration
	// VolumeTimeouts says, by scheduler name, how long a pod waits for its volumes. The default is 10 minutes.
	VolumeTimeouts map[string]time.Duration
	// KubernetesVersion is the cluster's release, until SetKubernetesVersion names another.
	// The default is that of the newest kubelet.
	KubernetesVersion kubeversion.Version
	// AwaitNamespaces holds a pod back until its Namespace is known. A watch can deliver the pod first,
	// and it must not pass for one whose namespace has no labels.
	AwaitNamespaces bool
	// Quiet leaves it to RefreshMessages to keep waiting pods' messages up to date.
	Quiet bool
	// Autoscaler, if set, has an autoscaler buy and keep the nodes that the policies need.
	Autoscaler *autoscale.Options
	// Nominees, if set, has other schedulers told of the room that is promised.
	Nominees *nominee.Options
	// Preferred names, by pod, the node that wins a tie.
	Preferred map[types.UID]string
	// Moves, if set, has running pods judged and moved as the policies ask.
	Moves *MoveOptions
	// Planned, if set, is shown each plan just before it is carried out, on the loop's goroutine.
	Planned func(Plan)
	// PolicyFailed, if set, is told of each error of a policy in the set, on the loop's goroutine. It must be quick.
	PolicyFailed func(*evaluator.PolicySet, *corev1.Pod, evaluator.PolicyError)
	// RuleCostly, if set, is likewise told while a rule of the set takes over ten times the CPU time of the rest.
	RuleCostly func(set *evaluator.PolicySet, policy, rule string, ratio float64)
	Log        *slog.Logger
	Metrics    *metrics.Metrics // may be nil
}

// Loop decides nothing until it has policies, has synced, and leads.
// Only the methods that say so may be called from another goroutine.
type Loop struct {
	*core
	loaded atomic.Bool
	// wholePods is set while the policies need all fields of the pods on nodes.
	wholePods atomic.Bool
	// specsKept is set while they can ask for moves, and so need the specs of the pods that the loop serves.
	specsKept atomic.Bool

	// The rest belongs to the loop's goroutine.
	placer   *placer
	promiser *promiser
	evictor  *evictor
	gangs    *gangs
	waker    *waker
	mover    *mover

	synced   bool
	leading  bool
	lookups  map[types.UID][]types.UID // by owner, the pods that wait for it to be read
	early    map[string][]types.UID    // by namespace, the pods that arrived before it
	lastSlow *corev1.Pod               // the latest pod whose rules were slow
	holders  []evaluator.Standing      // the gangs that held room when the pods were ranked
}

// New returns a loop that knows of no object yet. It starts nothing.
func New(writer Writer, opts Options) *Loop {
	c := &core{writer: writer, workClock: opts.Now, inbox: inbox{signal: make(chan struct{}, 1)}}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Evaluator.Now == nil {
		opts.Evaluator.Now = opts.Now
	}
	c.opts, c.now, c.log = opts, opts.Now, cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	c.report = &reporter{core: c, reported: map[string]time.Time{}}

	l := &Loop{core: c, placer: newPlacer(c), lookups: map[types.UID][]types.UID{}, early: map[string][]types.UID{}}
	c.nominator = newNominator(c, &l.placer.yielder.rivals)
	l.promiser = &promiser{c}
	l.evictor = &evictor{core: c, promiser: l.promiser, survivors: map[types.UID]time.Time{}}
	l.gangs = &gangs{core: c, placer: l.placer, promiser: l.promiser, evictor: l.evictor}
	l.waker = newWaker(c, l.gangs)

	c.state = evaluator.NewCluster()
	c.state.SetKubernetesVersion(opts.KubernetesVersion.Major, opts.KubernetesVersion.Minor)
	c.evaluator = evaluator.New(c.state, c.report.meteredOptions())
	c.evaluator.SetTerse(opts.Quiet)
	l.mover = newMover(c, l.promiser, l.waker)
	l.gangs.mover = l.mover
	c.queue = queue.New(queue.Options{
		InitialBackoff: cmp.Or(opts.InitialBackoff, time.Second),
		MaxBackoff:     cmp.Or(opts.MaxBackoff, 10*time.Second),
		Now:            c.now,
		Admits:         l.placer.backlog.admits,
		Moved:          l.moved,
	})
	if opts.Autoscaler != nil {
		c.autoscaler = autoscale.New(autoscaleHost{c}, *opts.Autoscaler, c.log)
		l.wholePods.Store(l.judgesRunningPods())
	}
	return l
}

// SetPolicies puts a set in force from the next attempt. Any goroutine may call it. If it returns
// true, the set needs fields that Slim has cleared so far, and the caller must deliver every pod again.
// first is the content of the set's new feeds, as far as it is known. No attempt sees the set without it.
func (l *Loop) SetPolicies(set *evaluator.PolicySet, first ...Fed) (podsAgain bool) {
	needsWhole := set.NeedsWholePods() || l.judgesRunningPods()
	keptWhole := l.wholePods.Swap(needsWhole)
	needsSpecs := l.opts.Moves != nil && set.AsksForMoves()
	keptSpecs := l.specsKept.Swap(needsSpecs)
	l.inbox.post(func() {
		l.policies = set
		l.evaluator.Use(set)
		l.useFeeds(set, first)
		l.opts.Metrics.UsePolicies(set)
		l.mover.use(set)
		l.queue.Rerank()
		l.rulesChanged()
	})
	return !keptWhole && (needsWhole || needsSpecs && !keptSpecs)
}

// judgesRunningPods reports whether nodes are marked against scale-down, which takes all fields of their pods.
func (l *Loop) judgesRunningPods() bool {
	return l.opts.Autoscaler != nil && l.opts.Autoscaler.Market == nil
}

// Synced tells the loop that Observe has been called for every object that exists. Any goroutine may call it.
func (l *Loop) Synced() {
	l.inbox.post(func() {
		l.synced = true
		l.log.Info("Cluster state is synced", "nodes", len(l.state.Live()))
	})
}

// Lead lets the loop decide. Any goroutine may call it.
func (l *Loop) Lead() {
	l.inbox.post(func() { l.leading = true })
}

// Loaded reports whether the cluster's state and the policies have been read. Any goroutine may call it.
func (l *Loop) Loaded() bool { return l.loaded.Load() }

// State returns the cluster as the loop sees it. A caller that changes it must undo that before the next Step.
func (l *Loop) State() *evaluator.Cluster { return l.state }

// Evaluator returns the evaluator of the loop's state and policies.
func (l *Loop) Evaluator() *evaluator.Evaluator { return l.evaluator }

// Post has the loop's goroutine do some work, after all that has been posted so far. Any goroutine may call it.
func (l *Loop) Post(work func()) { l.inbox.post(work) }

// Run calls Step until ctx ends, and sleeps whenever there is nothing to do. A leader then gives up its nominees.
func (l *Loop) Run(ctx context.Context) {
	l.RunSteps(ctx, l.Step)
	if l.leading && l.nominator.keeper != nil {
		l.nominator.keeper.Resign()
	}
}

// RunSteps is Run with another function in the place of Step. That function must call CatchUp.
func (l *Loop) RunSteps(ctx context.Context, step func(context.Context) time.Duration) {
	timer := time.NewTimer(idle)
	defer timer.Stop()
	for ctx.Err() == nil {
		pause := step(ctx)
		if pause <= 0 {
			continue
		}
		timer.Reset(pause)
		select {
		case <-l.inbox.signal:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// CatchUp takes in all that has been posted to the loop, and decides nothing.
func (l *Loop) CatchUp() {
	if l.inbox.drain() {
		l.changed = true
	}
	l.loaded.Store(l.synced && l.policies != nil)
	if l.autoscaler != nil && l.Loaded() && l.autoscaler.Follow() {
		l.roomFreed()
	}
}

// Step takes in what has happened, and then ranks or tries at most one pod.
// It returns how long there is nothing to do, unless more happens.
func (l *Loop) Step(ctx context.Context) time.Duration {
	l.CatchUp()
	if !l.ready() || !l.mover.flights.book.open(l.mover.active) {
		return idle
	}
	pause := min(l.placer.step(ctx), l.evictor.finishGangs(), l.nominator.contests.step(),
		l.mover.flights.follow(ctx), l.waker.wake(ctx), l.nominator.step())
	if l.autoscaler != nil {
		pause = min(pause, l.autoscaler.Step(ctx))
	}
	if l.queue.Count(queue.Active) > 0 {
		l.mover.giveWay(ctx)
	}
	if l.placer.backlog.full(l.now()) || l.placer.yielder.full() {
		return min(pause, stallAfter/4)
	}
	if l.placer.backlog.resting > 0 { // its writes may stall, and no answer would tell of that
		pause = min(pause, stallAfter/4)
	}
	item, readyAt := l.next(ctx)
	switch {
	case item != nil && !item.Ranked():
		l.rank(ctx, item)
		return 0
	case item != nil && l.waker.recheckAhead(ctx, item):
		return 0
	case item != nil:
		l.attempt(ctx, item)
		return 0
	case !readyAt.IsZero():
		pause = min(pause, readyAt.Sub(l.now()))
	}
	return min(pause, l.mover.work(ctx, false))
}

// Busy reports whether the loop has work left even if the cluster changes no more. That
// leaves out the pods that it would retry for ever, and the rewriting of messages.
func (l *Loop) Busy() bool {
	if l.inbox.waiting() {
		return true
	}
	if !l.ready() {
		return false
	}
	return l.queue.Busy() || len(l.placer.awaitingVolumes)+len(l.placer.yielder.waiting) > 0 || l.waker.due() ||
		len(l.nominator.evictions) > 0 || l.mover.due() || l.autoscaler != nil && l.autoscaler.Busy()
}

// ready is false while the policies need fields of pods that Slim has cleared, until those pods are delivered again.
func (l *Loop) ready() bool {
	return l.synced && l.leading && l.policies != nil && (!l.wholePods.Load() || !l.state.AnySlim())
}

// ReportErrors tells a policy's author of its errors, without one log line and one event for every pod.
func (l *Loop) ReportErrors(pod *corev1.Pod, errs []evaluator.PolicyError) {
	l.report.errors(pod, errs)
}

// ProfileOf names the profile that judges a pod: the one with its schedulerName, or else the first.
func (l *Loop) ProfileOf(pod *corev1.Pod) string { return l.report.profileOf(pod) }

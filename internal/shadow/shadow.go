// Package shadow judges the work of other schedulers, and writes nothing. It reports in the log and the metrics.
//
// A Shadow stands between the watches and a loop that never leads. That loop keeps the cluster state and the
// policies, as a standby does. The shadow hands it each change a little late, and asks its evaluator in between:
//
//	Observe ─▶ timeline ─▶ a bind is judged ─▶ the loop's state ─▶ pods that are left pending are tried
package shadow

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
)

const (
	// delay is how far a shadow stays behind the cluster. In that time a change that one
	// watch delivers late can still take its place before a bind that another has delivered.
	delay = 3 * time.Second
	// Binds are skipped while one of them has waited for maxLag, or maxChanges changes wait.
	maxLag     = 30 * time.Second
	maxChanges = 100_000
	// skipInterval is the least time between log lines about skipped binds.
	skipInterval = 10 * time.Second
	idle         = time.Hour
)

// Shadow is told of changes as a loop.Loop is, by the methods of the same names. Any goroutine may call those.
type Shadow struct {
	loop      *loop.Loop
	owners    OwnerReader
	log       *slog.Logger
	now       func() time.Time
	audited   func(profile, policy string)
	wholePods atomic.Bool // whether the newest policies, which may be in the timeline, need all fields of bound pods

	// The rest belongs to the loop's goroutine.
	state     *evaluator.Cluster
	evaluator *evaluator.Evaluator
	metrics   *metrics.Shadow
	policies  *evaluator.PolicySet
	synced    bool
	timeline  timeline
	applied   uint64                    // counts the changes that have left the timeline
	pending   map[types.UID]*pendingPod // every pod that waits for a node in the cluster state
	round     round
	lookingUp map[types.UID]bool // the owners of pending pods that are being read

	// These two are ahead of the cluster state, since they follow changes as they arrive.
	binds         map[types.UID]*change           // by pod, the binds in the timeline
	selectedNodes map[types.NamespacedName]string // by unbound claim, the node that its volume is being made for

	skipReportedAt time.Time
}

// New starts nothing. opts.Names are only the profiles: pods of every schedulerName are judged.
func New(owners OwnerReader, opts loop.Options) *Shadow {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	policyClock := opts.Evaluator.Now
	if policyClock == nil {
		policyClock = opts.Now
	}
	opts.Evaluator.Now = func() time.Time { return policyClock().Add(-delay) }
	opts.AllPods = true

	standby := loop.New(noWrites{owners}, opts)
	return &Shadow{
		loop:          standby,
		owners:        owners,
		log:           cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		now:           opts.Now,
		audited:       opts.Metrics.Audited,
		state:         standby.State(),
		evaluator:     standby.Evaluator(),
		metrics:       opts.Metrics.Shadow(),
		pending:       map[types.UID]*pendingPod{},
		lookingUp:     map[types.UID]bool{},
		binds:         map[types.UID]*change{},
		selectedNodes: map[types.NamespacedName]string{},
	}
}

// Loop returns the loop that keeps the shadow's state. It must not be run, nor made to lead.
func (s *Shadow) Loop() *loop.Loop { return s.loop }

// Slim clears the fields of an object that the shadow has no use for.
func (s *Shadow) Slim(object runtime.Object) {
	if _, isPod := object.(*corev1.Pod); isPod && s.wholePods.Load() {
		evaluator.Slim(object, true)
		return
	}
	s.loop.Slim(object)
}

// Observe puts a change to an object in the timeline.
func (s *Shadow) Observe(before, after runtime.Object) {
	c := &change{arrived: s.now(), bind: bindIn(before, after), apply: func() {
		s.loop.Observe(before, after)
		s.followPod(before, after)
		s.followAllocation(before, after)
		s.endSelection(before, after)
	}}
	s.loop.Post(func() {
		s.beginSelection(after)
		s.hold(c, versionOf(before, after))
	})
}

// SetPolicies puts a set in force after the changes that have arrived so far.
// If it returns true, the caller must deliver every pod again.
func (s *Shadow) SetPolicies(set *evaluator.PolicySet, first ...loop.Fed) (podsAgain bool) {
	needsWhole := set.NeedsWholePods() || set.AsksForMoves()
	keptWhole := s.wholePods.Swap(needsWhole)
	s.holdLast(func() {
		s.policies = set
		s.loop.SetPolicies(set, first...)
		s.metrics.UsePolicies(set)
	})
	return needsWhole && !keptWhole
}

// Feed changes what a feed holds, after the changes that have arrived so far.
func (s *Shadow) Feed(update loop.Fed) { s.holdLast(func() { s.loop.Feed(update) }) }

// Synced tells the shadow that Observe has been called for every object that exists.
func (s *Shadow) Synced() {
	s.loop.Post(func() {
		s.synced = true
		s.loop.Synced()
	})
}

// Run calls Step until ctx ends, and sleeps whenever there is nothing to do.
func (s *Shadow) Run(ctx context.Context) { s.loop.RunSteps(ctx, s.Step) }

// Step takes in what has happened, and then judges at most one bind, or tries one pending pod or gang.
// It returns how long there is nothing to do, unless more happens.
func (s *Shadow) Step(ctx context.Context) time.Duration {
	s.loop.CatchUp()
	if !s.loop.Loaded() {
		return idle
	}
	pause := s.replay(ctx)
	if pause <= 0 {
		return 0 // binds go before pending pods
	}
	if pause = min(pause, s.tryPending(ctx)); pause <= 0 {
		return 0
	}
	return min(pause, s.loop.ReportMoves(ctx))
}

func (s *Shadow) holdLast(apply func()) {
	c := &change{arrived: s.now(), apply: apply}
	s.loop.Post(func() { s.hold(c, 0) })
}

// hold puts a change in the timeline. Until the cluster and the policies have been read, it applies the change at once.
func (s *Shadow) hold(c *change, version uint64) {
	if !s.synced || s.policies == nil {
		if c.bind != nil {
			s.skip(c.bind, metrics.SkippedStarting)
		}
		c.apply()
		return
	}
	s.timeline.add(c, version)
	if c.bind != nil {
		s.binds[c.bind.pod.UID] = c
	}
}

// replay applies the changes that are due, and judges at most one bind among them.
// It returns how long there is nothing to do.
func (s *Shadow) replay(ctx context.Context) time.Duration {
	for {
		now := s.now()
		crowded := s.timeline.len() > maxChanges
		dueBefore := now.Add(-delay)
		if crowded {
			dueBefore = now
		}
		c, oldest := s.timeline.next(dueBefore)
		switch {
		case oldest.IsZero():
			return idle
		case c == nil:
			return oldest.Sub(dueBefore)
		case c.bind == nil:
		case crowded || now.Sub(oldest) > maxLag:
			s.skip(c.bind, metrics.SkippedBacklog)
		case c.bind.ownerErr != nil:
			s.skip(c.bind, metrics.SkippedOwner)
		case s.awaitsOwner(ctx, c.bind):
			return time.Second
		default:
			s.judgeBind(ctx, c.bind)
			s.release(c)
			return 0
		}
		s.release(c)
	}
}

// release applies the change that is next in the timeline.
func (s *Shadow) release(c *change) {
	s.timeline.removeNext()
	if c.bind != nil {
		delete(s.binds, c.bind.pod.UID)
	}
	c.apply()
	s.loop.CatchUp()
	s.applied++
}

// skip counts a bind that gets no verdict. A backlog may hold thousands, so only some are logged.
func (s *Shadow) skip(b *observedBind, reason metrics.SkipReason) {
	s.metrics.Skipped(reason)
	if s.now().Sub(s.skipReportedAt) < skipInterval {
		return
	}
	s.skipReportedAt = s.now()
	attrs := []any{"pod", nameOf(b.pod), "node", b.node, "reason", string(reason)}
	if b.ownerErr != nil {
		attrs = append(attrs, "error", b.ownerErr)
	}
	s.log.Warn("Cannot judge a bind", attrs...)
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

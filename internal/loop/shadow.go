package loop

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
)

const (
	// shadowDelay is how far a shadow stays behind the cluster. In that time a change that one
	// watch delivers late can still take its place before a bind that another has delivered.
	shadowDelay = 3 * time.Second
	// Binds are skipped while one of them has waited for maxShadowLag, or maxShadowChanges changes wait.
	maxShadowLag     = 30 * time.Second
	maxShadowChanges = 100_000
)

// shadow is the state of a loop that only watches other schedulers.
//
//	Observe ─▶ timeline ─▶ a bind is judged ─▶ cluster state ─▶ pods left pending ─▶ queue ─▶ a plan is noted
type shadow struct {
	metrics  *metrics.Shadow
	timeline timeline
	pending  map[types.UID]*pendingPod // every pod that waits for a node in the cluster state
	nextScan time.Time                 // of pending

	// These two are ahead of the cluster state, since they follow changes as they arrive.
	binds         map[types.UID]*change           // by pod, the binds in the timeline
	selectedNodes map[types.NamespacedName]string // by unbound claim, the node that its volume is being made for

	skipReportedAt time.Time
}

// OwnerReader is the part of a Writer that only reads.
type OwnerReader interface {
	LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference, done func(runtime.Object, error))
}

// NewShadow returns a loop that writes nothing and needs no call of Lead. It judges the binds of other
// schedulers and the pods that they leave pending, and reports in the log and the metrics.
// opts.Names are only its profiles: it judges pods of every schedulerName.
func NewShadow(owners OwnerReader, opts Options) *Loop {
	policyClock := opts.Evaluator.Now
	if policyClock == nil {
		policyClock = opts.Now
	}
	if policyClock == nil {
		policyClock = time.Now
	}
	opts.Evaluator.Now = func() time.Time { return policyClock().Add(-shadowDelay) }

	l := New(noWrites{owners}, opts)
	l.shadow = &shadow{
		metrics:       opts.Metrics.Shadow(),
		pending:       map[types.UID]*pendingPod{},
		binds:         map[types.UID]*change{},
		selectedNodes: map[types.NamespacedName]string{},
	}
	return l
}

// hold puts a change to an object in the timeline. Until the loop is ready, it applies the change at once.
func (l *Loop) hold(before, after runtime.Object, arrived time.Time) {
	s := l.shadow
	c := &change{arrived: arrived, bind: bindIn(before, after), apply: func() {
		l.apply(before, after)
		s.followAllocation(before, after)
		s.endSelection(before, after)
	}}
	s.beginSelection(after)
	if !l.ready() {
		if c.bind != nil {
			l.skip(c.bind, metrics.SkippedStarting)
		}
		c.apply()
		return
	}
	s.timeline.add(c, versionOf(before, after))
	if c.bind != nil {
		s.binds[c.bind.pod.UID] = c
	}
}

// replay applies the changes that are due, and judges at most one bind among them.
// It returns how long there is nothing to do.
func (l *Loop) replay(ctx context.Context) time.Duration {
	s := l.shadow
	for {
		now := l.now()
		crowded := s.timeline.len() > maxShadowChanges
		dueBefore := now.Add(-shadowDelay)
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
		case crowded || now.Sub(oldest) > maxShadowLag:
			l.skip(c.bind, metrics.SkippedBacklog)
		case c.bind.ownerErr != nil:
			l.skip(c.bind, metrics.SkippedOwner)
		case l.awaitsOwner(ctx, c.bind):
			return time.Second
		default:
			l.judgeBind(ctx, c.bind)
			l.release(c)
			return 0
		}
		l.release(c)
	}
}

// release applies the change that is next in the timeline.
func (l *Loop) release(c *change) {
	l.shadow.timeline.removeNext()
	if c.bind != nil {
		delete(l.shadow.binds, c.bind.pod.UID)
	}
	c.apply()
	l.waker.changed = true
}

// skip counts a bind that gets no verdict. A backlog may hold thousands, so only some are logged.
func (l *Loop) skip(b *observedBind, reason metrics.SkipReason) {
	s := l.shadow
	s.metrics.Skipped(reason)
	if l.now().Sub(s.skipReportedAt) < errorInterval {
		return
	}
	s.skipReportedAt = l.now()
	attrs := []any{"pod", nameOf(b.pod), "node", b.node, "reason", string(reason)}
	if b.ownerErr != nil {
		attrs = append(attrs, "error", b.ownerErr)
	}
	l.log.Warn("Cannot judge a bind", attrs...)
}

var errShadow = errors.New("shadow mode writes nothing")

// noWrites is a shadow's Writer. It drops statuses and events. A shadow carries out no plan, so it asks for nothing else.
type noWrites struct{ OwnerReader }

func (noWrites) Refuse(binder.Refusal)                           {}
func (noWrites) Forget(types.UID)                                {}
func (noWrites) Event(_, _ runtime.Object, _, _, _, _, _ string) {}

func (noWrites) Bind(_ binder.Binding, done func(error))        { done(errShadow) }
func (noWrites) Prepare(_ binder.Preparation, done func(error)) { done(errShadow) }

func (noWrites) Unreserve(_ *corev1.Pod, _ []*resourcev1.ResourceClaim, done func(error)) {
	done(errShadow)
}

func (noWrites) EvictBecause(_, _ *corev1.Pod, _, _ string, done func(error)) { done(errShadow) }

// Package scheduler is the live loop: it watches a cluster, decides on one pod
// at a time, and hands the writes to the binder.
//
// One goroutine owns the cluster state, the queue and the evaluator. Everything
// else posts to its inbox, which it empties between attempts. So nothing changes
// during an attempt, and no change can slip between a refusal and its wait.
package scheduler

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// RevisionAnnotation on a bound pod names the policies that placed it.
const RevisionAnnotation = "policy-scheduler/revision"

// maxBacklog is how far decisions may run ahead of binds. Further would only make
// an urgent pod, or a new policy, wait behind decisions already made.
const maxBacklog = 64

// Binder is what the loop needs of *binder.Binder.
type Binder interface {
	Bind(binding binder.Binding, done func(error))
	Backlog() int
	Prepare(writes binder.Preparation, done func(error))
	Unreserve(pod *corev1.Pod, claims []*resourcev1.ResourceClaim, done func(error))
	Evict(victim, preemptor *corev1.Pod, node string, done func(error))
	Refuse(binder.Refusal)
	Forget(types.UID)
	Event(regarding, related runtime.Object, controller, eventType, reason, action, note string)
}

// Options configure a Scheduler.
type Options struct {
	Client kubernetes.Interface
	Binder Binder
	// Names are the schedulerNames to serve.
	Names                      []string
	Evaluator                  evaluator.Options
	InitialBackoff, MaxBackoff time.Duration
	// VolumeTimeouts says, by scheduler name, how long a pod waits for its volumes to be bound. The default is 10 minutes.
	VolumeTimeouts map[string]time.Duration
	Log            *slog.Logger
	Metrics        *metrics.Metrics // may be nil
}

// Scheduler decides nothing until it has policies, has synced, and leads.
type Scheduler struct {
	opts       Options
	log        *slog.Logger
	now        func() time.Time
	inbox      inbox
	background sync.WaitGroup
	loaded     atomic.Bool
	pods       atomic.Pointer[cache.Store]
	elected    chan struct{} // closed by TakeOver

	seenMu sync.Mutex // guards seen
	seen   versions   // what the watches have delivered; nil once leading

	// The rest belongs to the loop.
	state           *evaluator.Cluster
	evaluator       *evaluator.Evaluator
	queue           *queue.Queue
	policies        *evaluator.PolicySet
	synced, leading bool
	waker           waker
	lookups         map[types.UID][]types.UID // the pods that wait for each owner
	reported        map[string]time.Time      // when each policy's error was last reported
	epoch           uint64                    // see changed
	ranked          *evaluator.PolicySet      // the set that the active pods were ranked by

	began    time.Time // when the present attempt did
	deciding bool
	refusers []metrics.PolicyKey // the policies that refused a node in it

	awaitingVolumes map[*placement]struct{}
	volumesChecked  time.Time
	volumesWorld    uint64
	deviceHolds     map[*evaluator.Reservation]time.Time // when each runs out
	holdsChecked    time.Time
}

// New starts nothing.
func New(opts Options) *Scheduler {
	if opts.Evaluator.Now == nil {
		opts.Evaluator.Now = time.Now
	}
	s := &Scheduler{
		opts: opts, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), now: opts.Evaluator.Now,
		inbox: inbox{signal: make(chan struct{}, 1)}, state: evaluator.NewCluster(),
		elected: make(chan struct{}), seen: versions{},
		lookups: map[types.UID][]types.UID{}, reported: map[string]time.Time{},
		awaitingVolumes: map[*placement]struct{}{}, deviceHolds: map[*evaluator.Reservation]time.Time{},
	}
	s.evaluator = evaluator.New(s.state, s.meteredOptions())
	s.queue = queue.New(queue.Options{
		InitialBackoff: cmp.Or(opts.InitialBackoff, time.Second), MaxBackoff: cmp.Or(opts.MaxBackoff, 10*time.Second), Now: s.now,
		Rank: func(pod *corev1.Pod) int64 { return s.rank(context.Background(), pod) }, Moved: s.moved,
	})
	return s
}

// SetPolicies puts a set in force from the next attempt. Any goroutine may call it.
func (s *Scheduler) SetPolicies(set *evaluator.PolicySet) {
	s.inbox.post(func() {
		s.policies = set
		s.evaluator.Use(set)
		s.opts.Metrics.UsePolicies(set)
		s.changed()
	})
}

// Lead lets the scheduler decide. Any goroutine may call it.
func (s *Scheduler) Lead() {
	s.inbox.post(func() { s.leading = true })
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.seen = nil
}

// Run watches and schedules until ctx ends, and returns once its goroutines have.
func (s *Scheduler) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer s.background.Wait()
	defer cancel()
	s.watch(ctx)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		pause := s.step(ctx)
		if pause <= 0 {
			continue
		}
		timer.Reset(pause)
		select {
		case <-s.inbox.signal:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *Scheduler) ready() bool { return s.synced && s.leading && s.policies != nil }

// changed records a lasting change to the cluster or the policies, as opposed to one made for a what-if.
func (s *Scheduler) changed() {
	s.epoch++
	s.waker.changed = true
}

// step takes in what has happened and tries one pod. It returns how long there is nothing to do, unless more happens.
func (s *Scheduler) step(ctx context.Context) time.Duration {
	if s.inbox.drain() {
		s.waker.changed = true
	}
	s.loaded.Store(s.synced && s.policies != nil)
	if !s.ready() {
		return time.Hour
	}
	if s.ranked != s.policies {
		s.ranked = s.policies
		s.queue.Rerank()
	}
	pause := min(s.expireHolds(), s.checkVolumes(), s.wake(ctx))
	if s.opts.Binder.Backlog() >= maxBacklog {
		return min(pause, 100*time.Millisecond)
	}
	item, next := s.queue.Pop()
	if item != nil {
		s.attempt(ctx, item)
		return 0
	}
	if !next.IsZero() {
		pause = min(pause, next.Sub(s.now()))
	}
	return pause
}

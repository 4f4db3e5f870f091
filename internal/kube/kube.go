// Package kube drives the scheduling loop from a real cluster. Informers tell the loop
// of changes, and the binder makes its writes.
package kube

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
)

// Scheduler is the loop on a real cluster. Its methods are safe for concurrent use.
type Scheduler struct {
	client     kubernetes.Interface
	loop       *loop.Loop
	intake     intake
	log        *slog.Logger
	background sync.WaitGroup
	pods       atomic.Pointer[cache.Store]
	nodes      atomic.Pointer[nodeStore]
	sawNode    atomic.Bool
	podLists   relister
	elected    chan struct{} // closed by TakeOver
	fedOwners  FedOwnerFinder
	recorder   *recording.Recorder // may be nil

	seenMu sync.Mutex // guards seen
	seen   versions   // what the watches have delivered; nil once leading
}

// intake is told of the cluster and the policies: the loop itself, or a shadow that stands before it.
type intake interface {
	Slim(runtime.Object)
	Observe(before, after runtime.Object)
	Synced()
	SetPolicies(set *evaluator.PolicySet, first ...loop.Fed) (podsAgain bool)
	Feed(loop.Fed)
	Run(context.Context)
}

// writer is the loop's Writer: the binder, and reads of owners.
type writer struct {
	*binder.Binder
	scheduler *Scheduler
}

// New starts nothing. The caller runs the binder.
func New(client kubernetes.Interface, writes *binder.Binder, opts loop.Options) *Scheduler {
	s := &Scheduler{
		client:  client,
		log:     cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		elected: make(chan struct{}),
		seen:    versions{},
	}
	opts.AwaitNamespaces = true
	s.loop = loop.New(writer{Binder: writes, scheduler: s}, opts)
	s.intake = s.loop
	return s
}

// Run watches and schedules until ctx ends, and returns once its goroutines have.
func (s *Scheduler) Run(ctx context.Context) error {
	s.watch(ctx)
	s.intake.Run(ctx)
	s.background.Wait()
	return nil
}

// SetPolicies puts a set in force from the next attempt, with the first content of its new feeds.
func (s *Scheduler) SetPolicies(set *evaluator.PolicySet, first ...loop.Fed) {
	s.recorder.SetPolicies(set)
	for _, content := range first {
		s.recorder.Feed(content.FeedUpdate)
	}
	podsAgain := s.intake.SetPolicies(set, first...)
	watching := s.pods.Load() != nil
	if podsAgain && watching {
		s.log.Info("Reading all pods again, because the policies need their spec or status")
		s.podLists.relist()
	}
}

// Feed changes what a feed in force holds.
func (s *Scheduler) Feed(update loop.Fed) {
	s.recorder.Feed(update.FeedUpdate)
	s.intake.Feed(update)
}

// RecordWith has a recorder told of all that the scheduler is. Call it before any other method.
func (s *Scheduler) RecordWith(recorder *recording.Recorder) { s.recorder = recorder }

// Lead lets the scheduler decide.
func (s *Scheduler) Lead() {
	s.loop.Lead()
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.seen = nil
}

// Loaded reports whether the cluster's state and the policies have been read.
func (s *Scheduler) Loaded() bool { return s.loop.Loaded() }

// Census waits for the loop to count what it holds.
func (s *Scheduler) Census(ctx context.Context) (metrics.Census, error) { return s.loop.Census(ctx) }

// Pods returns the cluster's pods, read-only.
func (s *Scheduler) Pods() []*corev1.Pod {
	store := s.pods.Load()
	if store == nil {
		return nil
	}
	var pods []*corev1.Pod
	for _, object := range (*store).List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

// nodeStore is what the watch of nodes has delivered.
type nodeStore struct {
	cache.Store
	synced cache.InformerSynced
}

// MayHaveNode reports whether the cluster has a node of that name. While no node is known, it is true of every name.
func (s *Scheduler) MayHaveNode(name string) bool {
	nodes := s.nodes.Load()
	if nodes == nil || !nodes.synced() || !s.sawNode.Load() {
		return true
	}
	_, exists, _ := nodes.GetByKey(name) // a store in memory cannot fail
	return exists
}

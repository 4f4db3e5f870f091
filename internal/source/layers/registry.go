// Package layers keeps a compiled set of policies up to date with its sources.
//
// Each source is a layer, and each [Kind] of source feeds its own layers. A broken edit leaves a layer's
// last good content in force. What the layers link to passes through an [evaluator.Handover], so that a
// filter which moves from one layer to another is never out of force on the way.
package layers

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Options apply to all of a Registry's sources. The zero value is usable.
type Options struct {
	Profiles []evaluator.Profile
	Grace    time.Duration    // for which a filter that vanishes stays in force
	Required []string         // see evaluator.HandoverTerms
	Log      *slog.Logger     // nil for no logging
	Now      func() time.Time // nil for a clock that leaves out pauses of the process
}

// Registry holds each source's last good content and the set linked from them.
// It is safe for concurrent use.
type Registry struct {
	opts         Options
	log          *slog.Logger
	kinds        []Kind
	slots        []*Slot // one for each kind
	compileOnly  bool    // see Bundles
	failing      failingPolicies
	costly       failingPolicies // those that fail to be quick
	feedProblems atomic.Pointer[[]FeedProblem]

	mu        sync.Mutex           // guards the fields below and the layers, and orders publication
	layers    []*Layer             // in the order of linking
	linked    *evaluator.PolicySet // from the layers' good content; nil at times during Open
	opened    bool                 // Open has returned
	postponed int                  // kinds that have yet to read their sources
	leading   bool
	arrivals  int // counts the contents that layers have offered
	reloads   uint64
	failures  uint64

	started         time.Time              // when the stored Record was first read
	missing         []evaluator.KeptFilter // see Record
	holdsForMissing bool                   // in outcome

	handover   evaluator.Handover
	outcome    evaluator.HandoverOutcome  // its Set is the one in force
	handedOver time.Time                  // when outcome was worked out
	publish    func(*evaluator.PolicySet) // nil unless Watch is running
	published  *evaluator.PolicySet
	warned     []string      // the warnings last logged
	rearm      chan struct{} // tells Watch that the next grace period may end at another time
}

func newRegistry(opts Options, kinds []Kind) *Registry {
	if opts.Now == nil {
		opts.Now = new(awakeClock).now
	}
	r := &Registry{
		opts:  opts,
		log:   cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		kinds: kinds,
		rearm: make(chan struct{}, 1),
	}
	for i := range kinds {
		r.slots = append(r.slots, &Slot{registry: r, index: i, changed: make(chan struct{}, 1)})
	}
	return r
}

// Open reads, compiles and tests the sources of each kind, later ones over earlier ones.
func Open(ctx context.Context, opts Options, kinds ...Kind) (*Registry, error) {
	r := newRegistry(opts, kinds)
	if err := r.openKinds(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.linkPermanent(); err != nil {
		return nil, err
	}
	r.opened = true
	r.handOver()
	if r.ready() {
		r.published = r.outcome.Set
		r.logWarnings()
	}
	return r, nil
}

// Bundles returns the compiled sources of each kind, in order. It does not test or link permanent sources.
func Bundles(ctx context.Context, kinds ...Kind) ([]*evaluator.Bundle, error) {
	r := newRegistry(Options{}, kinds)
	r.compileOnly = true
	if err := r.openKinds(ctx); err != nil {
		return nil, err
	}
	return r.bundles(nil), nil
}

func (r *Registry) openKinds(ctx context.Context) error {
	for i, kind := range r.kinds {
		if err := kind.Open(ctx, r.slots[i]); err != nil {
			return err
		}
	}
	return nil
}

// ready reports whether every source has been read. It needs the lock.
func (r *Registry) ready() bool { return r.opened && r.postponed == 0 }

// Current returns the set in force. It lacks the sources that Watch has yet to read until Stats reports Ready.
func (r *Registry) Current() *evaluator.PolicySet {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outcome.Set
}

// Problems describes each source whose newest content is not in force, and what follows from that.
func (r *Registry) Problems() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var problems []string
	for _, l := range r.layers {
		if l.failure != "" {
			problems = append(problems, l.problem())
		}
	}
	return append(problems, r.refusals()...)
}

// Stats is a Registry's state at one moment.
type Stats struct {
	Ready bool // every source has been read
	Held  bool // no pod is placed, because of a source that was broken at the start, or a filter that was missing
	// Revision names the set in force, and SourcesRevision what the sources alone give.
	// They differ while a filter is kept or blocked.
	Revision, SourcesRevision string
	Reloads                   uint64 // contents put in force since Ready
	Failures                  uint64 // contents refused
	Broken                    int    // sources whose newest content is not in force
}

// Stats returns the figures for metrics and readiness checks.
func (r *Registry) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := Stats{
		Ready:           r.ready(),
		Held:            len(r.missing) > 0,
		Revision:        r.outcome.Set.Revision(),
		SourcesRevision: r.linked.Revision(),
		Reloads:         r.reloads,
		Failures:        r.failures,
	}
	for _, l := range r.layers {
		if l.failure != "" {
			stats.Broken++
		}
		stats.Held = stats.Held || l.awaited
	}
	return stats
}

// Watch follows the sources until ctx ends, starting with any change since
// Open. It calls publish with each new set, in order and one call at a time;
// publish must not block or use the Registry. If Open left sources unread, the
// first call comes when all have been read. Call Watch once.
func (r *Registry) Watch(ctx context.Context, publish func(*evaluator.PolicySet)) {
	r.mu.Lock()
	r.publish = publish
	r.mu.Unlock()

	var running sync.WaitGroup
	defer running.Wait()
	for i, kind := range r.kinds {
		running.Go(func() { kind.Follow(ctx, r.slots[i]) })
	}
	tick := time.Tick(clockTick)
	for expiry := time.After(r.untilNextExpiry()); ; {
		select {
		case <-tick:
			r.opts.Now()
		case <-expiry:
			r.change(func() {}) // this signals rearm
		case <-r.rearm:
			expiry = time.After(r.untilNextExpiry())
		case <-ctx.Done():
			return
		}
	}
}

// SetLeading says whether Watch may write to the cluster. When it may, it starts with all that is overdue.
func (r *Registry) SetLeading(leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leading = leading
	r.notify()
}

// change edits the layers under the lock, and publishes what comes of it.
func (r *Registry) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	r.settle()
	if !r.opened {
		return
	}
	r.handOver()
	if r.ready() && r.publish != nil && r.outcome.Set != r.published {
		r.published = r.outcome.Set
		r.logWarnings()
		r.publish(r.published)
	}
	r.notify()
}

// notify wakes whoever reports on the layers or waits for a grace period. It needs no lock.
func (r *Registry) notify() {
	for _, slot := range r.slots {
		Signal(slot.changed)
	}
	Signal(r.rearm)
}

// Signal wakes the receiver of a channel that has room for one, and never blocks.
func Signal(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

// logWarnings logs the warnings and refusals that are new. It needs the lock.
func (r *Registry) logWarnings() {
	warnings := r.linked.Warnings()
	refusals := r.refusals()
	revision := r.outcome.Set.Revision()
	for _, warning := range warnings {
		if !slices.Contains(r.warned, warning) {
			r.log.Warn("Policy warning", "warning", warning, "revision", revision)
		}
	}
	for _, refusal := range refusals {
		if !slices.Contains(r.warned, refusal) {
			r.log.Error("Pods are held back", "reason", refusal, "revision", revision)
		}
	}
	r.warned = append(warnings, refusals...)
}

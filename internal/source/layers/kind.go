package layers

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Kind is one kind of place where policies are kept, such as folders or ConfigMaps.
// It reads its sources, and leaves compiling, linking and the rules for safe edits to this package.
type Kind interface {
	// Open adds a layer for each source that exists, or calls Slot.Postpone. It writes nothing.
	Open(ctx context.Context, slot *Slot) error
	// Follow keeps the layers up to date, starting with any change since Open. It may return
	// at once if they cannot change, and otherwise returns when ctx and its goroutines have ended.
	Follow(ctx context.Context, slot *Slot)
}

// Fixed returns the Kind of a source that never changes.
func Fixed(src evaluator.Source) Kind { return fixed(src) }

type fixed evaluator.Source

func (f fixed) Open(ctx context.Context, slot *Slot) error {
	_, err := slot.AddPermanent(ctx, evaluator.Source(f))
	return err
}

func (fixed) Follow(context.Context, *Slot) {}

// Slot is one Kind's place in a Registry. Its layers lie over those of the kinds before it.
// It is safe for concurrent use.
type Slot struct {
	registry *Registry
	index    int
	changed  chan struct{}
}

// Log returns the Registry's logger.
func (s *Slot) Log() *slog.Logger { return s.registry.log }

// Changed receives when the layers' states, or the right to write, may have changed. It is for one goroutine.
func (s *Slot) Changed() <-chan struct{} { return s.changed }

// AddPermanent is for Kind.Open. It adds a source that must be good at the start and never goes away.
func (s *Slot) AddPermanent(ctx context.Context, src evaluator.Source) (*Layer, error) {
	r := s.registry
	good, err := Compile(ctx, src, nil)
	if err == nil && !r.compileOnly {
		err = good.test(ctx, src.Name)
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l := &Layer{name: src.Name, slot: s.index, good: good}
	r.layers = append(r.layers, l)
	r.linked = nil
	return l, nil
}

// LinkEarlier is for a Kind.Open that will add peers. They are admitted one by one,
// so the layers before them must link without them.
func (s *Slot) LinkEarlier() error {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	return s.registry.linkPermanent()
}

// Postpone is for a Kind.Open that leaves the first reading to Follow.
// No set is published until that has called Edit.Ready.
func (s *Slot) Postpone() {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	s.registry.postponed++
}

// Change calls edit under the Registry's lock, puts in force all that then links, and publishes the result.
// No set from the middle of an edit is ever published.
func (s *Slot) Change(edit func(*Edit)) {
	s.registry.change(func() { edit(&Edit{View{s.registry}, s}) })
}

// Inspect calls look under the Registry's lock.
func (s *Slot) Inspect(look func(View)) {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	look(View{s.registry})
}

// Reload offers a layer's new files, or the error from reading them. It compiles
// outside the lock, so that a slow source does not hold back the others.
func (s *Slot) Reload(ctx context.Context, l *Layer, src evaluator.Source, readErr error) {
	var previous *Content
	s.Change(func(e *Edit) { previous = e.Begin(l) })
	loaded := Unreadable(readErr)
	if readErr == nil {
		loaded = Load(ctx, src, previous)
	}
	if ctx.Err() == nil {
		s.Change(func(e *Edit) { e.Offer(l, loaded) })
	}
}

// View reads the layers. It is valid only during the call that it is passed to.
type View struct{ registry *Registry }

// Leading reports whether this replica may write to the cluster.
func (v View) Leading() bool { return v.registry.leading }

// Revision names the set that the layers link to.
func (v View) Revision() string { return v.registry.linked.Revision() }

// Good returns a layer's content in force, or nil.
func (View) Good(l *Layer) *Content { return l.good }

// State returns a layer's state.
func (v View) State(l *Layer) State { return v.registry.stateOf(l) }

// Edit changes a Kind's layers. It is valid only during the call that it is passed to.
type Edit struct {
	View
	slot *Slot
}

// AddPeer adds an empty layer for a source that comes and goes. A Kind's peers are layered by name, but
// may not define the same policy or top-level data key. A broken peer does not stop the others.
func (e *Edit) AddPeer(name string) *Layer {
	r := e.registry
	r.arrivals++
	l := &Layer{name: name, slot: e.slot.index, peer: true, arrival: r.arrivals}
	at := slices.IndexFunc(r.layers, func(other *Layer) bool {
		return other.slot > l.slot || other.slot == l.slot && other.name > name
	})
	if at < 0 {
		at = len(r.layers)
	}
	r.layers = slices.Insert(r.layers, at, l)
	return l
}

// Begin notes that a layer has newer files, which Offer will bring. It returns the best content to compile from.
func (e *Edit) Begin(l *Layer) *Content {
	e.registry.arrivals++
	l.arrival = e.registry.arrivals
	l.edits = append(l.edits, e.registry.opts.Now())
	return l.begin()
}

// EditedAgo notes when a source that is there at the start last changed. If it is broken, that edit prolongs
// a grace period like one that was seen.
func (e *Edit) EditedAgo(l *Layer, ago time.Duration) {
	l.edits = append(l.edits, e.registry.opts.Now().Add(-ago))
}

// Offer takes the outcome of loading a layer's newest files.
func (e *Edit) Offer(l *Layer, loaded Loaded) {
	l.loading = false
	l.waiting = loaded.Content
	l.failure = ""
	l.data = loaded.data
	if loaded.Err != nil {
		e.registry.reject(l, loaded.Err)
	}
}

// Restore offers content that was good earlier or elsewhere, for as long as the newest is not.
func (e *Edit) Restore(l *Layer, good *Content) { l.fallback = good }

// Await is for a peer that is there at the start, after Offer and Settle. If it is broken and has nothing in force,
// no pod is placed until that changes, or Excuse is called.
func (e *Edit) Await(l *Layer) { l.awaited = l.brokenWithNothing() }

// Excuse lets pods be placed without a broken peer, because it is known never to have had any content in force.
func (e *Edit) Excuse(l *Layer) { l.awaited = false }

// SetRestoreProblem notes why there is nothing to restore, or with "" that there is no such problem.
func (e *Edit) SetRestoreProblem(l *Layer, problem string) { l.restoreProblem = problem }

// Remove notes that a peer's source has gone.
func (e *Edit) Remove(l *Layer) {
	l.leaving = true
	l.loading = false
	l.waiting = nil
	l.fallback = nil
}

// Settle puts in force all that links so far, so that it has the first claim to its names.
func (e *Edit) Settle() { e.registry.settle() }

// Ready ends a Slot.Postpone.
func (e *Edit) Ready() { e.registry.postponed-- }

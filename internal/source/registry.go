// Package source reads policies from where they are kept, and keeps a compiled
// set of them up to date.
package source

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Options name the layers. A later layer replaces an earlier one's policies by name.
type Options struct {
	Builtin  bool     // the embedded policies come first
	Dirs     []string // then these folders, in order
	Profiles []evaluator.Profile
	Log      *slog.Logger // nil for no logging
}

// layer is one source. Its newest content is in one of three states:
//
//	in force   good is that content
//	broken     it cannot be read or compiled, and only an edit can mend it
//	waiting    it compiles but does not link, and another source's change may mend it
//
// In the last two, good is the content that was last in force.
type layer struct {
	name    string
	good    *evaluator.Bundle
	waiting *evaluator.Bundle
	failure string // why waiting does not link, as last logged
}

// Registry holds each source's last good content and the set linked from them.
// It is safe for concurrent use.
type Registry struct {
	profiles []evaluator.Profile
	log      *slog.Logger
	watches  []dirLayer

	mu     sync.Mutex // guards the fields below and the layers, and orders publication
	layers []*layer
	set    *evaluator.PolicySet
}

type dirLayer struct {
	layer *layer
	files []evaluator.File // as Open read them
}

// Open reads and compiles every source. With no last good content to fall back
// on, a broken one is an error.
func Open(ctx context.Context, opts Options) (*Registry, error) {
	r := &Registry{profiles: opts.Profiles, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler))}
	if opts.Builtin {
		if _, err := r.addLayer(ctx, evaluator.Builtin()); err != nil {
			return nil, err
		}
	}
	for _, dir := range opts.Dirs {
		src, err := ReadDir(dir)
		if err != nil {
			return nil, err
		}
		l, err := r.addLayer(ctx, src)
		if err != nil {
			return nil, err
		}
		if len(src.Files) == 0 {
			r.log.Warn("A policy folder has no policy files yet", "source", src.Name)
		}
		r.watches = append(r.watches, dirLayer{l, src.Files})
	}
	set, err := r.link(nil)
	if err != nil {
		return nil, err
	}
	r.install(set)
	return r, nil
}

func (r *Registry) addLayer(ctx context.Context, src evaluator.Source) (*layer, error) {
	bundle, err := evaluator.Load(ctx, src, nil)
	if err != nil {
		return nil, err
	}
	l := &layer{name: src.Name, good: bundle}
	r.layers = append(r.layers, l)
	return l, nil
}

// Current returns the set in force.
func (r *Registry) Current() *evaluator.PolicySet {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.set
}

// Watch follows the folders until ctx ends, starting with any change since
// Open. It calls publish with each new set, in order and one call at a time;
// publish must not block or use the Registry. Call Watch once.
func (r *Registry) Watch(ctx context.Context, publish func(*evaluator.PolicySet)) {
	var running sync.WaitGroup
	for _, d := range r.watches {
		w := &dirWatch{dir: d.layer.name, files: d.files, pace: defaultPace, log: r.log}
		w.offer = func(src evaluator.Source, err error) { r.update(ctx, d.layer, src, err, publish) }
		running.Go(func() { w.run(ctx) })
	}
	<-ctx.Done()
	running.Wait()
}

// update takes a source's new content, or the error from reading it. It compiles
// outside the lock, so that a slow source does not hold back the others.
func (r *Registry) update(ctx context.Context, l *layer, src evaluator.Source, err error, publish func(*evaluator.PolicySet)) {
	r.mu.Lock()
	previous := cmp.Or(l.waiting, l.good)
	l.waiting, l.failure = nil, ""
	r.mu.Unlock()

	var bundle *evaluator.Bundle
	if err == nil {
		bundle, err = evaluator.Load(ctx, src, previous)
	}
	if ctx.Err() != nil {
		return
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.reject(l, err)
		return
	}
	l.waiting = bundle
	before := r.set
	r.admitWaiting()
	if r.set != before {
		publish(r.set)
	}
}

// admitWaiting puts in force all the waiting content that links.
func (r *Registry) admitWaiting() {
	for {
		waiting := slices.DeleteFunc(slices.Clone(r.layers), func(l *layer) bool { return l.waiting == nil })
		// Together first: two changes may each need the other.
		if len(waiting) > 1 && r.admit(waiting...) == nil {
			return
		}
		failures := make([]error, len(waiting))
		for i, l := range waiting {
			failures[i] = r.admit(l)
		}
		if slices.Contains(failures, nil) {
			continue // what went in may have mended another
		}
		for i, l := range waiting {
			r.reject(l, failures[i])
		}
		return
	}
}

func (r *Registry) admit(layers ...*layer) error {
	set, err := r.link(layers)
	if err != nil {
		return err
	}
	for _, l := range layers {
		l.good, l.waiting, l.failure = l.waiting, nil, ""
		r.log.Info("Reloaded policies", "source", l.name, "revision", set.Revision())
	}
	r.install(set)
	return nil
}

// link uses the waiting content of the layers on trial, and the good content of the rest.
func (r *Registry) link(trial []*layer) (*evaluator.PolicySet, error) {
	bundles := make([]*evaluator.Bundle, len(r.layers))
	for i, l := range r.layers {
		bundles[i] = l.good
		if slices.Contains(trial, l) {
			bundles[i] = l.waiting
		}
	}
	return evaluator.Link(bundles, r.profiles)
}

func (r *Registry) install(set *evaluator.PolicySet) {
	var known []string
	if r.set != nil {
		known = r.set.Warnings()
	}
	for _, warning := range set.Warnings() {
		if !slices.Contains(known, warning) {
			r.log.Warn("Policy warning", "warning", warning, "revision", set.Revision())
		}
	}
	r.set = set
}

func (r *Registry) reject(l *layer, err error) {
	if err.Error() != l.failure {
		l.failure = err.Error()
		r.log.Error("Cannot reload policies; the last good ones stay in force", "source", l.name, "revision", r.set.Revision(), "err", err)
	}
}

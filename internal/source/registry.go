// Package source reads policies from where they are kept, and keeps a compiled
// set of them up to date.
package source

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Options name the layers. A later layer replaces an earlier one's policies by name.
type Options struct {
	Builtin    bool              // the embedded policies come first
	Dirs       []string          // then these folders, in order
	ConfigMaps *ConfigMapOptions // then a cluster's ConfigMaps, by name; nil for none
	// ConfigMapObjects come from files. Those with the label join the cluster's,
	// and replace any of the same name. A broken one is an error.
	ConfigMapObjects []*corev1.ConfigMap
	Candidate        []string // folders that come last, and are not watched
	Profiles         []evaluator.Profile
	Log              *slog.Logger // nil for no logging
}

// Registry holds each source's last good content and the set linked from them.
// It is safe for concurrent use.
type Registry struct {
	profiles []evaluator.Profile
	log      *slog.Logger
	watches  []dirLayer
	cluster  *ConfigMapOptions // nil unless Watch follows ConfigMaps
	changed  chan struct{}     // tells the reporter to look again

	mu       sync.Mutex // guards the fields below and the layers, and orders publication
	layers   []*layer   // in the order of linking
	set      *evaluator.PolicySet
	ready    bool // every source has been read
	leading  bool
	arrivals int                 // counts the contents that ConfigMaps have offered
	warned   []string            // the set's warnings, as last logged
	orphans  []*storedCopy       // copies whose source has gone
	released []*corev1.ConfigMap // former sources whose status has yet to be removed
	reloads  uint64
	failures uint64
}

type dirLayer struct {
	layer *layer
	files []evaluator.File // as Open read them
}

// Open reads, compiles and tests every source, and writes nothing. A broken
// ConfigMap of a cluster falls back on its stored copy, and shows in Problems.
// Any other broken source is an error.
func Open(ctx context.Context, opts Options) (*Registry, error) {
	r := &Registry{profiles: opts.Profiles, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), changed: make(chan struct{}, 1)}
	if opts.Builtin {
		if _, err := r.addLayer(ctx, evaluator.Builtin()); err != nil {
			return nil, err
		}
	}
	for _, dir := range opts.Dirs {
		l, err := r.addDir(ctx, dir)
		if err != nil {
			return nil, err
		}
		r.watches = append(r.watches, dirLayer{l, l.good.files})
	}
	var err error
	if r.set, err = r.link(nil); err != nil {
		return nil, err
	}
	if opts.ConfigMaps != nil && opts.ConfigMaps.Follow {
		r.cluster = opts.ConfigMaps
		return r, nil
	}
	if err := r.readConfigMaps(ctx, opts.ConfigMaps, opts.ConfigMapObjects); err != nil {
		return nil, err
	}
	for _, dir := range opts.Candidate {
		if _, err := r.addDir(ctx, dir); err != nil {
			return nil, err
		}
	}
	if len(opts.Candidate) > 0 {
		if r.set, err = r.link(nil); err != nil {
			return nil, err
		}
	}
	r.ready = true
	r.logWarnings()
	return r, nil
}

func (r *Registry) addDir(ctx context.Context, dir string) (*layer, error) {
	src, err := ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if len(src.Files) == 0 {
		r.log.Warn("A policy folder has no policy files yet", "source", src.Name)
	}
	return r.addLayer(ctx, src)
}

func (r *Registry) addLayer(ctx context.Context, src evaluator.Source) (*layer, error) {
	good, err := load(ctx, src, nil)
	if err != nil {
		return nil, err
	}
	l := &layer{name: src.Name, good: good}
	r.layers = append(r.layers, l)
	return l, nil
}

// Current returns the set in force. If Watch is to follow ConfigMaps, the set
// lacks them until Stats reports Ready.
func (r *Registry) Current() *evaluator.PolicySet {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.set
}

// Problems describes each source whose newest content is not in force.
func (r *Registry) Problems() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var problems []string
	for _, l := range r.layers {
		if l.failure == "" {
			continue
		}
		outcome := "its last good content is in force"
		if l.good == nil {
			outcome = "none of it is in force"
		}
		if l.configMap != nil && l.configMap.copyProblem != "" {
			outcome += " (" + l.configMap.copyProblem + ")"
		}
		problems = append(problems, fmt.Sprintf("%s is broken, and %s: %s", l.name, outcome, l.failure))
	}
	return problems
}

// Stats is a Registry's state at one moment.
type Stats struct {
	Ready    bool // every source has been read
	Revision string
	Reloads  uint64 // contents put in force since Ready
	Failures uint64 // contents refused
	Broken   int    // sources whose newest content is not in force
}

// Stats returns the figures for metrics and readiness checks.
func (r *Registry) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := Stats{Ready: r.ready, Revision: r.set.Revision(), Reloads: r.reloads, Failures: r.failures}
	for _, l := range r.layers {
		if l.failure != "" {
			stats.Broken++
		}
	}
	return stats
}

// Watch follows the sources until ctx ends, starting with any change since
// Open. It calls publish with each new set, in order and one call at a time;
// publish must not block or use the Registry. If it follows ConfigMaps, the
// first call comes when all have been read. Call Watch once.
func (r *Registry) Watch(ctx context.Context, publish func(*evaluator.PolicySet)) {
	var running sync.WaitGroup
	for _, d := range r.watches {
		w := &dirWatch{dir: d.layer.name, files: d.files, pace: defaultPace, log: r.log}
		w.offer = func(src evaluator.Source, err error) { r.update(ctx, d.layer, src, err, publish) }
		running.Go(func() { w.run(ctx) })
	}
	if r.cluster != nil {
		r.follow(ctx, publish)
	}
	<-ctx.Done()
	running.Wait()
}

// SetLeading says whether Watch may write to the cluster. When it may, it starts with all that is overdue.
func (r *Registry) SetLeading(leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leading = leading
	signal(r.changed)
}

func signal(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

// update takes a folder's new content, or the error from reading it. It compiles
// outside the lock, so that a slow source does not hold back the others.
func (r *Registry) update(ctx context.Context, l *layer, src evaluator.Source, err error, publish func(*evaluator.PolicySet)) {
	r.mu.Lock()
	previous := l.begin()
	r.mu.Unlock()

	var next *content
	if err == nil {
		next, err = load(ctx, src, previous)
	}
	if ctx.Err() == nil {
		r.change(publish, func() { r.offer(l, next, err) })
	}
}

// change edits the layers under the lock, and publishes what comes of it.
func (r *Registry) change(publish func(*evaluator.PolicySet), edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.set
	edit()
	r.settle()
	if r.ready && r.set != before {
		r.logWarnings()
		publish(r.set)
	}
	signal(r.changed)
}

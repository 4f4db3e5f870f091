package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// layer is one source. Its newest content is in one of three states:
//
//	in force   good is that content
//	broken     it cannot be read or compiled or fails a test, and only an edit can mend it
//	waiting    it compiles but does not link, and another source's change may mend it
//
// In the last two, good is the content that was last in force. Only a ConfigMap may have none.
type layer struct {
	name     string
	good     *content
	waiting  *content
	fallback *content // was good elsewhere or earlier, and takes good's place if it links
	failure  string   // why the newest content is not in force
	revision string   // of the set that good came into force with
	warnings []string // those of that set which this layer causes

	configMap *configMap // nil for other sources
	arrival   int        // orders ConfigMaps' newest contents
	leaving   bool       // the ConfigMap has gone
}

// begin drops content that a newer one supersedes, and returns the best to compile from.
func (l *layer) begin() *content {
	previous := cmp.Or(l.waiting, l.good, l.fallback)
	l.waiting = nil
	return previous
}

// A trial gives the content to link in place of some layers' good content; nil leaves a layer out.
type trial map[*layer]*content

func (t trial) content(l *layer) *content {
	if c, ok := t[l]; ok {
		return c
	}
	return l.good
}

// The methods below need the Registry's lock.

// offer takes the outcome of loading a layer's newest content.
func (r *Registry) offer(l *layer, next *content, err error) {
	l.waiting, l.failure = next, ""
	if err != nil {
		r.reject(l, err)
	}
}

// settle puts in force all that links.
func (r *Registry) settle() {
	// Each step may mend another, so any progress starts them over.
	for progress := true; progress; {
		progress = r.admitWaiting() || r.dropLeaving() || r.admitFallbacks()
	}
	for _, l := range r.layers {
		if l.waiting != nil {
			if _, err := r.link(trial{l: l.waiting}); err != nil {
				r.reject(l, err)
			}
		}
	}
}

func (r *Registry) admitWaiting() bool {
	admitted := r.admit(func(l *layer) *content { return l.waiting })
	for _, l := range admitted {
		l.waiting, l.fallback, l.failure = nil, nil, ""
		if r.ready {
			r.reloads++
			r.log.Info("Reloaded policies", "source", l.name, "revision", l.revision)
		}
	}
	return len(admitted) > 0
}

func (r *Registry) admitFallbacks() bool {
	admitted := r.admit(func(l *layer) *content { return l.fallback })
	for _, l := range admitted {
		l.fallback = nil
		if r.ready {
			r.log.Info("Restored the last good policies", "source", l.name, "revision", l.revision)
		}
	}
	return len(admitted) > 0
}

// admit puts in force some of the contents that pick gives, and returns their layers.
func (r *Registry) admit(pick func(*layer) *content) []*layer {
	candidates := slices.DeleteFunc(r.byArrival(), func(l *layer) bool { return pick(l) == nil })
	try := func(layers ...*layer) error {
		t := trial{}
		for _, l := range layers {
			t[l] = pick(l)
		}
		return r.install(t)
	}
	// Together first: two changes may each need the other.
	for group := slices.Clone(candidates); len(group) > 1; {
		err := try(group...)
		if err == nil {
			return group
		}
		i := slices.Index(group, r.blamed(err))
		if i < 0 {
			break
		}
		group = slices.Delete(group, i, i+1)
	}
	for _, l := range candidates {
		if try(l) == nil {
			return []*layer{l}
		}
	}
	return nil
}

// dropLeaving takes out the ConfigMaps that have gone. Another ConfigMap that
// cannot link without them goes out of force too. A folder cannot, so it keeps them in.
func (r *Registry) dropLeaving() bool {
	t := trial{}
	for _, l := range r.layers {
		if l.leaving {
			t[l] = nil
		}
	}
	if len(t) == 0 {
		return false
	}
	evicted := trial{}
	for err := r.install(t); err != nil; err = r.install(t) {
		victim := r.blamed(err)
		if victim == nil || victim.configMap == nil || t.content(victim) == nil {
			for l := range t {
				if l.leaving {
					r.reject(l, fmt.Errorf("the ConfigMap has gone, but a folder needs it: %w", err))
				}
			}
			return false
		}
		t[victim], evicted[victim] = nil, victim.good
	}
	for l, was := range evicted {
		if l.failure == "" && !l.configMap.loading {
			l.waiting = was
		} else if l.fallback == nil {
			l.fallback = was
		}
	}
	r.layers = slices.DeleteFunc(r.layers, func(l *layer) bool {
		if l.leaving {
			r.log.Info("Removed policies", "source", l.name, "revision", r.set.Revision())
		}
		return l.leaving
	})
	return true
}

// install puts a trial in force if it links.
func (r *Registry) install(t trial) error {
	set, err := r.link(t)
	if err != nil {
		return err
	}
	r.set = set
	for l, c := range t {
		l.good, l.revision = c, set.Revision()
	}
	for l := range t {
		l.warnings = r.warningsOf(l)
	}
	return nil
}

// warningsOf returns the set's warnings that it would not have without a ConfigMap.
func (r *Registry) warningsOf(l *layer) []string {
	warnings := r.set.Warnings()
	if len(warnings) == 0 || l.configMap == nil {
		return nil
	}
	without, err := r.link(trial{l: nil})
	if err != nil {
		return warnings
	}
	others := without.Warnings()
	return slices.DeleteFunc(warnings, func(w string) bool { return slices.Contains(others, w) })
}

func (r *Registry) link(t trial) (*evaluator.PolicySet, error) {
	if err := r.checkClaims(t); err != nil {
		return nil, err
	}
	var bundles []*evaluator.Bundle
	for _, l := range r.layers {
		if c := t.content(l); c != nil {
			bundles = append(bundles, c.bundle)
		}
	}
	return evaluator.Link(bundles, r.profiles)
}

// checkClaims refuses two ConfigMaps that define one name. The one that has the
// name in force keeps it, so that no edit can push another ConfigMap's rules out.
func (r *Registry) checkClaims(t trial) error {
	layers := slices.DeleteFunc(r.byArrival(), func(l *layer) bool { return l.configMap == nil || l.leaving })
	owners := map[string]*layer{}
	for _, l := range layers {
		held := map[string]bool{}
		for _, claim := range l.good.claims() {
			held[claim] = true
		}
		for _, claim := range t.content(l).claims() {
			if held[claim] {
				owners[claim] = l
			}
		}
	}
	for _, l := range layers {
		for _, claim := range t.content(l).claims() {
			if owner := cmp.Or(owners[claim], l); owner != l {
				return &evaluator.SourceError{Source: l.name, Err: fmt.Errorf("%s: %s is already defined by %s; remove or rename one of them", l.name, claim, owner.name)}
			}
			owners[claim] = l
		}
	}
	return nil
}

func (c *content) claims() (claims []string) {
	if c == nil {
		return nil
	}
	policies, dataKeys := c.bundle.Defines()
	for _, name := range policies {
		claims = append(claims, "policy "+name)
	}
	for _, key := range dataKeys {
		claims = append(claims, "data."+key)
	}
	return claims
}

func (r *Registry) byArrival() []*layer {
	return slices.SortedStableFunc(slices.Values(r.layers), func(a, b *layer) int { return cmp.Compare(a.arrival, b.arrival) })
}

// blamed returns the layer that a failure to link names, or nil.
func (r *Registry) blamed(err error) *layer {
	if blame, ok := errors.AsType[*evaluator.SourceError](err); ok {
		for _, l := range r.layers {
			if l.name == blame.Source && !l.leaving {
				return l
			}
		}
	}
	return nil
}

func (r *Registry) logWarnings() {
	warnings := r.set.Warnings()
	for _, warning := range warnings {
		if !slices.Contains(r.warned, warning) {
			r.log.Warn("Policy warning", "warning", warning, "revision", r.set.Revision())
		}
	}
	r.warned = warnings
}

func (r *Registry) reject(l *layer, err error) {
	if err.Error() == l.failure {
		return
	}
	l.failure = err.Error()
	r.failures++
	message := "Cannot reload policies; the last good ones stay in force"
	if l.good == nil {
		message = "Cannot load policies; none from this source are in force"
	}
	r.log.Error(message, "source", l.name, "revision", r.set.Revision(), "err", err)
}

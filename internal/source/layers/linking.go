package layers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// A trial gives the content to link in place of some layers' good content; nil leaves a layer out.
type trial map[*Layer]*Content

func (t trial) content(l *Layer) *Content {
	if c, ok := t[l]; ok {
		return c
	}
	return l.good
}

// The methods below need the Registry's lock.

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
	admitted := r.admit(func(l *Layer) *Content { return l.waiting })
	for _, l := range admitted {
		l.waiting = nil
		l.fallback = nil
		l.failure = ""
		if r.ready() {
			r.reloads++
			r.log.Info("Reloaded policies", "source", l.name, "revision", l.revision, "files", l.changes)
		}
	}
	return len(admitted) > 0
}

func (r *Registry) admitFallbacks() bool {
	admitted := r.admit(func(l *Layer) *Content { return l.fallback })
	for _, l := range admitted {
		l.fallback = nil
		if r.ready() {
			r.log.Info("Restored the last good policies", "source", l.name, "revision", l.revision)
		}
	}
	return len(admitted) > 0
}

// admit puts in force some of the contents that pick gives, and returns their layers.
func (r *Registry) admit(pick func(*Layer) *Content) []*Layer {
	candidates := slices.DeleteFunc(r.byArrival(), func(l *Layer) bool { return pick(l) == nil })
	try := func(layers ...*Layer) error {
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
			return []*Layer{l}
		}
	}
	return nil
}

// dropLeaving takes out the peers that have gone. Another peer that cannot link
// without them goes out of force too. A permanent layer cannot, so it keeps them in.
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
		if victim == nil || !victim.peer || t.content(victim) == nil {
			for l := range t {
				if l.leaving {
					r.reject(l, fmt.Errorf("it has gone, but a folder needs it: %w", err))
				}
			}
			return false
		}
		evicted[victim] = victim.good
		t[victim] = nil
	}
	for l, was := range evicted {
		l.edits = append(l.edits, r.opts.Now()) // its filters are kept until it links again
		if l.failure == "" && !l.loading {
			l.waiting = was
		} else if l.fallback == nil {
			l.fallback = was
		}
	}
	r.layers = slices.DeleteFunc(r.layers, func(l *Layer) bool {
		if l.leaving {
			r.log.Info("Removed policies", "source", l.name, "revision", r.linked.Revision())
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
	r.linked = set
	for l, c := range t {
		if c != nil {
			l.changes = DescribeChanges(l.good, c)
		}
		l.good = c
		l.revision = set.Revision()
	}
	return nil
}

// linkPermanent links the layers, if AddPermanent has added any since they were last linked.
func (r *Registry) linkPermanent() error {
	if r.linked != nil {
		return nil
	}
	return r.install(nil)
}

func (r *Registry) link(t trial) (*evaluator.PolicySet, error) {
	if err := r.checkClaims(t); err != nil {
		return nil, err
	}
	return evaluator.Link(r.bundles(t), r.opts.Profiles)
}

func (r *Registry) bundles(t trial) []*evaluator.Bundle {
	var bundles []*evaluator.Bundle
	for _, l := range r.layers {
		if c := t.content(l); c != nil {
			bundles = append(bundles, c.Bundle)
		}
	}
	return bundles
}

// checkClaims refuses two peers that define one name. The one that has the
// name in force keeps it, so that no edit can push another peer's rules out.
func (r *Registry) checkClaims(t trial) error {
	layers := slices.DeleteFunc(r.byArrival(), func(l *Layer) bool { return !l.peer || l.leaving })
	owners := map[string]*Layer{}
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
			owner := cmp.Or(owners[claim], l)
			if owner != l {
				err := fmt.Errorf("%s: %s is already defined by %s; remove or rename one of them", l.name, claim, owner.name)
				return &evaluator.SourceError{Source: l.name, Err: err}
			}
			owners[claim] = l
		}
	}
	return nil
}

func (c *Content) claims() (claims []string) {
	if c == nil {
		return nil
	}
	policies, dataKeys := c.Bundle.Defines()
	for _, name := range policies {
		claims = append(claims, "policy "+name)
	}
	for _, key := range dataKeys {
		claims = append(claims, "data."+key)
	}
	return claims
}

func (r *Registry) byArrival() []*Layer {
	return slices.SortedStableFunc(slices.Values(r.layers), func(a, b *Layer) int { return cmp.Compare(a.arrival, b.arrival) })
}

// blamed returns the layer that a failure to link names, or nil.
func (r *Registry) blamed(err error) *Layer {
	if blame, ok := errors.AsType[*evaluator.SourceError](err); ok {
		for _, l := range r.layers {
			if l.name == blame.Source && !l.leaving {
				return l
			}
		}
	}
	return nil
}

func (r *Registry) reject(l *Layer, err error) {
	if err.Error() == l.failure {
		return
	}
	l.failure = err.Error()
	r.failures++
	message := "Cannot reload policies; the last good ones stay in force"
	if l.good == nil {
		message = "Cannot load policies; none from this source are in force"
	}
	r.log.Error(message, "source", l.name, "revision", r.linked.Revision(), "err", err)
}

package cel

import (
	"context"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// Profile implements policy.Profiler. It times the calls and loops, and the whole of an expression that has none.
// If some read both the pod and the node, it gives only those, since the results of the others are kept.
func (b *boundProgram) Profile(ctx context.Context, call *policy.Call) (spent []policy.Spent) {
	timer := &siteTimer{watch: cputime.Start(), took: map[site]time.Duration{}}
	r := b.newRun(ctx, call)
	r.timer = timer
	_, _ = b.program.eval(r) // a run that fails has taken its time too
	timer.enter(site{})
	timer.watch.Stop()

	sites := slices.DeleteFunc(slices.Clone(timer.sites), func(at site) bool { return !at.x.split.mixed[at.id] })
	if len(sites) == 0 {
		sites = timer.sites
	}
	for _, at := range sites {
		spent = append(spent, policy.Spent{Pos: at.pos(), CPU: timer.took[at]})
	}
	if spent == nil {
		return []policy.Spent{{Pos: b.program.pos}}
	}
	return spent
}

// siteTimer gives the time between two charges to the site of the first, since work is paid for before it is done.
type siteTimer struct {
	watch   cputime.Stopwatch
	sites   []site // in the order in which they were met
	took    map[site]time.Duration
	current site // zero between two expressions
	since   time.Duration
}

func (t *siteTimer) enter(at site) {
	payer := t.current
	if payer.x == nil {
		payer = at
	}
	if payer.x != nil {
		if _, known := t.took[payer]; !known {
			t.sites = append(t.sites, payer)
		}
		t.took[payer] += t.watch.Elapsed() - t.since
	}
	if t.current = at; at.id == 0 { // that is an expression's result
		t.current = site{}
	}
	t.since = t.watch.Elapsed()
}

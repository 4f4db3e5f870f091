package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

var shipped = sync.OnceValues(func() (*evaluator.PolicySet, error) {
	return evaluator.Compile(context.Background(), nil, evaluator.Builtin())
})

// rig turns the loop by hand, against a fake server and clock.
type rig struct {
	*server
	t     *testing.T
	loop  *Scheduler
	rules *evaluator.PolicySet
	clock time.Time
	// stepped, if set, is called after each step of the loop.
	stepped func()
}

func newRig(t *testing.T, objects ...runtime.Object) *rig {
	t.Helper()
	rules, err := shipped()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, rules: rules, clock: time.Unix(0, 0), server: &server{
		objects: map[string]runtime.Object{}, watches: map[string][]change{}, told: map[types.UID]string{},
	}}
	r.set(objects...)
	r.restart()
	return r
}

func (r *rig) options() evaluator.Options {
	return evaluator.Options{Timeout: time.Hour, Now: func() time.Time { return r.clock }}
}

// restart loses the writes that have not landed, and lists everything afresh.
func (r *rig) restart() {
	r.writes, r.watches, r.ready = nil, map[string][]change{}, map[types.UID]bool{}
	r.loop = New(Options{Binder: r.server, Names: []string{""}, Evaluator: r.options(), VolumeTimeouts: map[string]time.Duration{"": 20 * time.Second}})
	for _, object := range list[runtime.Object](r.server) {
		r.loop.observe(nil, object)
	}
	r.loop.SetPolicies(r.rules)
	r.loop.Lead()
	r.loop.synced = true
}

// deliver passes on the oldest change of one kind.
func (r *rig) deliver(kind string) {
	next := r.watches[kind][0]
	if r.watches[kind] = r.watches[kind][1:]; len(r.watches[kind]) == 0 {
		delete(r.watches, kind)
	}
	r.loop.observe(next.before, next.after)
}

func (r *rig) lagging() []string { return slices.Sorted(maps.Keys(r.watches)) }

// land finishes the ith write. One that fails may have taken effect if lost.
func (r *rig) land(i int, fail, lost bool) {
	w, err := r.writes[i], errors.New("injected")
	r.writes = slices.Delete(r.writes, i, i+1)
	if !fail {
		err = w.do()
	} else if lost && w.unsure {
		err = errors.Join(err, w.do())
	}
	w.done(err)
}

func (r *rig) step() (pause time.Duration) {
	r.clock = r.clock.Add(time.Millisecond)
	pause = r.loop.step(r.t.Context())
	if r.stepped != nil {
		r.stepped()
	}
	return pause
}

// run lets time pass with no faults and no lag, but for the kinds held. It sleeps
// as long as the loop asks to, so a wake-up that the loop forgets is missed here too.
func (r *rig) run(d time.Duration, held ...string) {
	r.t.Helper()
	for end, steps := r.clock.Add(d), 0; r.clock.Before(end); steps++ {
		if steps > 5000 {
			r.t.Fatal("the loop does not come to rest")
		}
		for len(r.writes) > 0 {
			r.land(0, false, false)
		}
		for _, kind := range r.lagging() {
			for len(r.watches[kind]) > 0 && !slices.Contains(held, kind) {
				r.deliver(kind)
			}
		}
		if pause := r.step(); len(r.writes) == 0 && len(r.watches) <= len(held) {
			r.clock = r.clock.Add(min(max(pause, 0), max(end.Sub(r.clock), 0)))
		}
	}
}

func (r *rig) pod(name string) *corev1.Pod { return get[*corev1.Pod](r.server, name) }

func (r *rig) wantNode(pod, node string) {
	r.t.Helper()
	if got := r.pod(pod).Spec.NodeName; got != node {
		r.t.Fatalf("pod %s is on %q, want %q; it was told %q", pod, got, node, r.told[types.UID(pod)])
	}
}

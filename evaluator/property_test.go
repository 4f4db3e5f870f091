package evaluator

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/regogen"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// world is a random cluster with a cached and a plain evaluator on it.
type world struct {
	*clustertest.History
	t           *testing.T
	state       *Cluster
	set         *PolicySet
	fast, plain *Evaluator
	source      Source
}

func newWorld(t *testing.T, seed uint64, shipped bool) *world {
	state, random := NewCluster(), clustertest.NewRandom(seed, 10)
	w := &world{History: clustertest.NewHistory(random, state), t: t, state: state}
	opts := Options{Seed: seed, Timeout: time.Hour, Now: func() time.Time { return time.Unix(0, 0) }}
	w.fast = New(state, opts)
	opts.Plain = true
	w.plain = New(state, opts)
	bundles := []*Bundle{builtin(t)}
	if !shipped {
		w.source = randomSource(random)
		bundles = []*Bundle{load(t, w.source)}
	}
	set, err := Link(bundles, nil)
	if err != nil {
		t.Fatal(err)
	}
	w.set = set
	w.fast.Use(set)
	w.plain.Use(set)
	return w
}

func randomSource(r *clustertest.Random) Source {
	normalize := []string{"none", "max", "max_reversed", "spread", "range", "range_reversed"}
	return source(
		"a.rego", regogen.Policy(r.Rand, "a"), "b.rego", regogen.Policy(r.Rand, "b"), "c.cel.yaml", celgen.Policy(r.Rand, "c"),
		"d.cel.yaml", celgen.ArithmeticPolicy(r.Rand, "d"),
		"settings.yaml", fmt.Sprintf("settings: {a: {normalize: %s, filter: %v}, b: {mode: %s}, c: {order: %d}, d: {filter: %v}}",
			normalize[r.IntN(len(normalize))], r.IntN(3) > 0, []string{"enforce", "audit"}[r.IntN(2)], r.IntN(2000), r.IntN(2) > 0))
}

func (w *world) same(what string, fast, plain any) {
	w.t.Helper()
	if !reflect.DeepEqual(fast, plain) {
		for _, file := range w.source.Files {
			w.t.Logf("%s:\n%s", file.Name, file.Data)
		}
		w.t.Fatalf("%s differs:\n cached %+v\n  plain %+v", what, fast, plain)
	}
}

// decide returns the cached path's decision, once the plain path has agreed.
func (w *world) decide(pod *corev1.Pod) Decision {
	w.t.Helper()
	fast, plain := w.fast.Decide(w.t.Context(), pod), w.plain.Decide(w.t.Context(), pod)
	plain.Wait = fast.Wait
	w.same("Decide", fast, plain)
	return fast
}

func eachWorld(t *testing.T, shipped, random uint64, test func(*world)) {
	for seed := range shipped + random {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(newWorld(t, seed, seed < shipped)) })
	}
}

func comparePaths(w *world) {
	pods := []*corev1.Pod{w.Pod(), w.Pod(), w.Pod()} // offered again and again, to meet their cached verdicts
	for step := range 20 {
		w.Step()
		pod := w.Pod()
		if step%4 > 0 {
			pod = pods[w.IntN(len(pods))]
		}
		if step%2 == 0 {
			w.same("Explain", w.fast.Explain(w.t.Context(), pod), w.plain.Explain(w.t.Context(), pod))
		} else {
			w.decide(pod)
		}
	}
}

func TestCachedPathEqualsPlainPath(t *testing.T) { eachWorld(t, 2, 24, comparePaths) }

// FuzzFastPaths compares read sets, classes, computed keys and columns, together, with stock OPA and cel-go.
func FuzzFastPaths(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(func(t *testing.T, seed uint64) { comparePaths(newWorld(t, seed, seed%16 == 0)) })
}

func TestNoPlaceablePodStaysAsleep(t *testing.T) {
	woken := 0
	eachWorld(t, 12, 24, func(w *world) {
		ctx, asleep := w.t.Context(), map[*corev1.Pod]*Wait{}
		var pods []*corev1.Pod
		for range 60 {
			w.Step()
			if pod := w.Pod(); len(asleep) < 6 {
				if d := w.fast.Decide(ctx, pod); d.Wait != nil && d.Preemption == nil && d.Deallocate == nil {
					asleep[pod], pods = d.Wait, append(pods, pod)
				}
			}
			for _, pod := range pods {
				if asleep[pod] == nil || w.IntN(3) == 0 { // so that changes also come in batches
					continue
				}
				lifted, now := w.fast.Recheck(ctx, asleep[pod]), w.fast.Decide(ctx, pod)
				if now.Gang != nil { // it has lost a member since, and a recheck looks only at nodes
					delete(asleep, pod)
					continue
				}
				w.same("whether "+pod.Name+" can be placed", lifted, now.Node != "" || now.Preemption != nil || now.Deallocate != nil)
				if lifted {
					woken++
					delete(asleep, pod)
				}
			}
		}
	})
	if woken < 20 {
		t.Errorf("only %d pods woke, which proves little", woken)
	}
}

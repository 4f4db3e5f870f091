package shadow_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/shadow"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// rig plays an API server's watches for a shadow, on a clock that only run moves.
type rig struct {
	t       *testing.T
	shadow  *shadow.Shadow
	metrics *metrics.Metrics
	log     strings.Builder
	now     time.Time
	version int
	stored  map[string]runtime.Object
	// lookUp answers a request for an owner. By default there is none.
	lookUp func(done func(runtime.Object, error))
}

// newRig returns a shadow that has synced. It has the shipped policies and, unless it is empty, one more.
func newRig(t *testing.T, rego string, objects ...runtime.Object) *rig {
	profiles := []string{"policy-scheduler"}
	r := &rig{t: t, metrics: metrics.New(profiles), now: time.Unix(1_800_000_000, 0), stored: map[string]runtime.Object{}}
	r.lookUp = func(done func(runtime.Object, error)) { done(nil, nil) }
	opts := loop.Options{
		Names: profiles, Metrics: r.metrics, Now: func() time.Time { return r.now }, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	opts.Evaluator.Timeout, opts.Moves = time.Hour, &loop.MoveOptions{Max: loop.DefaultMaxMoves}
	r.shadow = shadow.New(r, opts)
	r.shadow.SetPolicies(compile(t, rego))
	r.set(objects...)
	r.shadow.Synced()
	r.shadow.Step(t.Context())
	return r
}

func (r *rig) LookUpOwner(_ context.Context, _ string, _ metav1.OwnerReference, done func(runtime.Object, error)) {
	r.lookUp(done)
}

func storageKey(object runtime.Object) string {
	return fmt.Sprintf("%T %s", object, object.(metav1.Object).GetName())
}

// stamp returns the object as a watch gives it, with the next resource version.
func (r *rig) stamp(object runtime.Object) runtime.Object {
	object = object.DeepCopyObject()
	r.version++
	object.(metav1.Object).SetResourceVersion(strconv.Itoa(r.version))
	r.shadow.Slim(object)
	return object
}

// store writes an object. The shadow hears of that when deliver is called.
func (r *rig) store(object runtime.Object) (deliver func()) {
	before := r.stored[storageKey(object)]
	after := r.stamp(object)
	r.stored[storageKey(object)] = after
	return func() { r.shadow.Observe(before, after) }
}

func (r *rig) set(objects ...runtime.Object) {
	for _, object := range objects {
		r.store(object)()
	}
}

func (r *rig) delete(object runtime.Object) {
	r.shadow.Observe(r.stamp(r.stored[storageKey(object)]), nil)
	delete(r.stored, storageKey(object))
}

// place creates a pod and binds it.
func (r *rig) place(node string, pod *corev1.Pod) { r.set(pod, ct.On(node, pod)) }

func (r *rig) run(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); {
		pause := r.shadow.Step(r.t.Context())
		r.now = r.now.Add(min(max(pause, time.Microsecond), 100*time.Millisecond))
	}
}

// wantSamples takes lines of /metrics, without the prefix policy_scheduler_.
func (r *rig) wantSamples(samples ...string) {
	r.t.Helper()
	scrape := httptest.NewRecorder()
	r.metrics.Handler(nil).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, sample := range samples {
		if !strings.Contains(scrape.Body.String(), "\npolicy_scheduler_"+sample+"\n") {
			name, _, _ := strings.Cut(sample, " ")
			got := regexp.MustCompile("(?m)^policy_scheduler_" + regexp.QuoteMeta(name) + " .*").FindString(scrape.Body.String())
			r.t.Errorf("want %s; got %q. The log:\n%s", sample, got, &r.log)
		}
	}
}

// wantVerdicts lets the shadow catch up first.
func (r *rig) wantVerdicts(allowed, refused int) {
	r.t.Helper()
	r.run(4 * time.Second)
	r.wantSamples(fmt.Sprint(`shadow_binds_total{verdict="allowed"} `, allowed), fmt.Sprint(`shadow_binds_total{verdict="refused"} `, refused))
}

func (r *rig) wantLogged(times int, pattern string) {
	r.t.Helper()
	if got := regexp.MustCompile(pattern).FindAllString(r.log.String(), -1); len(got) != times {
		r.t.Errorf("the log has %q %d times, want %d:\n%s", pattern, len(got), times, &r.log)
	}
}

var shipped = sync.OnceValues(func() (*evaluator.Bundle, error) {
	return evaluator.Load(context.Background(), evaluator.Builtin(), nil)
})

// compile returns the shipped policies and, unless it is empty, one more in Rego.
func compile(t *testing.T, rego string) *evaluator.PolicySet {
	t.Helper()
	builtin, err := shipped()
	must(t, err)
	bundles := []*evaluator.Bundle{builtin}
	if rego != "" {
		source := evaluator.Source{Name: "dir", Files: []evaluator.File{{Name: "own.rego", Data: []byte(rego)}}}
		own, err := evaluator.Load(t.Context(), source, nil)
		must(t, err)
		bundles = append(bundles, own)
	}
	set, err := evaluator.Link(bundles, nil)
	must(t, err)
	return set
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package loop_test

import (
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

var shipped = sync.OnceValues(func() (*evaluator.Bundle, error) {
	return evaluator.Load(context.Background(), evaluator.Builtin(), nil)
})

// rig is a memcluster whose controllers act only when the test says so.
type rig struct {
	*memcluster.Cluster
	t      *testing.T
	rules  *evaluator.PolicySet
	chosen []*corev1.Pod // the pods for which a placement began
}

// newRig has the shipped policies, and a clock that evaluation does not move.
func newRig(t *testing.T, objects ...runtime.Object) *rig {
	t.Helper()
	opts := memcluster.Options{Policies: compile(t, ""), InstantSteps: true}
	opts.Loop.Evaluator.Timeout = time.Hour
	return newRigWith(t, opts, objects...)
}

func newRigWith(t *testing.T, opts memcluster.Options, objects ...runtime.Object) *rig {
	r := &rig{t: t, rules: opts.Policies}
	opts.Loop.VolumeTimeouts = map[string]time.Duration{"": 20 * time.Second}
	opts.Loop.Planned = func(plan loop.Plan) {
		if plan.Outcome == evaluator.Bind {
			r.chosen = append(r.chosen, plan.Pod)
		}
	}
	r.Cluster = memcluster.New(opts, objects...)
	return r
}

// compile returns the shipped policies and, unless it is empty, one more in Rego.
func compile(t *testing.T, rego string) *evaluator.PolicySet {
	t.Helper()
	return compileWith(t, rego, "")
}

// compileWith is compile with a file of settings beside the Rego.
func compileWith(t *testing.T, rego, settings string) *evaluator.PolicySet {
	t.Helper()
	builtin, err := shipped()
	must(t, err)
	bundles := []*evaluator.Bundle{builtin}
	if rego != "" {
		source := evaluator.Source{Name: "dir", Files: []evaluator.File{{Name: "own.rego", Data: []byte(rego)}}}
		if settings != "" {
			source.Files = append(source.Files, evaluator.File{Name: "settings.yaml", Data: []byte(settings)})
		}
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

func (r *rig) run(d time.Duration) { r.Run(r.t.Context(), d) }

func (r *rig) control() { r.Reconcile(memcluster.AllControllers) }

// pod returns a copy, or nil.
func (r *rig) pod(name string) *corev1.Pod {
	return memcluster.Get[*corev1.Pod](r.Cluster, "default", name).DeepCopy()
}

func (r *rig) pods() []*corev1.Pod { return memcluster.List[*corev1.Pod](r.Cluster) }

// told returns the message that says why a pod waits.
func (r *rig) told(name string) string {
	if pod := r.pod(name); pod != nil {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled {
				return condition.Message
			}
		}
	}
	return ""
}

func (r *rig) evicted() (names []string) {
	for _, eviction := range r.Evictions() {
		names = append(names, eviction.Victim.Name)
	}
	return names
}

// poolOf names the node whose only device a claim has.
func (r *rig) poolOf(name string) string {
	claim := memcluster.Get[*resourcev1.ResourceClaim](r.Cluster, "default", name)
	if claim.Status.Allocation == nil {
		return ""
	}
	return claim.Status.Allocation.Devices.Results[0].Pool
}

func (r *rig) wantNode(pod, node string) {
	r.t.Helper()
	if got := r.pod(pod).Spec.NodeName; got != node {
		r.t.Fatalf("pod %s is on %q, want %q; it was told %q", pod, got, node, r.told(pod))
	}
}

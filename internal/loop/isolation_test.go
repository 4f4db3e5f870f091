package loop_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func bigNode(name string) *corev1.Node {
	node := ct.Node(name, "")
	node.Status.Allocatable = ct.Resources("cpu=1000 memory=1Ti pods=5000")
	return node
}

func podsIn(namespace string, count int) (pods []runtime.Object) {
	for i := range count {
		pod := ct.Pod(fmt.Sprint(namespace, "-", i), "", "")
		pod.Namespace = namespace
		pods = append(pods, pod)
	}
	return pods
}

func TestStuckBindsHoldUpOnlyTheirNamespaces(t *testing.T) {
	for _, namespaces := range []int{1, 4} {
		r := newRig(t, bigNode("a"))
		r.Stuck = func(w *memcluster.Write) bool { return w.Namespace != "default" }
		for i := range namespaces {
			r.Set(podsIn(fmt.Sprint("guarded", i), 100)...)
		}
		r.Set(podsIn("default", 100)...)
		r.run(time.Second)
		r.wantNode("default-99", "a")
		if got := len(r.Writes()); got != 64*namespaces {
			t.Errorf("%d binds of %d namespaces are unanswered, want 64 of each", got, namespaces)
		}
		r.Stuck = nil
		r.run(time.Second)
		if slices.ContainsFunc(r.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }) {
			t.Error("pods are pending after the binds were let through")
		}
	}
}

func TestTheLoopStaysCloseToASlowServer(t *testing.T) {
	for _, namespaces := range []int{1, 40} {
		r := newRig(t, bigNode("a"))
		r.Stuck = func(*memcluster.Write) bool { return true }
		for i := range namespaces {
			r.Set(podsIn(fmt.Sprint("team", i), 200/namespaces)...)
		}
		for i := range 100 { // 50 writes a second, in order
			r.run(20 * time.Millisecond)
			if got, want := len(r.Writes()), 64-i%32; got != want {
				t.Fatalf("in %d namespaces, %d binds are unanswered after %d answers, want %d", namespaces, got, i, want)
			}
			r.Land(r.Writes()[0])
		}
	}
}

func TestANamespaceGoesOnBesideItsStalledBinds(t *testing.T) {
	r := newRig(t, bigNode("a"))
	r.Stuck = func(*memcluster.Write) bool { return true }
	r.Set(podsIn("default", 100)...)
	r.run(time.Millisecond)
	for range 10 {
		r.Land(r.Writes()[0])
	}
	r.run(time.Second)
	if got := len(r.Writes()); got != 64 {
		t.Errorf("%d binds are unanswered once the other 54 have stalled, want 64", got)
	}
}

func TestPodsWithClaimsMeetBackPressure(t *testing.T) {
	r := newRig(t, bigNode("a"), ct.Class("cloud"))
	r.Stuck = func(*memcluster.Write) bool { return true }
	for i := range 100 {
		name := fmt.Sprint("p", i)
		r.Set(ct.Claim(name, "cloud"), ct.WithClaim(name, ct.Pod(name, "", "")))
	}
	r.run(time.Minute)
	if got := len(r.Writes()); got != 64 {
		t.Errorf("%d writes are unanswered, want 64", got)
	}
	r.Answer(r.Writes()[0], errors.New("injected"))
	r.run(time.Millisecond)
	if len(r.chosen) != 65 {
		t.Errorf("%d pods were placed after one write had failed, want 65", len(r.chosen))
	}
}

const slowRule = `%s
package scheduler.own

applies if input.pod.metadata.labels.tier == "batch"

_endless := count([x |
	limit := to_number(input.pod.metadata.labels.spin)
	some x in numbers.range(1, limit)
	some y in numbers.range(1, limit)
	x + y == 0
])

%s`

func TestASlowRuleHoldsUpNoOtherPod(t *testing.T) {
	for name, rego := range map[string]string{
		"audit": fmt.Sprintf(slowRule, "# METADATA\n# custom: {mode: audit}", `deny contains "never" if _endless > 0`),
		"score": fmt.Sprintf(slowRule, "", "score := _endless + count(input.node.metadata.name)"),
		"rank":  fmt.Sprintf(slowRule, "", "queue_rank := _endless"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, memcluster.Options{Policies: compile(t, rego)}, bigNode("a"), bigNode("bb"))
			for i := range 40 {
				r.Set(ct.Pod(fmt.Sprint("batch-", i), "tier=batch spin=100000", ""))
			}
			r.Set(ct.Pod("other", "", ""))
			must(t, r.Settle(t.Context()))
			turn := slices.IndexFunc(r.chosen, func(pod *corev1.Pod) bool { return pod.Name == "other" })
			if turn < 0 || turn > 1 {
				t.Errorf("the other pod was placed after %d slow ones, want at most 1", turn)
			}
			if !slices.ContainsFunc(r.Events(), func(e memcluster.Event) bool { return e.Reason == "PolicyBreaker" }) {
				t.Error("no event tells of the breaker")
			}
		})
	}
}

func TestASlowGangDoesNotDelayAnotherWakeUp(t *testing.T) {
	// Each reading of the policies' clock takes 1 ms, which makes one try of the gang take seconds.
	var r *rig
	opts := memcluster.Options{Policies: compile(t, ""), InstantSteps: true}
	opts.Loop.Evaluator.Timeout = time.Hour
	opts.Loop.Evaluator.Now = func() time.Time {
		r.Advance(time.Millisecond)
		return time.Unix(0, 0)
	}
	r = newRigWith(t, opts)
	node := bigNode("a")
	r.Set(node)
	for i := range 1001 { // one more than fit
		r.Set(ct.InGang("big", 1001, ct.Pod(fmt.Sprint("m", i), "", "cpu=1")))
	}
	waiting := ct.Pod("waiting", "", "")
	waiting.Spec.NodeSelector = map[string]string{"ready": "true"}
	r.Set(waiting)
	must(t, r.Settle(t.Context()))

	// A pod that is placed keeps the loop busy, and has the gang tried again.
	r.Advance(time.Hour)
	r.Set(ct.Pod("passing", "", ""))
	for before := r.Now(); r.Now().Sub(before) < time.Second; {
		r.run(10 * time.Millisecond)
	}
	ready := node.DeepCopy()
	ready.Labels["ready"] = "true"
	r.Set(ready)
	r.run(500 * time.Millisecond)
	r.wantNode("waiting", "a")
}

const gangFromEnv = `package scheduler.own

gang := {"name": variable.value, "min": 2} if {
	some variable in input.pod.spec.containers[0].env
	variable.name == "JOB"
}`

func TestAGangRuleMayReadTheSpecOfBoundMembers(t *testing.T) {
	worker := func(name string) *corev1.Pod {
		pod := ct.Pod(name, "", "")
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "JOB", Value: "train"}}
		return pod
	}
	r := newRig(t, ct.Node("a", ""), ct.On("a", worker("w1")))
	r.SetPolicies(compile(t, gangFromEnv))
	r.Set(worker("w2"))
	r.run(time.Second)
	r.wantNode("w2", "a")

	r.Restart()
	r.Set(worker("w3"))
	r.run(time.Second)
	r.wantNode("w3", "a")
}

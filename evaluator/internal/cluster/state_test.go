package cluster

import (
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestRequests(t *testing.T) {
	container := func(requests string) corev1.Container {
		return corev1.Container{Name: "other", Resources: corev1.ResourceRequirements{Requests: ct.Resources(requests)}}
	}
	resizing := func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &corev1.ResourceRequirements{Requests: ct.Resources("cpu=2")}}}
	}
	const defaultMemory = 200 << 20
	for name, c := range map[string]struct {
		requests      string
		change        func(*corev1.Pod)
		real, scoring [2]int64 // cpu, memory
	}{
		"none":           {"", nil, [2]int64{0, 0}, [2]int64{100, defaultMemory}},
		"explicit zero":  {"cpu=0 memory=0", nil, [2]int64{0, 0}, [2]int64{0, 0}},
		"rounds up":      {"cpu=1u memory=1500m", nil, [2]int64{1, 2}, [2]int64{1, 2}},
		"beyond int64":   {"cpu=10P memory=30E", nil, [2]int64{math.MaxInt64, math.MaxInt64}, [2]int64{math.MaxInt64, math.MaxInt64}},
		"just in int64":  {"cpu=0 memory=9200P", nil, [2]int64{0, 92e17}, [2]int64{0, 92e17}},
		"shrinking":      {"cpu=1", resizing, [2]int64{2000, 0}, [2]int64{2000, defaultMemory}},
		"growing":        {"cpu=3", resizing, [2]int64{3000, 0}, [2]int64{3000, defaultMemory}},
		"sum past int64": {"cpu=0 memory=5E", func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, container("memory=5E")) }, [2]int64{0, math.MaxInt64}, [2]int64{100, math.MaxInt64}},
		"infeasible growth": {"cpu=3", func(p *corev1.Pod) {
			resizing(p)
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
		}, [2]int64{2000, 0}, [2]int64{2000, defaultMemory}},
		"pod level": {"", func(p *corev1.Pod) {
			p.Spec.Resources = &corev1.ResourceRequirements{Requests: ct.Resources("cpu=2")}
		}, [2]int64{2000, 0}, [2]int64{2000, defaultMemory}},
	} {
		pod := ct.Pod("p", "", c.requests)
		if c.change != nil {
			c.change(pod)
		}
		in := NewSubject(pod).input
		real, scoring := [2]int64{in.Requests[cpu], in.Requests[memory]}, [2]int64{in.ScoringRequests[cpu], in.ScoringRequests[memory]}
		if real != c.real || scoring != c.scoring || in.Requests[podSlot] != 1 {
			t.Errorf("%s: requests %v and scoring requests %v; want %v and %v", name, in.Requests, scoring, c.real, c.scoring)
		}
	}
}

func requestedCPU(s *State, node string) int64 { return s.byName[node].sums[requests][cpu] }

func TestAReservationEndsOnce(t *testing.T) {
	s, pod := New(), ct.Pod("p", "", "cpu=1")
	s.Set(ct.Node("a", ""))
	s.Set(ct.Node("b", ""))
	expect := func(when string, onA, onB int64) {
		t.Helper()
		if a, b := requestedCPU(s, "a"), requestedCPU(s, "b"); a != onA || b != onB {
			t.Fatalf("%s: %d on a and %d on b; want %d and %d", when, a, b, onA, onB)
		}
	}
	s.Assume(pod, "a")
	s.Set(pod)
	expect("assumed, then seen still unbound", 1000, 0)
	s.Forget(pod.UID)
	expect("forgotten", 0, 0)
	s.Assume(pod, "a")
	s.Set(ct.On("b", pod))
	s.Forget(pod.UID)
	expect("bound elsewhere, then forgotten", 0, 1000)
	s.Delete(pod)
	expect("deleted", 0, 0)
}

func TestChangesWithoutMeaningAreNoChanges(t *testing.T) {
	s, node, pod := New(), ct.Node("a", ""), ct.Pod("p", "app=x", "cpu=1")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.Set(node)
	s.Assume(pod, "a")
	before := s.Stamp()

	node = node.DeepCopy()
	node.ResourceVersion, node.Status.Conditions[0].LastHeartbeatTime = "9", metav1.NewTime(time.Unix(99, 0))
	s.Set(node)
	s.Set(ct.On("a", pod))
	if s.Stamp() != before {
		t.Errorf("a heartbeat and a confirmed bind moved the state from %v to %v", before, s.Stamp())
	}
	refused := pod.DeepCopy()
	refused.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: "no"}}
	if !SameSubject(pod, refused) || SameSubject(pod, ct.Pod("p", "app=y", "cpu=1")) {
		t.Error("a refusal must be no change to a pod, and a new label must be one")
	}
}

func TestAMissingOwnerIsLookedUpOnce(t *testing.T) {
	s, pod := New(), ct.Pod("p", "", "")
	pod.OwnerReferences = ct.Controller("batch/v1", "Job", "job")
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job", UID: "job", OwnerReferences: ct.Controller("batch/v1", "CronJob", "cron")}}
	expect := func(missing string, chain ...string) {
		t.Helper()
		var got []string
		for _, owner := range viewOf(s, pod).Input.Owners {
			got = append(got, fmt.Sprint(owner.Kind, " ", owner.Resolved))
		}
		if ref, _ := s.Owners.MissingOwner(pod); ref.Name != missing || !reflect.DeepEqual(got, chain) {
			t.Fatalf("missing %q with chain %q; want %q and %q", ref.Name, got, missing, chain)
		}
	}
	expect("job", "Job false")
	s.Owners.LookedUp("job", job)
	expect("cron", "Job true", "CronJob false")
	s.Owners.LookedUp("cron", &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "cron", UID: "made-again"}})
	expect("", "Job true", "CronJob false")
	s.Delete(job)
	s.Owners.LookedUp("job", job) // a late reply
	expect("", "Job false")
	pod.OwnerReferences = ct.Controller("example.com/v1", "Workflow", "flow")
	expect("", "Workflow false")
}

func TestTalliesAreBounded(t *testing.T) {
	s := New()
	s.Set(ct.Node("a", ""))
	s.Set(ct.On("a", ct.Pod("p", "app=0", "")))
	ask := func(app int) int64 {
		q := facts.Question{PodMatch: facts.PodMatch{Selector: &metav1.LabelSelector{MatchLabels: ct.Labels(fmt.Sprint("app=", app))}}}
		return viewOf(s, ct.Pod("asker", "", "")).Count(q).Common.Total
	}
	for app := range 2 * maxTallies {
		ask(app)
	}
	if n := len(s.tallies.byKey); n > maxTallies+1 || len(s.tallies.index) != n || ask(0) != 1 {
		t.Errorf("%d tallies under %d labels, and a dropped one counts %d", n, len(s.tallies.index), ask(0))
	}
}

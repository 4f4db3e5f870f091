package queue

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

type fixture struct {
	*Queue
	t   *testing.T
	now time.Time
}

func newFixture(t *testing.T, names ...string) *fixture {
	f := &fixture{t: t, now: time.Unix(1000, 0)}
	f.Queue = New(Options{InitialBackoff: time.Second, MaxBackoff: 10 * time.Second, Now: func() time.Time { return f.now }})
	for _, name := range names {
		f.Add(clustertest.Pod(name, "", ""))
	}
	return f
}

// expect takes pods until the queue is empty, and returns the items. A pod's rank is its number of labels.
func (f *fixture) expect(want string) (items []*Item) {
	f.t.Helper()
	var names []string
	for it, _ := f.Next(); it != nil; it, _ = f.Next() {
		if !it.Ranked() {
			f.SetRank(it, evaluator.Standing{}, float64(len(it.Pod.Labels)))
			continue
		}
		f.Begin(it)
		items, names = append(items, it), append(names, it.Pod.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Fatalf("popped %q, want %q", got, want)
	}
	return items
}

func TestOrder(t *testing.T) {
	f := newFixture(t)
	urgent := clustertest.Pod("urgent", "", "")
	urgent.Spec.Priority = new(int32(5))
	for _, pod := range []*corev1.Pod{
		clustertest.Pod("slow", "a=b c=d", ""), clustertest.Pod("first", "", ""), clustertest.Pod("second", "", ""), clustertest.Pod("ranked", "a=b", ""), urgent,
	} {
		f.Add(pod)
	}
	f.Demote(func(pod *corev1.Pod) bool { return pod.Name == "slow" })
	f.expect("urgent ranked first second slow")
}

func TestGates(t *testing.T) {
	f := newFixture(t)
	pod := clustertest.Pod("p", "", "")
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}}
	f.Add(pod)
	f.Edit(pod)
	f.expect("")
	f.Edit(clustertest.Pod("p", "", ""))
	f.expect("p")
}

func TestErrorsBackOffEvenWhenIdle(t *testing.T) {
	f := newFixture(t, "p")
	it := f.expect("p")[0]
	for _, seconds := range []time.Duration{1, 2, 4, 8, 10, 10} {
		f.Retry(it)
		if got, next := f.Next(); got != nil || next.Sub(f.now) != seconds*time.Second {
			t.Fatalf("got %v and a wait of %v; want a wait of %d s", got, next.Sub(f.now), seconds)
		}
		f.now = f.now.Add(seconds * time.Second)
		f.expect("p")
	}
}

func TestAWokenPodKeepsItsPlace(t *testing.T) {
	f := newFixture(t, "woken")
	f.Wait(f.expect("woken")[0], "class", nil)
	f.Add(clustertest.Pod("woken", "", ""))
	f.expect("")
	f.Wake(f.Sleeping()[0])
	f.Add(clustertest.Pod("new", "", ""))
	f.expect("woken new")
}

func TestPodsOfOneClassWakeOneAtATime(t *testing.T) {
	f := newFixture(t, "a", "b", "c", "d")
	for _, it := range f.expect("a b c d") {
		f.Wait(it, "class", nil)
	}
	group := f.Sleeping()[0]
	f.Wake(group)
	f.Wake(group)
	f.Settle(f.expect("a")[0]) // placed
	f.Remove(f.expect("b")[0].Pod.UID)
	f.now = f.now.Add(time.Minute)
	f.Wait(f.expect("c")[0], "class", nil)
	f.expect("")
	if len(f.Sleeping()) != 1 || f.Count(Unschedulable) != 2 {
		t.Fatalf("%d groups of %d pods sleep; want one of two", len(f.Sleeping()), f.Count(Unschedulable))
	}

	f.Wake(group)
	f.Wait(f.expect("c")[0], "other policies", nil)
	f.Remove(f.expect("d")[0].Pod.UID)
	f.Remove("c")
	if len(f.groups) != 0 || f.Count(Unschedulable) != 0 {
		t.Errorf("%d groups of %d pods are left", len(f.groups), f.Count(Unschedulable))
	}
}

func TestAHeldNamespaceKeepsItsOrderAndHoldsUpNoOther(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.opts.Admits = func(namespace string) bool { return namespace != "default" }
	other := clustertest.Pod("other", "", "")
	other.Namespace = "other"
	f.Add(other)
	f.expect("other")
	f.Add(clustertest.WithPriority(1, clustertest.Pod("urgent", "", "")))
	f.expect("")
	f.opts.Admits = func(string) bool { return true }
	f.expect("urgent a b")
}

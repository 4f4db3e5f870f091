package queue

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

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
		f.Add(clustertest.Pod(name, "", ""), false)
	}
	return f
}

// expect pops until the queue is empty, and returns the items.
func (f *fixture) expect(want string) (items []*Item) {
	f.t.Helper()
	var names []string
	for it, _ := f.Pop(); it != nil; it, _ = f.Pop() {
		items, names = append(items, it), append(names, it.Pod.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Fatalf("popped %q, want %q", got, want)
	}
	return items
}

func TestOrder(t *testing.T) {
	f := newFixture(t)
	f.opts.Rank = func(pod *corev1.Pod) int64 { return int64(len(pod.Labels)) }
	urgent := clustertest.Pod("urgent", "", "")
	urgent.Spec.Priority = new(int32(5))
	for _, pod := range []*corev1.Pod{
		clustertest.Pod("slow", "a=b c=d", ""), clustertest.Pod("first", "", ""), clustertest.Pod("second", "", ""), clustertest.Pod("ranked", "a=b", ""), urgent,
	} {
		f.Add(pod, false)
	}
	f.Demote(func(pod *corev1.Pod) bool { return pod.Name == "slow" })
	f.expect("urgent ranked first second slow")
}

func TestGates(t *testing.T) {
	f := newFixture(t)
	pod := clustertest.Pod("p", "", "")
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}}
	f.Add(pod, false)
	f.Add(pod, true)
	f.expect("")
	f.Add(clustertest.Pod("p", "", ""), true)
	f.expect("p")
}

func TestErrorsBackOffEvenWhenIdle(t *testing.T) {
	f := newFixture(t, "p")
	it := f.expect("p")[0]
	for _, seconds := range []time.Duration{1, 2, 4, 8, 10, 10} {
		f.Retry(it, false)
		if got, next := f.Pop(); got != nil || next.Sub(f.now) != seconds*time.Second {
			t.Fatalf("got %v and a wait of %v; want a wait of %d s", got, next.Sub(f.now), seconds)
		}
		f.now = f.now.Add(seconds * time.Second)
		f.expect("p")
	}
}

func TestAWokenPodOwesBackoffOnlyToOtherPods(t *testing.T) {
	f := newFixture(t, "woken")
	f.Wait(f.expect("woken")[0], "twin", nil)
	f.Add(clustertest.Pod("woken", "", ""), false)
	f.expect("")
	f.Wake(f.Sleeping()[0])
	f.Add(clustertest.Pod("new", "", ""), false)
	f.expect("new woken")
}

func TestTwinsWakeOneAtATime(t *testing.T) {
	f := newFixture(t, "a", "b", "c", "d")
	for _, it := range f.expect("a b c d") {
		f.Wait(it, "twin", nil)
	}
	group := f.Sleeping()[0]
	f.Wake(group)
	f.Wake(group)
	f.Settle(f.expect("a")[0]) // placed
	f.Remove(f.expect("b")[0].Pod.UID)
	f.now = f.now.Add(time.Minute)
	f.Wait(f.expect("c")[0], "twin", nil)
	f.expect("")
	if len(f.Sleeping()) != 1 || f.Count(Unschedulable) != 2 {
		t.Fatalf("%d groups of %d pods sleep; want one of two", len(f.Sleeping()), f.Count(Unschedulable))
	}

	f.Wake(group)
	f.Wait(f.expect("d")[0], "other policies", nil)
	f.Remove(f.expect("c")[0].Pod.UID)
	f.Remove("d")
	if len(f.groups) != 0 || f.Count(Unschedulable) != 0 {
		t.Errorf("%d groups of %d pods are left", len(f.groups), f.Count(Unschedulable))
	}
}

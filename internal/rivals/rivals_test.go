package rivals

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var start = time.Unix(1_800_000_000, 0)

// claimOn is for a pod of 1 CPU on the node a, which has this many CPUs left beside it.
func claimOn(spare int64) Claim {
	pod := ct.WithPriority(10, ct.Pod("ours", "", "cpu=1"))
	free := map[corev1.ResourceName]int64{corev1.ResourceCPU: spare * 1000, corev1.ResourceMemory: 1 << 30, corev1.ResourcePods: 100}
	return Claim{
		Pod: pod, Node: ct.Node("a", "pool=red"), Unbound: []*corev1.Pod{pod},
		Free: func(resource corev1.ResourceName) int64 { return free[resource] },
	}
}

func TestWhatIsContested(t *testing.T) {
	taint := corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}
	port := []corev1.ContainerPort{{HostPort: 80}}
	for name, test := range map[string]struct {
		spare    int64
		rivals   int
		requests string
		change   func(rival *corev1.Pod, claim *Claim)
		want     bool
	}{
		"room for one of the two":     {0, 1, "cpu=1", nil, true},
		"room for all":                {2, 2, "cpu=1", nil, false},
		"room for each, but not all":  {2, 3, "cpu=1", nil, true},
		"a rival that is too large":   {0, 1, "cpu=2", nil, false},
		"a resource we do not take":   {0, 2, "memory=1Gi", nil, false},
		"a resource the node lacks":   {0, 1, "cpu=1 example.com/gpu=1", nil, false},
		"the same, from our devices":  {9, 1, "example.com/gpu=1", func(_ *corev1.Pod, c *Claim) { c.Devices = true }, true},
		"a cordon":                    {0, 1, "cpu=1", func(_ *corev1.Pod, c *Claim) { c.Node.Spec.Unschedulable = true }, false},
		"a taint":                     {0, 1, "cpu=1", func(_ *corev1.Pod, c *Claim) { c.Node.Spec.Taints = []corev1.Taint{taint} }, false},
		"another pool":                {0, 1, "cpu=1", func(r *corev1.Pod, _ *Claim) { r.Spec.NodeSelector = map[string]string{"pool": "blue"} }, false},
		"a gate":                      {0, 1, "cpu=1", func(r *corev1.Pod, _ *Claim) { r.Spec.SchedulingGates = make([]corev1.PodSchedulingGate, 1) }, false},
		"devices that we do not take": {9, 1, "", func(r *corev1.Pod, _ *Claim) { ct.WithDevice("gpu", r) }, false},
		"devices":                     {9, 1, "", func(r *corev1.Pod, c *Claim) { ct.WithDevice("gpu", r); c.Devices = true }, true},
		"a tolerated taint": {0, 1, "cpu=1", func(r *corev1.Pod, c *Claim) {
			c.Node.Spec.Taints, r.Spec.Tolerations = []corev1.Taint{taint}, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}, true},
		"a host port": {9, 1, "", func(r *corev1.Pod, c *Claim) {
			r.Spec.Containers[0].Ports, c.Pod.Spec.Containers[0].Ports = port, port
		}, true},
		"room that looks larger than it is": {0, 1, "cpu=2", func(_ *corev1.Pod, c *Claim) {
			c.Unbound = append(c.Unbound, ct.Pod("also-ours", "", "cpu=1"))
		}, true},
	} {
		var tracker Tracker
		claim := claimOn(test.spare)
		for i := range test.rivals {
			rival := ct.Pod(fmt.Sprint("theirs-", i), "", test.requests)
			if test.change != nil {
				test.change(rival, &claim)
			}
			tracker.Set(rival, start)
		}
		if got := tracker.Contest(claim, start); got != test.want {
			t.Errorf("%s: contested is %t", name, got)
		}
	}
}

func TestTurns(t *testing.T) {
	var tracker Tracker
	now := start
	rival := ct.Pod("theirs", "", "cpu=1")
	answer := func(reason, message string) func() {
		return func() {
			rival.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason, Message: message}}
			tracker.Set(rival, now)
		}
	}
	refuse := func(message string) func() { return answer(corev1.PodReasonUnschedulable, message) }
	roomOn := func(node string) func() { return func() { tracker.RoomAppeared(node, now) } }
	for _, step := range []struct {
		what  string
		after time.Duration
		do    func()
		want  bool
	}{
		{"it appears", 0, func() { tracker.Set(rival, now) }, true},
		{"its scheduler fails", 0, answer(corev1.PodReasonSchedulerError, "oops"), true},
		{"time is nearly up", Patience - 1, func() {}, true},
		{"time is up", 1, func() {}, false},
		{"it is made again", 0, func() { tracker.Forget(rival, now); tracker.Set(rival, now) }, true},
		{"it is refused", 1, refuse("full"), false},
		{"room appears elsewhere", time.Minute, roomOn("b"), false},
		{"room appears", 0, roomOn("a"), true},
		{"a refusal that may be older than the room", refusalLag / 2, refuse("still full"), true},
		{"a copy with the same refusal", refusalLag, refuse("still full"), true},
		{"it is refused afresh", 0, refuse("no zone"), false},
		{"room appears again", time.Minute, roomOn("a"), true},
		{"nobody answers", Patience, func() {}, false},
		{"room appears once more", 0, roomOn("a"), true},
		{"it is deleted", 0, func() { tracker.Forget(rival, now) }, false},
		{"it is made again, and bound", 0, func() { tracker.Set(rival, now); tracker.Forget(ct.On("b", rival), now) }, true},
		{"another like it may still come", lull - 1, func() {}, true},
		{"none has", 1, func() {}, false},
	} {
		now = now.Add(step.after)
		step.do()
		if got := tracker.Contest(claimOn(0), now); got != step.want {
			t.Errorf("%s: contested is %t", step.what, got)
		}
	}
	if _, kept := tracker.roomAt["b"]; kept {
		t.Error("the time of room that appeared minutes ago is still kept")
	}
}

func TestOnlySchedulersThatHaveRefusedAPodAreNamed(t *testing.T) {
	var tracker Tracker
	pod := func(name, scheduler string) *corev1.Pod {
		pod := ct.Pod(name, "", "cpu=1")
		pod.Spec.SchedulerName = scheduler
		return pod
	}
	tracker.Set(pod("unserved", "typo"), start)
	refused := []*corev1.Pod{pod("one", "other"), pod("two", "other")}
	for _, rival := range refused {
		for _, message := range []string{"full", "still full"} {
			rival.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: message}}
			tracker.Set(rival, start)
		}
	}
	for _, rival := range refused {
		if got := tracker.Refusers(); len(got) != 1 || got[0] != "other" {
			t.Errorf("while %s waits, the schedulers are %v", rival.Name, got)
		}
		tracker.Forget(rival, start)
	}
	if tracker.AnyRefused() {
		t.Errorf("with no refused pod, the schedulers are %v", tracker.Refusers())
	}
}

func TestExpectedRivalsAreFewAndGetHalfOfTheWait(t *testing.T) {
	var tracker Tracker
	for i := range 100 {
		rival := ct.Pod(fmt.Sprint("theirs-", i), "", "cpu=1")
		tracker.Set(rival, start)
		tracker.Forget(ct.On("b", rival), start)
	}
	tight, waited := claimOn(maxExpected-1), claimOn(0)
	waited.Waited = LongestWait / 2
	got := [...]bool{
		tracker.Contest(tight, start), tracker.Contest(claimOn(maxExpected), start), tracker.Contest(waited, start),
		tracker.Any(start), tracker.Any(start.Add(lull)),
	}
	if want := [...]bool{true, false, false, true, false}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOfTwoSchedulersThatGoSecondOneStopsWaitingFirst(t *testing.T) {
	waitOf := func(ours, theirs string) (wait time.Duration) {
		var tracker Tracker
		claim, rival := claimOn(0), ct.Pod("theirs", "", "cpu=1")
		claim.Pod.Spec.SchedulerName, rival.Spec.SchedulerName = ours, theirs
		tracker.Set(rival, start)
		tracker.RoomAppeared("a", start)
		for tracker.Contest(claim, start.Add(wait)) {
			wait += 100 * time.Millisecond
		}
		return wait
	}
	for _, names := range [][2]string{{"batch", "web"}, {corev1.DefaultSchedulerName, "batch"}, {corev1.DefaultSchedulerName, "web"}} {
		first, second := names[0], names[1]
		if short, long := waitOf(first, second), waitOf(second, first); long != Patience || long-short < 500*time.Millisecond {
			t.Errorf("%s waits %v, and %s waits %v", first, short, second, long)
		}
	}
}

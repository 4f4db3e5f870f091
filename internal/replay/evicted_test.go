package replay

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func disrupted(node, reason string, pod *corev1.Pod) *corev1.Pod {
	pod = ct.On(node, pod)
	pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
	return pod
}

func TestAVictimThatWasNeverReplacedEnds(t *testing.T) {
	for _, victim := range []*corev1.Pod{timed("victim", "", "cpu=4", 1, ""), owned("batch", timed("victim", "", "cpu=4", 1, ""))} {
		urgent, later := ct.WithPriority(9, timed("urgent", "", "cpu=4", 5, "")), timed("later", "", "cpu=4", 20, "")
		h := recorded(t, []runtime.Object{ct.Node("n", "")}, map[int]func(*recorder){
			1:  func(r *recorder) { r.set(victim, ct.On("n", victim)) },
			5:  func(r *recorder) { r.set(urgent, disrupted("n", corev1.PodReasonPreemptionByScheduler, victim)) },
			6:  func(r *recorder) { r.Observe(victim, nil); r.set(ct.On("n", urgent)) },
			8:  func(r *recorder) { r.set(succeeded("n", urgent)) },
			20: func(r *recorder) { r.set(later, ct.On("n", later)) },
		})
		for rego, evictions := range map[string]int{"": 1, `deny_eviction contains "spared" if true`: 0} {
			run := h.under(t, rego)
			if last := run.Pods[2]; last.Started == nil || last.Wait() > 0 || run.Summary.Evictions != evictions {
				t.Errorf("under %q: %d evictions, and the last pod is %+v", rego, run.Summary.Evictions, last)
			}
		}
	}
}

func TestARecordedMoveIsDecidedAfreshAndADrainIsNot(t *testing.T) {
	for moved, want := range map[bool][]string{true: {"web-1 1 1 -"}, false: {"web-1 1 1 6", "web-2 5 5 -"}} {
		first, second := owned("web", timed("web-1", "", "cpu=1", 1, "")), owned("web", timed("web-2", "", "cpu=1", 5, ""))
		first.Spec.RestartPolicy = corev1.RestartPolicyAlways
		h := recorded(t, []runtime.Object{ct.Node("a", ""), ct.Node("b", "")}, map[int]func(*recorder){
			1: func(r *recorder) { r.set(first, ct.On("a", first)) },
			5: func(r *recorder) {
				if moved {
					r.Moving(first)
				}
				r.set(disrupted("a", "EvictionByEvictionAPI", first), second, ct.On("b", second))
			},
			6: func(r *recorder) { r.Observe(first, nil) },
		})
		expect(t, h.under(t, ""), want...)
	}
}

func TestAPodThatLostItsNodeIsOneWithItsReplacement(t *testing.T) {
	first, second, lost := owned("web", timed("web-1", "", "cpu=1", 1, "")), owned("web", timed("web-2", "", "cpu=1", 6, "")), ct.Node("a", "")
	h := recorded(t, []runtime.Object{lost}, map[int]func(*recorder){
		1: func(r *recorder) { r.set(first, ct.On("a", first)) },
		5: func(r *recorder) { r.set(ct.Node("b", "")); r.Observe(lost, nil) },
		6: func(r *recorder) { r.Observe(first, nil); r.set(second, ct.On("b", second)) },
	})
	expect(t, h.under(t, ""), "web-1 1 5 -")
}

func TestPodsOfOneNameBothRunWhenTheFirstIsDelayed(t *testing.T) {
	first, second := timed("x", "", "cpu=1", 1, ""), timed("x", "", "cpu=1", 5, "")
	second.UID = "second"
	h := recorded(t, []runtime.Object{ct.Node("n", "")}, map[int]func(*recorder){
		1: func(r *recorder) { r.set(first, ct.On("n", first)) },
		3: func(r *recorder) { r.Observe(first, nil) },
		5: func(r *recorder) { r.set(second, ct.On("n", second)) },
		6: func(r *recorder) { r.Observe(second, nil) },
	})
	expect(t, h.under(t, untilMinute20), "x 1 20 22", "x-2 5 20 21")
}

func TestAJobRunsAllItsCompletions(t *testing.T) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job", UID: "job"}}
	job.Spec.Completions = new(int32(3))
	pod := timed("job-0", "", "cpu=1", 0, "10m")
	pod.OwnerReferences = ct.Controller("batch/v1", "Job", "job")
	expect(t, play(t, Options{Policies: policies(t, "")}, ct.Node("n", ""), job, pod), "job-0 0 0 10", "job-0 10 10 20", "job-0 20 20 30")
}

func TestAPodThatWaitsAtTheStartKeepsItsEarlierWait(t *testing.T) {
	expect(t, play(t, Options{Policies: policies(t, "")}, ct.Node("n", ""), timed("early", "", "cpu=1", -5, "1m")), "early -5 0 1")
}

func TestGroupsHaveTheirMovesAndDevices(t *testing.T) {
	user := timed("user", "", "cpu=1", 0, "10m")
	ct.WithDevice("gpu", user)
	objects := append(ct.Replicas("web", "cpu=1", "old", "n"),
		ct.Node("old", ""), ct.Node("n", ""), ct.DeviceClass(), ct.Slice("n"), ct.DeviceClaim("gpu", ""), user)
	run := play(t, Options{Policies: policies(t, `move contains "old" if input.node.metadata.name == "old"`), MaxMoves: 1}, objects...)
	group := run.Groups[0]
	if group.Moves != 1 || len(group.Utilization) != len(run.Summary.Utilization) || len(group.Utilization) < 3 {
		t.Errorf("the only group has %+v, and the whole run %+v", group.Summary, run.Summary)
	}
}

func TestAGangHoldsRoomThatAHigherPriorityWillFree(t *testing.T) {
	running := func(name string, priority int32, runs string) runtime.Object {
		pod := ct.WithPriority(priority, timed(name, "", "cpu=4", 0, runs))
		pod.Annotations["policy-scheduler/run-time"] = runs
		return pod
	}
	objects := []runtime.Object{ct.Node("a", ""), ct.Node("b", ""), running("high", 9, "20m"), running("low", 0, "10m")}
	for _, name := range []string{"g0", "g1"} {
		member := ct.InGang("g", 2, timed(name, "", "cpu=4", 1, "1m"))
		member.Annotations["policy-scheduler/gang-hold-after"] = "0s"
		objects = append(objects, member)
	}
	run := play(t, Options{Policies: policies(t, "")}, append(objects, timed("long", "", "cpu=4", 2, "100m"))...)
	expect(t, run, "high 0 0 20", "low 0 0 10", "g0 1 20 21", "g1 1 20 21", "long 2 21 121")
}

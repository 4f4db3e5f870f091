package evaluator

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// snapshot is all that policies can see for some pods, and who is nominated where.
func (w *world) snapshot(pods []*corev1.Pod) (all []string) {
	for _, pod := range pods {
		all = append(all, fmt.Sprint(w.state.Nomination(pod.UID), w.state.Assumed(pod.UID)))
		for _, slot := range w.state.Live() {
			input, err := w.fast.Input(w.t.Context(), pod, w.state.Name(slot), "")
			all = append(all, fmt.Sprint(string(input), err))
		}
	}
	return all
}

func TestDecideGangLeavesTheClusterAsItWas(t *testing.T) {
	complete, preempts := 0, 0
	eachWorld(t, 6, 0, func(w *world) {
		for range 8 {
			for range 10 {
				w.Set(ct.On(w.NodeName(), w.Pod()))
			}
			w.Step()
			var pods []*corev1.Pod
			for range 3 {
				pod := ct.InGang("team", 2, ct.WithPriority(100, w.Pod()))
				pod.Namespace, pods = "default", append(pods, pod)
			}
			w.state.Nominate(pods[0], w.NodeName())
			before := w.snapshot(pods)
			if d := w.fast.DecideGang(w.t.Context(), pods, nil); d.Outcome == GangStarts {
				complete++
			} else if d.Outcome == GangPreempts {
				preempts++
			}
			w.same("the cluster", w.snapshot(pods), before)
			w.state.Nominate(pods[0], "")
		}
	})
	if complete < 3 || preempts < 3 {
		t.Errorf("%d gangs were complete and %d preempted, which proves little", complete, preempts)
	}
}

func TestAGangWaitsForAVictimOnAnotherMembersNode(t *testing.T) {
	victim := ct.On("a", ct.Pod("victim", "", ""))
	victim.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{}}},
	}}
	state := NewCluster(ct.Node("a", "zone=z"), ct.Node("b", "zone=z"), victim)
	e := New(state, patient)
	e.Use(setOf(t, builtin(t)))
	var pods []*corev1.Pod
	for _, node := range []string{"a", "b"} {
		pods = append(pods, ct.InGang("g", 2, ct.WithPriority(10, ct.Pod("for-"+node, "", "cpu=4"))))
	}
	if d := e.DecideGang(t.Context(), pods, nil); d.Outcome != GangPreempts || d.Members[0].Preemption == nil || d.Promises[1].Node != "b" {
		t.Fatalf("at first: %+v", d)
	}
	state.Nominate(pods[0], "a")
	state.Nominate(pods[1], "b")
	state.Evict(victim.UID, pods[0], time.Now())
	if d := e.DecideGang(t.Context(), pods, nil); d.Outcome != GangPreempts || d.Promises[0].Node != "a" || d.Promises[1].Node != "b" {
		t.Fatalf("while the victim terminates: %+v", d)
	}
	state.Delete(victim)
	if d := e.DecideGang(t.Context(), pods, nil); d.Outcome != GangStarts {
		t.Fatalf("once it is gone: %+v", d)
	}
}

func TestACustomGangCountsBoundMembers(t *testing.T) {
	for _, files := range [][]string{
		{"p.rego", "package scheduler.p\n" + `gang := {"name": input.pod.metadata.labels.job, "min": 3}`},
		{"p.cel.yaml", `p: {applies: "'job' in pod.metadata.labels", gang: "{'name': pod.metadata.labels.job, 'min': 3}"}`},
	} {
		foreign, leaving := ct.On("a", ct.Pod("foreign", "job=x", "")), ct.On("a", ct.Pod("leaving", "job=x", ""))
		foreign.Namespace, leaving.DeletionTimestamp = "other", &metav1.Time{}
		state := NewCluster(ct.Node("a", ""), foreign, leaving, ct.On("a", ct.Pod("unrelated", "job=y", "")))
		e := New(state, patient)
		e.Use(setOf(t, load(t, source(files...))))
		for placed := range 3 {
			d := e.Decide(t.Context(), ct.Pod("pod", "job=x", ""))
			want := fmt.Sprintf("waiting for gang x: it has %d of the 3 members that it needs.", placed+1)
			if placed < 2 && d.Message != want || (d.Node != "") != (placed == 2) {
				t.Errorf("%s, with %d bound: %+v", files[0], placed, d)
			}
			state.Set(ct.On("a", ct.Pod(fmt.Sprint("m", placed), "job=x", "")))
		}
	}
}

func TestQueueRank(t *testing.T) {
	set := setOf(t, load(t, source(
		"a.rego", "package scheduler.a\nqueue_rank := to_number(input.pod.metadata.labels.rank)",
		"b.cel.yaml", `b: {applies: "'late' in pod.metadata.labels", queue_rank: "-100"}`,
		"c.rego", "package scheduler.c\nqueue_rank := 1000", "settings.yaml", "settings: {c: {mode: audit}}")))
	e := evaluatorOf(set, patient)
	for labels, want := range map[string]string{"": "0 0", "rank=7": "7 0", "rank=7 late=1": "-93 0", "rank=x late=1": "-100 1"} {
		if rank, errs := rankOf(t.Context(), e, ct.Pod("pod", labels, "")); fmt.Sprint(rank, len(errs)) != want {
			t.Errorf("%q: rank %v with the errors %v, want %s", labels, rank, errs, want)
		}
	}
}

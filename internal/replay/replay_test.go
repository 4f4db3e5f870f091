package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// epoch is also where the clock of a synctest bubble starts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

var shipped = sync.OnceValues(func() (*evaluator.Bundle, error) {
	return evaluator.Load(context.Background(), evaluator.Builtin(), nil)
})

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// policies are the shipped ones and, unless it is empty, one more.
func policies(t testing.TB, rego string) *evaluator.PolicySet {
	t.Helper()
	own := evaluator.Source{Name: "test"}
	if rego != "" {
		own.Files = []evaluator.File{{Name: "own.rego", Data: []byte("package scheduler.own\n\n" + rego)}}
	}
	builtin, err := shipped()
	must(t, err)
	bundle, err := evaluator.Load(t.Context(), own, nil)
	must(t, err)
	set, err := evaluator.Link([]*evaluator.Bundle{builtin, bundle}, nil)
	must(t, err)
	return set
}

func timed(name, labels, requests string, minute int, runsFor string) *corev1.Pod {
	pod := ct.Pod(name, labels, requests)
	pod.CreationTimestamp = metav1.NewTime(epoch.Add(time.Duration(minute) * time.Minute))
	pod.Annotations = map[string]string{}
	if runsFor != "" {
		pod.Annotations[memcluster.RunsForAnnotation] = runsFor
	}
	return pod
}

func owned(owner string, pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = ct.Controller("example.com/v1", "Batch", owner)
	return pod
}

func play(t testing.TB, opts Options, objects ...runtime.Object) *Run {
	t.Helper()
	h := NewHistory(epoch)
	must(t, h.Add(objects))
	run, err := h.Play(t.Context(), opts)
	must(t, err)
	return run
}

// expect compares each pod's creation, start and end, in minutes.
func expect(t *testing.T, run *Run, want ...string) {
	t.Helper()
	var got []string
	for _, p := range run.Pods {
		line := p.Name
		for _, at := range []*int64{&p.Created, p.Started, p.Ended} {
			if at == nil {
				line += " -"
			} else {
				line += fmt.Sprint(" ", float64(*at-epoch.Unix())/60)
			}
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPodsArriveWaitAndEnd(t *testing.T) {
	slow := owned("batch", timed("batch", "", "cpu=4", 0, "1h"))
	slow.Spec.TerminationGracePeriodSeconds = new(int64(120))
	urgent := func() *corev1.Pod { return ct.WithPriority(100, timed("urgent", "", "cpu=4", 30, "10m")) }
	for name, test := range map[string]struct {
		rego      string
		pods      []runtime.Object
		want      []string
		evictions int
	}{
		"a pod starts when room frees": {
			pods: []runtime.Object{timed("p", "", "cpu=4", 0, "1h"), timed("q", "", "cpu=4", 10, "30m")},
			want: []string{"p 0 0 60", "q 10 60 90"},
		},
		"a rule on the clock wakes a pod": {
			rego: fmt.Sprintf(`deny contains "too early" if input.now < %d`, epoch.Unix()+22*3600),
			pods: []runtime.Object{timed("p", "", "cpu=4", 0, "1h")}, want: []string{"p 0 1320 1380"},
		},
		"policies do not see the true run time": {
			rego: `deny contains "seen" if input.pod.metadata.annotations["policy-scheduler/runs-for"]`,
			pods: []runtime.Object{timed("p", "", "cpu=4", 0, "1h"), timed("q", "", "cpu=4", 70, "0s")},
			want: []string{"p 0 0 60", "q 70 70 70"},
		},
		"an evicted pod with a controller starts over": {
			pods: []runtime.Object{owned("batch", timed("batch", "", "cpu=4", 0, "1h")), urgent()},
			want: []string{"batch 0 40 100", "urgent 30 30 40"}, evictions: 1,
		},
		"one with no controller is lost": {
			pods: []runtime.Object{timed("bare", "", "cpu=4", 0, "1h"), urgent()},
			want: []string{"bare 0 0 30", "urgent 30 30 40"}, evictions: 1,
		},
		"a victim takes a grace period that it has chosen": {
			pods: []runtime.Object{slow, urgent()}, want: []string{"batch 0 42 102", "urgent 30 32 42"}, evictions: 1,
		},
		"a pod that never fits ends the run": {
			pods: []runtime.Object{timed("p", "", "cpu=99", 0, "1h"), timed("q", "", "cpu=1", 0, "")},
			want: []string{"p 0 - -", "q 0 0 -"},
		},
		"a gang holds room from the time that it names": {
			pods: []runtime.Object{
				timed("a", "", "cpu=2", 0, "1h"), holdAfter("10m", timed("g", "", "cpu=2", 1, "1h")),
				holdAfter("10m", timed("h", "", "cpu=2", 1, "1h")), timed("late", "", "cpu=2", 20, "2h"),
			},
			want: []string{"a 0 0 60", "g 1 60 120", "h 1 60 120", "late 20 120 240"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run := play(t, Options{Policies: policies(t, test.rego)}, append(test.pods, ct.Node("n", ""))...)
			expect(t, run, test.want...)
			if run.Summary.Evictions != test.evictions {
				t.Errorf("got %d evictions", run.Summary.Evictions)
			}
		})
	}
}

func holdAfter(after string, pod *corev1.Pod) *corev1.Pod {
	pod.Annotations["policy-scheduler/gang-hold-after"] = after
	return ct.InGang("g", 2, pod)
}

func TestSummaryInAllAndByLabel(t *testing.T) {
	late := ct.Node("late", "")
	late.CreationTimestamp = metav1.NewTime(epoch.Add(time.Hour))
	run := play(t, Options{Policies: policies(t, ""), By: "team"}, ct.Node("n", ""), late,
		timed("p", "team=red", "cpu=4", 0, "2h"), timed("q", "team=blue", "cpu=2", 10, "30m"),
		timed("huge", "", "cpu=9", 0, "1h"))
	text, err := json.Marshal([]any{run.End - run.Start, run.Summary, run.Groups[1], run.Timeline.Waiting[0],
		run.Timeline.Waiting[100]})
	must(t, err)
	// Nodes offer 12 CPU hours. Red uses 8 and blue 1.
	const want = `[7200,{"pods":3,"started":2,"pending":1,"waitSeconds":{"mean":1500,"p50":0,"p99":3000,"max":3000},` +
		`"utilization":{"cpu":0.75,"memory":0},"evictions":0},` +
		`{"name":"blue","pods":1,"started":1,"pending":0,"waitSeconds":{"mean":3000,"p50":3000,"p99":3000,"max":3000},` +
		`"utilization":{"cpu":0.0833,"memory":0},"evictions":0},1,2]`
	if string(text) != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
	if huge := run.Pods[1]; !strings.Contains(huge.Message, "2 Insufficient cpu") {
		t.Errorf("got %+v", huge)
	}
}

func TestAGangThatNeverFitsSaysWhyAtTheEnd(t *testing.T) {
	member := func(name string) *corev1.Pod { return ct.InGang("g", 2, timed(name, "", "cpu=3", 1, "1h")) }
	run := play(t, Options{Policies: policies(t, "")}, ct.Node("n", ""), timed("p", "", "cpu=2", 0, "1h"), member("a"),
		member("b"))
	for _, p := range run.Pods[1:] {
		if !strings.Contains(p.Message, "only 1 of the 2 members") || !strings.Contains(p.Message, "Insufficient cpu") {
			t.Errorf("got %+v", p)
		}
	}
}

func TestTheClockJumpsPastGangsThatDoNotReadTheTime(t *testing.T) {
	evaluations := func(stretch time.Duration) (count int) {
		observe := func(stats evaluator.PolicyStats) { count += stats.Verdicts }
		play(t, Options{Policies: policies(t, ""), Evaluator: evaluator.Options{Observe: observe}},
			stream(60, stretch)...)
		return count
	}
	if minutes, weeks := evaluations(100), evaluations(10_000); minutes == 0 || weeks > minutes*11/10 {
		t.Errorf("the same events take %d verdicts, and over a hundred times as long %d", minutes, weeks)
	}
}

// stream has gangs, priorities and controllers on four nodes. stretch multiplies every time.
func stream(jobs int, stretch time.Duration) []runtime.Object {
	r := rand.New(rand.NewPCG(1, 2))
	objects := []runtime.Object{ct.Node("a", ""), ct.Node("b", ""), ct.Node("c", ""), ct.Node("d", "")}
	for job := range jobs {
		name, size, priority := fmt.Sprint("j", job), 1+r.IntN(3), int32(r.IntN(10)/9)
		runsFor := time.Duration(1+r.IntN(20)) * time.Minute * stretch
		for i := range size {
			pod := owned(name, timed(fmt.Sprint(name, "-", i), "", "cpu=2", 3*job*int(stretch), runsFor.String()))
			objects = append(objects, ct.WithPriority(priority, ct.InGang(name, size, pod)))
		}
	}
	return objects
}

func TestOneSeedGivesOneResult(t *testing.T) {
	set := policies(t, "")
	result := func(seed uint64) string {
		text, err := json.Marshal(play(t, Options{Policies: set, Evaluator: evaluator.Options{Seed: seed}},
			stream(60, 1)...))
		must(t, err)
		return string(text)
	}
	if first := result(1); first != result(1) || first == result(2) {
		t.Error("the result does not follow the seed")
	}
}

// BenchmarkStream has the same cost for each job, however many have ended and however long they take.
func BenchmarkStream(b *testing.B) {
	set := policies(b, "")
	for _, size := range []struct{ jobs, stretch int }{{500, 1}, {500, 100}, {5000, 1}} {
		b.Run(fmt.Sprintf("jobs=%d/stretch=%d", size.jobs, size.stretch), func(b *testing.B) {
			for b.Loop() {
				play(b, Options{Policies: set}, stream(size.jobs, time.Duration(size.stretch))...)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size.jobs), "µs/job")
		})
	}
}

// recorded returns the history of a recording. Each step is what happens in a minute, after that of the first state.
func recorded(t *testing.T, first []runtime.Object, steps map[int]func(*recorder)) *History {
	t.Helper()
	dir, set := t.TempDir(), policies(t, "")
	synctest.Test(t, func(t *testing.T) {
		inner, err := recording.NewRecorder(recording.Options{Dir: dir}, nil)
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- inner.Run(ctx) }()
		r := &recorder{Recorder: inner}
		r.set(first...)
		r.SetPolicies(set)
		r.Synced()
		for minute := 1; len(steps) > 0; minute++ {
			time.Sleep(time.Minute)
			if step := steps[minute]; step != nil {
				step(r)
				delete(steps, minute)
			}
		}
		stop()
		must(t, <-done)
	})
	h, content, err := FromRecording(t.Context(), recording.Find(dir))
	must(t, err)
	must(t, h.Add(content.First.Objects))
	return h
}

type recorder struct {
	*recording.Recorder
	version int
}

func (r *recorder) set(objects ...runtime.Object) {
	for _, object := range objects {
		r.version++
		metaOf(object).SetResourceVersion(fmt.Sprint(r.version))
		if metaOf(object).GetUID() == "" {
			metaOf(object).SetUID(types.UID(fmt.Sprintf("%T %s", object, metaOf(object).GetName())))
		}
		r.Set(object.DeepCopyObject())
	}
}

func succeeded(node string, pod *corev1.Pod) *corev1.Pod {
	pod = ct.On(node, pod)
	pod.Status.Phase = corev1.PodSucceeded
	return pod
}

func (h *History) under(t *testing.T, rego string) *Run {
	t.Helper()
	run, err := h.Play(t.Context(), Options{Policies: policies(t, rego)})
	must(t, err)
	return run
}

var untilMinute20 = fmt.Sprintf(`deny contains "closed" if input.now < %d`, epoch.Unix()+20*60)

func TestARecordedJobKeepsItsRunTimeAndAReplicaItsDeletion(t *testing.T) {
	job, replica, gated := timed("job", "", "cpu=1", 1, ""), owned("web",
		timed("web", "", "cpu=1", 1, "")), timed("gated", "", "", 1, "")
	replica.Spec.RestartPolicy = corev1.RestartPolicyAlways
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
	claim := ct.DeviceClaim("gpu", "")
	ct.WithDevice("gpu", job)
	h := recorded(t, []runtime.Object{ct.Node("n", ""), ct.DeviceClass(), ct.Slice("n")}, map[int]func(*recorder){
		1: func(r *recorder) { r.set(claim, job, replica, gated) },
		3: func(r *recorder) {
			allocated := ct.DeviceClaim("gpu", "elsewhere")
			allocated.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: "job",
				UID: job.UID}}
			allocated.UID = claim.UID
			r.set(allocated, ct.On("elsewhere", job), ct.On("n", replica))
		},
		5:  func(r *recorder) { r.set(timed("gated", "", "", 1, "")) },
		13: func(r *recorder) { r.set(succeeded("elsewhere", job)); r.Observe(claim, nil) },
		30: func(r *recorder) { r.Observe(replica, nil); r.Observe(job, nil) },
	})
	expect(t, h.under(t, ""), "job 1 1 11", "web 1 1 30", "gated 1 5 -")
	// The job now runs after its claim was deleted.
	expect(t, h.under(t, untilMinute20), "job 1 20 30", "web 1 20 30", "gated 1 20 -")
}

func TestARecordedPreemptionIsDecidedAfresh(t *testing.T) {
	victim, second := owned("batch", timed("batch-1", "", "cpu=4", 1, "")), owned("batch",
		timed("batch-2", "", "cpu=4", 6, ""))
	urgent := ct.WithPriority(9, timed("urgent", "", "cpu=4", 5, ""))
	h := recorded(t, []runtime.Object{ct.Node("n", "")}, map[int]func(*recorder){
		1: func(r *recorder) { r.set(victim, ct.On("n", victim)) },
		5: func(r *recorder) {
			leaving := ct.On("n", victim)
			leaving.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
			leaving.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
					Reason: corev1.PodReasonPreemptionByScheduler},
			}
			r.set(urgent, leaving)
		},
		6:  func(r *recorder) { r.Observe(victim, nil); r.set(second, ct.On("n", urgent)) },
		8:  func(r *recorder) { r.set(succeeded("n", urgent), ct.On("n", second)) },
		18: func(r *recorder) { r.set(succeeded("n", second)) },
	})
	expect(t, h.under(t, ""), "batch-1 1 8 18", "urgent 5 6 8")
	expect(t, h.under(t, `deny_eviction contains "spared" if true`), "batch-1 1 1 11", "urgent 5 11 13")
}

func TestPodsOfANodeThatLeavesStartOver(t *testing.T) {
	old, pod := ct.Node("old", ""), owned("batch", timed("p", "", "cpu=1", 1, ""))
	h := recorded(t, []runtime.Object{old}, map[int]func(*recorder){
		1: func(r *recorder) { r.set(pod) },
		2: func(r *recorder) { r.Observe(old, nil) },
		4: func(r *recorder) { r.set(ct.Node("new", ""), ct.On("new", pod)) },
		9: func(r *recorder) { r.set(succeeded("new", pod)) },
	})
	expect(t, h.under(t, ""), "p 1 4 9")
}

func TestTheStoredRecordingReplaysWithItsPoliciesAndFeed(t *testing.T) {
	stored := recording.Find("../recording/testdata/format1")
	h, content, err := FromRecording(t.Context(), stored)
	must(t, err)
	must(t, h.Add(content.First.Objects))
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Source{Name: "test", Files: []evaluator.File{
		{Name: "load.feed.yaml", Data: []byte("renamed: {prometheus: {query: busy, key: node}}")},
		{Name: "load.rego", Data: []byte("package scheduler.load\n\ndeny contains \"busy\" if data.renamed[input.node.metadata.name].value > 0.5")},
	}})
	must(t, err)
	run, err := h.Play(t.Context(), Options{Policies: set})
	must(t, err)
	if p := run.Pods[0]; p.Wait() != 20*time.Second || *p.Ended-*p.Started != 100 || run.Errors != nil {
		t.Errorf("got %+v, with the errors %q", p, run.Errors)
	}
}

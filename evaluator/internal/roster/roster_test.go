package roster_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rig"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	sized = `package scheduler.sized
gang := {"name": input.pod.metadata.labels.group, "min": to_number(input.pod.metadata.labels.size), "within": "rack"}`
	byOwner = `package scheduler.by_owner
gang := {"name": input.owners[0].labels.group, "min": 2}`
	apartFromGangs = `package scheduler.apart
deny contains "node(s) ran a gang" if { some neighbor in input.neighbors; neighbor.gang != "" }`
)

func TestEachEvaluatorHasItsOwnGangs(t *testing.T) {
	state := rig.State(ct.Node("a", "rack=a"), ct.On("a", ct.Pod("m", "group=g size=1", "")))
	with, without := rig.Decider(state, rig.Set(t, sized, apartFromGangs)), rig.Decider(state, rig.Set(t, apartFromGangs))
	for range 2 {
		if d := with.Decide(t.Context(), ct.Pod("p", "", ""), ""); d.Node != "" {
			t.Error("the set with the gang rule does not see the gang")
		}
		if d := without.Decide(t.Context(), ct.Pod("p", "", ""), ""); d.Node != "a" {
			t.Errorf("the other set sees it: %s", d.Message)
		}
	}
}

func TestAFailedGangRuleIsNoPermission(t *testing.T) {
	odd := ct.On("a", ct.Pod("odd", "group=g size=many", "cpu=4"))
	state := rig.State(ct.Node("a", "rack=a"), ct.Node("b", "rack=b"), odd)
	pinned := func(pod *corev1.Pod) *corev1.Pod {
		pod.Spec.NodeSelector = ct.Labels("rack=a")
		return pod
	}
	stranger := pinned(ct.WithPriority(9, ct.Pod("stranger", "", "cpu=1")))
	stranger.Namespace = "other"
	for name, c := range map[string]struct {
		rules []string
		pod   *corev1.Pod
	}{
		"it is not evicted":                {[]string{sized}, stranger},
		"its gang goes to no other rack":   {[]string{sized}, ct.Pod("member", "group=g size=1", "")},
		"a rule on neighbors' gangs fails": {[]string{sized, apartFromGangs}, pinned(ct.Pod("p", "", ""))},
	} {
		d := rig.Decider(state, rig.Set(t, c.rules...)).Decide(t.Context(), c.pod, "")
		if d.Outcome() != result.Refused || len(d.Errors) == 0 {
			t.Errorf("%s: got %+v", name, d)
		}
		told := d.Message
		for _, e := range d.Errors {
			told += cmp.Or(e.Redacted, e.Message)
		}
		if c.pod == stranger && strings.Contains(told, "odd") {
			t.Errorf("another namespace is told %s", told)
		}
	}
}

func TestMembershipFollowsAnOwner(t *testing.T) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "j", UID: "j"}}
	pod := ct.On("a", ct.Pod("m", "", ""))
	pod.OwnerReferences = ct.Controller("batch/v1", "Job", "j")
	state := rig.State(ct.Node("a", ""), job, pod)
	d := rig.Decider(state, rig.Set(t, byOwner, apartFromGangs))
	if got := d.Decide(t.Context(), ct.Pod("p", "", ""), ""); got.Node != "a" {
		t.Fatal(got.Message)
	}
	job = job.DeepCopy()
	job.Labels = ct.Labels("group=g")
	state.Set(job)
	if got := d.Decide(t.Context(), ct.Pod("p", "", ""), ""); got.Node != "" {
		t.Error("the pod's new gang is not seen")
	}
}

func TestAPodEndsByTheLeastRunTime(t *testing.T) {
	started := rig.Runs("1h", ct.On("a", ct.Pod("started", "", "")))
	started.Status.StartTime = &metav1.Time{Time: rig.Now.Add(-10 * time.Minute)}
	slim := ct.On("a", ct.Pod("slim", "", ""))
	slim.Spec.ActiveDeadlineSeconds = new(int64(60))
	cluster.Slim(slim, false)
	state := rig.State(ct.Node("a", ""), started, slim, rig.Runs("1h", ct.On("a", ct.Pod("capped", "cap=yes", ""))), ct.On("a", ct.Pod("silent", "", "")))
	index := rig.Decider(state, rig.Set(t, "package scheduler.cap\nrun_time := 5 if input.pod.metadata.labels.cap")).Placed
	now := rig.Now.Unix()
	for uid, want := range map[types.UID]int64{"started": now + 3000, "slim": now + 60, "capped": now + 5, "silent": 0} {
		if got := index.EndsBy(state.Placed(uid)); got != want {
			t.Errorf("%s ends by %d, want %d", uid, got, want)
		}
	}
}

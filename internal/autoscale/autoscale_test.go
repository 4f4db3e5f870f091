package autoscale_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var rules = []evaluator.File{
	{Name: "databases.rego", Data: []byte(`package scheduler.databases
applies if input.pod.metadata.labels.tier == "db"
deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"
deny contains "node(s) were faulty" if startswith(input.node.metadata.name, "faulty")
deny contains "node(s) were retired" if input.node.metadata.labels.retired
score := 100 if input.node.metadata.labels.pool == "cheap"
`)},
	{Name: "quota.rego", Data: []byte(`package scheduler.quota
applies if input.pod.metadata.labels.team == "red"
counts := {"team": {"selector": {"team": "red"}}}
deny contains "the team has 3 pods" if input.counts.team.total >= 3
`)},
}

var policies = sync.OnceValues(func() (*evaluator.PolicySet, error) {
	return evaluator.Compile(context.Background(), nil, evaluator.Builtin(),
		evaluator.Source{Name: "rules", Files: rules})
})

type rig struct {
	*memcluster.Cluster
	t testing.TB
}

func newRig(t testing.TB, opts autoscale.Options, objects ...runtime.Object) rig {
	set, err := policies()
	if err != nil {
		t.Fatal(err)
	}
	opts.Name, opts.Namespace, opts.PoolLabels = "ours", "system", []string{"pool"}
	_, isTest := t.(*testing.T)
	return rig{memcluster.New(memcluster.Options{
		Policies: set, Start: start, InstantSteps: isTest, DropEvents: true, Loop: loop.Options{Autoscaler: &opts},
	}, objects...), t}
}

var clusterAutoscaler = autoscale.Options{Kind: autoscale.ClusterAutoscaler}

func (r rig) run(d time.Duration) { r.Run(r.t.Context(), d) }

func (r rig) placeholders() []*corev1.Pod {
	return slices.DeleteFunc(memcluster.List[*corev1.Pod](r.Cluster), func(p *corev1.Pod) bool {
		return !autoscale.IsPlaceholder(p)
	})
}

// expectAsked lets a little time pass, and compares the pools that placeholders ask for.
func (r rig) expectAsked(want ...string) {
	r.t.Helper()
	r.run(3 * time.Second)
	var got []string
	for _, pod := range r.placeholders() {
		got = append(got, pod.Spec.NodeSelector["pool"])
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("the placeholders ask for %v; want %v", got, want)
	}
}

func (r rig) expectTold(pod, reason, part string) {
	r.t.Helper()
	conditions := memcluster.Get[*corev1.Pod](r.Cluster, "default", pod).Status.Conditions
	if len(conditions) != 1 || conditions[0].Reason != reason || !strings.Contains(conditions[0].Message, part) {
		r.t.Fatalf("pod %s has %+v; want %s with %q", pod, conditions, reason, part)
	}
}

// pools returns a spot node with room, and a full node for each of some other pools.
func pools(names ...string) []runtime.Object {
	objects := []runtime.Object{clustertest.Node("spot", "pool=spot")}
	for _, name := range names {
		objects = append(objects, clustertest.Node(name, "pool="+name),
			clustertest.On(name, clustertest.Pod("fills-"+name, "", "cpu=4")))
	}
	return objects
}

func replicas(name string, count int, labels, requests string) (pods []runtime.Object) {
	for i := range count {
		pods = append(pods, clustertest.Pod(fmt.Sprint(name, "-", i), labels, requests))
	}
	return pods
}

func newNode(r rig, name, pool string) *corev1.Node {
	node := clustertest.Node(name, "pool="+pool)
	node.CreationTimestamp = metav1.NewTime(r.Now())
	return node
}

func TestOnlyPodsThatCustomFiltersConcernAreHidden(t *testing.T) {
	r := newRig(t, clusterAutoscaler, pools("steady")...)
	r.Changed = func(_, after runtime.Object) {
		if pod, _ := after.(*corev1.Pod); pod != nil && pod.Name == "db" && len(pod.Status.Conditions) > 0 &&
			pod.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable {
			t.Error("an autoscaler could see the pod for a moment")
		}
	}
	db := clustertest.Pod("db", "tier=db", "cpu=1")
	db.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "secret"}}
	r.Set(db, clustertest.Pod("huge", "", "cpu=64"))
	r.expectAsked("steady")
	r.expectTold("db", autoscale.ReasonWaitingForNode, "a node of pool steady has been asked for")
	r.expectTold("huge", corev1.PodReasonUnschedulable, "Insufficient cpu")
	if placeholder := r.placeholders()[0]; len(placeholder.Labels) != 1 ||
		strings.Contains(placeholder.String(), "secret") {
		t.Errorf("the placeholder has something of the pod: %v", placeholder)
	}
}

func TestPlaceholdersLastAsLongAsTheirReason(t *testing.T) {
	waiting := replicas("db", 3, "tier=db", "cpu=2")
	r := newRig(t, clusterAutoscaler, append(pools("steady"), waiting...)...)
	r.expectAsked("steady", "steady")
	before := r.placeholders()
	r.Restart()
	if r.expectAsked("steady", "steady"); !slices.Equal(r.placeholders(), before) {
		t.Error("a restart replaced the placeholders")
	}
	for _, pod := range waiting {
		r.Delete(pod)
	}
	r.Restart()
	r.expectAsked()
}

func TestAQuotaBoundsWhatIsBought(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("steady"), replicas("red", 9, "tier=db team=red", "cpu=4")...)...)
	r.expectAsked("steady", "steady", "steady")
	r.expectTold("red-8", autoscale.ReasonRefusedByPolicy,
		"a new node would be refused too: node(s) were spot nodes, the team has 3 pods")
}

func TestTheLimitHoldsAndAGangAsksForAllOrNothing(t *testing.T) {
	opts := autoscale.Options{Kind: autoscale.ClusterAutoscaler, Limit: 2}
	members := replicas("train", 3, "tier=db policy-scheduler/gang=train", "cpu=4")
	for _, member := range members {
		member.(*corev1.Pod).Annotations = map[string]string{"policy-scheduler/gang-min": "3"}
	}
	r := newRig(t, opts, append(pools("steady"), members...)...)
	r.expectAsked()
	r.expectTold("train-0", autoscale.ReasonWaitingForNode,
		"no node will be asked for: its gang needs 3 at once, and --max-node-requests allows only 2")
	r.Set(replicas("db", 5, "tier=db", "cpu=4")...)
	r.expectAsked("steady", "steady")
}

func TestANodeThatIsStartingCounts(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("steady"), replicas("db", 2, "tier=db", "cpu=3")...)...)
	r.expectAsked("steady", "steady")
	node := newNode(r, "new", "steady")
	node.Spec.Taints = []corev1.Taint{notReady}
	r.Set(node)
	r.expectAsked("steady")
	r.expectTold("db-0", autoscale.ReasonWaitingForNode, "a node is on its way")
	if affinity := r.placeholders()[0].Spec.Affinity; !strings.Contains(affinity.String(), "[new]") {
		t.Errorf("the other placeholder would fit on the new node: %v", affinity)
	}
}

func TestScoresChooseUntilAPoolIsOverdue(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("a", "cheap"), clustertest.Pod("db", "tier=db", "cpu=1"))...)
	r.expectAsked("cheap")
	r.run(17 * time.Minute)
	r.expectAsked("a")
}

func TestAPoolWhoseNewNodeIsRefusedIsPaused(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("steady"), clustertest.Pod("db", "tier=db", "cpu=1"))...)
	r.expectAsked("steady")
	r.Set(newNode(r, "faulty", "steady"))
	r.expectAsked()
	r.expectTold("db", autoscale.ReasonWaitingForNode, "its last new node was refused")
	r.run(32 * time.Minute)
	r.expectAsked("steady")
}

func TestARefusedPlaceholderShowsInThePodsMessage(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("steady"), clustertest.Pod("db", "tier=db", "cpu=1"))...)
	r.Stuck = func(w *memcluster.Write) bool { return w.Verb == memcluster.CreatePlaceholder }
	r.expectAsked()
	r.Answer(r.Writes()[0], errors.New("exceeded quota"))
	r.expectAsked()
	r.expectTold("db", autoscale.ReasonWaitingForNode, "cannot ask for a node of pool steady: exceeded quota")
	r.Stuck = nil
	r.run(10 * time.Second)
	r.expectAsked("steady")
	r.expectTold("db", autoscale.ReasonWaitingForNode, "has been asked for")
}

func TestMarks(t *testing.T) {
	const mark = doNotDisrupt
	drifted := false
	opts := autoscale.Options{Kind: autoscale.Karpenter, Drifted: func(string) bool { return drifted }}
	r := newRig(t, opts, pools()...)
	theirs := newNode(r, "theirs", "steady")
	theirs.Annotations = map[string]string{mark: "true"}
	db := clustertest.On("ours", clustertest.Pod("db", "tier=db", "cpu=3"))
	other := clustertest.On("theirs", clustertest.Pod("other", "tier=db", "cpu=3"))
	r.Set(newNode(r, "ours", "steady"), theirs, db, other)
	expect := func(when string, marked bool) {
		t.Helper()
		r.run(2 * time.Minute)
		ours, theirs := memcluster.Get[*corev1.Node](r.Cluster, "", "ours"),
			memcluster.Get[*corev1.Node](r.Cluster, "", "theirs")
		if (ours.Annotations[mark] == "true") != marked || !marked && len(ours.Annotations) > 0 ||
			len(theirs.Annotations) != 1 {
			t.Fatalf("%s, the annotations are %v and %v", when, ours.Annotations, theirs.Annotations)
		}
	}
	expect("at first", true)
	r.Advance(23 * time.Hour)
	expect("while the node is up to date", true)
	drifted = true
	expect("in the hour for upgrades", false)
	r.Advance(time.Hour)
	expect("after that hour", true)
	r.State().Vacating = map[string]bool{"ours": true}
	expect("while the node is being emptied", false)
	clear(r.State().Vacating)
	expect("once that is given up", true)
	r.Delete(other)
	r.Restart()
	expect("once the pod has another place", false)
	coming := clustertest.Pod("coming", "", "cpu=1")
	r.State().Promise(coming, evaluator.ReplacementsPromise(coming, "ours", "moved"))
	expect("while a moved pod has room there", true)
	r.State().Promise(coming, nil)
	expect("once that move has ended", false)
}

func TestANodeIsKeptIfTheOnlyOtherRoomIsHeld(t *testing.T) {
	member := clustertest.InGang("train", 1, clustertest.Pod("member", "", "cpu=4"))
	member.Annotations["policy-scheduler/gang-hold-after"] = "0s"
	member.Spec.NodeSelector = map[string]string{"held": "true"}
	r := newRig(t, clusterAutoscaler, clustertest.Node("a", "held=true"), clustertest.Node("b", ""),
		clustertest.On("a", clustertest.Pod("large", "", "cpu=2")), clustertest.On("b", clustertest.Pod("small", "", "cpu=1")))
	expect := func(when string, want bool) {
		t.Helper()
		r.run(10 * time.Second)
		if kept := memcluster.Get[*corev1.Node](r.Cluster, "", "b").Annotations[autoscale.KeptByAnnotation] != ""; kept != want {
			t.Fatalf("%s, whether the node is kept is %v", when, kept)
		}
	}
	expect("before the hold", false)
	r.Set(member)
	expect("during the hold", true)
	r.Delete(member)
	expect("after the hold", false)
}

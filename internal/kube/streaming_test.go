package kube

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// policies returns the shipped ones and, unless it is empty, one more in Rego.
func policies(t *testing.T, rego string) *evaluator.PolicySet {
	t.Helper()
	sources := []evaluator.Source{evaluator.Builtin()}
	if rego != "" {
		sources = append(sources, evaluator.Source{Name: "dir", Files: []evaluator.File{{Name: "own.rego", Data: []byte(rego)}}})
	}
	set, err := evaluator.Compile(t.Context(), nil, sources...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// schedule runs a leading scheduler on the server until the test ends.
func (s *streamingServer) schedule(set *evaluator.PolicySet) *Scheduler {
	writes := binder.New(s.client, binder.Options{})
	scheduler := New(s.client, writes, loop.Options{Evaluator: evaluator.Options{Timeout: patience}})
	scheduler.SetPolicies(set)
	scheduler.Lead()
	var running sync.WaitGroup
	for _, run := range []func(context.Context) error{writes.Run, scheduler.Run} {
		running.Go(func() {
			if err := run(s.t.Context()); err != nil {
				s.t.Error(err)
			}
		})
	}
	s.t.Cleanup(running.Wait)
	return scheduler
}

// wantBinds waits for the next binds, which may come in any order.
func (s *streamingServer) wantBinds(want ...string) {
	s.t.Helper()
	var got []string
	for range want {
		select {
		case bind := <-s.bound:
			got = append(got, bind)
		case <-time.After(patience):
			s.t.Fatalf("got only the binds %q, want %q", got, want)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.t.Fatalf("got the binds %q, want %q", got, want)
	}
}

func TestNothingIsDecidedOnPartOfAStreamedList(t *testing.T) {
	t.Parallel()
	large := ct.Node("large", "")
	large.Status.Allocatable = ct.Resources("cpu=64 memory=256Gi pods=110")
	server := newStreamingServer(t, large, ct.Node("small", ""),
		ct.Pod("p", "", "cpu=1"), ct.On("large", ct.Pod("filler", "", "cpu=64")))
	server.beforeLastPod = func() { time.Sleep(500 * time.Millisecond) } // time enough to decide too early
	server.schedule(policies(t, ""))
	server.wantBinds("p on small")
}

func TestAStreamedRelistShowsWhatWasMissed(t *testing.T) {
	t.Parallel()
	node := ct.Node("n", "")
	waiting := ct.Pod("waiting", "", "cpu=3")
	server := newStreamingServer(t, node, ct.On("n", ct.Pod("leaving", "", "cpu=3")), waiting, ct.Pod("first", "", ""))
	server.schedule(policies(t, ""))
	server.wantBinds("first on n")

	server.replaceUnseen(node, waiting, ct.On("n", ct.Pod("first", "", "")), ct.Pod("new", "", ""))
	server.wantBinds("new on n", "waiting on n")
}

func TestPodsAreStreamedAgainForAGangRuleThatReadsTheirSpec(t *testing.T) {
	t.Parallel()
	const bySubdomain = `package scheduler.by_subdomain
gang := {"name": input.pod.spec.subdomain, "min": 2}
`
	const closed = `package scheduler.closed
deny contains "closed" if input.pod.spec.subdomain
`
	member := func(name string) *corev1.Pod {
		pod := ct.Pod(name, "", "")
		pod.Spec.Subdomain = "workers"
		return pod
	}
	server := newStreamingServer(t, ct.Node("n", ""), ct.On("n", member("running")), member("second"), ct.Pod("first", "", ""))
	scheduler := server.schedule(policies(t, closed))
	server.wantBinds("first on n")

	// The gang is complete only if the running pod regains the field that was dropped from it.
	scheduler.SetPolicies(policies(t, bySubdomain))
	server.wantBinds("second on n")
}

func TestPoliciesSeeTheServersVersionOrElseTheKubelets(t *testing.T) {
	t.Parallel()
	const byVersion = `package scheduler.by_version
deny contains "another release" if input.node.metadata.name != sprintf("minor-%d", [input.kubernetes_version.minor])
`
	for gitVersion, want := range map[string]string{"v1.37.1-eks-4f2d": "p on minor-37", "": "p on minor-35"} {
		t.Run(want, func(t *testing.T) {
			node := ct.Node("minor-35", "")
			node.Status.NodeInfo.KubeletVersion = "v1.35.4"
			server := newStreamingServer(t, node, ct.Node("minor-34", ""), ct.Node("minor-37", ""), ct.Pod("p", "", ""))
			server.gitVersion = gitVersion
			server.schedule(policies(t, byVersion))
			server.wantBinds(want)
		})
	}
}

func TestPodGroupsAreWatchedWhereTheyAreServed(t *testing.T) {
	t.Parallel()
	group := &schedulingv1beta1.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: "g", Namespace: "default"}}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: 3}
	member := func(name string) *corev1.Pod {
		pod := ct.Pod(name, "", "")
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("g")}
		return pod
	}
	server := newStreamingServer(t, ct.Node("n", ""), group, ct.On("n", member("running")), member("a"), member("b"))
	scheduler := server.schedule(policies(t, ""))
	server.wantBinds("a on n", "b on n")
	for _, pod := range scheduler.Pods() {
		if pod.Name == "running" && pod.Spec.Containers[0].Image != "" {
			t.Error("the shipped policies keep running pods whole")
		}
	}
}

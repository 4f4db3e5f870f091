package enginebench

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	movingNodes, podsPerNode = 5000, 30
	// heartbeat is how often a kubelet reports its node's status when nothing changes.
	heartbeat = 5 * time.Minute
)

// moveRules are each measured alone. None asks for a move here, but for the first, which does so on one node in 100.
var moveRules = []struct{ name, rego string }{
	{"labels", `move contains "old" if {
		input.node.metadata.labels.generation == "old"
		startswith(input.pod.metadata.labels["app.kubernetes.io/part-of"], "team-")
	}`},
	{"amounts", `move contains "full" if input.requested.cpu + input.requests.cpu > 10 * input.allocatable.cpu`},
	{"counts", `counts := {"own": {"selector": input.owners[0].selector, "topology_key": "topology.kubernetes.io/zone"}}
	move contains "crowded" if input.counts.own.here - input.counts.own.min > 10`},
}

// exported returns a function that fills in a template of hack/export, which has what a real object has.
func exported[T any](b *testing.B, file string) func(oldAndNew ...string) *T {
	text, err := os.ReadFile("../../hack/export/" + file)
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	if err != nil {
		b.Fatal(err)
	}
	return func(oldAndNew ...string) *T {
		object := new(T)
		if err := json.Unmarshal([]byte(strings.NewReplacer(oldAndNew...).Replace(string(text))), object); err != nil {
			b.Fatal(err)
		}
		return object
	}
}

func runningCluster(b *testing.B) (nodes []*corev1.Node, others []apiruntime.Object) {
	newNode, newPod := exported[corev1.Node](b, "node.yaml"), exported[corev1.Pod](b, "pod.yaml")
	for i := range movingNodes {
		node := newNode("$NODE", fmt.Sprint("node-", i), "$ID", strconv.Itoa(i), "$ZONE", strconv.Itoa(i%3))
		if i%100 == 0 {
			node.Labels["generation"] = "old"
		}
		nodes = append(nodes, node)
	}
	const replicas = 10
	for i := range movingNodes * podsPerNode {
		app := i / replicas
		pod := newPod("$NODE", nodes[i%movingNodes].Name, "$ID", strconv.Itoa(i), "$APP", strconv.Itoa(app), "$TEAM",
			strconv.Itoa(app%200),
			"$CPU", strconv.Itoa(50+app%97), "$MEMORY", strconv.Itoa(128+app%101))
		if others = append(others, pod); i%replicas == 0 {
			others = append(others, clustertest.OwnerOf(pod, replicas))
		}
	}
	return nodes, others
}

// silence is a Writer for a loop that does not lead.
type silence struct{ loop.Writer }

func (silence) Event(_, _ apiruntime.Object, _, _, _, _, _ string) {}

// surveyed is a loop that reports moves, on a clock that only the benchmark advances.
type surveyed struct {
	*loop.Loop
	b     *testing.B
	now   time.Time
	nodes []*corev1.Node
}

// settle returns the CPU time of the longest slice.
func (s *surveyed) settle() (longest time.Duration) {
	for pause := time.Duration(0); pause <= 0; {
		watch := cputime.Start()
		s.CatchUp()
		pause = s.ReportMoves(s.b.Context())
		longest = max(longest, watch.Stop())
	}
	return longest
}

// rest returns the percentage of a core that the loop takes while the nodes report in turn.
func (s *surveyed) rest() float64 {
	const span = 2 * heartbeat
	began := cpuTime(s.b)
	for i := range int(span/heartbeat) * len(s.nodes) {
		before := s.nodes[i%len(s.nodes)]
		after := *before
		after.ResourceVersion = strconv.FormatInt(s.now.UnixNano(), 10)
		after.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: "True",
			LastHeartbeatTime: metav1.NewTime(s.now)}}
		s.now = s.now.Add(heartbeat / time.Duration(len(s.nodes)))
		s.Observe(before, &after)
		s.settle()
	}
	return 100 * float64(cpuTime(s.b)-began) / float64(span)
}

// BenchmarkMoves gives the cost of one move rule on 150,000 running pods: the CPU time to judge them all after an edit,
// and its longest slice; the share of a core at rest; and the heap, over that of the whole objects alone, which
// kube-scheduler keeps. It goes by CPU time.
func BenchmarkMoves(b *testing.B) {
	for _, rule := range append([]struct{ name, rego string }{{"none", ""}}, moveRules...) {
		b.Run(rule.name, func(b *testing.B) {
			file := evaluator.File{Name: "own.rego", Data: []byte("package scheduler.own\n\n" + rule.rego)}
			set := compile(b)
			if rule.rego != "" {
				set = compile(b, evaluator.Source{Name: "own", Files: []evaluator.File{file}})
			}
			empty := heapMiB()
			nodes, others := runningCluster(b)
			whole := heapMiB() - empty

			s := &surveyed{b: b, now: time.Unix(0, 0), nodes: nodes}
			var watch *cputime.Stopwatch
			s.Loop = loop.New(silence{}, loop.Options{Moves: &loop.MoveOptions{}, Now: func() time.Time {
				if watch == nil {
					return s.now
				}
				return s.now.Add(watch.Elapsed())
			}})
			s.SetPolicies(set)
			for _, node := range nodes {
				s.Observe(nil, node)
			}
			for _, object := range others {
				s.Slim(object)
				s.Observe(nil, object)
			}
			s.CatchUp()
			runtime.GC()

			began := cpuTime(b)
			watch = new(cputime.Start())
			longest := s.settle()
			s.now, watch = s.now.Add(watch.Stop()), nil
			b.ReportMetric((cpuTime(b) - began).Seconds(), "edit-cpu-s")
			b.ReportMetric(float64(longest.Milliseconds()), "slice-ms")
			b.ReportMetric(s.rest(), "rest-%core")
			b.ReportMetric((heapMiB()-empty)/whole, "heap/objects")
			b.ReportMetric(0, "ns/op")
			runtime.KeepAlive(s)
			runtime.KeepAlive(others)
		})
	}
}

package enginebench

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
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
	{"spread", `counts := {"own": {"selector": input.owners[0].selector, "topology_key": "topology.kubernetes.io/zone",
		"honor_node_affinity": true, "honor_taints": true}}
	move contains "crowded" if input.counts.own.here - input.counts.own.min > 10`},
	{"everyone", `counts := {"all": {"selector": {}, "namespace_selector": {}, "sum": "cpu", "group_by": "app.kubernetes.io/part-of"}}
	move contains "greedy" if input.counts.all.groups[input.pod.metadata.labels["app.kubernetes.io/part-of"]] > 10000000`},
	{"clock", `move contains "due" if input.now > to_number(input.node.metadata.labels.due)`},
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
		if i%100 == 1 {
			node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		}
		nodes = append(nodes, node)
	}
	const replicas = 10
	for i := range movingNodes * podsPerNode {
		app := i / replicas
		pod := newPod("$NODE", nodes[i%movingNodes].Name, "$ID", strconv.Itoa(i), "$APP", strconv.Itoa(app), "$TEAM",
			strconv.Itoa(app%200),
			"$CPU", strconv.Itoa(50+app%97), "$MEMORY", strconv.Itoa(128+app%101))
		pod.Namespace = "default" // the worst case for a first count
		if others = append(others, pod); i%replicas == 0 {
			others = append(others, clustertest.OwnerOf(pod, replicas))
		}
	}
	return nodes, others
}

// silence is a Writer for a loop that does not lead.
type silence struct{ loop.Writer }

func (silence) Event(_, _ apiruntime.Object, _, _, _, _, _ string) {}

// surveyed is a loop that reports moves. Its clock counts its CPU time, and what the benchmark adds.
type surveyed struct {
	*loop.Loop
	b       *testing.B
	now     time.Time
	slice   *cputime.Stopwatch // nil between slices
	longest time.Duration
	nodes   []*corev1.Node
}

func (s *surveyed) clock() time.Time {
	if s.slice == nil {
		return s.now
	}
	return s.now.Add(s.slice.Elapsed())
}

// settle works until there is nothing to do.
func (s *surveyed) settle() {
	for pause := time.Duration(0); pause <= 0; {
		s.slice = new(cputime.Start())
		s.CatchUp()
		pause = s.ReportMoves(s.b.Context())
		took := s.slice.Stop()
		s.now, s.slice, s.longest = s.now.Add(took), nil, max(s.longest, took)
	}
}

// share returns the percentage of a core that the loop takes for 10 minutes, in which each node reports twice.
func (s *surveyed) share(report func(*corev1.Node)) float64 {
	const span = 2 * heartbeat
	began := cpuTime(s.b)
	for i := range int(span/heartbeat) * len(s.nodes) {
		before := s.nodes[i%len(s.nodes)]
		after := *before
		after.ResourceVersion = strconv.FormatInt(s.now.UnixNano(), 10)
		after.Status.Conditions = slices.Clone(before.Status.Conditions)
		for c := range after.Status.Conditions {
			after.Status.Conditions[c].LastHeartbeatTime = metav1.NewTime(s.now)
		}
		report(&after)
		s.nodes[i%len(s.nodes)] = &after
		s.now = s.now.Add(heartbeat / time.Duration(len(s.nodes)))
		s.Observe(before, &after)
		s.settle()
	}
	return 100 * float64(cpuTime(s.b)-began) / float64(span)
}

// BenchmarkMoves gives the cost of one move rule on 150,000 running pods, in CPU time: that to judge them all after an
// edit; the share of a core while the nodes report no news, and while each report is a change; and the longest slice
// of all that, on the loop's thread.
func BenchmarkMoves(b *testing.B) {
	nodes, others := runningCluster(b)
	for _, rule := range append([]struct{ name, rego string }{{"none", ""}}, moveRules...) {
		b.Run(rule.name, func(b *testing.B) {
			file := evaluator.File{Name: "own.rego", Data: []byte("package scheduler.own\n\n" + rule.rego)}
			set := compile(b)
			if rule.rego != "" {
				set = compile(b, evaluator.Source{Name: "own", Files: []evaluator.File{file}})
			}
			s := &surveyed{b: b, now: time.Unix(0, 0), nodes: slices.Clone(nodes)}
			s.Loop = loop.New(silence{}, loop.Options{Moves: &loop.MoveOptions{}, Now: s.clock})
			s.SetPolicies(set)
			for _, node := range nodes {
				s.Observe(nil, node)
			}
			for _, object := range others {
				if pod, isPod := object.(*corev1.Pod); isPod {
					object = new(*pod)
				}
				s.Slim(object)
				s.Observe(nil, object)
			}
			s.CatchUp()
			runtime.GC()

			began := cpuTime(b)
			s.settle()
			b.ReportMetric((cpuTime(b) - began).Seconds(), "edit-cpu-s")
			b.ReportMetric(s.share(func(*corev1.Node) {}), "rest-%core")
			b.ReportMetric(s.share(func(node *corev1.Node) {
				node.Annotations = map[string]string{"reported": node.ResourceVersion}
			}), "changing-%core")
			b.ReportMetric(float64(s.longest.Milliseconds()), "slice-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

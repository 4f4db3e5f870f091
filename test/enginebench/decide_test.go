// Package enginebench measures the engine alone, with no API server.
package enginebench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

const (
	nodes = 5000
	// alive is how many measured pods are on nodes at once, so that a long run does not fill the cluster.
	alive = 3000
)

// bench is a cluster that pods come to and go from.
type bench struct {
	*evaluator.Evaluator
	tb     testing.TB
	state  *evaluator.Cluster
	nodes  int
	placed []*corev1.Pod
	next   int
}

func compile(tb testing.TB, sources ...evaluator.Source) *evaluator.PolicySet {
	tb.Helper()
	set, err := evaluator.Compile(tb.Context(), nil, append([]evaluator.Source{evaluator.Builtin()}, sources...)...)
	if err != nil {
		tb.Fatal(err)
	}
	return set
}

func catalogue(tb testing.TB, names ...string) (sources []evaluator.Source) {
	tb.Helper()
	for _, name := range names {
		src, err := folder.Read(filepath.Join("../../examples/policies", name))
		if err != nil {
			tb.Fatal(err)
		}
		sources = append(sources, src)
	}
	return sources
}

func newBench(tb testing.TB, nodes int, set *evaluator.PolicySet) *bench {
	b := &bench{tb: tb, state: evaluator.NewCluster(), nodes: nodes}
	for i := range nodes {
		b.state.Set(workload.Node(i))
		b.state.Set(workload.Resident(i, 0, 1))
	}
	b.Evaluator = evaluator.New(b.state, evaluator.Options{Timeout: time.Hour})
	b.Use(set)
	return b
}

func (b *bench) place(name string) { b.placePod(workload.Pod(name, b.next, b.nodes)) }

func (b *bench) placePod(pod *corev1.Pod) {
	b.next++
	d := b.Decide(b.tb.Context(), pod)
	if d.Node == "" || len(d.Errors) > 0 {
		b.tb.Fatalf("%s: %+v", pod.Name, d)
	}
	b.keep(pod, d.Node)
}

// keep puts a pod on a node, and lets the oldest go.
func (b *bench) keep(pod *corev1.Pod, node string) {
	b.state.Assume(pod, node)
	if b.placed = append(b.placed, pod); len(b.placed) > alive*b.nodes/nodes {
		b.state.Delete(b.placed[0])
		b.placed = b.placed[1:]
	}
}

func measure(b *testing.B, cluster *bench, name string) {
	cluster.place(name)
	b.ReportAllocs()
	for b.Loop() {
		cluster.place(name)
	}
}

func BenchmarkDecide(b *testing.B) {
	set := compile(b)
	for _, name := range workload.Names {
		b.Run(name, func(b *testing.B) { measure(b, newBench(b, nodes, set), name) })
	}
}

// reworded is the shipped resources and balanced_allocation under other names, and with other words.
func reworded(tb testing.TB) evaluator.Source {
	src := evaluator.Source{Name: "mine", Files: []evaluator.File{{
		Name: "settings.yaml", Data: []byte("settings: {resources: {mode: disabled}, balanced_allocation: {mode: disabled}}"),
	}}}
	for _, name := range []string{"resources.rego", "balanced_allocation.cel.yaml"} {
		text, err := os.ReadFile(filepath.Join("../../policies", name))
		if err != nil {
			tb.Fatal(err)
		}
		words := strings.NewReplacer(
			"scheduler.resources", "scheduler.room_check", "_fits", "_has_room", "100 * part", "part * 100", "Insufficient", "Too little",
			"\nbalanced_allocation:", "\neven_use:", "offered", "present",
		)
		src.Files = append(src.Files, evaluator.File{Name: "my_" + name, Data: []byte(words.Replace("\n" + string(text))[1:])})
	}
	return src
}

// BenchmarkOwnPolicies shows that speed does not come from a policy's name or text. Compare with BenchmarkDecide.
func BenchmarkOwnPolicies(b *testing.B) {
	b.Run("unique/reworded", func(b *testing.B) { measure(b, newBench(b, nodes, compile(b, reworded(b))), "unique") })
	b.Run("users", func(b *testing.B) {
		cluster := newBench(b, nodes, compile(b, catalogue(b, workload.UserPolicies...)...))
		cluster.state.Set(workload.Namespace())
		for app := range workload.Apps {
			deployment, set := workload.Owners(app)
			cluster.state.Set(deployment)
			cluster.state.Set(set)
		}
		measure(b, cluster, "users")
	})
	b.Run("unique/cel", func(b *testing.B) { measure(b, newBench(b, nodes, compile(b, catalogue(b, "resources")...)), "unique") })
}

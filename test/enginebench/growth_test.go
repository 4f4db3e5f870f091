package enginebench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// reportRatio does two things by turns, and reports the CPU time of the second over that of the first.
// It leaves out the collector's threads, which serve both.
func reportRatio(b *testing.B, first, second func()) {
	var took [2]time.Duration
	first()
	second()
	for b.Loop() {
		for i, do := range []func(){first, second} {
			watch := cputime.Start()
			do()
			took[i] += watch.Stop()
		}
	}
	b.ReportMetric(took[1].Seconds()*1000/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
}

// BenchmarkBudgets compares a preemption among 1,000 disruption budgets of one namespace with one among none.
func BenchmarkBudgets(b *testing.B) {
	const size, apps = 1000, 1000
	preempting := func(budgets int) func() {
		c := newBench(b, 0, compile(b))
		for i := range size {
			c.state.Set(workload.Node(i))
			for k, pod := range workload.Fillers(workload.Node(i), 8) {
				pod.Labels["app"] = fmt.Sprint("app-", (8*i+k)%apps)
				c.state.Set(pod)
			}
		}
		for app := range budgets {
			name := fmt.Sprint("app-", app)
			c.state.Set(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: ct.Labels("app=" + name)}},
				Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
			})
		}
		return func() {
			if d := c.Decide(b.Context(), workload.Pod("urgent", 0, size)); d.Preemption == nil {
				b.Fatal(d.Message)
			}
		}
	}
	reportRatio(b, preempting(0), preempting(apps))
}

// BenchmarkSmallGangs compares placing a gang of 4 within one rack of 20 nodes with placing 4 lone pods.
func BenchmarkSmallGangs(b *testing.B) {
	const members, rackSize, rack = 4, 20, "example.com/rack"
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			lone, ganged := newBench(b, size, compile(b)), newBench(b, size, compile(b))
			for i := range size {
				node := workload.Node(i)
				node.Labels[rack] = fmt.Sprint("rack-", i/rackSize)
				ganged.state.Set(node)
			}
			reportRatio(b, func() {
				for range members {
					lone.place("basic")
				}
			}, func() {
				pods := make([]*corev1.Pod, members)
				for i := range pods {
					pods[i] = ct.InGang(fmt.Sprint("gang-", ganged.next), members, workload.Pod("basic", ganged.next+i, size))
					pods[i].Annotations[ct.GangLabel+"-within"] = rack
				}
				ganged.next += members
				d := ganged.DecideGang(b.Context(), pods, nil)
				if d.Outcome != evaluator.GangStarts {
					b.Fatal(d.Message)
				}
				for i, pod := range pods {
					ganged.keep(pod, d.Members[i].Node)
				}
			})
		})
	}
}

// BenchmarkPodSizes compares gpu_pod_sizes.rego on 8,000 pods and their claims with the same on 1,000. Linear is 8.
func BenchmarkPodSizes(b *testing.B) {
	text, err := os.ReadFile("../../examples/gpu_pod_sizes/gpu_pod_sizes.rego")
	if err != nil {
		b.Fatal(err)
	}
	compiler := ast.MustCompileModules(map[string]string{"gpu_pod_sizes.rego": string(text)})
	listing := func(pods int) func() {
		var items []*ast.Term
		for i := range pods {
			items = append(items, jsonTerm(b, `{"kind": "ResourceClaim", "metadata": {"namespace": "ml", "name": "c%d"},
				"spec": {"devices": {"requests": [{"exactly": {"deviceClassName": "gpu", "count": 2}}]}}}`, i))
			items = append(items, jsonTerm(b, `{"kind": "Pod", "metadata": {"namespace": "ml"}, "spec": {
				"resourceClaims": [{"resourceClaimName": "c%d"}], "containers": [{"resources": {"requests": {"cpu": "%dm"}}}]}}`, i, i/2))
		}
		input, store := ast.ObjectTerm(ast.Item(ast.StringTerm("items"), ast.ArrayTerm(items...))), inmem.New()
		query := ast.MustParseBody(fmt.Sprintf("sizes = data.tools.gpu_pod_sizes.file.gpu_pod_sizes; count(sizes, %d)", pods/2*95/100))
		return func() {
			reading := storage.NewTransactionOrDie(b.Context(), store)
			defer store.Abort(b.Context(), reading)
			found, err := topdown.NewQuery(query).WithCompiler(compiler).WithStore(store).WithTransaction(reading).
				WithInput(input).Run(b.Context())
			if len(found) != 1 {
				b.Fatalf("the sizes are not those of 95%% of the pods: %v", err)
			}
		}
	}
	reportRatio(b, listing(1000), listing(8000))
}

func jsonTerm(b *testing.B, format string, args ...any) *ast.Term {
	value, err := ast.ValueFromReader(strings.NewReader(fmt.Sprintf(format, args...)))
	if err != nil {
		b.Fatal(err)
	}
	return ast.NewTerm(value)
}

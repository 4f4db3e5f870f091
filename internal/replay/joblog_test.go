package replay

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var (
	jobLog = flag.String("job-log", "",
		"a log of parallel jobs in the Standard Workload Format, for BenchmarkJobLog")
	jobPolicies = flag.String("job-policies", "../../examples/policies/backfill",
		"the folder of policies to play it under")
	jobCount = flag.Int("jobs", 1<<30, "how many of its jobs to play")
	jobNodes = flag.Int("job-nodes", 100, "the size of its machine")
)

// BenchmarkJobLog plays a job log. A job is a gang of pods that each fill a node.
// Its slowdown is its wait and its run time over its run time, which counts as at least 10 s.
func BenchmarkJobLog(b *testing.B) {
	if *jobLog == "" {
		b.Skip("name a log with -job-log")
	}
	text, err := os.ReadFile(*jobLog)
	must(b, err)
	var objects []runtime.Object
	for i := range *jobNodes {
		node := ct.Node(fmt.Sprint("n", i), "")
		node.Status.Allocatable = ct.Resources("cpu=1 memory=1Gi pods=110")
		objects = append(objects, node)
	}
	runs := map[string]float64{} // by the name of a job's first pod
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, ";") || strings.TrimSpace(line) == "" || len(runs) >= *jobCount {
			continue
		}
		var number, arrives, runsFor, size, estimate, user int
		var other string
		_, err := fmt.Sscan(line, &number, &arrives, &other, &runsFor, &other, &other, &other, &size, &estimate, &other,
			&other, &user)
		must(b, err)
		first := ct.InGang(fmt.Sprint("j", number), size, ct.Pod("", fmt.Sprint("user=u", user), "cpu=1"))
		first.CreationTimestamp = metav1.NewTime(epoch.Add(time.Duration(arrives) * time.Second))
		first.Annotations["policy-scheduler/run-time"] = fmt.Sprint(estimate, "s")
		first.Annotations[memcluster.RunsForAnnotation] = fmt.Sprint(runsFor, "s")
		first.Spec.RestartPolicy = "Always"
		for i := range size {
			pod := *first
			pod.Name = fmt.Sprintf("j%d-%d", number, i)
			pod.UID = evaluator.PodID(&pod)
			objects = append(objects, &pod)
		}
		runs[fmt.Sprintf("j%d-0", number)] = float64(runsFor)
	}
	registry, err := source.Open(b.Context(), source.Options{Builtin: true, Dirs: strings.Fields(*jobPolicies)})
	must(b, err)

	for b.Loop() {
		run := play(b, Options{Policies: registry.Current()}, objects...)
		slowdown, wait := 0.0, 0.0
		for _, p := range run.Pods {
			if runsFor, isFirst := runs[p.Name]; isFirst {
				slowdown += max(1, (p.Wait().Seconds()+runsFor)/max(runsFor, 10))
				wait += p.Wait().Hours()
			}
		}
		if run.Summary.Pending > 0 || run.Errors != nil {
			b.Fatalf("%d pods never start; errors: %q", run.Summary.Pending, run.Errors)
		}
		b.ReportMetric(slowdown/float64(len(runs)), "slowdown")
		b.ReportMetric(wait/float64(len(runs)), "mean-wait-hours")
		b.ReportMetric(run.Summary.WaitSeconds.Max/86400, "longest-wait-days")
	}
}

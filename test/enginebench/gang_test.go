package enginebench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// BenchmarkGang decides on a gang of 1,000 basic pods that must share one of 4 zones. In the same run it
// places basic pods one by one, and reports the gang's cost as a multiple of one of those.
func BenchmarkGang(b *testing.B) {
	const size, zones = 1000, 4
	cluster := newBench(b, nodes, compile(b))
	for i := range nodes {
		node := workload.Node(i)
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone-", i%zones)
		cluster.state.Set(node)
	}
	members := make([]*corev1.Pod, size)
	for i := range members {
		pod := ct.InGang("training", size, workload.Pod("basic", -1-i, nodes))
		pod.Labels["batch.kubernetes.io/job-completion-index"] = strconv.Itoa(i)
		pod.Annotations[ct.GangLabel+"-within"] = corev1.LabelTopologyZone
		members[i] = pod
	}
	cluster.place("basic")

	var forBasic, forGang time.Duration
	for b.Loop() {
		began := time.Now()
		for range size {
			cluster.place("basic")
		}
		forBasic += time.Since(began)

		began = time.Now()
		d := cluster.DecideGang(b.Context(), members, nil)
		forGang += time.Since(began)
		if d.Outcome != evaluator.GangStarts || d.Domain == "" {
			b.Fatal(d.Message)
		}
	}
	b.ReportMetric(forGang.Seconds()*1000/float64(b.N), "ms/gang")
	b.ReportMetric(size*forGang.Seconds()/forBasic.Seconds(), "basic-pods/gang")
}

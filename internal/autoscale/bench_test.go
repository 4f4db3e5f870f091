package autoscale_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// replica returns a pod of a workload that may not run on spot nodes.
func replica(name string, workload int, requests string) *corev1.Pod {
	app := fmt.Sprint("app-", workload)
	pod := clustertest.Pod(name, "tier=db app="+app, requests)
	pod.OwnerReferences = clustertest.Controller("example.com/v1", "App", app)
	return pod
}

// BenchmarkPlaceholders gives the loop's CPU time from the arrival of 5,000 pods of 200 workloads,
// over 50 example nodes, until each has been refused and has its placeholder.
func BenchmarkPlaceholders(b *testing.B) {
	objects := pools()
	for i := range 49 {
		node := clustertest.Node(fmt.Sprint("node-", i), fmt.Sprint("pool=pool-", i))
		node.Status.Allocatable = clustertest.Resources(fmt.Sprintf("cpu=%d memory=64Gi pods=110", 4+i%13))
		objects = append(objects, node, clustertest.On(node.Name,
			clustertest.Pod("fills-"+node.Name, "", "memory=64Gi")))
	}
	for i := range 5000 {
		objects = append(objects, replica(fmt.Sprint("pod-", i), i%200,
			fmt.Sprintf("cpu=%dm memory=1Gi", 500+i%200*10)))
	}
	for b.Loop() {
		r := newRig(b, autoscale.Options{Kind: autoscale.ClusterAutoscaler, Limit: 5000}, objects...)
		watch := cputime.Start()
		if err := r.Settle(b.Context()); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(watch.Stop().Seconds(), "cpu-s")
		b.ReportMetric(float64(len(r.placeholders())), "placeholders")
		for i := range 5000 {
			r.expectTold(fmt.Sprint("pod-", i), autoscale.ReasonWaitingForNode, "has been asked for")
		}
	}
}

// BenchmarkMarks keeps the marks on 5,000 nodes with 150,000 pods, while a pod ends each second. It gives the share
// of a core, the longest step, which is what a pending pod may wait for, and the time until the last node is marked.
func BenchmarkMarks(b *testing.B) {
	const nodes, perNode = 5000, 30
	withSpotPool := karpenter(b, "")
	withSpotPool.NodePools()[0].Spec.Template.Metadata.Labels["pool"] = "spot"
	for _, c := range []struct {
		opts      autoscale.Options
		concerned int
	}{{clusterAutoscaler, 3}, {clusterAutoscaler, perNode}, {withSpotPool, 3}} {
		b.Run(fmt.Sprint(c.opts.Kind, "/", c.concerned, "-of-30-pods-concerned"), func(b *testing.B) {
			objects := pools()
			var pods []*corev1.Pod
			for i := range nodes {
				node := clustertest.Node(fmt.Sprint("node-", i), fmt.Sprint("pool=pool-", i%50))
				objects = append(objects, node)
				for k := range perNode {
					pod := replica(fmt.Sprint("pod-", i, "-", k), i%100*perNode+k, "cpu=100m memory=200Mi")
					if pod.Spec.NodeName = node.Name; k >= c.concerned {
						delete(pod.Labels, "tier")
					}
					objects, pods = append(objects, pod), append(pods, pod)
				}
			}
			last := clustertest.On("last", clustertest.Pod("large", "tier=db", "cpu=4"))
			objects = append(objects, clustertest.Node("last", "pool=pool-0"), last)
			for b.Loop() {
				sweep(b, newRig(b, c.opts, objects...), pods)
			}
		})
	}
}

func sweep(b *testing.B, r rig, pods []*corev1.Pod) {
	var total, longest time.Duration
	for ended := 0; len(memcluster.Get[*corev1.Node](r.Cluster, "", "last").Annotations) == 0; {
		elapsed := r.Now().Sub(start)
		if elapsed > time.Hour {
			b.Fatal("the last node has no mark after an hour")
		}
		if elapsed > time.Duration(ended)*time.Second {
			r.Delete(pods[ended*31%len(pods)])
			ended++
		}
		watch := cputime.Start()
		r.Sync()
		pause := r.Step(b.Context())
		took := watch.Stop()
		total, longest = total+took, max(longest, took)
		r.Advance(min(pause, time.Second))
	}
	b.ReportMetric(100*total.Seconds()/r.Now().Sub(start).Seconds(), "%-of-a-core")
	b.ReportMetric(longest.Seconds()*1000, "longest-step-ms")
	b.ReportMetric(r.Now().Sub(start).Seconds(), "sweep-s")
}

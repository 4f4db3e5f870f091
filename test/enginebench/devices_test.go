package enginebench

import (
	"fmt"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// BenchmarkDevices places pods that each claim a share of one of a node's eight devices, in ten sizes.
// If the cost grows no faster than the cluster, ns/node does not rise with it.
func BenchmarkDevices(b *testing.B) {
	const resident = 300 // pods that are on nodes at once
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			state := evaluator.NewCluster(ct.DeviceClass())
			for i := range size {
				name := fmt.Sprint("node-", i)
				state.Set(ct.Node(name, ""))
				state.Set(ct.SharedSlice(name, "80", "80", "80", "80", "80", "80", "80", "80"))
			}
			e := evaluator.New(state, evaluator.Options{Timeout: time.Hour})
			e.Use(compile(b))
			for i := 0; b.Loop(); i++ {
				name := fmt.Sprint("pod-", i%resident)
				pod := ct.WithDevice(name, ct.Pod(name, "", "cpu=100m"))
				state.Forget(pod.UID)
				state.Set(ct.Share(name, fmt.Sprint(8+8*(i%10))))
				d := e.Decide(b.Context(), pod)
				if len(d.Reservation.AllocatedDevices()) != 1 {
					b.Fatal(d.Message)
				}
				state.Reserve(pod, d.Node, d.Reservation)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/node")
		})
	}
}

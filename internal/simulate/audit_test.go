package simulate

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAuditGivesAPodWhatItHoldsAndNoMore(t *testing.T) {
	idle := []evaluator.File{{Name: "idle.rego", Data: []byte(`package scheduler.idle
deny contains "a device is in use" if {
	some device in input.devices
	device.claims > 0
}`)}}
	claim, volume := storage("data", "a")
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	writer := ct.WithClaim("data", replica("writer", "a"))
	trainer := ct.WithDevice("gpu", replica("trainer", "a"))
	devices := []runtime.Object{ct.DeviceClass(), ct.Slice("a"), trainer, reservedFor(ct.DeviceClaim("gpu", "a"), trainer)}

	for name, tc := range map[string]struct {
		objects []runtime.Object
		want    []string
	}{
		"its volume and its attachment": {objects: []runtime.Object{claim, volume, writer, oneAttachment("a"), attachment("data", "a")}},
		"its device":                    {objects: devices},
		"its extended resource":         {objects: extendedGPU()},
		"its gang":                      {objects: []runtime.Object{ct.InGang("g", 2, replica("p", "a")), ct.InGang("g", 2, replica("q", "b"))}},
		"a device, before and after its pod is judged": {
			objects: append(slices.Clone(devices), replica("early", "a"), replica("zealous", "a")),
			want:    []string{"early: idle", "zealous: idle"},
		},
		"a volume that another pod has too": {
			objects: []runtime.Object{claim, volume, writer, ct.WithClaim("data", replica("rival", "a"))},
			want:    []string{"rival: volume_restrictions", "writer: volume_restrictions"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			audit, err := twoNodes(t, idle, tc.objects...).Audit(t.Context(), AuditScope{})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, v := range audit.Violations {
				got = append(got, v.Name+": "+v.Policy)
			}
			if !slices.Equal(got, tc.want) || audit.Judged != len(podsOf(tc.objects)) {
				t.Errorf("judged %d pods and found %v, want %q", audit.Judged, audit.Violations, tc.want)
			}
		})
	}
}

// BenchmarkAudit judges 30 pods on each node. A fifth spread over zones, and a fifth keep away from their siblings.
func BenchmarkAudit(b *testing.B) {
	shipped, err := evaluator.Compile(b.Context(), nil, evaluator.Builtin())
	if err != nil {
		b.Fatal(err)
	}
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			world := World{Policies: shipped}
			for i := range nodes {
				world.Objects = append(world.Objects, ct.Node(fmt.Sprint("n", i), fmt.Sprint("zone=z", i%5)))
			}
			for i := range 30 * nodes {
				world.Objects = append(world.Objects, benchmarkPod(i, nodes))
			}
			for b.Loop() {
				audit, err := world.Audit(b.Context(), AuditScope{})
				if err != nil || audit.Refused > 0 {
					b.Fatal(err, audit)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*30*nodes), "µs/pod")
		})
	}
}

func benchmarkPod(i, nodes int) *corev1.Pod {
	const replicas = 50
	app := i / replicas
	p := ct.On(fmt.Sprint("n", i%nodes), ct.Pod(fmt.Sprintf("app%d-%d", app, i), fmt.Sprint("app=", app), fmt.Sprintf("cpu=%dm", 10+app%100)))
	p.OwnerReferences = ct.Controller("apps/v1", "ReplicaSet", fmt.Sprint("app", app))
	siblings := &metav1.LabelSelector{MatchLabels: p.Labels}
	switch app % 5 {
	case 0:
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: siblings},
		}
	case 1:
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: siblings}}
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	return p
}

package autoscale_test

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// full returns a node with a pod that fills it.
func full(name, labels string) []runtime.Object {
	return []runtime.Object{clustertest.Node(name, labels), clustertest.On(name, clustertest.Pod(name, "", "cpu=4"))}
}

func TestNothingIsBoughtForAVolumeThatIsOnOneNode(t *testing.T) {
	volume := clustertest.Volume("disk", "local", "a")
	volume.Spec.NodeAffinity = parse[*corev1.VolumeNodeAffinity](t, "required: {nodeSelectorTerms: "+
		"[{matchExpressions: [{key: topology.topolvm.io/node, operator: In, values: [a]}]}]}")
	r := newRig(t, clusterAutoscaler, append(full("a", "pool=steady topology.topolvm.io/node=a"), volume,
		clustertest.BoundTo("disk", clustertest.Claim("data", "local")),
		clustertest.WithClaim("data", clustertest.Pod("red", "team=red", "cpu=1")))...)
	r.expectAsked()
	r.expectTold("red", autoscale.ReasonRefusedByPolicy, "PersistentVolume's node affinity")
}

func TestALabelOnOneOfTwoNodesIsNotThePools(t *testing.T) {
	for _, names := range [][2]string{{"a", "b"}, {"b", "a"}} {
		r := newRig(t, clusterAutoscaler,
			append(full(names[0], "pool=steady"), full(names[1], "pool=steady retired=true")...)...)
		r.Set(clustertest.Pod("red", "tier=db team=red", "cpu=1"))
		r.expectAsked("steady")
	}
}

func TestExamplesAreNewAndHaveTheirPoolsAnnotations(t *testing.T) {
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), evaluator.Source{
		Name: "data", Files: []evaluator.File{{Name: "data.yaml", Data: []byte(`example_nodes:
- {metadata: {labels: {pool: given}, annotations: {certified: "yes"}}, status: {allocatable: {cpu: "4"}}}`)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	a, b := clustertest.Node("a", "pool=real"), clustertest.Node("b", "pool=real")
	a.Annotations = map[string]string{"certified": "yes", doNotDisrupt: "true", autoscale.KeptByAnnotation: "ours"}
	b.Annotations = maps.Clone(a.Annotations)
	b.Annotations["repaired"] = "yes"
	catalog := autoscale.NewCatalog(autoscale.Options{PoolLabels: []string{"pool"}})
	catalog.Refresh(newRig(t, clusterAutoscaler, a, b).State(), set, start)
	if len(catalog.Examples()) != 2 {
		t.Fatalf("the examples are %v", catalog.Examples())
	}
	for _, e := range catalog.Examples() {
		if !maps.Equal(e.Node.Annotations, map[string]string{"certified": "yes"}) ||
			!e.Node.CreationTimestamp.Equal(new(metav1.NewTime(start))) {
			t.Errorf("example %s has %v, and is from %v", e.Name, e.Node.Annotations, e.Node.CreationTimestamp)
		}
	}
}

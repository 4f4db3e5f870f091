package autoscale_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// gang returns the members of one that needs them all. within may be empty.
func gang(count int, requests, within string) []runtime.Object {
	members := replicas("train", count, "tier=db", requests)
	for i, member := range members {
		pod := clustertest.InGang("train", count, member.(*corev1.Pod))
		if members[i] = pod; within != "" {
			pod.Annotations["policy-scheduler/gang-within"] = within
		}
	}
	return members
}

func TestALabelThatANodePoolLeavesOpenIsAskedFor(t *testing.T) {
	const arch, cpus = corev1.LabelArchStable, "karpenter.k8s.aws/instance-cpu"
	for name, c := range map[string]struct {
		pool, pod string // requirements
		want      string // in the placeholder; empty if there is none
	}{
		"architecture":     {"", arch + ", operator: In, values: [arm64]", arch + ": arm64"},
		"zone":             {"", "topology.kubernetes.io/zone, operator: In, values: [b]", "zone: b"},
		"instance type":    {"", "node.kubernetes.io/instance-type, operator: In, values: [big]", "instance-type: big"},
		"any value":        {"{key: team, operator: Exists}", "team, operator: In, values: [a]", "team: a"},
		"second value":     {"{key: team, operator: NotIn, values: [a]}", "team, operator: In, values: [a, b]", "team: b"},
		"lower bound":      {"", cpus + ", operator: Gt, values: ['4']", "operator: Gt"},
		"excluded value":   {"", arch + ", operator: NotIn, values: [arm64]", "operator: NotIn"},
		"unknown label":    {"", "team, operator: In, values: [a]", ""},
		"another host":     {"", "kubernetes.io/hostname, operator: In, values: [a]", ""},
		"value ruled out":  {"{key: " + arch + ", operator: In, values: [amd64]}", arch + ", operator: In, values: [arm64]", ""},
		"bounds that part": {"{key: " + cpus + ", operator: Lt, values: ['4']}", cpus + ", operator: Gt, values: ['4']", ""},
	} {
		t.Run(name, func(t *testing.T) {
			red := clustertest.Pod("red", "team=red", "cpu=1")
			red.Spec.Affinity = parse[*corev1.Affinity](t, "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
				"{nodeSelectorTerms: [{matchExpressions: [{key: "+c.pod+"}]}]}}")
			r := newRig(t, karpenter(t, "requirements: ["+c.pool+"]"), red)
			if c.want == "" {
				r.expectSizes()
				r.expectTold("red", autoscale.ReasonRefusedByPolicy, "node affinity")
				return
			}
			r.expectSizes("1")
			if spec, _ := yaml.Marshal(r.placeholders()[0].Spec); !strings.Contains(string(spec), c.want) {
				t.Errorf("the placeholder lacks %q:\n%s", c.want, spec)
			}
		})
	}
}

func TestAQuotaBoundsWhatIsBoughtWithAnOpenLabel(t *testing.T) {
	pods := replicas("red", 5, "team=red", "cpu=6")
	for _, pod := range pods {
		pod.(*corev1.Pod).Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "arm64"}
	}
	newRig(t, karpenter(t, ""), pods...).expectSizes("6", "6", "6")
}

func TestAVolumeGetsANodeInAZoneThatHasNone(t *testing.T) {
	volume := clustertest.Volume("disk", "zonal", "b")
	volume.Spec.NodeAffinity = parse[*corev1.VolumeNodeAffinity](t, "required: {nodeSelectorTerms: "+
		"[{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [b]}]}]}")
	opts := karpenter(t, "requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]")
	r := newRig(t, opts, volume, clustertest.BoundTo("disk", clustertest.Claim("data", "zonal")),
		clustertest.WithClaim("data", clustertest.Pod("red", "team=red", "cpu=1")))
	if r.expectSizes("1"); r.placeholders()[0].Spec.NodeSelector[corev1.LabelTopologyZone] != "b" {
		t.Errorf("the placeholder asks for %v", r.placeholders()[0].Spec.NodeSelector)
	}
}

func TestANodePoolThatCannotHaveTheNodeIsPassedOver(t *testing.T) {
	const only = "template: {spec: {requirements: [{operator: In, key: "
	for spec, want := range map[string]string{
		"limits: {cpu: 1000}":         "a",
		"limits: {cpu: '0'}":          "b",
		"limits: {nodes: 0}":          "b",
		"limits: {cpu: 2}":            "b",
		"limits: {nvidia.com/gpu: 0}": "b",
		only + "karpenter.k8s.aws/instance-category, values: [c, g]}]}}":   "a",
		only + "karpenter.k8s.aws/instance-category, values: [c, m]}]}}":   "b",
		only + "node.kubernetes.io/instance-type, values: [c5.xlarge]}]}}": "b",
		only + "karpenter.azure.com/sku-family, values: [D]}]}}":           "b",
	} {
		t.Run(spec, func(t *testing.T) {
			list := parse[[]autoscale.NodePool](t, "[{metadata: {name: a}, spec: {"+spec+"}}, {metadata: {name: b}}]")
			opts := autoscale.Options{Kind: autoscale.Karpenter, NodePools: func() []autoscale.NodePool { return list }}
			r := newRig(t, opts, gang(1, "cpu=4 nvidia.com/gpu=1", "")...)
			r.Set(clustertest.Pod("red", "team=red", "cpu=4 nvidia.com/gpu=1"))
			r.expectSizes("4", "4")
			r.expectTold("red", autoscale.ReasonWaitingForNode, "pool "+want+" has been asked for")
		})
	}
}

func TestANodePoolWithALimitOfZeroIsNotAskedForTheTypesThatItHas(t *testing.T) {
	opts := karpenter(t, "")
	list := opts.NodePools()
	list[0].Spec.Limits, opts.NodePools = clustertest.Resources("cpu=0"), func() []autoscale.NodePool { return list }
	r := newRig(t, opts, pools()...)
	r.Set(karpenterNode(r, "a"), clustertest.On("a", clustertest.Pod("filler", "", "cpu=4")),
		clustertest.Pod("db", "tier=db", "cpu=1"))
	r.expectSizes()
}

func TestARefusedNodePausesAnOpenLabelInAllZones(t *testing.T) {
	db := clustertest.Pod("db", "tier=db", "cpu=1")
	db.Spec.NodeSelector = map[string]string{corev1.LabelArchStable: "arm64"}
	r := newRig(t, karpenter(t, "requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]"),
		append(pools(), db)...)
	r.Set(clustertest.Node("faulty-old", corev1.LabelArchStable+"=arm64"))
	r.expectSizes("1")
	node := karpenterNode(r, "faulty")
	node.Labels[corev1.LabelArchStable], node.Labels[corev1.LabelTopologyZone] = "arm64", "a"
	r.Set(node)
	r.run(3 * time.Second)
	second := karpenterNode(r, "faulty-too")
	maps.Copy(second.Labels, node.Labels)
	second.Labels[corev1.LabelHostname] = second.Name
	r.Set(second) // the type that came is an example of its own
	r.expectSizes()
}

func TestANodeIsAsLargeAsTheGangThatMustShareIt(t *testing.T) {
	for _, spec := range []string{"", "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [a, b]}]"} {
		newRig(t, karpenter(t, spec), gang(2, "cpu=6", corev1.LabelHostname)...).expectSizes("12")
	}
}

func TestAnInstanceTypeIsAskedForWithNoArchitectureOrZone(t *testing.T) {
	red := clustertest.Pod("red", "team=red", "cpu=1")
	red.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: "m6g.large"}
	r := newRig(t, karpenter(t, "requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]"),
		clustertest.Node("other", corev1.LabelTopologyZone+"=a"), red)
	r.expectSizes("1")
	if asked := r.placeholders()[0].Spec.NodeSelector; asked[corev1.LabelArchStable]+asked[corev1.LabelTopologyZone] != "" {
		t.Errorf("the placeholder asks for %v", asked)
	}
}

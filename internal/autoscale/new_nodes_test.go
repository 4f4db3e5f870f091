package autoscale_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/support/standin"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

var notReady = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}

// karpenter has one NodePool, called steady, with some more fields in its template's spec.
func karpenter(t testing.TB, spec string) autoscale.Options {
	var pool autoscale.NodePool
	text := "{metadata: {name: steady}, spec: {template: {metadata: {labels: {pool: steady}}, spec: {" + spec + "}}}}"
	if err := yaml.Unmarshal([]byte(text), &pool); err != nil {
		t.Fatal(err)
	}
	return autoscale.Options{
		Kind: autoscale.Karpenter, NodePools: func() []autoscale.NodePool { return []autoscale.NodePool{pool} },
	}
}

func karpenterNode(r rig, name string, taints ...corev1.Taint) *corev1.Node {
	node := newNode(r, name, "steady")
	node.Labels["karpenter.sh/nodepool"], node.Labels[corev1.LabelOSStable] = "steady", "linux"
	node.Labels["karpenter.sh/capacity-type"], node.Spec.Taints = "on-demand", taints
	return node
}

// expectSizes lets a little time pass, and compares the CPU that each placeholder asks for.
func (r rig) expectSizes(want ...string) {
	r.t.Helper()
	r.run(3 * time.Second)
	var got []string
	for _, pod := range r.placeholders() {
		got = append(got, pod.Spec.Containers[0].Resources.Requests.Cpu().String())
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("the placeholders ask for %v CPUs; want %v", got, want)
	}
}

func TestAPlaceholderLeavesRoomForDaemonsThatOnlyTheAutoscalerKnows(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(pools("steady"), replicas("db", 4, "tier=db", "cpu=1")...)...)
	r.expectSizes("2400m")
	r.Set(clustertest.Pod("large", "tier=db", "cpu=3"))
	r.expectSizes("2400m", "3")
}

func TestAPlaceholderKeepsOffANodeThatOnlyExpendablePodsFill(t *testing.T) {
	filler := clustertest.WithPriority(-20, clustertest.On("a", clustertest.Pod("filler", "", "cpu=4")))
	db := clustertest.Pod("db", "tier=db", "cpu=1")
	db.Spec.PreemptionPolicy = new(corev1.PreemptNever)
	r := newRig(t, clusterAutoscaler, append(pools(), clustertest.Node("a", "pool=steady"), filler, db)...)
	if r.expectAsked("steady"); r.placeholders()[0].Spec.Affinity == nil {
		t.Error("Cluster Autoscaler would see room for the placeholder")
	}
}

func TestANodePoolOfSmallTypesIsAskedForOnePodAtATime(t *testing.T) {
	for requirement, want := range map[string]string{
		"{key: node.kubernetes.io/instance-type, operator: In, values: [a, b]}":    "1",
		"{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['2', '4']}":  "1",
		"{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['4', '8']}":  "6",
		"{key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ['8']}":       "1",
		"{key: karpenter.k8s.aws/instance-size, operator: NotIn, values: [nano]}":  "6",
		"{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m]}": "6",
	} {
		objects := append(pools(), replicas("db", 6, "tier=db", "cpu=1")...)
		newRig(t, karpenter(t, "requirements: ["+requirement+"]"), objects...).expectSizes(want)
	}
}

func TestANodePoolThatNamesNoZoneHasThoseOfTheCluster(t *testing.T) {
	db := clustertest.Pod("db", "tier=db", "cpu=1")
	db.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "b"}
	r := newRig(t, karpenter(t, ""), clustertest.Node("spot", "pool=spot "+corev1.LabelTopologyZone+"=b"), db)
	if r.expectSizes("1"); r.placeholders()[0].Spec.NodeSelector[corev1.LabelTopologyZone] != "b" {
		t.Errorf("the placeholder asks for %v", r.placeholders()[0].Spec.NodeSelector)
	}
}

func TestAStartupTaintIsNoRefusal(t *testing.T) {
	opts := karpenter(t, "startupTaints: [{key: booting, effect: NoSchedule}]")
	r := newRig(t, opts, append(pools(), clustertest.Pod("db", "tier=db", "cpu=1"))...)
	r.expectSizes("1")
	r.Set(karpenterNode(r, "new", corev1.Taint{Key: "booting", Effect: corev1.TaintEffectNoSchedule}))
	r.expectSizes()
	r.expectTold("db", autoscale.ReasonWaitingForNode, "a node is on its way")
}

func TestKarpenterMayCountOnANodeWhoseGPUsAreNotUpYet(t *testing.T) {
	r := newRig(t, karpenter(t, ""), append(pools(), clustertest.Pod("db", "tier=db", "cpu=1 example.com/gpu=1"))...)
	r.expectSizes("1")
	asked := r.placeholders()[0].Spec.NodeSelector
	node := karpenterNode(r, "new")
	node.Labels["karpenter.sh/registered"] = "true"
	r.Set(node)
	r.expectSizes("1")
	if again := r.placeholders()[0].Spec.NodeSelector; !maps.Equal(asked, again) ||
		memcluster.Get[*corev1.Node](r.Cluster, "", "new").Labels[autoscale.ExistingLabel] != "" {
		t.Errorf("Karpenter would buy a second node; it is asked for %v, after %v", again, asked)
	}
}

func TestAGangsFirstNodeIsKeptUntilItsLastIsReady(t *testing.T) {
	objects := pools("steady")
	for _, member := range replicas("train", 2, "tier=db", "cpu=4") {
		objects = append(objects, clustertest.InGang("train", 2, member.(*corev1.Pod)))
	}
	r := newRig(t, autoscale.Options{Kind: autoscale.Karpenter}, objects...)
	r.expectAsked("steady", "steady")
	last := newNode(r, "last", "steady")
	last.Spec.Taints = []corev1.Taint{notReady}
	r.Set(newNode(r, "first", "steady"), last)
	if r.expectAsked(); memcluster.Get[*corev1.Node](r.Cluster, "", "first").Annotations[doNotDisrupt] == "" {
		t.Error("Karpenter would remove the empty node")
	}
}

// withCheapestPool starts with some steady nodes that are half full, and a pool that Karpenter can buy from.
// The function lets time pass, and returns the nodes that Karpenter would then drain.
func withCheapestPool(t *testing.T, pool string, nodes ...string) func(time.Duration) []string {
	opts := karpenter(t, "")
	opts.NodePools()[0].Spec.Template.Metadata.Labels["pool"] = pool
	var objects []runtime.Object
	for _, name := range nodes {
		objects = append(objects, clustertest.Node(name, "pool=steady"),
			clustertest.On(name, clustertest.Pod(name, "tier=db", "cpu=2")))
	}
	r := newRig(t, opts, objects...)
	decider := standin.Autoscaler{Karpenter: true, Pools: []*corev1.Node{clustertest.Node("new", "pool="+pool)}}
	return func(d time.Duration) []string {
		r.run(d)
		return decider.Drained(standin.Cluster{
			Nodes: memcluster.List[*corev1.Node](r.Cluster), Pods: memcluster.List[*corev1.Pod](r.Cluster),
		})
	}
}

func TestANodeIsKeptFromAReplacementOfAKindThatHasNoNodeYet(t *testing.T) {
	if drained := withCheapestPool(t, "spot", "a")(time.Minute); len(drained) > 0 {
		t.Errorf("Karpenter would replace %v by a spot node", drained)
	}
	if drained := withCheapestPool(t, "steady", "a", "b")(time.Minute); len(drained) != 2 {
		t.Errorf("Karpenter would replace only %v by a node that the rules accept", drained)
	}
}

func TestNodesThatCountOnEachOtherAreReleasedInTurns(t *testing.T) {
	drainedAfter := withCheapestPool(t, "spot", "a", "b", "c")
	first := drainedAfter(2 * time.Minute)
	if again := drainedAfter(2 * time.Minute); len(first) != 1 || !slices.Equal(first, again) {
		t.Fatalf("Karpenter would drain %v, and then %v; want one and the same node", first, again)
	}
	if next := drainedAfter(9 * time.Minute); len(next) != 1 || next[0] == first[0] {
		t.Errorf("after %v, it is the turn of %v; want one other node", first, next)
	}
}

func TestARefusedNodePausesItsPoolInAllZonesThoughItsLabelsComeLate(t *testing.T) {
	objects := append(pools(), clustertest.Pod("db", "tier=db", "cpu=1"))
	for _, zone := range []string{"a", "b"} {
		labels := "pool=steady " + corev1.LabelTopologyZone + "=" + zone
		objects = append(objects, clustertest.Node(zone, labels), clustertest.On(zone, clustertest.Pod(zone, "", "cpu=4")))
	}
	r := newRig(t, clusterAutoscaler, objects...)
	r.expectAsked("steady")
	bare, labelled := newNode(r, "faulty", "steady"), newNode(r, "faulty", "steady")
	delete(bare.Labels, "pool")
	labelled.Labels[corev1.LabelTopologyZone] = "a"
	r.Set(bare)
	r.expectAsked("steady")
	r.Set(labelled)
	r.expectAsked()
}

func TestOneNodesOwnLabelIsNotTakenForItsPools(t *testing.T) {
	objects := append(pools(), clustertest.Pod("db", "tier=db", "cpu=1"))
	for name, labels := range map[string]string{"a": "", "b": "", "c": "retired=true"} {
		objects = append(objects, clustertest.Node(name, "pool=steady "+labels),
			clustertest.On(name, clustertest.Pod(name, "", "cpu=4")))
	}
	newRig(t, clusterAutoscaler, objects...).expectAsked("steady")
}

func TestAPoolWithDevicesComesBackFromZeroAfterARestart(t *testing.T) {
	node, slice := clustertest.Node("a", "pool=steady"), clustertest.Slice("a")
	r := newRig(t, clusterAutoscaler, append(pools(), clustertest.DeviceClass(), node, slice)...)
	r.run(time.Minute)
	r.Delete(node)
	r.Delete(slice)
	r.run(time.Minute)
	r.Restart()
	r.Set(clustertest.DeviceClaim("gpu", ""), clustertest.WithDevice("gpu", clustertest.Pod("db", "tier=db", "cpu=1")))
	r.expectAsked("steady")
	r.Set(newNode(r, "new", "steady")) // its driver has yet to publish the device
	r.expectAsked()
	r.expectTold("db", autoscale.ReasonWaitingForNode, "a node is on its way")
}

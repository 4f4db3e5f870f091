package shadow_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const closesNodeB = `package scheduler.closed
deny contains "node(s) were closed" if input.node.metadata.name == "b"`

// theirPod is a pod of the default scheduler.
func theirPod(name, labels, requests string) *corev1.Pod {
	pod := ct.Pod(name, labels, requests)
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	return pod
}

func spreadPod(name string) *corev1.Pod {
	pod := theirPod(name, "app=web", "")
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
	}}
	return pod
}

func markedUnschedulable(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "no luck"},
	}
	return pod
}

func cordonedNode(name string) *corev1.Node {
	node := ct.Node(name, "")
	node.Spec.Unschedulable = true
	return node
}

func TestShadowJudgesOnlyBinds(t *testing.T) {
	r := newRig(t, closesNodeB, ct.Node("a", ""), ct.Node("b", ""), ct.On("b", theirPod("old", "", "")))
	r.set(ct.On("b", theirPod("static", "", "")), ct.On("b", theirPod("old", "edited=yes", "")))
	namesake := ct.On("b", theirPod("again", "", ""))
	namesake.UID = "another"
	r.set(theirPod("again", "", ""), namesake)
	r.wantVerdicts(0, 0)

	r.place("a", theirPod("good", "", ""))
	r.place("b", theirPod("bad", "", ""))
	r.place("absent", theirPod("lost", "", ""))
	r.wantVerdicts(1, 1)
	r.wantSamples(`shadow_refusals_total{policy="closed"} 1`, `shadow_refusals_total{policy="taints"} 0`,
		`shadow_skipped_binds_total{reason="node"} 1`)
	r.wantLogged(1, `"Would have refused a bind" pod=default/bad node=b .* policy=closed message="node\(s\) were closed"`)
}

func TestShadowJudgesTheStateJustBeforeABind(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""), ct.Node("b", ""))
	first := theirPod("first", "", "cpu=4")
	r.place("a", first)
	r.place("a", theirPod("second", "", "cpu=1"))
	r.delete(first)
	r.place("a", theirPod("third", "", "cpu=3"))
	r.wantVerdicts(2, 1)
	r.wantLogged(1, `pod=default/second .*Insufficient cpu`)

	// The watch of nodes is late, and then early.
	deliverCordon := r.store(cordonedNode("b"))
	r.place("b", theirPod("after-cordon", "", ""))
	r.run(2 * time.Second)
	deliverCordon()
	r.set(ct.Node("b", ""), theirPod("before-cordon", "", ""))
	deliverBind := r.store(ct.On("b", theirPod("before-cordon", "", "")))
	r.set(cordonedNode("b"))
	r.run(2 * time.Second)
	deliverBind()
	r.wantVerdicts(3, 2)
	r.wantLogged(1, `pod=default/after-cordon .*policy=unschedulable`)
}

func TestShadowUsesThePoliciesOfTheBindsTime(t *testing.T) {
	r := newRig(t, "", ct.Node("b", ""))
	r.place("b", theirPod("early", "", ""))
	r.shadow.SetPolicies(compile(t, closesNodeB))
	r.place("b", theirPod("late", "", ""))
	r.wantVerdicts(1, 1)
	r.wantLogged(1, `pod=default/late .*policy=closed`)
}

func TestShadowSeesTheWholePod(t *testing.T) {
	r := newRig(t, `package scheduler.env
deny contains "debugging" if input.pod.spec.containers[0].env[0].name == "DEBUG"`, ct.Node("a", ""))
	pod := theirPod("pod", "", "")
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DEBUG"}}
	r.place("a", pod)
	r.wantVerdicts(0, 1)
}

func TestShadowAllowsForBindsOutOfOrder(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""), ct.Node("b", ""))
	r.set(spreadPod("one"), spreadPod("two"), spreadPod("three"))
	r.set(ct.On("a", spreadPod("one")), ct.On("a", spreadPod("three")), ct.On("b", spreadPod("two")))
	r.wantVerdicts(3, 0)

	// A pod that did not exist at a bind does not explain it.
	r.place("a", spreadPod("four"))
	r.place("b", spreadPod("five"))
	r.wantVerdicts(4, 1)
	r.wantLogged(1, `pod=default/four .*policy=topology_spread`)
}

func TestShadowCountsAPodThatWaitsForItsVolume(t *testing.T) {
	claim := ct.Claim("data", "disk")
	r := newRig(t, "", ct.Node("a", ""), ct.Node("b", ""), ct.Class("disk"), claim, ct.On("a", spreadPod("one")))
	slow := ct.WithClaim("data", spreadPod("slow"))
	selected := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&selected.ObjectMeta, "volume.kubernetes.io/selected-node", "b")
	r.set(slow, selected)
	r.place("a", spreadPod("quick"))
	r.run(time.Minute)
	r.wantLogged(0, "Would have")

	deliverVolume := r.store(ct.Volume("pv", "disk", "b"))
	r.set(ct.BoundTo("pv", selected), ct.On("b", slow))
	r.run(time.Second)
	deliverVolume()
	r.wantVerdicts(2, 0)
}

func TestShadowDoesNotHoldAPodsDevicesAgainstIt(t *testing.T) {
	r := newRig(t, `package scheduler.unused
deny contains "a device was in use" if {
	some device in input.devices
	device.claims > 0
}`, ct.Node("a", ""), ct.DeviceClass(), ct.Slice("a"))
	pod := ct.WithDevice("gpu", theirPod("pod", "", ""))
	allocated := ct.DeviceClaim("gpu", "a")
	allocated.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	r.set(ct.DeviceClaim("gpu", ""), pod, allocated, ct.On("a", pod))
	r.place("a", theirPod("next", "", ""))
	r.wantVerdicts(1, 1)
	r.wantLogged(1, `pod=default/next .*policy=unused`)
}

func TestShadowAllowsAnExtendedResourceFromADevice(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""), ct.DeviceClass(), ct.Slice("a"))
	const gpu = resourcev1.ResourceDeviceClassPrefix + "gpu"
	pod := theirPod("pod", "", gpu+"=1")
	made, allocated := ct.DeviceClaim("made", ""), ct.DeviceClaim("made", "a")
	for _, claim := range []*resourcev1.ResourceClaim{made, allocated} {
		claim.Annotations = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
		claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
	}
	allocated.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	r.set(pod, made, allocated)
	pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{
		ResourceClaimName: made.Name, RequestMappings: []corev1.ContainerExtendedResourceRequest{{ResourceName: gpu}},
	}
	r.place("a", pod)
	r.wantVerdicts(1, 0)

	// The device is taken from then on.
	r.place("a", theirPod("next", "", gpu+"=1"))
	r.wantVerdicts(1, 1)
}

func TestShadowReadsAMissingOwner(t *testing.T) {
	r := newRig(t, `package scheduler.nightly
deny contains "no CronJobs" if input.owners[_].kind == "CronJob"`, ct.Node("a", ""))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job", UID: "job", OwnerReferences: ct.Controller("batch/v1", "CronJob", "cron")}}
	var answer func(runtime.Object, error)
	r.lookUp = func(done func(runtime.Object, error)) { answer = done }
	pod := theirPod("pod", "", "")
	pod.OwnerReferences = ct.Controller("batch/v1", "Job", "job")
	r.set(&batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "cron", UID: "cron"}})
	r.place("a", pod)
	r.wantVerdicts(0, 0)
	answer(job, nil)
	r.wantVerdicts(0, 1)

	pod = theirPod("unlucky", "", "")
	pod.OwnerReferences = ct.Controller("batch/v1", "Job", "unreadable")
	r.place("a", pod)
	r.wantVerdicts(0, 1)
	answer(nil, errors.New("forbidden"))
	r.wantVerdicts(0, 1)
	r.wantSamples(`shadow_skipped_binds_total{reason="owner"} 1`)
}

func TestShadowReportsAuditsAndFailures(t *testing.T) {
	r := newRig(t, "# METADATA\n# custom: {mode: audit}\n"+closesNodeB, ct.Node("b", ""))
	r.place("b", theirPod("audited", "", ""))
	r.wantVerdicts(1, 0)
	r.wantSamples(`policy_audit_findings_total{policy="closed",profile="policy-scheduler"} 1`)
	r.wantLogged(1, `audit mode would have refused a bind" pod=default/audited node=b .*policy=closed`)

	r.shadow.SetPolicies(compile(t, `package scheduler.torn
deny contains _reason
_reason := "one" if input.node.metadata.name == "b"
_reason := "two" if input.node.metadata.name != "a"`))
	r.place("b", theirPod("failed", "", ""))
	r.wantVerdicts(1, 1)
	r.wantSamples(`shadow_refusals_total{policy="torn"} 1`, `policy_errors_total{policy="torn",profile="policy-scheduler"} 1`)
	r.wantLogged(1, `pod=default/failed .*message="policy torn failed`)
}

func TestShadowComparesScores(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""), ct.Node("b", ""))
	r.place("a", theirPod("tie", "", "cpu=1 memory=2Gi"))
	r.place("a", theirPod("crowding", "", "cpu=1 memory=2Gi"))
	r.place("b", theirPod("best", "", "cpu=1 memory=2Gi"))
	r.wantVerdicts(3, 0)
	r.wantSamples(`shadow_choices_total{choice="best"} 2`, `shadow_choices_total{choice="other"} 1`)
}

func TestShadowJudgesWhetherAGangCouldStart(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""), ct.Node("b", ""))
	member := func(gang string, i int, requests string) *corev1.Pod {
		return ct.InGang(gang, 2, theirPod(fmt.Sprint(gang, i), "", requests))
	}
	r.set(member("whole", 0, "cpu=3"), member("whole", 1, "cpu=3"), ct.On("a", member("whole", 0, "cpu=3")))
	r.wantVerdicts(1, 0)
	r.set(ct.On("b", member("whole", 1, "cpu=3")))
	r.wantVerdicts(2, 0)

	r.place("a", member("short", 0, ""))
	r.set(member("big", 0, "cpu=1"), member("big", 1, "cpu=2"), ct.On("a", member("big", 0, "cpu=1")))
	r.wantVerdicts(2, 2)
	r.wantLogged(1, `pod=default/short0 .*policy=gang message=".*it has 1 of the 2 members`)
	r.wantLogged(1, `pod=default/big0 .*policy=gang message=".*of the 2 members that it needs have room`)
}

func TestShadowAllowsAGangThatStartsOnRoomOnceNominated(t *testing.T) {
	// The members' binds are seen together, or so far apart that the shadow has to search for the second's room.
	for _, gap := range []time.Duration{0, 10 * time.Second} {
		holder := ct.WithPriority(100, theirPod("holder", "", "cpu=4"))
		holder.Status.NominatedNodeName = "a"
		r := newRig(t, "", ct.Node("a", "rack=1"), holder)
		member := func(name string) *corev1.Pod {
			pod := ct.InGang("job", 2, theirPod(name, "", "cpu=2"))
			pod.Annotations[ct.GangLabel+"-within"] = "rack"
			return pod
		}
		r.set(member("one"), member("two"), ct.On("a", member("one")))
		r.run(gap)
		r.set(ct.On("a", member("two")))
		r.wantVerdicts(2, 0)
	}
}

func TestShadowSkipsBindsWhenFarBehind(t *testing.T) {
	r := newRig(t, "", ct.Node("a", ""))
	r.place("a", theirPod("stale", "", "cpu=4"))
	r.now = r.now.Add(time.Minute)
	r.place("a", theirPod("fresh", "", "cpu=1"))
	r.wantVerdicts(0, 1) // the skipped pod still takes its room
	r.wantSamples(`shadow_skipped_binds_total{reason="backlog"} 1`)

	r.place("a", theirPod("buried", "", ""))
	service := &corev1.Service{}
	for range 100_000 {
		r.shadow.Observe(service, service)
	}
	r.wantVerdicts(0, 1)
	r.wantSamples(`shadow_skipped_binds_total{reason="backlog"} 2`)
}

func TestShadowReportsPendingPodsThatItWouldPlace(t *testing.T) {
	gated := theirPod("gated", "", "")
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}}
	r := newRig(t, closesNodeB, ct.Node("a", ""), ct.Node("b", ""), gated,
		markedUnschedulable(theirPod("refused", "", "cpu=1")), theirPod("ignored", "", ""),
		markedUnschedulable(theirPod("giant", "", "cpu=9")), markedUnschedulable(theirPod("retried", "", "")))
	r.run(2 * time.Second)
	r.set(ct.On("a", theirPod("retried", "", "")))
	r.run(2 * time.Minute)
	r.wantLogged(1, `"Would have placed a pending pod" pod=default/refused node=a .*message="no luck"`)
	r.wantLogged(1, `"Would have placed a pending pod" pod=default/ignored node=a`)
	r.wantSamples(`shadow_placements_total 2`, `shadow_pending_pods{verdict="placeable"} 2`, `shadow_pending_pods{verdict="refused"} 1`)

	large := ct.Node("large", "")
	large.Status.Allocatable = ct.Resources("cpu=16 memory=8Gi pods=110")
	r.set(large)
	r.delete(theirPod("ignored", "", ""))
	r.run(time.Minute)
	r.wantLogged(1, `pod=default/giant node=large`)
	r.wantSamples(`shadow_placements_total 3`, `shadow_pending_pods{verdict="placeable"} 2`, `shadow_pending_pods{verdict="refused"} 0`)

	r.delete(large)
	r.run(time.Minute)
	r.wantSamples(`shadow_pending_pods{verdict="placeable"} 1`, `shadow_pending_pods{verdict="refused"} 1`)
}

func TestShadowFollowsPreemptionByOthers(t *testing.T) {
	victim := ct.On("a", theirPod("victim", "", "cpu=4"))
	urgent := markedUnschedulable(ct.WithPriority(100, theirPod("urgent", "", "cpu=4")))
	r := newRig(t, "", ct.Node("a", ""), victim, urgent, markedUnschedulable(theirPod("humble", "", "cpu=1")))
	r.run(time.Minute)
	r.wantLogged(1, `pod=default/urgent node=a victims=1`)

	// The room that is held for a nominated pod is not reported as free.
	urgent.Status.NominatedNodeName = "a"
	r.set(urgent)
	r.delete(victim)
	r.run(time.Minute)
	r.set(ct.On("a", urgent))
	r.wantVerdicts(1, 0)
	r.wantSamples(`shadow_placements_total 1`, `shadow_pending_pods{verdict="placeable"} 0`, `shadow_pending_pods{verdict="refused"} 1`)
}

func TestShadowPlacesPendingGangsWhole(t *testing.T) {
	member := func(name string) *corev1.Pod {
		return markedUnschedulable(ct.InGang("job", 2, theirPod(name, "", "cpu=3")))
	}
	r := newRig(t, "", ct.Node("a", ""), member("one"), member("two"))
	r.run(time.Minute)
	r.wantSamples(`shadow_placements_total 0`, `shadow_pending_pods{verdict="refused"} 2`)
	r.set(ct.Node("b", ""))
	r.run(time.Minute)
	r.wantSamples(`shadow_placements_total 2`, `shadow_pending_pods{verdict="placeable"} 2`)
}

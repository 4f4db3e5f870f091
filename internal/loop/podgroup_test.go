package loop_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func podGroup(minCount int32) *schedulingv1beta1.PodGroup {
	group := &schedulingv1beta1.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: "g", Namespace: "default"}}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: minCount}
	return group
}

func inPodGroup(name string) *corev1.Pod {
	pod := ct.Pod(name, "", "cpu=1")
	pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("g")}
	return pod
}

func TestPodsFollowTheirPodGroup(t *testing.T) {
	r := newRig(t, ct.Node("n", ""), inPodGroup("a"), inPodGroup("b"))
	wantWaiting := func(reason string) {
		t.Helper()
		r.run(time.Minute)
		for _, name := range []string{"a", "b"} {
			r.wantNode(name, "")
			if !strings.Contains(r.told(name), reason) {
				t.Fatalf("pod %s was told %q, want %q", name, r.told(name), reason)
			}
		}
	}
	wantWaiting(`podgroup "g" not found`)
	r.Set(podGroup(3))
	wantWaiting("2 of the 3 members")

	r.Set(podGroup(2))
	r.run(15 * time.Second)
	r.wantNode("a", "n")
	r.wantNode("b", "n")

	// The members that run count, though a new loop keeps little of them.
	r.Restart()
	r.Set(inPodGroup("later"))
	r.run(time.Second)
	r.wantNode("later", "n")
}

func TestPodsOfABasicPodGroupGoOneByOne(t *testing.T) {
	large := inPodGroup("large")
	large.Spec.Containers[0].Resources.Requests = ct.Resources("cpu=100")
	r := newRig(t, ct.Node("n", ""), inPodGroup("a"), large)
	r.run(time.Minute)
	r.wantNode("a", "")

	group := &schedulingv1alpha3.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: "g", Namespace: "default"}}
	group.Spec.SchedulingPolicy.Basic = &schedulingv1alpha3.BasicSchedulingPolicy{}
	r.Set(group)
	r.run(15 * time.Second)
	r.wantNode("a", "n")
	r.wantNode("large", "")
}

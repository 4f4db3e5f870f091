package chaos

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// contending is a run in which our pods evict the replicas of ReplicaSets that kube-scheduler places.
type contending struct{ *run }

// Each case has nodes of its own, and the cases of one step run at once.
func TestPreemptingBesideKubeScheduler(t *testing.T) {
	c := newContending(t)

	// The victim lingers until the leader has been replaced. One of two preemptors is deleted while nobody leads.
	c.fill("lingers", nodeName(0), func(pod *corev1.Pod) { pod.Labels["linger"] = "true" })
	c.fill("spared", nodeName(2), func(pod *corev1.Pod) { pod.Labels["linger"] = "true" })
	c.create(preemptor("patient", nodeName(0)), preemptor("deleted", nodeName(2)))
	c.awaitEvictions("lingers", 1)
	c.awaitEvictions("spared", 1)
	c.awaitNominees(2)
	c.leader.Kill()
	c.remove("deleted")
	c.leader = c.startReplica(0)
	c.awaitNominees(1)
	for _, victim := range append(c.victims("lingers"), c.victims("spared")...) {
		c.remove(victim.Name)
	}

	// These victims go at once, but for one that is in the way only by its port, for which a nominee does not ask.
	// It goes once its replacement waits, which takes the port again unless the nominee is for the whole node.
	port := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = room{cpu: 100}.list()
		withPort(pod)
	}
	c.fill("sudden", nodeName(4), func(*corev1.Pod) {})
	c.fill("port", nodeName(6), func(pod *corev1.Pod) { port(pod); pod.Labels["linger"] = "true" })
	c.fill("left", nodeName(8), func(*corev1.Pod) {})
	c.fill("right", nodeName(10), func(*corev1.Pod) {})
	listener, gang := preemptor("listener", nodeName(6)), []*corev1.Pod{preemptor("one", nodeName(8)), preemptor("two", nodeName(10))}
	port(listener)
	for _, member := range gang {
		member.Labels[gangLabel], member.Annotations["policy-scheduler/gang-min"] = "job", "2"
	}
	c.create(append(gang, preemptor("single", nodeName(4)), listener)...)
	c.evictUntilBound("listener", "port", 2)
	c.awaitBound(5, func(pod *corev1.Pod) bool { return !isRivals(pod) })
	c.awaitNominees(0)
	for app, want := range map[string]int{"lingers": 1, "sudden": 1, "left": 1, "right": 1} {
		if got := len(c.victims(app)); got != want {
			t.Errorf("%d replicas of %s were evicted, want %d", got, app, want)
		}
	}

	// With no nominee, the replacement takes the room, and is not evicted for nothing.
	c.leader.proxy.obey(func(request *http.Request) fate {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/pods") {
			return forbidden
		}
		return passed
	})
	c.fill("stubborn", nodeName(12), func(*corev1.Pod) {})
	c.create(preemptor("unheard", nodeName(12)))
	await(t, func() error {
		pod, err := c.cp.Client.CoreV1().Pods(namespace).Get(t.Context(), "unheard", metav1.GetOptions{})
		if err != nil || pod.Spec.NodeName != "" { // kube-scheduler was too slow to take its turn
			return err
		}
		return unless(refused(pod) && strings.Contains(pod.Status.Conditions[0].Message, "would take the room back"),
			"the pod was told %v", pod.Status.Conditions)
	}, c.leader.Process)
	c.awaitEvictions("stubborn", 1)
	c.wantNoDoubleBooking()
}

// Only the node's pod slots keep out a replacement that requests nothing, and takes the port or the device.
func TestPreemptingPodsThatRequestNothing(t *testing.T) {
	c := newContending(t)
	ctx, resources := t.Context(), c.cp.Client.ResourceV1()
	_, err := resources.DeviceClasses().Create(ctx, &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}}, metav1.CreateOptions{})
	must(t, err)
	slice := newSlice(nodeName(2))
	slice.Spec.Devices = slice.Spec.Devices[:1]
	_, err = resources.ResourceSlices().Create(ctx, slice, metav1.CreateOptions{})
	must(t, err)
	_, err = resources.ResourceClaimTemplates(namespace).Create(ctx, &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: newClaim("").Spec},
	}, metav1.CreateOptions{})
	must(t, err)
	device := func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	}

	for i, need := range []func(*corev1.Pod){withPort, device} {
		app, node := fmt.Sprint("bare-", i), nodeName(2*i)
		c.fill(app, node, func(pod *corev1.Pod) {
			need(pod)
			pod.Spec.Containers[0].Resources.Requests, pod.Labels["linger"] = nil, "true"
		})
		ours := preemptor("instead-of-"+app, node)
		need(ours)
		c.create(ours)
		c.evictUntilBound(ours.Name, app, 2)
		c.awaitNominees(0)
	}
	c.wantNoDoubleBooking()
}

// Of two installations, the one whose name sorts first would get to the room first.
func TestPreemptingBesideASecondInstallation(t *testing.T) {
	c := newContending(t)
	for i, name := range []string{"earlier", "waits-longer"} {
		second := c.startReplica(0, "--scheduler-name="+name)
		c.fill(name, nodeName(2*i), func(pod *corev1.Pod) { pod.Spec.SchedulerName, pod.Labels["linger"] = name, "true" })
		c.create(preemptor("instead-of-"+name, nodeName(2*i)))
		c.evictUntilBound("instead-of-"+name, name, 1)
		c.awaitNominees(0)
		second.Kill()
	}
	c.wantNoDoubleBooking()
}

func withPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
}

func (c contending) wantNoDoubleBooking() {
	c.t.Helper()
	c.checker.mu.Lock()
	defer c.checker.mu.Unlock()
	if len(c.checker.races)+len(c.checker.clashes) > 0 {
		c.t.Errorf("room was booked twice: %v %v", c.checker.races, c.checker.clashes)
	}
}

func newContending(t *testing.T) contending {
	controlplane.RequireControllers(t)
	t.Parallel()
	cluster, err := scenario.StartCluster(t.Context())
	must(t, err)
	t.Cleanup(cluster.Stop)
	controllers, err := cluster.StartControllers("replicaset-controller", "resourceclaim-controller")
	must(t, err)
	t.Cleanup(controllers.Kill)
	kubeScheduler, err := cluster.StartKubeScheduler()
	must(t, err)
	t.Cleanup(kubeScheduler.Kill)
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}
	_, err = cluster.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
	must(t, err)

	c := contending{&run{t: t, cp: cluster.ControlPlane, checker: newChecker(), policyDir: t.TempDir()}}
	c.background(func(ctx context.Context) error { c.checker.follow(ctx, c.cp.Client); return nil })
	c.leader = c.startReplica(0)
	return c
}

func preemptor(name, node string) *corev1.Pod {
	pod := filling(name, node)
	pod.Spec.PriorityClassName = "urgent"
	return pod
}

// fill adds a node, and a ReplicaSet whose one replica can run only there.
func (c contending) fill(app, node string, change func(*corev1.Pod)) {
	_, err := c.cp.Client.CoreV1().Nodes().Create(c.t.Context(), newNode(node), metav1.CreateOptions{})
	must(c.t, err)
	pod := filling("", node)
	pod.Labels["app"], pod.Spec.SchedulerName = app, corev1.DefaultSchedulerName
	if change(pod); pod.Labels["linger"] == "" {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	}
	_, err = c.cp.Client.AppsV1().ReplicaSets(namespace).Create(c.t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	must(c.t, err)
	c.awaitBound(1, func(pod *corev1.Pod) bool { return pod.Labels["app"] == app })
}

func (c contending) remove(pod string) {
	must(c.t, c.cp.Client.CoreV1().Pods(namespace).Delete(c.t.Context(), pod, *metav1.NewDeleteOptions(0)))
}

// evictUntilBound deletes each lingering victim of an app once its replacement has been refused, until a pod of ours is bound.
func (c contending) evictUntilBound(ours, app string, mostVictims int) {
	c.t.Helper()
	await(c.t, func() error {
		pods, err := c.cp.Client.CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		victim := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		if victim >= 0 && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return refused(&pod) }) {
			c.remove(pods.Items[victim].Name)
		}
		return unless(len(c.checker.bound(func(pod *corev1.Pod) bool { return pod.Name == ours })) > 0, "%s is not bound", ours)
	}, c.leader.Process)
	if got := len(c.victims(app)); got > mostVictims {
		c.t.Errorf("%d replicas of %s were evicted, want at most %d", got, app, mostVictims)
	}
}

func (c contending) victims(app string) (pods []*corev1.Pod) {
	c.checker.mu.Lock()
	defer c.checker.mu.Unlock()
	for _, pod := range c.checker.victims {
		if pod.Labels["app"] == app && pod.DeletionTimestamp != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c contending) awaitEvictions(app string, want int) {
	c.t.Helper()
	await(c.t, func() error {
		got := len(c.victims(app))
		return unless(got == want, "%d replicas of %s were evicted, want %d", got, app, want)
	}, c.leader.Process)
}

func (r *run) awaitNominees(want int) {
	r.t.Helper()
	await(r.t, func() error {
		pods, err := r.cp.Client.CoreV1().Pods("").List(r.t.Context(), metav1.ListOptions{LabelSelector: "policy-scheduler/nominee"})
		if err != nil {
			return err
		}
		return unless(len(pods.Items) == want, "there are %d nominees, want %d", len(pods.Items), want)
	}, r.leader.Process)
}

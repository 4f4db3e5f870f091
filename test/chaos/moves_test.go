package chaos

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const leavePolicy = `package scheduler.leave

move contains "the node is old" if input.node.metadata.name == "old"

score := 100 if input.node.metadata.name != "old"
`

// moving is a run with real controllers, whose workloads have all their replicas on the node old.
type moving struct {
	*run
	wanted map[string]int // replicas, by app
}

func newMoving(t *testing.T) *moving {
	controlplane.RequireControllers(t)
	t.Parallel()
	cluster, err := scenario.StartCluster(t.Context())
	must(t, err)
	t.Cleanup(cluster.Stop)
	t.Cleanup(cluster.StartKubelets())
	controllers, err := cluster.StartControllers(
		"deployment-controller", "replicaset-controller", "statefulset-controller", "disruption-controller")
	must(t, err)
	t.Cleanup(controllers.Kill)
	m := &moving{run: &run{t: t, cp: cluster.ControlPlane, policyDir: t.TempDir()}, wanted: map[string]int{}}
	must(t, os.WriteFile(filepath.Join(m.policyDir, "leave.rego"), []byte(leavePolicy), 0o600))
	m.addNode("old", "16")
	m.leader = m.startReplica(0)
	return m
}

func (m *moving) addNode(name, cpu string) {
	node := clustertest.Node(name, "")
	node.Status.Allocatable = clustertest.Resources("pods=110 cpu=" + cpu)
	node.Status.Capacity = node.Status.Allocatable
	_, err := m.cp.Client.CoreV1().Nodes().Create(m.t.Context(), node, metav1.CreateOptions{})
	must(m.t, err)
}

// template also gives the app a disruption budget, which is too loose to be what keeps its replicas up.
func (m *moving) template(app, labels string, replicas int) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	m.wanted[app] = replicas
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	_, err := m.cp.Client.PolicyV1().PodDisruptionBudgets(namespace).Create(m.t.Context(),
		&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: app},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(2))},
		}, metav1.CreateOptions{})
	must(m.t, err)
	pod := clustertest.Pod("", "app="+app+" "+labels, "cpu=1")
	pod.Spec.SchedulerName = ourName
	return selector, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

func (m *moving) pods() []corev1.Pod {
	list, err := m.cp.Client.CoreV1().Pods(namespace).List(m.t.Context(), metav1.ListOptions{})
	must(m.t, err)
	return list.Items
}

func serves(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// awaitSpread waits until the pods that serve are on these nodes.
func (m *moving) awaitSpread(want map[string]int) {
	m.t.Helper()
	await(m.t, func() error {
		got, pods := map[string]int{}, m.pods()
		for i := range pods {
			if serves(&pods[i]) {
				got[pods[i].Spec.NodeName]++
			}
		}
		return unless(maps.Equal(got, want), "got pods on %v, want %v", got, want)
	}, m.leader.Process)
}

// guard fails the test if, at any change from now on, an app has two replicas down.
func (m *moving) guard() {
	pods := m.cp.Client.CoreV1().Pods(namespace)
	list, err := pods.List(m.t.Context(), metav1.ListOptions{})
	must(m.t, err)
	up := map[types.UID]string{}
	for _, pod := range list.Items {
		up[pod.UID] = pod.Labels["app"]
	}
	m.background(func(ctx context.Context) error {
		changes, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		if err != nil {
			return err
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok {
				break
			}
			app, serving := pod.Labels["app"], 0
			if delete(up, pod.UID); serves(pod) && change.Type != watch.Deleted {
				up[pod.UID] = app
			}
			for _, other := range up {
				if other == app {
					serving++
				}
			}
			if serving < m.wanted[app]-1 {
				return fmt.Errorf("%s has %d of %d replicas", app, serving, m.wanted[app])
			}
		}
		return unless(ctx.Err() != nil, "the watch of pods ended")
	})
}

func (m *moving) awaitRest() {
	await(m.t, func() error {
		g := m.leader.gauges()
		left := g["policy_scheduler_nominated_pods"] + g["policy_scheduler_moves_under_way"] +
			g["policy_scheduler_violating_pods"]
		stored, err := m.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).List(m.t.Context(),
			metav1.ListOptions{FieldSelector: "metadata.name=" + ourName + "-moves"})
		must(m.t, err)
		return unless(left == 0 && len(stored.Items) == 0, "%v rooms, moves and violations are left, and %d records",
			left, len(stored.Items))
	}, m.leader.Process)
}

func isEviction(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/eviction") }

// answerEvictions gives the next evictions these fates, and lets later ones pass.
func (m *moving) answerEvictions(fates ...fate) {
	m.leader.proxy.obey(func(request *http.Request) (f fate) {
		if !isEviction(request) || len(fates) == 0 {
			return passed
		}
		f, fates = fates[0], fates[1:]
		return f
	})
}

// finishStopping waits until a pod that lingers is terminating, runs before, and then removes the pod.
func (m *moving) finishStopping(before func()) {
	name := ""
	await(m.t, func() error {
		for _, pod := range m.pods() {
			if pod.DeletionTimestamp != nil {
				name = pod.Name
			}
		}
		return unless(name != "", "no pod was evicted")
	}, m.leader.Process)
	before()
	must(m.t, m.cp.Client.CoreV1().Pods(namespace).Delete(m.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

var withoutEviction = []rbacv1.PolicyRule{
	{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch", "patch", "delete"}},
	{APIGroups: []string{"*"}, Resources: []string{"pods/binding", "events", "configmaps"}, Verbs: []string{"create"}},
}

// bindRole gives the scheduler some rights, and takes away those of an administrator.
func (m *moving) bindRole(rules []rbacv1.PolicyRule) {
	ctx, rbac := m.t.Context(), m.cp.Client.RbacV1()
	name := metav1.ObjectMeta{GenerateName: "moves-"}
	role, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules},
		metav1.CreateOptions{})
	must(m.t, err)
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: ourName}},
	}, metav1.CreateOptions{})
	must(m.t, err)
	must(m.t, unlessDone(rbac.ClusterRoleBindings().Delete(ctx, ourName, metav1.DeleteOptions{})))
}

func TestMovesKilled(t *testing.T) {
	m := newMoving(t)
	selector, template := m.template("db", "linger=true", 2)
	_, err := m.cp.Client.AppsV1().StatefulSets(namespace).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)), Selector: selector, Template: template,
			PodManagementPolicy: appsv1.ParallelPodManagement,
		},
	}, metav1.CreateOptions{})
	must(t, err)
	m.awaitSpread(map[string]int{"old": 2})
	m.guard()

	m.answerEvictions(stuck)
	m.addNode("small", "1")
	m.leader.awaitFate(stuck, 1)
	m.leader.Kill()
	m.leader = m.startReplica(0)

	// The rival is older than the replacement, and the moved pod is gone before the next leader starts.
	m.finishStopping(func() {
		m.leader.Kill()
		rival := clustertest.Pod("rival", "", "cpu=1")
		rival.UID, rival.Spec.SchedulerName, rival.Spec.NodeSelector = "", ourName,
			map[string]string{corev1.LabelHostname: "small"}
		m.create(rival)
	})
	m.leader = m.startReplica(0)
	m.awaitSpread(map[string]int{"old": 1, "small": 1})
	m.addNode("large", "4")
	m.finishStopping(func() {})
	m.awaitSpread(map[string]int{"large": 1, "small": 1})
	m.awaitRest()
}

func TestMovesDisturbed(t *testing.T) {
	m := newMoving(t)
	m.bindRole(withoutEviction)
	deployments := m.cp.Client.AppsV1().Deployments(namespace)
	for _, app := range []string{"web", "api", "auth", "mail"} {
		selector, template := m.template(app, "", 3)
		_, err := deployments.Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: app},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: selector, Template: template},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	m.awaitSpread(map[string]int{"old": 12})
	m.guard()

	m.addNode("doomed", "1")
	await(t, func() error { return m.leader.logged("moves.enabled") }, m.leader.Process)
	m.answerEvictions(throttled, failed, conflicting, gated)
	m.bindRole([]rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods/eviction"},
		Verbs: []string{"create"}}})
	m.leader.awaitFate(gated, 1)
	must(t, m.cp.Client.CoreV1().Nodes().Delete(t.Context(), "doomed", metav1.DeleteOptions{}))
	m.addNode("new", "32")
	for app := range m.wanted {
		const edit = `{"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}`
		if app != "mail" { // whose pods only moves take away
			_, err := deployments.Patch(t.Context(), app, types.MergePatchType, []byte(edit), metav1.PatchOptions{})
			must(t, err)
		}
	}
	close(m.leader.proxy.gate)
	m.awaitSpread(map[string]int{"new": 12})
	m.awaitRest()
}

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	shadowAllowed = `policy_scheduler_shadow_binds_total{verdict="allowed"}`
	shadowRefused = `policy_scheduler_shadow_binds_total{verdict="refused"}`

	// closedByFeed keeps guarded pods out of the pool of the first node, which it learns from a feed.
	closedByFeed = `package scheduler.pools

applies if input.pod.metadata.labels.guarded == "true"

deny contains "node(s) were in a closed pool" if data.fleet[input.node.metadata.name].metadata.labels.pool == "red"
`
)

// newShadowRun starts kube-scheduler, and a shadow as the run's leader. When the test ends, the shadow must have tried no write.
func newShadowRun(t *testing.T, nodes int) *run {
	controlplane.RequireControllers(t)
	t.Parallel()
	r := &run{t: t, cp: takeControlPlane(t), checker: newChecker()}
	r.background(func(ctx context.Context) error { r.checker.follow(ctx, r.cp.Client); return nil })
	r.stream = &stream{
		client: r.cp.Client, checker: r.checker, random: rand.New(rand.NewPCG(1, 2)), unseen: map[string]bool{}, removed: map[string]bool{},
	}
	for i := range nodes {
		r.stream.addNode(i)
	}
	must(t, r.stream.flush(t.Context()))
	binary, err := controlplane.FindBinary("kube-scheduler")
	must(t, err)
	startProcess(t, binary, "--kubeconfig="+r.cp.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=1000")
	r.leader = r.startShadow()
	return r
}

// startShadow leaves leader election and ConfigMaps on, as they are by default.
func (r *run) startShadow(flags ...string) *replica {
	t := r.t
	ports, err := controlplane.FreePorts(1)
	must(t, err)
	s := &replica{t: t, proxy: startProxy(t, r.cp), url: fmt.Sprintf("http://127.0.0.1:%d", ports[0])}
	kubeconfig, err := clientcmd.LoadFromFile(s.proxy.kubeconfig)
	must(t, err)
	kubeconfig.AuthInfos["proxy"].Token = r.readerToken()
	must(t, clientcmd.WriteToFile(*kubeconfig, s.proxy.kubeconfig))
	s.proxy.obey(func(request *http.Request) fate {
		if request.Method != http.MethodGet {
			t.Errorf("the shadow tried to %s %s", request.Method, request.URL.Path)
		}
		return passed
	})
	flags = append(flags, "--shadow", "--kubeconfig="+s.proxy.kubeconfig, "--policy-namespace="+namespace,
		"--policy-timeout=1m", "--secure-port=0", "--bind-address=127.0.0.1", fmt.Sprint("--port=", ports[0]))
	s.Process = startProcess(t, schedulerBinary, flags...)
	for _, path := range []string{"/readyz", "/healthz"} {
		await(t, func() error {
			_, err := s.get(path)
			return err
		}, s.Process)
	}
	s.awaitSample(shadowAllowed, 0)
	s.awaitSample(shadowRefused, 0)
	return s
}

// readerToken returns the token of an account that may only get, list and watch.
func (r *run) readerToken() string {
	ctx := r.t.Context()
	name := metav1.ObjectMeta{Name: "reader"}
	accounts := r.cp.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: name}, metav1.CreateOptions{})
	must(r.t, unlessDone(err))
	_, err = r.cp.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
	}}, metav1.CreateOptions{})
	must(r.t, unlessDone(err))
	_, err = r.cp.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name.Name}},
	}, metav1.CreateOptions{})
	must(r.t, unlessDone(err))
	granted, err := accounts.CreateToken(ctx, name.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(r.t, err)
	return granted.Status.Token
}

// sample returns the value of one series, which is named with its labels, or -1 if it is not served.
func (s *replica) sample(series string) int {
	text, err := s.get("/metrics")
	must(s.t, err)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\d+)$`).FindStringSubmatch(text)
	if match == nil {
		return -1
	}
	value, err := strconv.Atoi(match[1])
	must(s.t, err)
	return value
}

func (s *replica) awaitSample(series string, want int) {
	s.t.Helper()
	await(s.t, func() error {
		got := s.sample(series)
		return unless(got == want, "%s is %d, want %d", series, got, want)
	}, s.Process)
}

func (s *replica) awaitLog(pattern string) {
	s.t.Helper()
	await(s.t, func() error {
		return unless(regexp.MustCompile(pattern).MatchString(s.Log()), "the log does not match %q", pattern)
	}, s.Process)
}

func TestShadowReportsWhatDiffers(t *testing.T) {
	r := newShadowRun(t, 2)
	shadow := r.leader
	configMaps := r.cp.Client.CoreV1().ConfigMaps(namespace)
	rules := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "rules", Labels: map[string]string{"policy-scheduler/policies": "true"}},
		Data: map[string]string{
			"pools.rego":      closedByFeed,
			"fleet.feed.yaml": `fleet: {objects: {apiVersion: v1, kind: Node}}`,
			"settings.yaml":   `settings: {taints: {mode: disabled}}`,
		},
	}
	_, err := configMaps.Create(t.Context(), rules, metav1.CreateOptions{})
	must(t, err)
	shadow.awaitLog("Reloaded policies")
	shadow.awaitLog("Read a feed")
	rules.Data["pools.rego"] = brokenPolicy
	_, err = configMaps.Update(t.Context(), rules, metav1.UpdateOptions{})
	must(t, err)
	shadow.awaitLog("no_such_function")

	pinned := func(name, node string) *corev1.Pod {
		pod := theirPod(name, room{})
		pod.Labels["guarded"] = "true"
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		return pod
	}
	r.create(pinned("denied", nodeName(0)), pinned("welcome", nodeName(1)))
	r.awaitBound(2, anyPod)
	r.stream.taint(nodeName(1), true)
	must(t, r.stream.flush(t.Context()))
	r.awaitKubeScheduler("tainted")
	ours := newPod("ours", room{})
	r.create(pinned("intolerant", nodeName(1)), theirPod("giant", room{cpu: 64_000}), ours)

	shadow.awaitLog(`Would have refused a bind.* pod="?default/denied"? node="?node-0.* policy="?pools"? message="node\(s\) were in a closed pool"`)
	shadow.awaitLog(`Would have placed a pending pod.* pod="?default/intolerant"? node="?node-1.*untolerated taint`)
	shadow.awaitLog(`Would have placed a pending pod.* pod="?default/ours`)
	shadow.awaitSample(shadowAllowed, 2)
	shadow.awaitSample(shadowRefused, 1)
	shadow.awaitSample(`policy_scheduler_shadow_refusals_total{policy="pools"}`, 1)
	shadow.awaitSample(`policy_scheduler_shadow_placements_total`, 2)
	shadow.awaitSample(`policy_scheduler_shadow_pending_pods{verdict="placeable"}`, 2)
	shadow.awaitSample(`policy_scheduler_shadow_pending_pods{verdict="refused"}`, 1)

	must(t, configMaps.Delete(t.Context(), rules.Name, metav1.DeleteOptions{}))
	must(t, shadow.Signal(syscall.SIGTERM))
	if code := shadow.exitCode(); code != 0 {
		t.Errorf("the shadow exited with %d", code)
	}
	r.deletePods()
	r.deleteTheRest()
}

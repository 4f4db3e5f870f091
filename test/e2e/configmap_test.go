package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func (c *cluster) kubectl(stdin string, args ...string) {
	c.t.Helper()
	program, err := controlplane.FindBinary("kubectl")
	must(c.t, err)
	cmd := exec.Command(program, append([]string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.t.TempDir()}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
}

func statusHas(name, text string) string {
	return fmt.Sprintf(`{object: {kind: ConfigMap, metadata: {name: %s, namespace: default, annotations: {policy-scheduler/status: '~%s'}}}}`, name, text)
}

func TestShippedConfigMapSurvivesAFailoverWhileBroken(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "closed.rego"), "package scheduler.closed\n\ndeny contains \"node(s) were closed\" if input.node.metadata.name in data.closed.nodes\n")
	writeFile(t, filepath.Join(dir, "closed", "list.yaml"), "nodes: [big]\n")
	manifest, err := exec.Command(schedulerBinary, "configmap", "rules", dir, "../../policies", "-n", "default").Output()
	must(t, err)
	c.create(`{kind: Node, metadata: {name: big}, status: {allocatable: {cpu: "64", memory: 128Gi}}}`, `{kind: Node, metadata: {name: small}}`)
	flags := []string{"--leader-elect=true", "--policy-namespace=default", "--builtin-policies=false"}
	first := c.startScheduler(flags...)
	c.kubectl(string(manifest), "apply", "--server-side", "-f", "-")
	c.expect(statusHas("rules", `"status":"ok"`))
	c.kubectl("", "patch", "configmap", "rules", "-p", `{"data": {"closed.rego": "{"}}`)
	c.expect(statusHas("rules", "closed.rego:1:"))

	waitForLog(t, c.startScheduler(flags...), "Read the ConfigMaps")
	must(t, first.Signal(syscall.SIGTERM))
	exitCode(t, first)
	c.create(`{kind: Pod, metadata: {name: p}, spec: {requests: {cpu: "8"}}}`)
	c.expect(`{pod: p, pending: ["1 Insufficient cpu", "1 node(s) were closed"]}`)
	c.kubectl(string(manifest), "apply", "--server-side", "--force-conflicts", "-f", "-")
	c.expect(statusHas("rules", `"status":"ok"`))
}

// The account has the rights of kube-scheduler, which include none on ConfigMaps, and gains the documented ones in steps.
func TestConfigMapsWithFewRights(t *testing.T) {
	c := newCluster(t)
	const account = "few-rights"
	bind := func(kind, name, role string) {
		c.create(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %sBinding, metadata: {name: %s},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[3]q}, subjects: [{kind: ServiceAccount, name: %s, namespace: default}]}`, kind, name, role, account))
	}
	grant := func(kind, name, rules string) {
		c.create(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s}, rules: [%s]}`, kind, name, rules))
		bind(kind, name, name)
	}
	c.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: `+account+`}}`, `{kind: Node, metadata: {name: n1}}`, `{kind: Pod, metadata: {name: p}}`)
	bind("ClusterRole", "few-rights-scheduler", "system:kube-scheduler")
	grant("ClusterRole", "few-rights-owners", `{apiGroups: [apps, batch, storage.k8s.io], resources: ["*"], verbs: [get, list, watch]}`)
	token, err := c.Client.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, c.WriteKubeconfig(kubeconfig, token.Status.Token))
	flags := []string{"--kubeconfig=" + kubeconfig, "--policy-namespace=default"}

	waiting := c.startScheduler(append(flags, "--leader-elect=true", "--leader-elect-resource-name=unready")...)
	waitForLog(t, waiting, `(?s)Scheduling waits.*--policy-configmaps=false.*Scheduling waits.*forbidden`)
	c.expect(`{pod: p, unbound: true}`)
	if _, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "unready", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a replica without policies took the lease (%v)", err)
	}
	without := c.startScheduler(append(flags, "--policy-configmaps=false")...)
	c.expect(`{pod: p, node: [n1]}`)
	without.Kill()
	waiting.Kill()

	grant("Role", "read", `{apiGroups: [""], resources: [configmaps], verbs: [list, watch, patch]}`)
	c.create(`{kind: ConfigMap, metadata: {name: rules, labels: {policy-scheduler/policies: "true"}}, data: {a.json: "{}"}}`)
	c.startScheduler(flags...)
	c.expect(statusHas("rules", `"warning":"the content in force is not stored`))
	grant("Role", "store", `{apiGroups: [""], resources: [configmaps], verbs: [create, update, delete]}`)
	c.kubectl("", "patch", "configmap", "rules", "-p", `{"data": {"settings.yaml": "settings: {}"}}`)
	eventually(t, func(ctx context.Context) error {
		object, err := c.Client.CoreV1().ConfigMaps("default").Get(ctx, "rules", metav1.GetOptions{})
		if status := object.Annotations["policy-scheduler/status"]; err == nil && (strings.Contains(status, "warning") || strings.Contains(status, "error")) {
			return fmt.Errorf("got status %s", status)
		}
		return err
	})
}

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// expectFindings runs a command that must exit 1, and returns its standard output with single spaces.
func (w *whatIf) expectFindings(args ...string) string {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), schedulerBinary, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+w.kubeconfig, "KUBERNETES_SERVICE_HOST=")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		w.t.Fatalf("%v: %v, want exit status 1\n%s", args, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestDrainRepackAndAuditReadTheCluster(t *testing.T) {
	c := newCluster(t)
	const owner = `ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]`
	c.create(
		`{kind: Node, metadata: {name: a, labels: {zone: a}}}`, `{kind: Node, metadata: {name: b, labels: {zone: b}}}`,
		`{kind: Pod, metadata: {name: web, `+owner+`}, spec: {nodeName: a, schedulerName: default-scheduler, requests: {cpu: "3"}}}`,
		`{kind: Pod, metadata: {name: picky, `+owner+`}, spec: {nodeName: b, nodeSelector: {zone: b}}}`)
	w := newWhatIf(c)

	w.expect([]string{"simulate", "--drain", "zone=a", "--fail-on=pending,error"}, `^default +web +a +b$`, `^Nodes in use: +2 before, 1 after$`)
	w.expect([]string{"simulate", "--repack"}, `^default +picky +b +b$`, `^Pods: +2 placed, 0 pending$`)
	if out := w.expectFindings("simulate", "--drain", "zone=b", "--fail-on=pending"); !strings.Contains(out, "picky b <pending>") {
		t.Errorf("the pod's node selector was not kept: %s", out)
	}

	w.expect([]string{"audit"}, `^Refused: +0 of 2 running pods$`)
	const policies = `{kind: ConfigMap, metadata: {name: team, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}, ` +
		`data: {closed.rego: %q}}`
	c.create(fmt.Sprintf(policies, closeNode("a")))
	const want = `{ "violations": [ { "namespace": "default", "name": "web", "node": "a", "policy": "closed", "message": "node(s) were closed" } ] }`
	if got := w.expectFindings("audit", "-o", "json"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestChangeToARunningDeploymentIsRolledOut(t *testing.T) {
	controlplane.RequireControllers(t)
	c := newCluster(t)
	controllers, err := c.StartControllers("deployment-controller", "replicaset-controller")
	must(t, err)
	defer controllers.Kill()
	// The server adds defaults to this, and the file leaves the number of replicas to the cluster.
	const manifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {schedulerName: policy-scheduler, volumes: [{name: v, configMap: {name: c}}],
    containers: [{name: c, image: app, readinessProbe: {httpGet: {port: 80}}, resources: {requests: {cpu: "%s"}}}]}}}}`
	var deployment appsv1.Deployment
	must(t, yaml.Unmarshal(fmt.Appendf(nil, manifest, "1"), &deployment))
	deployment.Spec.Replicas = new(int32(2))
	_, err = c.Client.AppsV1().Deployments("default").Create(t.Context(), &deployment, metav1.CreateOptions{})
	must(t, err)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`)
	scheduler := c.startScheduler()
	c.expect(`{pods: app=web, perNode: {a: 1, b: 1}}`)
	scheduler.Kill()

	w := newWhatIf(c)
	asking := func(command, cpu string, flags ...string) []string {
		path := filepath.Join(t.TempDir(), "web.yaml")
		writeFile(t, path, fmt.Sprintf(manifest, cpu))
		return append([]string{command, "--live", "-f", path}, flags...)
	}
	w.expect(asking("simulate", "1000m", "--fail-on=pending"), `^No pod in the input is waiting`)
	w.expect(asking("simulate", "2", "--fail-on=pending"), `^default +Deployment/web +2 of 2 +0 +completes$`)
	if out := w.expectFindings(asking("simulate", "64", "--fail-on=pending")...); !strings.Contains(out, "0 of 2 2 stalls") {
		t.Errorf("the rollout does not stall: %s", out)
	}
	w.expect(asking("explain", "64"), `^Feasible: +0 of 2 nodes$`)

	quotas := c.Client.CoreV1().ResourceQuotas("default")
	var quota corev1.ResourceQuota
	must(t, yaml.Unmarshal([]byte(`{metadata: {name: team}, spec: {hard: {cpu: 3}}}`), &quota))
	_, err = quotas.Create(t.Context(), &quota, metav1.CreateOptions{})
	must(t, err)
	defer func() { must(t, quotas.Delete(t.Context(), quota.Name, metav1.DeleteOptions{})) }()
	if out := w.expectFindings(asking("simulate", "2", "--fail-on=pending")...); !strings.Contains(out, "exceeded quota: team") {
		t.Errorf("the quota has room for the surge: %s", out)
	}
	w.expect([]string{"simulate", "--pod", "deploy/web", "--replicas", "5"}, `^Replicas: +1 of 5 `)
}

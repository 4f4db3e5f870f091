package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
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

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// policyConfigMap holds one file, closed.rego, in kube-system.
func policyConfigMap(name, text string) string {
	return fmt.Sprintf(`{kind: ConfigMap, metadata: {name: %s, namespace: kube-system, `+
		`labels: {policy-scheduler/policies: "true"}}, data: {closed.rego: %q}}`, name, text)
}

func TestBrokenStartIsNotReady(t *testing.T) {
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`, policyConfigMap("rules", brokenPolicy))
	s := c.startServing("--builtin-policies=false")
	c.expect(`{object: {kind: Pod, metadata: {name: p}, spec: {nodeName: null}, status: {conditions: [
		{type: PodScheduled, reason: SchedulerError, message: "~configmap/rules failed: it has been broken since"}]}}}`)
	s.await(s.plain+"/readyz", "", http.StatusInternalServerError)
	s.await(s.plain+"/healthz", "", http.StatusOK)
	newWhatIf(c).expect([]string{"explain", "p", "--builtin-policies=false"},
		`^warning: configmap/rules is broken.*a scheduler that started so places no pod`)

	c.kubectl("", "-n", "kube-system", "delete", "configmap", "rules")
	s.await(s.plain+"/readyz", "", http.StatusOK)
	c.expect(`{pod: p, node: [a]}`)
}

func TestExplainTellsOfAKeptRule(t *testing.T) {
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`, policyConfigMap("v1", closeNode("a")))
	c.startScheduler("--builtin-policies=false", "--policy-grace=1h")
	c.expect(`{pod: p, pending: [were closed]}`)
	explain := []string{"explain", "p", "--builtin-policies=false"}

	c.kubectl("", "-n", "kube-system", "delete", "configmap", "v1")
	c.expect(`{pod: p, pending: [were closed, grace period]}`)
	newWhatIf(c).expect(explain, `^warning: the scheduler keeps the old rules of policy closed for a grace period`)

	c.create(policyConfigMap("v2", brokenPolicy))
	c.expect(`{object: {kind: ConfigMap, metadata: {name: v2, namespace: kube-system,
		annotations: {policy-scheduler/status: '~"kept"'}}}}`)
	newWhatIf(c).expect(explain, `^warning: the scheduler keeps the old rules of policy closed \(from configmap/v1\)`)
}

func TestRestartKeepsAProtectionThatIsOnItsWay(t *testing.T) {
	const protect = "# METADATA\n# custom: {namespace_selector: {keep: pods}}\npackage scheduler.closed\n\n" +
		`deny_eviction contains "node(s) had a kept pod"`
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Namespace, metadata: {name: kept, labels: {keep: pods}}}`,
		`{kind: PriorityClass, metadata: {name: urgent}, value: 100}`, policyConfigMap("v1", protect),
		`{kind: Pod, metadata: {name: db, namespace: kept}, spec: {nodeName: a, requests: {cpu: "4"}}}`,
		`{kind: Pod, metadata: {name: p}, spec: {priorityClassName: urgent, requests: {cpu: "4"}}}`)
	s := c.startServing("--policy-grace=1h")
	c.expect(`{pod: p, pending: [kept pod]}`)
	c.expect(`{object: {kind: ConfigMap, metadata: {name: policy-scheduler-filters, namespace: kube-system}}}`)
	s.Kill()
	s = c.startServing("--policy-grace=1h")
	s.await(s.plain+"/readyz", "", http.StatusOK)

	s.Kill()
	c.kubectl("", "-n", "kube-system", "delete", "configmap", "v1")
	s = c.startServing("--policy-grace=1h")
	c.expect(`{object: {kind: Pod, metadata: {name: p}, status: {conditions: [
		{type: PodScheduled, message: "~policy closed (from configmap/v1) changed before the scheduler started"}]}}}`)
	s.await(s.plain+"/readyz", "", http.StatusInternalServerError)

	c.create(policyConfigMap("v2", protect))
	s.await(s.plain+"/readyz", "", http.StatusOK)
	c.expect(`{pod: p, pending: [kept pod]}`)
	c.expect(`{pod: kept/db, node: [a]}`)
}

// The command under test is the one that the page on sources gives.
func TestStatusNamesTheContentAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/sources.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(page), "when `content` equals this")
	script := strings.TrimPrefix(strings.Split(rest, "```")[1], "sh\n")
	kubectl, err := controlplane.FindBinary("kubectl")
	must(t, err)

	c := newCluster(t)
	c.create(`{kind: Namespace, metadata: {name: policy-scheduler}}`)
	c.create(`{kind: ConfigMap, metadata: {name: team-rules, namespace: policy-scheduler,
		labels: {policy-scheduler/policies: "true"}, annotations: {policy-scheduler/paths: '{"b.yaml": "sub/b.yaml"}'}},
		data: {b.yaml: "text: <é & \"x\">\n", a.yaml: "n: 1"}, binaryData: {c.json: e30=}}`)
	cmd := exec.Command("sh", "-ec", `kubectl() { "$KUBECTL" "$@"; }; `+script)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "KUBECONFIG="+c.Kubeconfig, "KUBECTL="+kubectl)
	digest, err := cmd.Output()
	must(t, err)
	c.startScheduler("--builtin-policies=false", "--policy-namespace=policy-scheduler")
	c.expect(fmt.Sprintf(`{object: {kind: ConfigMap, metadata: {name: team-rules, namespace: policy-scheduler,
		annotations: {policy-scheduler/status: '~"content":"%s"'}}}}`, strings.TrimSpace(string(digest))))
}

func TestConfigMapCommandFindsTheNamespace(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "closed.rego"), closeNode("a"))
	u := newPluginUser(c)
	command := "policy-scheduler configmap --builtin-policies=false rules " + dir

	u.expect(0, command, `^  namespace: kube-system$`)
	c.create(schedulerDeployment("default", `--policy-namespace=placing`))
	u.expect(0, command, `^Namespace: placing \(read by Deployment default/placer\)$`, `^  namespace: placing$`)
	c.create(schedulerDeployment("kube-system", `--scheduler-name=other, --policy-namespace=shop`))
	u.expect(2, command, `several installations`)
	u.expect(0, command+" --scheduler-name=other", `^  namespace: shop$`)
	u.expect(0, command+" -n mine", `^  namespace: mine$`)
}

func TestBrokenStartLeadsOnlyAsALastResort(t *testing.T) {
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, policyConfigMap("rules", brokenPolicy))
	flags := []string{
		"--builtin-policies=false", "--leader-elect=true", "--leader-elect-resource-name=last-resort",
		"--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=200ms",
	}
	healthy := slices.Concat(flags, []string{"--policy-configmaps=false"}) // like a release that accepts the ConfigMap
	first := c.startScheduler(healthy...)
	c.create(`{kind: Pod, metadata: {name: before}}`)
	c.expect(`{pod: before, node: [a]}`)
	held := c.startScheduler(flags...)
	waitForLog(t, held, "Pods are held back")

	// The held replica looks at the lease ten times as often, so it would win a race.
	second := c.startScheduler(append(healthy, "--leader-elect-retry-period=2s")...)
	waitForLog(t, second, "(?i)attempting to acquire")
	must(t, first.Signal(syscall.SIGTERM))
	exitCode(t, first)
	c.create(`{kind: Pod, metadata: {name: after}}`)
	c.expect(`{pod: after, node: [a]}`)

	second.Kill()
	waitForLog(t, held, "(?i)acquired lease")
	c.create(`{kind: Pod, metadata: {name: last}}`)
	c.expect(`{object: {kind: Pod, metadata: {name: last}, status: {conditions: [
		{type: PodScheduled, message: "~configmap/rules failed"}]}}}`)
}

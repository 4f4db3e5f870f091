package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestRequiredPolicyAndDataHoldPodsBack(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`, `{kind: Pod, metadata: {name: p}}`)
	heldBack := func(why string) {
		t.Helper()
		c.expect(`{object: {kind: Pod, metadata: {name: p}, spec: {nodeName: null}, status: {conditions: [
			{type: PodScheduled, reason: SchedulerError, message: "~policy --require failed: ` + why + `"}]}}}`)
	}
	scheduler := c.startScheduler("--policy-dir="+dir, "--require=closed,data.zones")
	heldBack("no source defines policy closed; no source defines data.zones")
	waitForLog(t, scheduler, "--require is not met, so no pod is placed")

	writeFile(t, filepath.Join(dir, "closed.rego"), closeNode("a"))
	heldBack("no source defines data.zones")
	writeFile(t, filepath.Join(dir, "zones.yaml"), "zones: [east]\n")
	c.expect(`{pod: p, node: [b]}`)
}

// kustomization writes a folder whose one ConfigMap has a hash suffix unless options say otherwise.
func kustomization(t *testing.T, dir, policy, options string) {
	writeFile(t, filepath.Join(dir, "closed.rego"), policy)
	writeFile(t, filepath.Join(dir, "kustomization.yaml"), `
namespace: default
configMapGenerator:
- name: rules
  files: [closed.rego]
  options: {labels: {policy-scheduler/policies: "true"}, `+options+`}
`)
}

func TestHashSuffixedConfigMapsWithPruning(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	apply := func(policy string) {
		kustomization(t, dir, policy, "")
		c.kubectl("", "apply", "-k", dir, "--prune", "-l", "policy-scheduler/policies=true", "--prune-allowlist=core/v1/ConfigMap")
	}
	apply(closeNode("a"))
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`)
	first := c.startScheduler("--policy-namespace=default")
	c.expect(`{pod: p, pending: ["1 node(s) were closed"]}`)

	apply(closeNode("a") + "\ndeny contains \"node(s) were edited\" if true\n")
	c.expect(`{pod: p, pending: ["1 node(s) were edited"]}`)

	apply(brokenPolicy)
	c.expectConfigMapEvent("The last good content stays in force")
	first.Kill()
	c.startScheduler("--policy-namespace=default")
	c.create(`{kind: Pod, metadata: {name: after-restart}}`)
	c.expect(`{pod: after-restart, pending: ["1 node(s) were edited"]}`, `{pod: p, unbound: true}`)

	apply(closeNode("b"))
	c.expect(`{pod: p, node: [a]}`)
}

// expectConfigMapEvent waits for an event about a ConfigMap in the default namespace.
func (c *cluster) expectConfigMapEvent(note string) {
	c.t.Helper()
	eventually(c.t, func(ctx context.Context) error {
		list, err := c.Client.EventsV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, event := range list.Items {
			if event.Regarding.Kind == "ConfigMap" && strings.Contains(event.Note, note) {
				return nil
			}
		}
		return fmt.Errorf("no event about a ConfigMap says %q", note)
	})
}

// TestRollbackUndoesAHandEdit runs the commands that the operations page gives.
func TestRollbackUndoesAHandEdit(t *testing.T) {
	page, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	_, steps, _ := strings.Cut(string(page), "To roll back a policy")
	blocks := strings.Split(steps, "```")
	for name, script := range map[string]string{"rules": blocks[1], "team-rules": blocks[3]} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			dir := t.TempDir()
			kustomization(t, filepath.Join(dir, "deploy"), closeNode("a"), "disableNameSuffixHash: true")
			writeFile(t, filepath.Join(dir, "my-policies", "closed.rego"), closeNode("a"))
			kubectl, err := controlplane.FindBinary("kubectl")
			must(t, err)
			rollBack := func() {
				commands := strings.ReplaceAll(strings.TrimPrefix(script, "sh\n"), "-n policy-scheduler", "-n default")
				cmd := exec.Command("sh", "-ec", `policy_scheduler() { "$SCHEDULER" "$@"; }; kubectl() { "$KUBECTL" "$@"; }
`+strings.ReplaceAll(commands, "policy-scheduler configmap", "policy_scheduler configmap"))
				cmd.Dir = dir
				cmd.Env = append(os.Environ(), "HOME="+dir, "KUBECONFIG="+c.Kubeconfig, "SCHEDULER="+schedulerBinary, "KUBECTL="+kubectl)
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, output)
				}
			}
			api := c.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
			rollBack() // the first run installs it
			before, err := api.Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			c.kubectl("", "patch", "configmap", name, "-p", `{"data": {"closed.rego": "{", "settings.yaml": "settings: {}"}}`)
			rollBack()
			after, err := api.Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			if !maps.Equal(after.Data, before.Data) || after.UID != before.UID {
				t.Errorf("got %v in object %s, want %v in %s", after.Data, after.UID, before.Data, before.UID)
			}
		})
	}
}

func TestFailingPolicyShowsOnItsConfigMap(t *testing.T) {
	c := newCluster(t)
	c.create(
		`{kind: Node, metadata: {name: a}}`,
		`{kind: ConfigMap, metadata: {name: rules, labels: {policy-scheduler/policies: "true"}}, data: {
			sizes.rego: "package scheduler.sizes\n\ndeny contains \"x\" if to_number(input.pod.metadata.labels.size) > 3\n"}}`,
		`{kind: Pod, metadata: {name: p, labels: {size: large}}}`)
	c.startScheduler("--policy-namespace=default")
	const failure = "rule deny of policy sizes failed for pod default/p"
	c.expect(statusHas("rules", failure))
	c.expectConfigMapEvent(failure)
}

func TestCostlyRuleShowsOnItsConfigMap(t *testing.T) {
	c := newCluster(t)
	c.create(
		`{kind: Node, metadata: {name: a}}`,
		`{kind: ConfigMap, metadata: {name: rules, labels: {policy-scheduler/policies: "true"}}, data: {
			slow.rego: "package scheduler.slow\n\nscore := count({crypto.md5(sprintf(\"%s%d\",
				[input.pod.metadata.name, i])) | some i in numbers.range(1, 3000)}) % 100\n"}}`,
		`{kind: Node, metadata: {name: b}}`)
	for i := range 60 {
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: p%d}}`, i))
	}
	c.startScheduler("--policy-namespace=default", "--policy-timeout=1m")
	c.expect(statusHas("rules", "rule score of policy slow took"))
}

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// configFlag returns a --config for a file with these fields.
func configFlag(t *testing.T, fields string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	writeFile(t, path, "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+fields)
	return "--config=" + path
}

func TestProfilesShareOneProcess(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "approval.cel.yaml"), `approval:
  profiles: [pack]
  deny:
  - messageExpression: "'unapproved' in pod.metadata.labels ? ['pod is not approved'] : []"
`)
	c.create(
		`{kind: Node, metadata: {name: empty}}`,
		`{kind: Node, metadata: {name: busy}}`,
		`{kind: Pod, metadata: {name: old}, spec: {nodeName: busy, requests: {cpu: "2", memory: 4Gi}}}`,
		`{kind: Pod, metadata: {name: stranger, labels: {app: stranger}}}`,
		`{kind: Pod, metadata: {name: packed}, spec: {schedulerName: pack, requests: {cpu: "1", memory: 2Gi}}}`,
		`{kind: Pod, metadata: {name: refused, labels: {unapproved: "yes"}}, spec: {schedulerName: pack}}`,
		`{kind: Pod, metadata: {name: spread, labels: {unapproved: "yes"}}, spec: {schedulerName: spread, requests: {cpu: "1", memory: 2Gi}}}`)
	c.startScheduler("--policy-dir="+dir, configFlag(t, `profiles:
- schedulerName: spread
- schedulerName: pack
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
`))
	c.expect(`{pod: packed, node: [busy]}`, `{pod: spread, node: [empty]}`,
		`{pod: refused, pending: [pod is not approved]}`, `{pods: app=stranger, perNode: {undecided: 1}}`)
	c.expectEvent("packed", event{"Normal", "Scheduled", "Binding", "pack", "Successfully assigned default/packed to busy"})
	c.expectEvent("spread", event{"Normal", "Scheduled", "Binding", "spread", "Successfully assigned default/spread to empty"})
	c.expectEvent("refused", event{"Warning", "FailedScheduling", "Scheduling", "pack", c.pod("refused").Status.Conditions[0].Message})

	// Both profiles count each other's pods: 1 CPU is left on busy and 3 on empty.
	c.create(`{kind: Pod, metadata: {name: large}, spec: {schedulerName: pack, requests: {cpu: "4"}}}`)
	c.expect(`{pod: large, pending: [2 Insufficient cpu]}`)
}

func TestConfiguredBackoffDelaysARetry(t *testing.T) {
	const backoff = 4 * time.Second // the default is 1
	c := newCluster(t)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "endless.rego"), `package scheduler.endless

deny contains "never" if {
	input.node.metadata.name == "slow"
	r := numbers.range(1, 9999)
	r[_] + r[_] + r[_] < count(input.node.metadata.name) - 4
}
`)
	c.create(`{kind: Node, metadata: {name: first}}`, `{kind: Pod, metadata: {name: probe}}`)
	c.startScheduler("--policy-dir="+dir, "--policy-timeout=500ms", configFlag(t, fmt.Sprintf("podInitialBackoffSeconds: %.0f", backoff.Seconds())))
	c.expect(`{pod: probe, node: [first]}`)

	c.create(`{kind: Node, metadata: {name: slow, labels: {pool: a}}}`)
	created := time.Now()
	c.create(`{kind: Pod, metadata: {name: p}, spec: {nodeSelector: {pool: a}}}`)
	// The first attempt opens the rule's breaker, and the message of the second says so.
	eventually(t, func(context.Context) error {
		if conditions := fmt.Sprint(c.pod("p").Status.Conditions); !strings.Contains(conditions, "its breaker") {
			return fmt.Errorf("got the conditions %s, want a second timeout", conditions)
		}
		return nil
	})
	if waited := time.Since(created); waited < backoff {
		t.Errorf("the pod was retried after %s, want at least %s", waited, backoff)
	}
}

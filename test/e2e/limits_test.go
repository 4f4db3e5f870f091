package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const endlessPolicy = `package scheduler.endless

applies if input.pod.metadata.labels.stuck

deny contains "never" if {
	r := numbers.range(1, 9999)
	r[_] + r[_] + r[_] < count(input.pod.metadata.labels.stuck)
}
`

func TestOtherPodsFlowPastANeverEndingRule(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	policy := filepath.Join(dir, "endless.rego")
	writeFile(t, policy, endlessPolicy)
	c.create(`{kind: Node, metadata: {name: a}}`)
	var stuck, bound []string
	for i := range 12 { // they differ in what the rule reads, so none shares another's verdict
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: stuck-%d, labels: {stuck: v%[1]d}}}`, i))
		stuck = append(stuck, fmt.Sprint("stuck-", i))
		bound = append(bound, fmt.Sprintf(`{pod: stuck-%d, node: [a]}`, i))
	}
	c.startScheduler("--policy-dir="+dir, "--policy-timeout=1s")

	// Each of these is younger than all the stuck pods, which keep retrying.
	for i := range 5 {
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: free-%d}}`, i))
		c.expect(fmt.Sprintf(`{pod: free-%d, node: [a]}`, i))
	}
	for _, name := range stuck {
		eventually(t, func(context.Context) error {
			pod := c.pod(name)
			if conditions := fmt.Sprint(pod.Status.Conditions); pod.Spec.NodeName != "" || !strings.Contains(conditions, "policy endless failed: timed out") {
				return fmt.Errorf("pod %s has node %q and conditions %s; want it timed out", name, pod.Spec.NodeName, conditions)
			}
			return nil
		})
	}

	writeFile(t, policy, "package scheduler.endless\n\nscore := 0\n")
	c.expect(bound...)
}

package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// Each replica's policy closes a different node, so a pod's node tells which replica bound it.
func TestOnlyTheLeaderSchedules(t *testing.T) {
	c := newCluster(t)
	startReplica := func(closed string) *controlplane.Process {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "closed.rego"), closeNode(closed))
		return c.startScheduler("--leader-elect=true", "--policy-dir="+dir)
	}
	c.create(
		`{kind: Node, metadata: {name: by-first}}`,
		`{kind: Node, metadata: {name: by-second}}`,
		`{kind: Pod, metadata: {name: alone}}`)
	first := startReplica("by-second")
	c.expect(`{pod: alone, node: [by-first]}`)
	firstHolder := c.leaseHolder()

	second := startReplica("by-first")
	waitForLog(t, second, `(?i)lease|leader`)
	const pods = 10
	for i := range pods {
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: both-%d, labels: {phase: both}}}`, i))
		time.Sleep(200 * time.Millisecond) // gives the second replica time to misbehave
	}
	c.expect(fmt.Sprintf(`{pods: phase=both, perNode: {by-first: %d}}`, pods))

	must(t, first.Signal(syscall.SIGTERM))
	if code := exitCode(t, first); code != 0 {
		t.Errorf("the leader's exit code after SIGTERM: got %d, want 0", code)
	}
	c.create(`{kind: Pod, metadata: {name: after}}`)
	c.expect(`{pod: after, node: [by-second]}`)
	if holder := c.leaseHolder(); holder == firstHolder {
		t.Errorf("the lease is still held by %s", holder)
	}
}

// leaseHolder returns the holder of the scheduler's lease, which must not be kube-scheduler's.
func (c *cluster) leaseHolder() string {
	c.t.Helper()
	lease, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(c.t.Context(), "policy-scheduler", metav1.GetOptions{})
	must(c.t, err)
	if lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" {
		c.t.Fatal("the lease has no holder")
	}
	return *lease.Spec.HolderIdentity
}

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const catalogueDir = projectRoot + "/examples/policies"

func TestStartupLimitHoldsUnderABurst(t *testing.T) {
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`)
	for i := range 20 {
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: p%d, labels: {app: web}}}`, i))
	}
	c.startScheduler("--policy-dir=" + catalogueDir + "/startup_limit")
	c.expect(`{pods: app=web, perNode: {a: 3, b: 3, pending: 14}}`)

	c.makeReady("a", 1)
	c.expect(`{pods: app=web, perNode: {a: 4, b: 3, pending: 13}}`)
	c.makeReady("b", 3)
	c.expect(`{pods: app=web, perNode: {a: 4, b: 6, pending: 10}}`)
	c.makeReady("a", 3)
	c.makeReady("b", 3)
	c.expect(`{pods: app=web, perNode: {a: 7, b: 9, pending: 4}}`)
}

// makeReady stands in for the kubelet, for n of a node's pods that are not running yet.
func (c *cluster) makeReady(node string, n int) {
	c.t.Helper()
	const ready = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	ctx, pods := c.t.Context(), c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	starting, err := pods.List(ctx, metav1.ListOptions{FieldSelector: fmt.Sprintf("spec.nodeName=%s,status.phase=%s", node, corev1.PodPending)})
	must(c.t, err)
	if len(starting.Items) != 3 {
		c.t.Fatalf("node %s is starting %d pods, want 3", node, len(starting.Items))
	}
	for _, pod := range starting.Items[:n] {
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(ready), metav1.PatchOptions{}, "status")
		must(c.t, err)
	}
}

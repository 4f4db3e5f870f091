package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const loadConfigMap = `kind: ConfigMap
metadata: {name: load, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
data:
  load.feed.yaml: |
    load:
      prometheus: {query: "avg by (node) (node_cpu_busy)", key: node, every: 1s}
    accounts:
      objects: {apiVersion: v1, kind: ServiceAccount, selector: careful}
  load.rego: |
    package scheduler.load

    deny contains "node(s) were busy" if {
      data.accounts[concat("/", [input.pod.metadata.namespace, input.pod.spec.serviceAccountName])]
      not _quiet
    }

    _quiet if data.load[input.node.metadata.name].value < 0.5
`

func TestPodsFollowLoadFromPrometheus(t *testing.T) {
	c := newCluster(t)
	var percentOfB atomic.Int64
	percentOfB.Store(80)
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "node_cpu_busy{node=\"a\"} 0.9\nnode_cpu_busy{node=\"b\"} 0.%02d\n", percentOfB.Load())
	}))
	t.Cleanup(exporter.Close)
	prometheus, err := controlplane.StartPrometheus(t.Context(), t.TempDir(), exporter.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { prometheus.Kill() })
	flag := "--prometheus-url=" + prometheus.URL

	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`, loadConfigMap,
		`{kind: ServiceAccount, metadata: {name: db, labels: {careful: "true"}}}`,
		`{kind: Pod, metadata: {name: first}, spec: {serviceAccountName: db}}`)
	s := c.startServing(flag, "-v=6")
	c.expect(`{pod: first, pending: [2 node(s) were busy]}`)
	s.expectSamples(`policy_scheduler_feed_up{feed="load"} 1`, `policy_scheduler_feed_entries{feed="load"} 2`,
		`policy_scheduler_feed_entries{feed="accounts"} 1`, `policy_scheduler_feed_last_success_timestamp_seconds{feed="load"} [1-9].*`,
		`policy_scheduler_policy_errors_total{policy="load",profile="policy-scheduler"} 0`)

	for want, flags := range map[string][]string{"node(s) were busy": {flag}, "feed load has not been read": nil} {
		explain := exec.Command(schedulerBinary, append([]string{"explain", "first", "--kubeconfig=" + c.Kubeconfig}, flags...)...)
		explain.Env = append(os.Environ(), "HOME="+t.TempDir(), "KUBECONFIG=", "KUBERNETES_SERVICE_HOST=")
		if out, err := explain.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: want %q; got error %v and:\n%s", explain, want, err, out)
		}
	}

	percentOfB.Store(10)
	c.expect(`{pod: first, node: [b]}`)

	prometheus.Kill()
	const status = `{object: {kind: ConfigMap, metadata: {name: load, namespace: kube-system, annotations: {policy-scheduler/status: %q}}}}`
	c.expect(fmt.Sprintf(status, "~feed load fails, and keeps its last values: cannot reach Prometheus"))
	eventually(t, func(ctx context.Context) error {
		events, err := c.Client.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "reason=FeedError"})
		if err == nil && len(events.Items) == 0 {
			return errors.New("there is no FeedError event")
		}
		return err
	})
	s.expectSamples(`policy_scheduler_feed_up{feed="load"} 0`, `policy_scheduler_feed_up{feed="accounts"} 1`)
	c.create(`{kind: Pod, metadata: {name: second}, spec: {serviceAccountName: db}}`)
	c.expect(`{pod: second, node: [b]}`)
	revision := c.pod("first").Annotations[revisionAnnotation]
	if later := c.pod("second").Annotations[revisionAnnotation]; later != revision {
		t.Errorf("the revision went from %s to %s", revision, later)
	}

	must(t, prometheus.Start(t.Context()))
	c.expect(fmt.Sprintf(status, `~{"status":"ok","revision":"`+revision+`","content":"`))
	if strings.Contains(s.Log(), strings.TrimPrefix(prometheus.URL, "http://")) {
		t.Error("the log has the address of Prometheus")
	}
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestNodeLoadFollowsPrometheus(t *testing.T) {
	c := newCluster(t)
	var scrapes, idleOnA atomic.Int64
	var aIsIdle atomic.Bool
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		const step = 1000 // so many idle seconds that one scrape outweighs the query's two minutes
		if aIsIdle.Load() {
			idleOnA.Add(step)
		}
		const series = "node_cpu_seconds_total{%s,cpu=\"0\",mode=\"idle\"} %d\n"
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = fmt.Fprintf(w, series+series, `instance="a:9100"`, idleOnA.Load(), `node="b"`, step*scrapes.Add(1))
	}))
	t.Cleanup(exporter.Close)
	prometheus, err := controlplane.StartPrometheus(t.Context(), t.TempDir(), exporter.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { prometheus.Kill() })

	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(catalogueDir+"/node_load")))
	feed, err := os.ReadFile(filepath.Join(dir, "load.feed.yaml"))
	must(t, err)
	writeFile(t, filepath.Join(dir, "load.feed.yaml"), strings.Replace(string(feed), "every: 15s", "every: 1s", 1))
	c.create(
		`{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "64"}}}`,
		`{kind: Node, metadata: {name: b}}`,
		`{kind: Pod, metadata: {name: free}, spec: {requests: {cpu: "1"}}}`,
		`{kind: Pod, metadata: {name: pinned}, spec: {nodeSelector: {kubernetes.io/hostname: a}}}`)
	must(t, controlplane.Eventually(t.Context(), 2*time.Minute, func(context.Context) error {
		if scrapes.Load() < 4 {
			return errors.New("there are too few samples for a rate")
		}
		return nil
	}, prometheus.Process))

	c.startScheduler("--policy-dir="+dir, "--prometheus-url="+prometheus.URL)
	c.expect(`{pod: free, node: [b]}`, `{pod: pinned, pending: ["1 node(s) were too loaded"]}`)
	aIsIdle.Store(true)
	c.expect(`{pod: pinned, node: [a]}`)
}

func TestAGangFollowsItsFedPodGroup(t *testing.T) {
	c := newCluster(t)
	c.create(`{kind: CustomResourceDefinition, metadata: {name: podgroups.scheduling.x-k8s.io}, spec: {
		group: scheduling.x-k8s.io, scope: Namespaced, names: {kind: PodGroup, plural: podgroups},
		versions: [{name: v1alpha1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	c.create(`{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "2"}}}`)
	for i := range 3 {
		const labels = "{app: train, scheduling.x-k8s.io/pod-group: train}"
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: p%d, labels: %s}, spec: {requests: {cpu: "1"}}}`, i, labels))
	}
	applyGroup := func(minMember int) {
		const group = "apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: PodGroup\nmetadata: {name: train, namespace: default}\n"
		c.kubectl(fmt.Sprintf("%sspec: {minMember: %d}\n", group, minMember), "apply", "--validate=false", "-f", "-")
	}
	allPending := func(message string) {
		t.Helper()
		for i := range 3 {
			c.expect(fmt.Sprintf(`{pod: p%d, pending: [%q]}`, i, message))
		}
	}
	c.startScheduler("--policy-dir=" + catalogueDir + "/coscheduling")
	allPending(`podgroup "train" not found`)

	applyGroup(3) // there is room for two
	allPending("coscheduling/train")
	applyGroup(2)
	c.expect(`{pods: app=train, perNode: {a: 2, pending: 1}}`)
}

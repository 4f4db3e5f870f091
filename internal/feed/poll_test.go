package feed

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

// metricsServer answers as metrics-server does behind an API server. Its kind NodeMetrics is in the resource
// nodes, which has no watch and no pages, and whose objects have no UID and no version.
type metricsServer struct {
	cpu     atomic.Int64 // in nanocores
	down    atomic.Bool
	watches atomic.Int64
}

func (m *metricsServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if m.down.Load() {
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Query().Has("watch"):
		m.watches.Add(1)
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.URL.Path == "/apis/metrics.k8s.io/v1beta1":
		fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.k8s.io/v1beta1", "resources": [
  {"name": "nodes", "singularName": "", "namespaced": false, "kind": "NodeMetrics", "verbs": ["get", "list"]},
  {"name": "pods", "singularName": "", "namespaced": true, "kind": "PodMetrics", "verbs": ["get", "list"]}]}`)
	case r.URL.Path == "/apis/metrics.k8s.io/v1beta1/nodes":
		fmt.Fprintf(w, `{"kind": "NodeMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {}, "items": [
  {"metadata": {"name": "n", "creationTimestamp": "2030-01-01T00:00:10Z", "labels": {"kubernetes.io/hostname": "n"}},
   "timestamp": "2030-01-01T00:00:00Z", "window": "20.05s", "usage": {"cpu": "%dn", "memory": "732212Ki"}}]}`, m.cpu.Load())
	default:
		http.NotFound(w, r)
	}
}

func TestNodeMetricsArePolled(t *testing.T) {
	t.Parallel()
	metrics := &metricsServer{}
	server := httptest.NewServer(metrics)
	t.Cleanup(server.Close)
	cluster, err := NewCluster(&rest.Config{Host: server.URL})
	must(t, err)
	r := newRig(t, Servers{Cluster: cluster})
	const usage = "usage: {objects: {apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, every: %s}}"
	r.use(fmt.Sprintf(usage, "1s"), "[data.usage.n.kind, data.usage.n.usage.cpu]")
	r.sees(`["NodeMetrics","0n"]`)
	metrics.cpu.Store(5)
	r.sees(`["NodeMetrics","5n"]`)

	metrics.down.Store(true)
	const kept = "feed usage fails, and keeps its last values: discover metrics.k8s.io/v1beta1: the server is currently unable"
	r.reports("usage", kept)
	r.use(fmt.Sprintf(usage, "2s"), "data.usage.n.usage.cpu") // another interval does not lose them either
	r.sees(`"5n"`)
	r.reports("usage", kept)

	metrics.cpu.Store(7)
	metrics.down.Store(false)
	r.sees(`"7n"`)
	if metrics.watches.Load() > 0 {
		t.Error("the reader tried to watch")
	}
}

// A load balancer with no backend accepts each connection, and closes it.
func TestAWatchThatGetsNoAnswerFails(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Query().Has("watch"):
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/api/v1":
			fmt.Fprint(w, `{"resources": [{"name": "nodes", "kind": "Node", "verbs": ["list", "watch"]}]}`)
		default:
			fmt.Fprint(w, `{"kind": "NodeList", "apiVersion": "v1", "items": []}`)
		}
	}))
	t.Cleanup(server.Close)
	cluster, err := NewCluster(&rest.Config{Host: server.URL})
	must(t, err)
	r := newRig(t, Servers{Cluster: cluster})
	r.use("nodes: {objects: {apiVersion: v1, kind: Node}}", "data.nodes")
	r.reports("nodes", "fails, and keeps its last values: watch nodes: the connection closed with no answer")
}

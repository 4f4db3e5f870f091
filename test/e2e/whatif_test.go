package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

// whatIf runs commands through a proxy that fails the test on any request but a GET.
type whatIf struct {
	t          *testing.T
	kubeconfig string
	requests   atomic.Int64
}

func newWhatIf(c *cluster) *whatIf {
	w := &whatIf{t: c.t, kubeconfig: filepath.Join(c.t.TempDir(), "kubeconfig")}
	target, err := url.Parse(c.Config.Host)
	must(c.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(c.Config)
	must(c.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if w.requests.Add(1); request.Method != http.MethodGet {
			c.t.Errorf("the command sent %s %s", request.Method, request.URL)
		}
		proxy.ServeHTTP(response, request)
	}))
	c.t.Cleanup(server.Close)
	writeFile(c.t, w.kubeconfig, fmt.Sprintf(
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL))
	return w
}

// expect runs a command. Each pattern must match a line of its standard output or error.
func (w *whatIf) expect(args []string, patterns ...string) {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), schedulerBinary, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+w.kubeconfig, "KUBERNETES_SERVICE_HOST=")
	out, err := cmd.CombinedOutput()
	if err != nil || bytes.ContainsRune(out, '\r') {
		w.t.Fatalf("%v: %v\n%q", args, err, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(out) {
			w.t.Errorf("%v: nothing matches %q in:\n%s", args, pattern, out)
		}
	}
}

func TestWhatIfReadsTheClusterAndWritesNothing(t *testing.T) {
	c := newCluster(t)
	const policies = `{kind: ConfigMap, metadata: {name: %s, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}, data: {closed.rego: %q}}`
	c.create(
		`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`,
		fmt.Sprintf(policies, "team", closeNode("a")),
		`{kind: Pod, metadata: {name: running}, spec: {requests: {cpu: "3"}}}`)
	scheduler := c.startScheduler()
	c.expect(`{pod: running, node: [b]}`)
	scheduler.Kill()
	revision := c.pod("running").Annotations[revisionAnnotation]
	c.create(
		fmt.Sprintf(policies, "broken", brokenPolicy),
		`{kind: CronJob, metadata: {name: idle}, spec: {schedule: "0 0 1 1 *"}}`,
		`{kind: RuntimeClass, metadata: {name: heavy}, handler: heavy, overhead: {podFixed: {cpu: 400m}}}`,
		`{kind: Pod, metadata: {name: waiting}, spec: {requests: {cpu: "2"}}}`)
	w := newWhatIf(c)

	w.expect([]string{"explain", "running"}, `^Bound: +to b, under revision `+revision, `^Revision: +`+revision+`$`,
		`^Winner: +b,`, `^a +closed +node\(s\) were closed$`, `^warning: .*broken is broken`)
	w.expect([]string{"simulate"}, `waiting +<pending> .*1 Insufficient cpu, 1 node\(s\) were closed`, `^0 placed, 1 pending$`)

	dir := t.TempDir()
	w.expect([]string{"simulate", "--compare", dir, "--replaces", "team"}, `waiting +<pending> +a +now fits`)
	writeFile(t, filepath.Join(dir, "closed.rego"), closeNode("b"))
	w.expect([]string{"simulate", "--compare", dir}, `waiting +<pending> +a `, `running +b +closed: node\(s\) were closed`)

	// Only a ConfigMap of the cluster has the data that the rule reads.
	c.create(`{kind: ConfigMap, metadata: {name: prices, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}, data: {price.yaml: "price: 7"}}`)
	priced := filepath.Join(t.TempDir(), "priced.cel.yaml")
	writeFile(t, priced, `priced: {deny: [{when: "data.price > 9", message: dear}]}`)
	w.expect([]string{"check", "--strict", "--cost", "--live", priced}, `^priced +deny +\d`, `^OK: 1 policy$`)

	// The files meet the cluster's RuntimeClass and nodes, and the cluster's CronJob makes no pod.
	app, agent := filepath.Join(t.TempDir(), "app.yaml"), filepath.Join(t.TempDir(), "agent.yaml")
	writeFile(t, app, `{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {runtimeClassName: heavy, containers: [{name: c, resources: {requests: {cpu: 100m}}}]}}`)
	writeFile(t, agent, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {template: {spec: {containers: [{name: c}]}}}}`)
	w.expect([]string{"simulate", "--live", "-f", app, "--replicas", "10"}, `2 of 10 copies of default/app fit`, `^Other pods: +0 placed, 1 pending$`)
	w.expect([]string{"simulate", "--live", "-f", agent}, `agent-\w+ +b$`, `^1 placed, 2 pending$`)

	before := w.requests.Load()
	w.expect([]string{"simulate", "-f", app}, `^0 placed, 1 pending$`)
	w.expect([]string{"explain", "-f", app}, `^Feasible: +0 of 0 nodes$`)
	if after := w.requests.Load(); before == 0 || after != before {
		t.Errorf("%d requests without -f and %d with it; want some and none", before, after-before)
	}
}

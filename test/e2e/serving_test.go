package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// servingScheduler is a scheduler with both ports open on loopback.
type servingScheduler struct {
	*controlplane.Process
	t             *testing.T
	secure, plain string // URLs
	client        *http.Client
}

// startServing returns once the scheduler is alive, which may be before it is ready.
func (c *cluster) startServing(flags ...string) servingScheduler {
	c.t.Helper()
	ports, err := controlplane.FreePorts(2)
	must(c.t, err)
	certs := c.t.TempDir()
	p := c.startScheduler(append(flags,
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", ports[0]), fmt.Sprint("--port=", ports[1]), "--cert-dir="+certs)...)
	waitForLog(c.t, p, `http://127\.0\.0\.1:`)
	roots, err := cert.NewPool(filepath.Join(certs, "kube-scheduler.crt"))
	must(c.t, err)
	return servingScheduler{
		Process: p, t: c.t, secure: fmt.Sprint("https://127.0.0.1:", ports[0]), plain: fmt.Sprint("http://127.0.0.1:", ports[1]),
		client: &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}
}

// fetch returns the body, or an error if the status is another.
func (s servingScheduler) fetch(ctx context.Context, url, token string, status int) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != status {
		err = fmt.Errorf("%s: got %s, want %d: %.200s", url, response.Status, status, body)
	}
	return string(body), err
}

// await returns the body once the status is as wanted.
func (s servingScheduler) await(url, token string, status int) (body string) {
	s.t.Helper()
	must(s.t, controlplane.Eventually(s.t.Context(), scenario.StartLimit, func(ctx context.Context) (err error) {
		body, err = s.fetch(ctx, url, token, status)
		return err
	}, s.Process))
	return body
}

// newAccount makes a service account in the default namespace, and returns a token of it.
func (c *cluster) newAccount(name string) string {
	c.t.Helper()
	c.create(fmt.Sprintf(`{kind: ServiceAccount, metadata: {name: %s}}`, name))
	token, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).CreateToken(c.t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(c.t, err)
	return token.Status.Token
}

func TestPortsServeOnlyThoseWithRights(t *testing.T) {
	c := newCluster(t)
	scraper, stranger, admin := c.newAccount("scraper"), c.newAccount("stranger"), c.Config.BearerToken
	c.create(`{kind: ClusterRole, metadata: {name: scraper}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}`,
		`{kind: ClusterRoleBinding, metadata: {name: scraper}, subjects: [{kind: ServiceAccount, name: scraper, namespace: default}],
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scraper}}`)
	s := c.startServing("--authentication-kubeconfig="+c.Kubeconfig, "--authorization-kubeconfig="+c.Kubeconfig,
		"--leader-elect=true", "--lock-object-name=old-style", "--lock-object-namespace=default", "--logging-format=json", "-v=6")
	s.await(s.secure+"/readyz", "", http.StatusOK)
	s.await(s.secure+"/metrics", scraper, http.StatusOK)
	c.expect(`{object: {kind: Lease, metadata: {name: old-style, namespace: default}, spec: {holderIdentity: "~_"}}}`)

	for _, test := range []struct {
		url, token string
		status     int
		want       string
	}{
		{s.secure + "/healthz", "", 200, "ok"},
		{s.secure + "/livez", "", 200, "ok"},
		{s.secure + "/readyz?verbose", "", 200, "sched-handler-sync ok"},
		{s.secure + "/metrics", "", 403, "system:anonymous"},
		{s.secure + "/metrics/resources", "", 403, "system:anonymous"},
		{s.secure + "/configz", "", 403, "system:anonymous"},
		{s.secure + "/debug/pprof/heap", "", 403, "system:anonymous"},
		{s.secure + "/metrics", "not-a-token", 401, "Unauthorized"},
		{s.secure + "/metrics", stranger, 403, "default:stranger"},
		{s.secure + "/metrics", scraper, 200, "scheduler_pending_pods"},
		{s.secure + "/debug/pprof/heap", scraper, 403, "default:scraper"},
		{s.secure + "/debug/pprof/goroutine?debug=1", admin, 200, "goroutine profile"},
		{s.secure + "/configz", admin, 200, `"resourceName":"old-style"`},
		{s.plain + "/healthz", "", 200, "ok"},
		{s.plain + "/livez", "", 200, "ok"},
		{s.plain + "/readyz", "", 200, "ok"},
		{s.plain + "/metrics", "", 200, "scheduler_pending_pods"},
		{s.plain + "/debug/pprof/", admin, 404, ""},
		{s.plain + "/metrics/resources", admin, 404, ""},
		{s.plain + "/configz", admin, 404, ""},
	} {
		if body, err := s.fetch(t.Context(), test.url, test.token, test.status); err != nil {
			t.Error(err)
		} else if !strings.Contains(body, test.want) {
			t.Errorf("%s: got %.200q, want %q", test.url, body, test.want)
		}
	}

	if code, err := s.Terminate(t.Context()); code != 0 || err != nil {
		t.Errorf("after SIGTERM: exit code %d, error %v", code, err)
	}
	log := s.Log()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) || strings.Contains(line, scraper) || strings.Contains(line, admin) {
			t.Errorf("this log line is not JSON, or shows a token: %s", line)
		}
	}
	for _, fromClientGo := range []string{`"msg":"Successfully acquired lease"`, `"verb":"GET"`} {
		if !strings.Contains(log, fromClientGo) {
			t.Errorf("the log lacks %s", fromClientGo)
		}
	}
}

func TestAliveButNotReadyWithoutPermissions(t *testing.T) {
	c := newCluster(t)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, c.WriteKubeconfig(kubeconfig, c.newAccount("powerless")))
	s := c.startServing("--kubeconfig="+kubeconfig, "--builtin-policies=false")
	waitForLog(t, s.Process, "forbidden")
	s.await(s.secure+"/livez", "", http.StatusOK)
	s.await(s.secure+"/readyz", "", http.StatusInternalServerError)
	s.expectSamples(`policy_scheduler_ready 0`)
	// It cannot have callers reviewed, so it lets none in.
	s.await(s.secure+"/metrics", "", http.StatusInternalServerError)
	s.await(s.secure+"/metrics", c.Config.BearerToken, http.StatusUnauthorized)
}

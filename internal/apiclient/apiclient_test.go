package apiclient

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeKubeconfig(t *testing.T, server string) string {
	return write(t, filepath.Join(t.TempDir(), "kubeconfig"), fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: x
contexts: [{name: x, context: {cluster: x}}]
clusters: [{name: x, cluster: {server: %q}}]`, server))
}

func TestKubeconfigOrder(t *testing.T) {
	check := func(c Connection, want string) {
		t.Helper()
		config, err := c.RESTConfig()
		got := fmt.Sprint(err)
		if err == nil {
			got = config.Host
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", "")
	defer func(home string) { clientcmd.RecommendedHomeFile = home }(clientcmd.RecommendedHomeFile)
	clientcmd.RecommendedHomeFile = filepath.Join(t.TempDir(), "absent")
	check(Connection{}, "no cluster is configured")
	check(Connection{Master: "https://master.test"}, "https://master.test")

	clientcmd.RecommendedHomeFile = writeKubeconfig(t, "https://home.test")
	check(Connection{}, "https://home.test")
	t.Setenv("KUBECONFIG", writeKubeconfig(t, "https://env.test"))
	check(Connection{}, "https://env.test")
	explicit := writeKubeconfig(t, "https://flag.test")
	check(Connection{Kubeconfig: explicit}, "https://flag.test")
	check(Connection{Kubeconfig: explicit, Master: "https://master.test"}, "https://master.test")
	check(Connection{Kubeconfig: explicit + "-absent"}, "kubeconfig-absent: no such file")
	check(Connection{Kubeconfig: write(t, explicit, "")}, "kubeconfig: the kubeconfig has no current context")
}

func TestOutageIsLoggedOnceAndSoIsItsEnd(t *testing.T) {
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if accept := request.Header.Get("Accept"); !strings.HasPrefix(accept, "application/vnd.kubernetes.protobuf") {
			t.Errorf("got Accept: %s", accept)
		}
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	var log bytes.Buffer
	connection := Connection{Kubeconfig: writeKubeconfig(t, server.URL), QPS: 50, Burst: 100, ContentType: "application/vnd.kubernetes.protobuf"}
	clients, err := connection.Clients(slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	for _, reachable := range []bool{false, false, true, true} {
		up.Store(reachable)
		if err := clients.Main.CoreV1().RESTClient().Get().MaxRetries(0).Do(t.Context()).Error(); (err == nil) != reachable {
			t.Fatalf("reachable is %v, and the error is %v", reachable, err)
		}
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "Cannot reach the API server") || !strings.Contains(lines[0], server.URL) || !strings.Contains(lines[1], "reachable again") {
		t.Errorf("got log:\n%s", &log)
	}
	if clients.Main.CoreV1().RESTClient().GetRateLimiter() == clients.Status.CoreV1().RESTClient().GetRateLimiter() {
		t.Error("binds and status updates share a rate limit")
	}
}

func TestKubectlFlagsAndProviders(t *testing.T) {
	c := Connection{Kubeconfig: write(t, filepath.Join(t.TempDir(), "kubeconfig"), `
current-context: x
contexts: [{name: x, context: {cluster: x}}]
clusters: [{name: x, cluster: {server: "https://x.test"}}, {name: other, cluster: {server: "https://other.test"}}]
users: [{name: sso, user: {auth-provider: {name: oidc, config: {idp-issuer-url: "https://idp.test", client-id: x}}}}]`)}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.RegisterOverrides(set)
	for _, step := range []struct{ args, want string }{
		{"--cluster=other --user=sso --as=ann --as-group=ops --request-timeout=7s", "https://other.test oidc ann [ops] 7s"},
		{"-s https://named.test", "https://named.test oidc ann [ops] 7s"},
	} {
		if err := set.Parse(strings.Fields(step.args)); err != nil {
			t.Fatal(err)
		}
		config, err := c.RESTConfig()
		if err != nil {
			t.Fatal(err)
		}
		as := config.Impersonate
		got := fmt.Sprintln(config.Host, config.AuthProvider.Name, as.UserName, as.Groups, config.Timeout)
		if got != step.want+"\n" {
			t.Errorf("%s: got %s, want %s", step.args, got, step.want)
		}
	}
	if _, err := c.Clients(slog.New(slog.DiscardHandler)); err != nil {
		t.Error(err)
	}
}

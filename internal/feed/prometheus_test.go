package feed

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// series returns a query for one series that needs no scrape.
func series(value, label, text string) string {
	return fmt.Sprintf(`label_replace(vector(%s), %q, %q, "", "")`, value, label, text)
}

func queryFeed(query string) string {
	return fmt.Sprintf("load: {prometheus: {query: %q, key: node, every: 1s}}", query)
}

const loads = "{key: entry.value | some key, entry in data.load}"

func open(t *testing.T, flags PrometheusFlags) *Prometheus {
	t.Helper()
	p, err := flags.Open()
	must(t, err)
	return p
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	server, err := controlplane.StartPrometheus(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { server.Kill() })
	t.Run("results", func(t *testing.T) { testResults(t, server) })
	t.Run("credentials", func(t *testing.T) { testCredentials(t, server) })
	t.Run("outages", func(t *testing.T) { testOutages(t, server) })
}

func testResults(t *testing.T, server *controlplane.Prometheus) {
	a, or := series("0.42", "node", "a"), " or "
	huge := a
	for range 7 {
		huge = `label_replace(` + huge + `, "node", "$1$1$1$1$1$1$1$1", "node", "(.*)")`
	}
	for _, test := range []struct{ name, query, status, values string }{
		{"two nodes", a + or + series("1e-9", "node", "b/c"), "is fine", `{"a":0.42,"b/c":1e-09}`},
		{"no series", "absent_series", "is fine", `{}`},
		{"NaN and Inf", a + or + series("NaN", "node", "b") + or + series("-Inf", "node", "c"), "NaN or infinite are left out", `{"a":0.42}`},
		{"a series without the label", a + or + "vector(1)", "is incomplete: series without the label node are left out", `{"a":0.42}`},
		{"none with the label", series("1", "instance", "a"), "no series has the label node", ""},
		{"one key twice", a + or + `label_replace(` + a + `, "cpu", "1", "", "")`, `several series have node="a"`, ""},
		{"a scalar", "1", "the query gives a scalar; a feed needs an instant vector", ""},
		{"a range", "up[5m]", "the query gives a matrix", ""},
		{"a string", `"text"`, "the reply is no instant vector", ""},
		{"bad syntax", "avg by (", "parse error", ""},
		{"too many", strings.Join([]string{a, series("1", "node", "b"), series("1", "node", "c"), series("1", "node", "d")}, or),
			"it is too large: it has more than 3 entries", ""},
		{"too long", huge, "it is too large: it has more than 1 MiB", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := open(t, PrometheusFlags{URL: server.URL})
			p.limits.entries, p.limits.bytes = 3, 1<<20
			r := newRig(t, Servers{Prometheus: p})
			r.use(queryFeed(test.query), loads)
			r.reports("load", test.status)
			if test.values == "" {
				r.says("policy show failed")
			} else {
				r.sees(test.values)
			}
		})
	}
	t.Run("another time", func(t *testing.T) {
		p := open(t, PrometheusFlags{URL: server.URL})
		p.At = time.Unix(1_900_000_000, 0)
		r := newRig(t, Servers{Prometheus: p})
		r.use(queryFeed(series("time()", "node", "a")), loads)
		r.sees(`{"a":1900000000}`)
		r.use(queryFeed("absent_series"), loads)
		r.reports("load", "the query gives no series at 2030-")
	})
	t.Run("time", func(t *testing.T) {
		r := newRig(t, Servers{Prometheus: open(t, PrometheusFlags{URL: server.URL})})
		r.use(queryFeed(series("time()", "node", "a")), "[object.keys(data.load.a), floor(data.load.a.value) - data.load.a.time]")
		r.sees(`[["time","value"],0]`)
	})
}

func testCredentials(t *testing.T, server *controlplane.Prometheus) {
	const token = "sesame"
	target, err := url.Parse(server.URL)
	must(t, err)
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case strings.HasPrefix(r.URL.Path, "/moved"):
			http.Redirect(w, r, server.URL+"/api/v1/query", http.StatusTemporaryRedirect)
		case strings.HasPrefix(r.URL.Path, "/page"):
			fmt.Fprint(w, "<html>", r.Header)
		case strings.HasPrefix(r.URL.Path, "/tenant") && r.Header.Get("X-Scope-OrgID") != "ml":
			http.Error(w, "no org id", http.StatusUnauthorized)
		case r.Header.Get("Authorization") == "Bearer "+token || password == token:
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/tenant")
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		default:
			http.Error(w, fmt.Sprint(r.Header), http.StatusUnauthorized)
		}
	}))
	t.Cleanup(proxy.Close)
	tokenFile, caFile := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(tokenFile, []byte(token+"\n"), 0o600))
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))
	httpConfig := filepath.Join(t.TempDir(), "http.yaml")
	must(t, os.WriteFile(httpConfig, fmt.Appendf(nil, `{http_headers: {X-Scope-OrgID: {values: [ml]}},
  basic_auth: {username: user, password_file: %q}, tls_config: {ca_file: %q}}`, tokenFile, caFile), 0o600))
	withPassword := func(password string) string { return strings.Replace(proxy.URL, "//", "//user:"+password+"@", 1) }

	for flags, want := range map[PrometheusFlags]string{
		{proxy.URL, tokenFile, caFile, ""}:             "is fine",
		{withPassword(token), "", caFile, ""}:          "is fine",
		{withPassword(token + "2"), "", caFile, ""}:    "the credentials for Prometheus are missing or refused",
		{withPassword(token), "", "", ""}:              "certificate",
		{proxy.URL + "/moved", tokenFile, caFile, ""}:  "the server redirects",
		{proxy.URL + "/page", tokenFile, caFile, ""}:   "the reply is no instant vector",
		{proxy.URL + "/tenant", tokenFile, caFile, ""}: "a header such as X-Scope-OrgID",
		{proxy.URL + "/tenant", "", "", httpConfig}:    "is fine",
		{}: "pass --prometheus-url",
	} {
		r := newRig(t, Servers{Prometheus: open(t, flags)})
		r.use(queryFeed(series("1", "node", "a")), loads)
		said := r.reports("load", want).Problem() + r.logged()
		if strings.Contains(said, token) || strings.Contains(said, "127.0.0.1") {
			t.Errorf("%v: the address or a credential is in:\n%s", flags, said)
		}
	}

	rotating := filepath.Join(t.TempDir(), "ca.crt")
	earlier, _, err := cert.GenerateSelfSignedCertKey("earlier", nil, nil)
	must(t, err)
	must(t, os.WriteFile(rotating, earlier, 0o600))
	r := newRig(t, Servers{Prometheus: open(t, PrometheusFlags{URL: proxy.URL, TokenFile: tokenFile, CAFile: rotating})})
	r.use(queryFeed(series("1", "node", "a")), loads)
	r.reports("load", "unknown authority")
	must(t, os.Rename(caFile, rotating))
	r.reports("load", "is fine")
}

func testOutages(t *testing.T, server *controlplane.Prometheus) {
	p := open(t, PrometheusFlags{URL: server.URL})
	p.limits.time = 2 * time.Second
	r := newRig(t, Servers{Prometheus: p})
	r.use(queryFeed(series("1", "node", "a")), loads)
	r.reports("load", "is fine")

	must(t, server.Signal(syscall.SIGSTOP))
	slow := r.reports("load", "feed load fails, and keeps its last values: Prometheus did not answer within 2s")
	server.Kill()
	down := r.reports("load", "cannot reach Prometheus: connect: connection refused")
	r.sees(`{"a":1}`)
	if down.Up || down.Entries != 1 || !down.LastSuccess.Equal(slow.LastSuccess) {
		t.Errorf("the status went from %+v to %+v", slow, down)
	}
	must(t, server.Start(t.Context()))
	if back := r.reports("load", "is fine"); !back.LastSuccess.After(down.LastSuccess) {
		t.Errorf("the status went from %+v to %+v", down, back)
	}
	if log := r.logged(); strings.Count(log, "connection refused") != 1 || strings.Contains(log, "127.0.0.1") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestBadPrometheusFlags(t *testing.T) {
	const address = "http://127.0.0.1:1"
	absent, notPEM := filepath.Join(t.TempDir(), "absent"), "prometheus_test.go"
	for flags, want := range map[PrometheusFlags]string{
		{URL: "prometheus:9090"}:                                 "--prometheus-url: want http://",
		{URL: "http://user:sesame@[bad"}:                         "--prometheus-url: want http://",
		{TokenFile: absent}:                                      "need --prometheus-url",
		{URL: address, TokenFile: absent}:                        "--prometheus-token-file: open " + absent,
		{URL: address, HTTPConfig: notPEM}:                       "--prometheus-http-config: " + notPEM,
		{URL: address, CAFile: absent}:                           "--prometheus-ca-file: " + absent,
		{URL: address, CAFile: notPEM}:                           "--prometheus-ca-file: " + notPEM,
		{URL: "http://user:sesame@127.0.0.1", TokenFile: absent}: "cannot go with",
	} {
		_, err := flags.Open()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%v: got %v, want %q", flags, err, want)
		}
	}
}

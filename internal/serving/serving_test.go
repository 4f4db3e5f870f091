package serving

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// options reach an API server that lets only the user alice read anything.
func options(t *testing.T) Options {
	t.Helper()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SubjectAccessReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Status.Allowed = review.Spec.User == "alice"
		reply(w, http.StatusCreated, review)
	}))
	t.Cleanup(api.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, nil, 0o600))
	return Options{
		Serving:    config.Serving{BindAddress: "127.0.0.1", Address: "127.0.0.1"},
		Connection: apiclient.Connection{Kubeconfig: kubeconfig, Master: api.URL, ContentType: "application/json"},
		Metrics:    http.NotFoundHandler(), Resources: http.NotFoundHandler(),
		Lease: healthz.PingHealthz, Loaded: func() bool { return true }, Log: slog.New(slog.DiscardHandler),
	}
}

func status(h http.Handler, path string, certificates ...*x509.Certificate) int {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.TLS = &tls.ConnectionState{PeerCertificates: certificates}
	h.ServeHTTP(response, request)
	return response.Code
}

func TestStartErrorsNameTheFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	port, absent := taken.Addr().(*net.TCPAddr).Port, filepath.Join(t.TempDir(), "absent")
	for want, change := range map[string]func(*Options){
		"--secure-port: listen":               func(*Options) {},
		"--port: listen":                      func(o *Options) { o.SecurePort, o.Port = 0, port },
		"--tls-min-version: ":                 func(o *Options) { o.TLS.MinVersion = "1.2" },
		"--tls-cipher-suites: ":               func(o *Options) { o.TLS.CipherSuites = []string{"none"} },
		"--tls-curve-preferences: ":           func(o *Options) { o.TLS.Curves = []int32{1} },
		"--tls-cert-file and ":                func(o *Options) { o.TLS.CertFile, o.TLS.KeyFile = absent, absent },
		"--client-ca-file: ":                  func(o *Options) { o.Auth.ClientCAFile = absent },
		"--authentication-kubeconfig: ":       func(o *Options) { o.Auth.TokenKubeconfig = absent },
		"--authorization-kubeconfig: ":        func(o *Options) { o.Auth.AccessKubeconfig = absent },
		"--authorization-always-allow-paths:": func(o *Options) { o.Auth.OpenPaths = []string{"/a*b"} },
		"look up the cluster's client CA":     func(o *Options) { o.Auth.TolerateLookupFailure = false },
	} {
		opts := options(t)
		opts.SecurePort, opts.Auth.TolerateLookupFailure = port, true
		change(&opts)
		if _, err := Start(t.Context(), opts); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// clientCertificate is its own authority.
func clientCertificate(t *testing.T, user string) *x509.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: user}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	return certificate
}

func TestClientCertificates(t *testing.T) {
	alice, bob, untrusted := clientCertificate(t, "alice"), clientCertificate(t, "bob"), clientCertificate(t, "alice")
	var trusted bytes.Buffer
	for _, c := range []*x509.Certificate{alice, bob} {
		must(t, pem.Encode(&trusted, &pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
	}
	opts := options(t)
	opts.Auth.ClientCAFile = filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(opts.Auth.ClientCAFile, trusted.Bytes(), 0o600))
	handler, err := new(Server).protect(t.Context(), opts, opts.allRoutes())
	must(t, err)
	for certificate, want := range map[*x509.Certificate]int{alice: 200, bob: 403, untrusted: 401} {
		if got := status(handler, "/configz", certificate); got != want {
			t.Errorf("%s: got %d, want %d", certificate.Subject, got, want)
		}
	}
}

func TestRoutesFollowTheSettings(t *testing.T) {
	opts, stopping := options(t), make(chan struct{})
	opts.Stopping = stopping
	routes := opts.allRoutes()
	if got := status(routes, "/debug/pprof/"); got != http.StatusNotFound {
		t.Errorf("without profiling, /debug/pprof/ gives %d", got)
	}
	before := status(routes, "/readyz")
	close(stopping)
	if ready, live := status(routes, "/readyz"), status(routes, "/livez"); before != 200 || ready != 500 || live != 200 {
		t.Errorf("/readyz gave %d before shutdown and %d in it, and /livez %d", before, ready, live)
	}
}

func TestCertificateRotation(t *testing.T) {
	dir := t.TempDir()
	files := config.TLS{CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key")}
	must(t, writePairIfMissing(files.CertFile, files.KeyFile))
	settings, err := new(Server).newTLSConfig(t.Context(), config.Serving{TLS: files})
	must(t, err)
	served := func() []byte {
		current, err := settings.GetConfigForClient(&tls.ClientHelloInfo{ServerName: "localhost"})
		must(t, err)
		return current.Certificates[0].Certificate[0]
	}
	first := served()
	certPEM, keyPEM, err := selfSigned()
	must(t, err)
	must(t, os.WriteFile(files.CertFile, certPEM, 0o600))
	if !bytes.Equal(served(), first) {
		t.Error("a certificate is served before its key is there")
	}
	must(t, os.WriteFile(files.KeyFile, keyPEM, 0o600))
	must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return !bytes.Equal(served(), first), nil
	}))
}

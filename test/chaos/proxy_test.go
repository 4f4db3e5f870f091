package chaos

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// fate is what the proxy does with a request.
type fate string

const (
	passed      fate = "passed"
	stuck       fate = "stuck"       // never reaches the server
	gated       fate = "gated"       // reaches it once the gate opens
	unheard     fate = "unheard"     // succeeds, and the reply never comes
	lost        fate = "lost"        // succeeds, and the stream is reset
	masked      fate = "masked"      // succeeds, and is answered with 500
	slow        fate = "slow"        // is delayed both ways
	throttled   fate = "429"         // is refused
	forbidden   fate = "403"         // is refused, as by a server that has not read its roles yet
	failed      fate = "500"         // is refused
	conflicting fate = "409"         // is refused
	expired     fate = "410"         // is a watch from a version that is too old
	given       fate = "given up"    // was gated, and the client did not wait
	unreachable fate = "unreachable" // was passed on, and the server was down
)

// proxy stands between one scheduler and the test's API server.
type proxy struct {
	kubeconfig string
	upstream   *httputil.ReverseProxy
	gate       chan struct{}
	stalled    atomic.Bool  // watches deliver nothing meanwhile
	withheld   atomic.Int64 // changes to pods that a stalled watch has held up
	writes     atomic.Int64

	mu      sync.Mutex // guards the rest, and is held while rule runs
	rule    func(*http.Request) fate
	counts  map[fate]int
	binds   map[fate]int
	watches context.Context
	cut     context.CancelFunc
}

func startProxy(t *testing.T, cp *controlplane.ControlPlane) *proxy {
	target, err := url.Parse(cp.Config.Host)
	must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cp.Config))
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	p := &proxy{
		kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), gate: make(chan struct{}), counts: map[fate]int{}, binds: map[fate]int{},
		upstream: &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
		},
	}
	p.upstream.ModifyResponse = func(reply *http.Response) error {
		if reply.StatusCode == http.StatusForbidden {
			p.record(reply.Request, forbidden)
		}
		return nil
	}
	p.upstream.ErrorHandler = func(_ http.ResponseWriter, r *http.Request, _ error) {
		if r.Context().Err() == nil {
			p.record(r, unreachable)
		}
		panic(http.ErrAbortHandler)
	}
	p.watches, p.cut = context.WithCancel(t.Context())
	server := httptest.NewUnstartedServer(p)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "proxy",
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {Token: accountToken(t, cp)}},
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: authority}},
	}, p.kubeconfig))
	return p
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func isBind(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/binding") }

func boundPod(r *http.Request) string { return path.Base(path.Dir(r.URL.Path)) }

// obey sets the rule for new requests. nil passes them all.
func (p *proxy) obey(rule func(*http.Request) fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

func (p *proxy) cutWatches(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.watches, p.cut = context.WithCancel(ctx)
}

func (p *proxy) record(r *http.Request, f fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts[f]++; isBind(r) {
		p.binds[f]++
	}
}

// met returns how many requests have met a fate, and how many of those were binds.
func (p *proxy) met(f fate) (requests, binds int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[f], p.binds[f]
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	if r.Body = io.NopCloser(bytes.NewReader(body)); r.Method != http.MethodGet {
		p.writes.Add(1)
	}
	p.mu.Lock()
	f, watches := passed, p.watches
	if p.rule != nil {
		f = p.rule(r)
	}
	p.mu.Unlock()

	switch f {
	case unheard, lost, masked, slow:
		p.spoilReply(w, r, f)
		return
	}
	p.record(r, f)
	switch f {
	case stuck:
		<-r.Context().Done()
	case gated:
		select {
		case <-p.gate:
			p.upstream.ServeHTTP(w, r)
		case <-r.Context().Done():
			p.record(r, given)
		}
	case throttled:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "injected", http.StatusTooManyRequests)
	case forbidden:
		http.Error(w, "injected", http.StatusForbidden)
	case conflicting:
		http.Error(w, "injected", http.StatusConflict)
	case failed:
		http.Error(w, "injected", http.StatusInternalServerError)
	case expired:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410,"message":"too old resource version"}}`)
	default:
		if isWatch(r) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(watches, cancel)()
			// The reverse proxy resets a broken stream only if it finds a server here. A clean end makes the client resume.
			ctx = context.WithValue(ctx, http.ServerContextKey, nil)
			w, r = stallingWriter{w, ctx, p, path.Base(r.URL.Path)}, r.WithContext(ctx)
		}
		p.upstream.ServeHTTP(w, r)
	}
}

// spoilReply lets the server do the work. It counts only requests that succeeded there.
func (p *proxy) spoilReply(w http.ResponseWriter, r *http.Request, f fate) {
	const delay = 300 * time.Millisecond
	if f == slow {
		sleep(r.Context(), delay)
	}
	reply := httptest.NewRecorder()
	if p.upstream.ServeHTTP(reply, r); reply.Code < http.StatusMultipleChoices {
		p.record(r, f)
	}
	switch f {
	case unheard:
		<-r.Context().Done()
	case lost:
		panic(http.ErrAbortHandler)
	case masked:
		http.Error(w, "injected", http.StatusInternalServerError)
	default:
		sleep(r.Context(), delay)
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the client may have gone
	}
}

type stallingWriter struct {
	http.ResponseWriter
	ctx      context.Context
	proxy    *proxy
	resource string
}

func (s stallingWriter) Write(data []byte) (int, error) {
	if s.proxy.stalled.Load() && s.resource == "pods" {
		s.proxy.withheld.Add(1)
	}
	for s.proxy.stalled.Load() {
		if !sleep(s.ctx, 10*time.Millisecond) {
			return 0, s.ctx.Err()
		}
	}
	return s.ResponseWriter.Write(data)
}

func (s stallingWriter) Unwrap() http.ResponseWriter { return s.ResponseWriter }

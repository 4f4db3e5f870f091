// Package serving answers probes and scrapes, as kube-scheduler does.
package serving

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"strconv"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/component-base/metrics/prometheus/slis"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// Options say what to serve, and where.
type Options struct {
	config.Serving
	// Connection reviews callers, unless Serving names other kubeconfigs.
	Connection         apiclient.Connection
	Metrics, Resources http.Handler
	Config             *schedulerv1.KubeSchedulerConfiguration
	// Lease fails for a leader that is stuck past its lease.
	Lease healthz.HealthChecker
	// Loaded reports whether the cluster's state and the policies have been read.
	Loaded func() bool
	// Held, if set, reports whether no pod is placed because rules were missing at the start.
	Held func() bool
	// Stopping is closed when shutdown begins.
	Stopping <-chan struct{}
	Log      *slog.Logger
}

// Server is the open ports.
type Server struct {
	servers     []*http.Server
	stopWatches context.CancelFunc // of certificates
	running     sync.WaitGroup
}

// Start opens the ports that are not 0, and serves them until Close. Its errors name the flag at fault.
func Start(ctx context.Context, opts Options) (*Server, error) {
	// The ports stay open during shutdown, after ctx has ended.
	watching, stopWatches := context.WithCancel(context.WithoutCancel(ctx))
	s := &Server{stopWatches: stopWatches}
	err := s.startSecure(watching, opts)
	if err == nil && opts.Port != 0 {
		err = s.listen(ctx, &http.Server{Handler: opts.basicRoutes()}, "--port", opts.Address, opts.Port, opts.Log)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends all connections at once.
func (s *Server) Close() {
	for _, server := range s.servers {
		_ = server.Close() // the port is given up whatever the error
	}
	s.stopWatches()
	s.running.Wait()
}

func (s *Server) startSecure(ctx context.Context, opts Options) error {
	if opts.SecurePort == 0 {
		return nil
	}
	tlsConfig, err := s.newTLSConfig(ctx, opts.Serving)
	if err != nil {
		return err
	}
	handler, err := s.protect(ctx, opts, opts.allRoutes())
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler, TLSConfig: tlsConfig,
		Protocols: &http.Protocols{}, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: opts.HTTP2Streams},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(!opts.DisableHTTP2)
	if opts.Profiling && opts.ContentionProfiling {
		runtime.SetBlockProfileRate(1)
	}
	return s.listen(ctx, server, "--secure-port", opts.BindAddress, opts.SecurePort, opts.Log)
}

func (s *Server) listen(ctx context.Context, server *http.Server, flag, address string, port int, log *slog.Logger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	if err != nil {
		return fmt.Errorf("%s: %w; choose another port, or 0 for none", flag, err)
	}
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = 10*time.Second, 90*time.Second, 1<<16
	// Every port scan and TCP probe is a failed handshake.
	server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	scheme, serve := "http", server.Serve
	if server.TLSConfig != nil {
		scheme, serve = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	log.Info("Serving", "url", scheme+"://"+listener.Addr().String())
	s.servers = append(s.servers, server)
	s.running.Go(func() {
		defer listener.Close()
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Stopped serving", "flag", flag, "err", err)
		}
	})
	return nil
}

// basicRoutes are those that name no pod and cost little.
func (o Options) basicRoutes() *http.ServeMux {
	loaded := healthz.NamedCheck("sched-handler-sync", func(*http.Request) error {
		if !o.Loaded() {
			return errors.New("the cluster's state or the policies are not loaded yet")
		}
		if o.Held != nil && o.Held() {
			return errors.New("no pod is placed, because a ConfigMap of policies was broken or a filter was missing at the start")
		}
		return nil
	})
	mux := http.NewServeMux()
	healthz.InstallLivezHandler(mux, healthz.PingHealthz)
	healthz.InstallHandler(mux, o.Lease)
	healthz.InstallReadyzHandler(mux, o.Lease, loaded, healthz.NewShutdownHealthz(o.Stopping))
	slis.SLIMetrics{}.Install(mux)
	mux.Handle("GET /metrics", o.Metrics)
	return mux
}

func (o Options) allRoutes() *http.ServeMux {
	mux := o.basicRoutes()
	mux.Handle("GET /metrics/resources", o.Resources)
	mux.HandleFunc("GET /configz", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]*schedulerv1.KubeSchedulerConfiguration{"componentconfig": o.Config})
	})
	if o.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}

package config

import (
	"cmp"
	"fmt"
	"net"
	"time"

	"github.com/spf13/pflag"
)

// Serving says where health and metrics are served. A port of 0 is not opened.
type Serving struct {
	BindAddress string
	SecurePort  int
	// Address and Port are for plain HTTP.
	Address string
	Port    int

	TLS                            TLS
	Auth                           Auth
	DisableHTTP2                   bool
	HTTP2Streams                   int
	Profiling, ContentionProfiling bool
	DisabledMetrics                []string
}

// TLS holds the settings of the secure port's certificate and protocol.
type TLS struct {
	CertFile, KeyFile, CertDir string
	MinVersion                 string
	CipherSuites               []string
	Curves                     []int32
}

// Auth holds the settings of delegated authentication and authorization.
type Auth struct {
	TokenKubeconfig, AccessKubeconfig string
	TokenTTL, AllowedTTL, DeniedTTL   time.Duration
	ClientCAFile                      string
	SkipLookup, TolerateLookupFailure bool
	OpenPaths                         []string
}

// Enabled reports whether any port is opened.
func (s Serving) Enabled() bool { return s.SecurePort != 0 || s.Port != 0 }

var (
	bindAddress         = setting{flag: "bind-address"}
	securePort          = setting{flag: "secure-port"}
	plainAddress        = setting{flag: "address"}
	plainPort           = setting{flag: "port"}
	certFile            = setting{flag: "tls-cert-file"}
	keyFile             = setting{flag: "tls-private-key-file"}
	http2Streams        = setting{flag: "http2-max-streams-per-connection"}
	profiling           = setting{"profiling", "enableProfiling"}
	contentionProfiling = setting{"contention-profiling", "enableContentionProfiling"}
)

func (s *Serving) register(set *pflag.FlagSet) {
	set.StringVar(&s.BindAddress, bindAddress.flag, "0.0.0.0", "`IP` address to listen on")
	set.IntVar(&s.SecurePort, securePort.flag, 10259, "HTTPS `port` for health, metrics and profiles; 0 for none")
	set.IntVar(&s.Port, plainPort.flag, 0, "plain HTTP `port` for health and metrics, open to anyone who can reach it (default: none)")
	set.StringVar(&s.Address, plainAddress.flag, "", "`IP` address for --port (default: --bind-address)")
	set.BoolVar(&s.Profiling, profiling.flag, true, "serve /debug/pprof/ on the secure port")
	set.BoolVar(&s.ContentionProfiling, contentionProfiling.flag, false, "also record where goroutines block, which costs CPU")
	set.StringSliceVar(&s.DisabledMetrics, "disabled-metrics", nil, "`names` of metrics to leave out")

	t := &s.TLS
	set.StringVar(&t.CertFile, certFile.flag, "", "certificate `file` (default: a self-signed one)")
	set.StringVar(&t.KeyFile, keyFile.flag, "", "`file` with that certificate's key")
	set.StringVar(&t.CertDir, "cert-dir", "", "`folder` that keeps the self-signed certificate (default: memory)")
	set.StringVar(&t.MinVersion, "tls-min-version", "VersionTLS12", "oldest TLS `version` to accept")
	set.StringSliceVar(&t.CipherSuites, "tls-cipher-suites", nil, "`names` of the cipher suites to accept (default: Go's)")
	set.Int32SliceVar(&t.Curves, "tls-curve-preferences", nil, "`numbers` of the key exchanges to accept, as in Go's tls.CurveID (default: Go's)")
	set.BoolVar(&s.DisableHTTP2, "disable-http2-serving", false, "serve HTTP/1.1 only")
	set.IntVar(&s.HTTP2Streams, http2Streams.flag, 0, "`number` of requests at once on an HTTP/2 connection (default: Go's)")

	a := &s.Auth
	set.StringVar(&a.TokenKubeconfig, "authentication-kubeconfig", "", "kubeconfig `file` for reviewing tokens (default: the scheduler's own credentials)")
	set.DurationVar(&a.TokenTTL, "authentication-token-webhook-cache-ttl", 10*time.Second, "how long a token's review is remembered")
	set.StringVar(&a.ClientCAFile, "client-ca-file", "", "`file` of authorities for client certificates (default: the cluster's)")
	set.BoolVar(&a.SkipLookup, "authentication-skip-lookup", false, "do not ask the cluster for those authorities")
	set.BoolVar(&a.TolerateLookupFailure, "authentication-tolerate-lookup-failure", true, "start even if the cluster does not give them")
	set.StringVar(&a.AccessKubeconfig, "authorization-kubeconfig", "", "kubeconfig `file` for reviewing access (default: the scheduler's own credentials)")
	set.StringSliceVar(&a.OpenPaths, "authorization-always-allow-paths", []string{"/healthz", "/readyz", "/livez"}, "`paths` that anyone may read")
	set.DurationVar(&a.AllowedTTL, "authorization-webhook-cache-authorized-ttl", 10*time.Second, "how long a permission is remembered")
	set.DurationVar(&a.DeniedTTL, "authorization-webhook-cache-unauthorized-ttl", 10*time.Second, "how long a refusal is remembered")
}

func (d *draft) checkServing() error {
	s := &d.Serving
	s.Address = cmp.Or(s.Address, s.BindAddress)
	switch {
	case s.SecurePort < 0 || s.SecurePort > 65535:
		return d.errorf(securePort, "%d is not a port; use 0 to 65535", s.SecurePort)
	case s.Port < 0 || s.Port > 65535:
		return d.errorf(plainPort, "%d is not a port; use 0 to 65535", s.Port)
	case s.Port != 0 && s.Port == s.SecurePort:
		return d.errorf(plainPort, "%d is also the secure port; use another, or --secure-port=0", s.Port)
	case s.BindAddress != "" && net.ParseIP(s.BindAddress) == nil:
		return d.errorf(bindAddress, "%q is not an IP address", s.BindAddress)
	case s.Address != "" && net.ParseIP(s.Address) == nil:
		return d.errorf(plainAddress, "%q is not an IP address", s.Address)
	case (s.TLS.CertFile == "") != (s.TLS.KeyFile == ""):
		return fmt.Errorf("--%s and --%s go together; give both or neither", certFile.flag, keyFile.flag)
	case s.HTTP2Streams < 0:
		return d.errorf(http2Streams, "%d is negative; use 0 or more", s.HTTP2Streams)
	}
	return nil
}

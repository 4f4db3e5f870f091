package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/config"
	"github.com/spf13/pflag"
)

// PrometheusFlags say how to reach Prometheus. Nothing else does, so that a policy's author cannot direct a request.
type PrometheusFlags struct {
	URL, TokenFile, CAFile, HTTPConfig string
}

// Register adds the flags to set.
func (f *PrometheusFlags) Register(set *pflag.FlagSet) {
	set.StringVar(&f.URL, "prometheus-url", "", "`URL` of the Prometheus that answers the queries of feeds")
	set.StringVar(&f.TokenFile, "prometheus-token-file", "", "`file` with a bearer token for it")
	set.StringVar(&f.CAFile, "prometheus-ca-file", "", "`file` of the certificates to trust for it (default: the system's)")
	set.StringVar(&f.HTTPConfig, "prometheus-http-config", "",
		"`file` of headers and other credentials for it, in the form of Prometheus's own http_config")
}

// Open sends no request. It returns nil if there is no URL. No error quotes the URL, which may hold a password.
func (f PrometheusFlags) Open() (*Prometheus, error) {
	if f == (PrometheusFlags{}) {
		return nil, nil
	}
	if f.URL == "" {
		return nil, errors.New("the other --prometheus flags need --prometheus-url")
	}
	address, err := url.Parse(f.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("--prometheus-url: want http:// or https://, then a host, as in http://prometheus.monitoring:9090")
	}
	if address.User != nil && f.TokenFile != "" {
		return nil, errors.New("--prometheus-url has a user name, so it cannot go with --prometheus-token-file")
	}
	next, err := f.transport()
	if err != nil {
		return nil, err
	}
	p := &Prometheus{limits: defaultLimits, hide: hider(address)}
	client, err := api.NewClient(api.Config{Address: f.URL, Client: &http.Client{
		Transport: limitedReplies{next, &p.limits},
		// The token would follow a redirect to any host.
		CheckRedirect: func(*http.Request, []*http.Request) error {
			return errRedirect
		},
	}})
	if err != nil {
		return nil, fmt.Errorf("--prometheus-url: %s", p.hide.Replace(err.Error()))
	}
	p.api = promv1.NewAPI(overloadAware{client})
	return p, nil
}

// transport reads the files of credentials and certificates again for each request, so they may rotate.
func (f PrometheusFlags) transport() (http.RoundTripper, error) {
	settings := new(config.DefaultHTTPClientConfig)
	if f.HTTPConfig != "" {
		var err error
		if settings, _, err = config.LoadHTTPConfigFile(f.HTTPConfig); err != nil {
			return nil, fmt.Errorf("--prometheus-http-config: %s: %w", f.HTTPConfig, err)
		}
	}
	settings.ProxyFromEnvironment = settings.ProxyURL.URL == nil
	if f.TokenFile != "" {
		if _, err := os.ReadFile(f.TokenFile); err != nil {
			return nil, fmt.Errorf("--prometheus-token-file: %w", err)
		}
		settings.Authorization = &config.Authorization{CredentialsFile: f.TokenFile}
	}
	if f.CAFile != "" {
		if _, err := config.NewTLSConfig(&config.TLSConfig{CAFile: f.CAFile}); err != nil {
			return nil, fmt.Errorf("--prometheus-ca-file: %s: %w", f.CAFile, err)
		}
		settings.TLSConfig.CAFile = f.CAFile
	}
	if err := settings.Validate(); err != nil {
		return nil, fmt.Errorf("--prometheus-http-config: %s, with the other flags: %w", f.HTTPConfig, err)
	}
	next, err := config.NewRoundTripperFromConfig(*settings, "prometheus")
	if err != nil {
		return nil, fmt.Errorf("--prometheus-http-config: %s: %w", f.HTTPConfig, err)
	}
	return next, nil
}

func hider(address *url.URL) *strings.Replacer {
	const host = "HOST"
	return strings.NewReplacer(address.Host, host, address.Hostname(), host)
}

// overloadError is a failure that asking again soon would make worse.
type overloadError struct {
	cause      string
	retryAfter time.Duration // the pause that the server asked for, if any
}

func (e *overloadError) Error() string { return e.cause }

// overloadAware gives an *overloadError for 429 and the errors of a server, whose cause and headers the library drops.
type overloadAware struct{ api.Client }

func (c overloadAware) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, body, err := c.Client.Do(ctx, request)
	if err != nil {
		return response, body, err
	}
	code := response.StatusCode
	serverFailed := code >= 500 && code != http.StatusNotImplemented // after that one, the library tries GET
	if !serverFailed && code != http.StatusTooManyRequests {
		return response, body, nil
	}
	var reply struct{ Status, Error string }
	if json.Unmarshal(body, &reply) != nil || reply.Status != "error" {
		reply.Error = "" // a proxy's page, which may repeat the request
	}
	return response, body, &overloadError{
		cause:      fmt.Sprintf("the query failed with status %d: %.500s", code, cmp.Or(reply.Error, http.StatusText(code))),
		retryAfter: retryAfter(response.Header.Get("Retry-After")),
	}
}

// retryAfter reads a number of seconds or a date.
func retryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(header, 10, 32) // 0 if it is absent
	return time.Duration(seconds) * time.Second
}

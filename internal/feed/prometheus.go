package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/spf13/pflag"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

var (
	errNoPrometheus = errors.New("there is no Prometheus to ask; pass --prometheus-url")
	errRedirect     = errors.New("the server redirects; give --prometheus-url the final address")
)

// PrometheusFlags say how to reach Prometheus. Nothing else does, so that the author of a policy cannot direct a request.
type PrometheusFlags struct {
	URL, TokenFile, CAFile string
}

// Register adds the flags to set.
func (f *PrometheusFlags) Register(set *pflag.FlagSet) {
	set.StringVar(&f.URL, "prometheus-url", "", "`URL` of the Prometheus that answers the queries of feeds")
	set.StringVar(&f.TokenFile, "prometheus-token-file", "", "`file` with a bearer token for it, which is read again each minute")
	set.StringVar(&f.CAFile, "prometheus-ca-file", "", "`file` of the certificates to trust for it (default: the system's)")
}

// Prometheus answers instant queries. It is safe for concurrent use.
type Prometheus struct {
	api    promv1.API
	hide   *strings.Replacer // takes the server's address out of a message
	limits limits
}

// Open sends no request. It returns nil if there is no URL. No error quotes the URL, which may hold a password.
func (f PrometheusFlags) Open() (*Prometheus, error) {
	if f.URL == "" && (f.TokenFile != "" || f.CAFile != "") {
		return nil, errors.New("--prometheus-token-file and --prometheus-ca-file need --prometheus-url")
	}
	if f.URL == "" {
		return nil, nil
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
	p.api = promv1.NewAPI(client)
	return p, nil
}

// transport does without transport.New, which logs each URL at -v=6.
func (f PrometheusFlags) transport() (http.RoundTripper, error) {
	tlsConfig, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{CAFile: f.CAFile}})
	if err != nil {
		return nil, fmt.Errorf("--prometheus-ca-file: %s: %w", f.CAFile, err)
	}
	plain := utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig})
	if f.TokenFile == "" {
		return plain, nil
	}
	withToken, err := transport.NewBearerAuthWithRefreshRoundTripper("", f.TokenFile, plain)
	if err != nil {
		return nil, fmt.Errorf("--prometheus-token-file: %w", err)
	}
	return withToken, nil
}

func hider(address *url.URL) *strings.Replacer {
	const host = "HOST"
	return strings.NewReplacer(address.Host, host, address.Hostname(), host)
}

// sample is an entry of a Prometheus feed.
type sample struct {
	Value float64 `json:"value"`
	Time  int64   `json:"time"`
}

// read runs a feed's query. The note says what the result lacks, if anything.
func (p *Prometheus) read(ctx context.Context, f evaluator.Feed) (content loop.Fed, note string, err error) {
	if p == nil {
		return content, "", errNoPrometheus
	}
	ctx, cancel := context.WithTimeout(ctx, p.limits.time)
	defer cancel()
	// Older servers ignore the limit, which is why the reply's size has one too.
	result, notes, _, err := p.api.Query(ctx, f.Prometheus.Query, time.Time{},
		promv1.WithTimeout(p.limits.time), promv1.WithLimit(uint64(p.limits.entries)+1))
	if err != nil {
		return content, "", p.explain(err)
	}
	vector, isVector := result.(model.Vector)
	if !isVector {
		return content, "", fmt.Errorf("the query gives %s; a feed needs an instant vector, as from avg by (%s) (...)",
			describeResult(result), f.Prometheus.Key)
	}
	if err := p.limits.check(len(vector), 0); err != nil {
		return content, "", err
	}
	entries, leftOut, err := entriesOf(vector, f.Prometheus.Key)
	content.FeedUpdate = evaluator.FeedUpdate{Feed: f, Replace: true, Set: entries}
	for i, warning := range notes {
		notes[i] = "Prometheus warns: " + p.hide.Replace(warning)
	}
	slices.Sort(notes)
	return content, strings.Join(append(leftOut, notes...), "; "), err
}

func describeResult(result model.Value) string {
	if result == nil {
		return "no result"
	}
	return "a " + result.Type().String()
}

// entriesOf keys a result by a label. leftOut has no counts or names, so that it changes only when the trouble does.
func entriesOf(vector model.Vector, label string) (entries map[string]evaluator.FeedEntry, leftOut []string, err error) {
	entries = make(map[string]evaluator.FeedEntry, len(vector))
	series := make(map[string]int, len(vector))
	unlabelled, notFinite := 0, 0
	var repeated []string
	for _, s := range vector {
		key, value := string(s.Metric[model.LabelName(label)]), float64(s.Value)
		series[key]++
		switch {
		case s.Histogram != nil:
			return nil, nil, errors.New("the query gives histograms; make them numbers, as with histogram_quantile")
		case key == "":
			unlabelled++
		case series[key] > 1:
			repeated = append(repeated, key)
		case math.IsNaN(value) || math.IsInf(value, 0):
			notFinite++
		default:
			text, _ := json.Marshal(sample{Value: value, Time: s.Timestamp.Unix()}) // a finite number always encodes
			entries[key], err = evaluator.NewFeedEntry(text)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	switch {
	case len(repeated) > 0:
		return nil, nil, fmt.Errorf("several series have %s=%.100q; aggregate them, as in avg by (%s) (...)", label, slices.Min(repeated), label)
	case unlabelled > 0 && unlabelled == len(vector):
		return nil, nil, fmt.Errorf("no series has the label %s", label)
	case unlabelled > 0:
		leftOut = append(leftOut, "series without the label "+label+" are left out")
	}
	if notFinite > 0 {
		leftOut = append(leftOut, "series whose value is NaN or infinite are left out")
	}
	return entries, leftOut, nil
}

// explain never quotes the body of a reply that is not Prometheus's own, since a proxy may repeat the request in it.
func (p *Prometheus) explain(err error) error {
	if errors.Is(err, errRedirect) {
		return errRedirect
	}
	refusal, isRefusal := errors.AsType[*promv1.Error](err)
	if !isRefusal {
		err = p.limits.explain("Prometheus", err)
		if errors.Is(err, errTooLarge) {
			return err
		}
		return errors.New(p.hide.Replace(err.Error()))
	}
	switch {
	case strings.HasSuffix(refusal.Msg, "error: 401"), strings.HasSuffix(refusal.Msg, "error: 403"):
		return fmt.Errorf("the credentials for Prometheus are missing or refused (%s); see --prometheus-token-file", refusal.Msg)
	case refusal.Type == promv1.ErrBadResponse:
		return errors.New("the reply is no instant vector; check the query, and that --prometheus-url leads to Prometheus")
	}
	return fmt.Errorf("the query failed: %.500s", p.hide.Replace(refusal.Msg))
}

package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// maxScrapes at once are served; more get status 503.
const maxScrapes = 8

// Handler serves all series but those of the disabled names.
func (m *Metrics) Handler(disabled []string) http.Handler { return handler(m.registry, disabled) }

func handler(all prometheus.Gatherer, disabled []string) http.Handler {
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := all.Gather()
		return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return slices.Contains(disabled, f.GetName()) }), err
	}), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes})
}

// Transport counts and times the requests sent through next. Any goroutine may use it.
func (m *Metrics) Transport(next http.RoundTripper) http.RoundTripper {
	if m == nil {
		return next
	}
	return meteredTransport{m, next}
}

type meteredTransport struct {
	metrics *Metrics
	next    http.RoundTripper
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	started := time.Now()
	response, err := t.next.RoundTrip(request)
	code := "<error>"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	t.metrics.requests.WithLabelValues(code, request.Method, request.URL.Host).Inc()
	t.metrics.requestTime.WithLabelValues(request.Method, request.URL.Host).Observe(time.Since(started).Seconds())
	return response, err
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (t meteredTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// Package feed reads what *.feed.yaml files ask for: objects of any kind, and the results of Prometheus queries.
//
// [Readers] keeps a running scheduler's feeds up to date, and [Snapshot] reads them once for a command.
// Package evaluator parses the files, and makes the entries into data.
package feed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Limits on one feed. Past any of them it fails, and keeps its last values.
const (
	MaxEntries = 100_000
	// MaxBytes bounds a feed's entries together as JSON, and also each reply of a server.
	MaxBytes = 64 << 20
	// ReadLimit bounds one query, or one list with all its pages.
	ReadLimit = 30 * time.Second
)

// limits are the constants above, which tests lower.
type limits struct {
	entries, bytes int
	time           time.Duration
}

var defaultLimits = limits{entries: MaxEntries, bytes: MaxBytes, time: ReadLimit}

var errTooLarge = errors.New("it is too large")

func (l limits) check(entries, bytes int) error {
	switch {
	case entries > l.entries:
		return fmt.Errorf("%w: it has more than %d entries", errTooLarge, l.entries)
	case bytes > l.bytes:
		return l.tooManyBytes()
	}
	return nil
}

func (l limits) tooManyBytes() error {
	return fmt.Errorf("%w: it has more than %d MiB", errTooLarge, l.bytes>>20)
}

// explain words the failure of a request. The result names no address or port,
// so that it gives nothing away and stays the same for as long as the cause does.
func (l limits) explain(server string, err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return l.tooManyBytes()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer within %s", server, l.time)
	}
	if cause, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot reach %s: %s", server, cause.Err)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach %s: %w", server, cause.Err)
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach %s: %w", server, cause.Err)
	}
	return err
}

// limitedReplies cuts off each reply that is longer than the limit, except for a watch, which has no end.
type limitedReplies struct {
	next   http.RoundTripper
	limits *limits
}

func (l limitedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil && request.URL.Query().Get("watch") != "true" {
		response.Body = http.MaxBytesReader(nil, response.Body, int64(l.limits.bytes))
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (l limitedReplies) WrappedRoundTripper() http.RoundTripper { return l.next }

// Servers are where feeds are read from.
type Servers struct {
	Cluster    *Cluster    // nil if there is none
	Prometheus *Prometheus // nil if there is none
}

// definition is what a feed reads, and how often. Moving a feed to another file does not change it.
type definition struct {
	key        string
	objects    evaluator.ObjectFeed
	prometheus evaluator.PrometheusFeed
	every      time.Duration
	fallback   string
}

func definitionOf(f evaluator.Feed) definition {
	d := definition{key: f.Key, every: f.Every, fallback: f.Default}
	if f.Objects != nil {
		d.objects = *f.Objects
	}
	if f.Prometheus != nil {
		d.prometheus = *f.Prometheus
	}
	return d
}

// Describe says in a few words what a feed reads.
func Describe(f evaluator.Feed) string {
	if f.Prometheus != nil {
		return fmt.Sprintf("Prometheus query %q, by label %s", f.Prometheus.Query, f.Prometheus.Key)
	}
	words := []string{f.Objects.Kind, "objects of", f.Objects.APIVersion}
	if f.Objects.Namespace != "" {
		words = append(words, "in namespace", f.Objects.Namespace)
	}
	if f.Objects.Selector != "" {
		words = append(words, "that match", f.Objects.Selector)
	}
	return strings.Join(words, " ")
}

package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

var (
	errNoPrometheus = errors.New("there is no Prometheus to ask; pass --prometheus-url")
	errRedirect     = errors.New("the server redirects; give --prometheus-url the final address")
	errNoVector     = errors.New(
		"the reply is no instant vector; check the query, and that --prometheus-url leads to Prometheus")
)

// Prometheus answers instant queries. It is safe for concurrent use.
type Prometheus struct {
	// At, unless it is zero, is the time to ask about in place of the present. Set it before the first query.
	At time.Time

	api    promv1.API
	hide   *strings.Replacer // takes the server's address out of a message
	limits limits
}

// sample is an entry of a Prometheus feed.
type sample struct {
	Value float64 `json:"value"`
	Time  int64   `json:"time"`
}

// answer is the result of a feed's query.
type answer struct {
	entries map[string]evaluator.FeedEntry
	note    string // what it lacks, if anything
	// partial tells that it came with a warning. That is how Thanos says that some of its stores are down.
	partial bool
}

func (a answer) content(f evaluator.Feed) loop.Fed {
	return loop.Fed{FeedUpdate: evaluator.FeedUpdate{Feed: f, Replace: true, Set: a.entries}}
}

// read runs a feed's query.
func (p *Prometheus) read(ctx context.Context, f evaluator.Feed) (answer, error) {
	if p == nil {
		return answer{}, errNoPrometheus
	}
	ctx, cancel := context.WithTimeout(ctx, p.limits.time)
	defer cancel()
	// Older servers ignore the limit, which is why the reply's size has one too.
	result, warnings, _, err := p.api.Query(ctx, f.Prometheus.Query, p.At,
		promv1.WithTimeout(p.limits.time), promv1.WithLimit(uint64(p.limits.entries)+1))
	if err != nil {
		return answer{}, p.explain(err)
	}
	vector, isVector := result.(model.Vector)
	if !isVector {
		return answer{}, fmt.Errorf("the query gives %s; a feed needs an instant vector, as from avg by (%s) (...)",
			describeResult(result), f.Prometheus.Key)
	}
	if len(vector) == 0 && !p.At.IsZero() { // as for any time in the future, or past its retention
		return answer{}, outage{fmt.Errorf("the query gives no series at %s", p.At.Format(time.RFC3339))}
	}
	if err := p.limits.check(len(vector), 0); err != nil {
		return answer{}, err
	}
	entries, notes, err := entriesOf(vector, f.Prometheus.Key)
	if err != nil {
		return answer{}, err
	}
	if len(warnings) > 0 {
		slices.Sort(warnings)
		warning := fmt.Sprintf("Prometheus warns: %.500s", p.hide.Replace(strings.Join(warnings, "; ")))
		if len(vector) == 0 {
			return answer{}, outage{fmt.Errorf("the reply has no series, and %s", warning)}
		}
		notes = append(notes, warning)
	}
	return answer{entries: entries, note: joinNotes(notes...), partial: len(warnings) > 0}, nil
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
		if s == nil || s.Timestamp == 0 { // null, or a series with no value
			return nil, nil, errNoVector
		}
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
	if overload, ok := errors.AsType[*overloadError](err); ok {
		return outage{&overloadError{cause: p.hide.Replace(overload.cause), retryAfter: overload.retryAfter}}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return outage{&overloadError{cause: p.limits.explain("Prometheus", err).Error()}}
	}
	refusal, isRefusal := errors.AsType[*promv1.Error](err)
	if !isRefusal {
		err = p.limits.explain("Prometheus", err)
		if errors.Is(err, errTooLarge) {
			return err
		}
		return outage{errors.New(p.hide.Replace(err.Error()))}
	}
	switch {
	case strings.HasSuffix(refusal.Msg, "error: 401"), strings.HasSuffix(refusal.Msg, "error: 403"):
		return fmt.Errorf("the credentials for Prometheus are missing or refused (%s); see --prometheus-token-file, "+
			"or --prometheus-http-config for a password, a certificate or a header such as X-Scope-OrgID", refusal.Msg)
	case refusal.Type == promv1.ErrBadResponse:
		return errNoVector
	}
	err = fmt.Errorf("the query failed: %.500s", p.hide.Replace(refusal.Msg))
	if refusal.Type == promv1.ErrBadData {
		return err
	}
	return outage{err} // such as a proxy that has no server behind it, or a store that is down
}

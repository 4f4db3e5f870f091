package feed

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// reply is what a server that stands in for Prometheus answers.
type reply struct {
	code             int
	body, retryAfter string
}

func vectorReply(series, more string) reply {
	const format = `{"status": "success", %s "data": {"resultType": "vector", "result": [%s]}}`
	return reply{code: http.StatusOK, body: fmt.Sprintf(format, more, series)}
}

func nodeSample(node string, value int) string {
	return fmt.Sprintf(`{"metric": {"node": %q}, "value": [6000, "%d"]}`, node, value)
}

// answering returns a client of a server that gives a reply, and a function that changes it.
func answering(t *testing.T, first reply) (*Prometheus, func(reply)) {
	var current atomic.Pointer[reply]
	current.Store(&first)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r := current.Load()
		w.Header().Set("Retry-After", r.retryAfter)
		w.WriteHeader(r.code)
		fmt.Fprint(w, r.body)
	}))
	t.Cleanup(server.Close)
	return open(t, PrometheusFlags{URL: server.URL}), func(next reply) { current.Store(&next) }
}

const storeDown = `"warnings": ["a store is down"],`

var hourly = evaluator.Feed{Prometheus: &evaluator.PrometheusFeed{Query: "load", Key: "node"}, Every: time.Hour}

func TestOddRepliesFail(t *testing.T) {
	const noVector = "the reply is no instant vector"
	ok := func(body string) reply { return reply{code: http.StatusOK, body: body} }
	for given, want := range map[reply]string{
		vectorReply("null", ""):                                       noVector,
		vectorReply(nodeSample("a", 1)+", null", ""):                  noVector,
		vectorReply(`{"metric": {"node": "a"}}`, ""):                  noVector,
		vectorReply(`{"metric": {"node": "a"}, "value": null}`, ""):   noVector,
		vectorReply(`{"metric": {"node": "a"}, "value": [null]}`, ""): noVector,
		vectorReply(`{"histogram": [1, {"buckets": [null]}]}`, ""):    "histograms",
		ok("[null]"): noVector,
		ok("null"):   "no result",
		ok(`{"status": "success", "data": null}`):                                                    "no result",
		ok(`{"status": "success", "data": {"resultType": "matrix", "result": [null]}}`):              "a matrix",
		vectorReply("", storeDown):                                                                   "no series, and Prometheus warns: a store is down",
		{code: 503, body: `{"status": "error", "errorType": "timeout", "error": "query timed out"}`}: "503: query timed out",
		{code: 502, body: "<html>the request's headers"}:                                             "502: Bad Gateway",
	} {
		p, _ := answering(t, given)
		if _, err := p.read(t.Context(), hourly); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", given.body, err, want)
		}
	}
}

func TestAnOverloadedServerGetsARest(t *testing.T) {
	for given, want := range map[reply]string{
		{code: 503}:                          "[10s 20s 40s 1m20s]",
		{code: 429, retryAfter: "30"}:        "[30s 30s 40s 1m20s]",
		{code: 503, retryAfter: "999999999"}: "[1h0m0s 1h0m0s 1h0m0s 1h0m0s]",
		{code: 404}:                          "[1s 2s 4s 8s]",
	} {
		p, _ := answering(t, given)
		r := &reader{feed: hourly}
		var pauses []time.Duration
		for range 4 {
			_, err := p.read(t.Context(), hourly)
			pauses = append(pauses, r.pauseAfter(err, 0))
		}
		if got := fmt.Sprint(pauses); got != want {
			t.Errorf("%+v: got %s, want %s", given, got, want)
		}
	}
}

func TestAPartialReplyLosesNoEntry(t *testing.T) {
	t.Parallel()
	p, answer := answering(t, vectorReply(nodeSample("a", 1)+","+nodeSample("b", 1), ""))
	r := newRig(t, Servers{Prometheus: p})
	r.use(queryFeed("load"), loads)
	r.sees(`{"a":1,"b":1}`)
	answer(vectorReply(nodeSample("a", 2), storeDown))
	r.sees(`{"a":2,"b":1}`)
	answer(vectorReply("", storeDown))
	r.reports("load", "fails, and keeps its last values")
	r.sees(`{"a":2,"b":1}`)
	answer(vectorReply(nodeSample("a", 3), ""))
	r.sees(`{"a":3}`)
}

const withDefault = "load: {prometheus: {query: load, key: node, every: 1s}, default: {any: {value: 7}}}"

func TestADefaultServesUntilTheFirstReading(t *testing.T) {
	t.Parallel()
	p, answer := answering(t, reply{code: 503})
	r := newRig(t, Servers{Prometheus: p})
	r.use(withDefault, loads)
	r.sees(`{"any":7}`)
	if status := r.reports("load", "so data.load has its default value"); status.Up || !status.LastSuccess.IsZero() {
		t.Errorf("the status is %+v", status)
	}
	answer(vectorReply(nodeSample("a", 1), ""))
	r.sees(`{"a":1}`)
	answer(reply{code: 503})
	r.reports("load", "fails, and keeps its last values")
	r.sees(`{"a":1}`)
}

func TestADefaultStandsInOnlyForAnOutage(t *testing.T) {
	const scalar = `{"status": "success", "data": {"resultType": "scalar", "result": [6000, "1"]}}`
	refusal := func(code int, kind string) reply {
		return reply{code: code, body: fmt.Sprintf(`{"status": "error", "errorType": %q, "error": "no"}`, kind)}
	}
	for given, want := range map[reply]bool{
		{code: 503}:                true,
		{code: 404}:                true, // an ingress with no backend
		refusal(422, "execution"):  true, // a store is down
		vectorReply("", storeDown): true,
		refusal(400, "bad_data"):   false,
		{code: 401}:                false,
		{code: 200, body: scalar}:  false,
		vectorReply(`{"metric": {"host": "a"}, "value": [6000, "1"]}`, ""): false,
		vectorReply(nodeSample("a", 1)+","+nodeSample("a", 2), ""):         false,
	} {
		p, _ := answering(t, given)
		var snapshot Snapshot
		set := compile(t, withDefault, loads)
		troubled := snapshot.Read(t.Context(), Servers{Prometheus: p}, set.Feeds())
		if len(troubled) != 1 || troubled[0].Defaulted != want || (len(snapshot.Contents(set, nil)) == 1) != want {
			t.Errorf("%+v: got %+v, want the default: %t", given, troubled, want)
		}
	}
}

func TestASchedulerWithNoPrometheusUsesNoDefault(t *testing.T) {
	r := newRig(t, Servers{})
	r.use(withDefault, loads)
	r.reports("load", "so rules that read data.load fail: there is no Prometheus to ask")
	r.says("has not been read yet")
}

func TestADefaultIsWithdrawnOnceTheFeedIsKnownToBeWrong(t *testing.T) {
	t.Parallel()
	p, answer := answering(t, reply{code: 503})
	r := newRig(t, Servers{Prometheus: p})
	r.use(strings.Replace(withDefault, "any:", `"n":`, 1), "data.load[input.node.metadata.name].value")
	r.sees("7")
	answer(reply{code: 400, body: `{"status": "error", "errorType": "bad_data", "error": "parse error"}`})
	r.reports("load", "so rules that read data.load fail: the query failed: parse error")
	r.says("has not been read yet")
	answer(vectorReply(nodeSample("n", 1), ""))
	r.sees("1")
}

func TestADefaultDoesNotStandInForASlowReading(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(server.Close)
	r := newRig(t, Servers{Prometheus: open(t, PrometheusFlags{URL: server.URL})})
	r.readers.firstWait = time.Millisecond
	r.use(withDefault, loads)
	r.says("has not been read yet")
}

func TestASnapshotTellsOfKeysThatNameNoNode(t *testing.T) {
	for key, want := range map[string]int{"n": 0, "192.0.2.7:9100": 1} {
		p, _ := answering(t, vectorReply(nodeSample("other", 1)+","+nodeSample(key, 1), ""))
		for shown, want := range map[string]int{"data.load[input.node.metadata.name]": want, loads: 0} {
			snapshot, feeds := Snapshot{IsNode: isNode}, compile(t, queryFeed("load"), shown).Feeds()
			if troubled := snapshot.Read(t.Context(), Servers{Prometheus: p}, feeds); len(troubled) != want {
				t.Errorf("with the key %s and a rule over %s: %+v", key, shown, troubled)
			}
		}
	}
}

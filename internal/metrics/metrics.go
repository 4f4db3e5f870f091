// Package metrics holds the Prometheus series: kube-scheduler's, under its
// names, labels and buckets, and those about policies.
package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/policyscheduler/policy-scheduler/internal/version"
)

// Result is how an attempt ended.
type Result string

// The results.
const (
	Scheduled     Result = "scheduled"
	Unschedulable Result = "unschedulable"
	Error         Result = "error"
)

// Statuses of a stage.
const (
	StageSuccess       = "Success"
	StageUnschedulable = "Unschedulable"
	StageError         = "Error"
)

// manyAttempts and more share one label value.
const manyAttempts = 15

// Metrics records nothing if it is nil. The methods that record belong to the scheduler's loop.
type Metrics struct {
	registry *prometheus.Registry

	attempts, incoming     *children[prometheus.Counter]
	attemptTime, stageTime *children[prometheus.Observer]
	podTime                *children[prometheus.Observer]
	decisionTime           prometheus.Observer
	podAttempts, victims   prometheus.Observer
	preemptions            prometheus.Counter
	policies               policyFamilies
	breakers               breakerFamilies
	requests, moves        *prometheus.CounterVec
	requestTime            *prometheus.HistogramVec
	profiles, movers       []string
}

// New returns the metrics of a scheduler with these profiles.
func New(profiles []string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), profiles: profiles}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	doubling := prometheus.ExponentialBuckets

	m.attempts = cached(m.counter("scheduler_schedule_attempts_total",
		"Attempts to schedule a pod, by result.", "result", "profile").WithLabelValues)
	m.incoming = cached(m.counter("scheduler_queue_incoming_pods_total",
		"Pods that entered each queue, by cause.", "queue", "event").WithLabelValues)
	m.attemptTime = cached(m.histogram("scheduler_scheduling_attempt_duration_seconds",
		"Time of one attempt, with its bind.", doubling(0.001, 2, 15), "result", "profile").WithLabelValues)
	m.stageTime = cached(m.histogram("scheduler_framework_extension_point_duration_seconds",
		"Time of one stage of an attempt.", doubling(0.0001, 2, 12), "extension_point", "status", "profile").WithLabelValues)
	m.podTime = cached(m.histogram("scheduler_pod_scheduling_sli_duration_seconds",
		"Time from a pod being ready to schedule until it is bound.", doubling(0.01, 2, 20), "attempts").WithLabelValues)
	m.decisionTime = m.histogram("scheduler_scheduling_algorithm_duration_seconds",
		"Time of one decision, without its bind.", doubling(0.001, 2, 15)).WithLabelValues()
	m.podAttempts = m.histogram("scheduler_pod_scheduling_attempts",
		"Attempts that a bound pod needed.", doubling(1, 2, 5)).WithLabelValues()
	m.victims = m.histogram("scheduler_preemption_victims",
		"Pods evicted by one preemption.", doubling(1, 2, 7)).WithLabelValues()
	m.preemptions = m.counter("scheduler_preemption_attempts_total",
		"Searches for pods to evict, fruitless ones too.").WithLabelValues()
	m.requests = m.counter("rest_client_requests_total",
		"Requests to the API server, by status code.", "code", "method", "host")
	m.requestTime = m.histogram("rest_client_request_duration_seconds",
		"Time until the API server starts to reply.", []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60}, "verb", "host")
	m.moves = m.counter("policy_scheduler_moves_total", "Moves of running pods, by what became of them.", "policy",
		"result")
	m.policies = m.newPolicyFamilies()
	m.breakers = m.newBreakerFamilies()
	promauto.With(m.registry).NewGauge(prometheus.GaugeOpts{
		Name: "policy_scheduler_build_info", Help: "Always 1; the label names the build.", ConstLabels: prometheus.Labels{"version": version.Version},
	}).Set(1)

	// A series that starts at 0 lets rate() see its first event.
	for _, profile := range profiles {
		for _, result := range []Result{Scheduled, Unschedulable, Error} {
			m.attempts.with(string(result), profile)
			m.attemptTime.with(string(result), profile)
		}
	}
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// Attempted records the end of an attempt.
func (m *Metrics) Attempted(profile string, result Result, took time.Duration) {
	if m != nil {
		m.attempts.with(string(result), profile).Inc()
		m.attemptTime.with(string(result), profile).Observe(took.Seconds())
	}
}

// Decided records the time of a decision.
func (m *Metrics) Decided(took time.Duration) {
	if m != nil {
		m.decisionTime.Observe(took.Seconds())
	}
}

// Stage records one stage of an attempt, named as kube-scheduler's extension point.
func (m *Metrics) Stage(profile, stage, status string, took time.Duration) {
	if m == nil {
		return
	}
	m.stageTime.with(stage, status, profile).Observe(took.Seconds())
	if stage == "PostFilter" {
		m.preemptions.Inc()
	}
}

// Bound records what it took to bind a pod, over all its attempts.
func (m *Metrics) Bound(attempts int, waited time.Duration) {
	if m == nil {
		return
	}
	label := strconv.Itoa(min(attempts, manyAttempts))
	if attempts >= manyAttempts {
		label += "+"
	}
	m.podAttempts.Observe(float64(attempts))
	m.podTime.with(label).Observe(waited.Seconds())
}

// Queued records a pod entering a queue.
func (m *Metrics) Queued(queue, cause string) {
	if m != nil {
		m.incoming.with(queue, cause).Inc()
	}
}

// Preempted records a preemption.
func (m *Metrics) Preempted(victims int) {
	if m != nil {
		m.victims.Observe(float64(victims))
	}
}

// children spares one goroutine the locking, checking and allocation of a lookup by labels.
type children[T any] struct {
	create func(...string) T
	known  map[[3]string]T
}

func cached[T any](create func(...string) T) *children[T] {
	return &children[T]{create: create, known: map[[3]string]T{}}
}

func (c *children[T]) with(labels ...string) T {
	var key [3]string
	count := copy(key[:], labels)
	child, ok := c.known[key]
	if !ok {
		escaping := key
		child = c.create(escaping[:count]...)
		c.known[key] = child
	}
	return child
}

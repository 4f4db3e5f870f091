package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/policyscheduler/policy-scheduler/internal/source"
)

// censusTimeout is how long a scrape waits for the loop. It is well within Prometheus's default of 10 seconds.
const censusTimeout = 5 * time.Second

// Census is what the scheduler's loop holds at one moment.
type Census struct {
	Pending                          map[string]int // by queue
	Refused                          map[PolicyKey]int
	Assumed, Reservations, Nominated int
	// Hidden counts the pods that only custom filters refuse, if no autoscaler is named. The rest is for when one is.
	Hidden                  int
	Autoscaled              map[string]int // pods, by the reason in their status
	NodeRequests, KeptNodes int

	Moving       int
	Violations   map[string]int // by policy
	BlockedMoves map[BlockedMove]int
}

// Gauges are read at each scrape, so keeping them costs nothing.
type Gauges struct {
	Census   func(context.Context) (Census, error)
	Policies func() source.Stats
	Lease    string
	Leading  func() bool
	Loaded   func() bool
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	pendingPods  = describe("scheduler_pending_pods", "Pods that wait, by queue.", "queue")
	refusedPods  = describe("scheduler_unschedulable_pods", "Unschedulable pods, under each policy that refused them a node.", "plugin", "profile")
	assumedPods  = describe("policy_scheduler_assumed_pods", "Pods counted on a node before the API server shows them bound.")
	reservations = describe("policy_scheduler_reservations", "Decisions that hold volumes or devices in memory.")
	nominated    = describe("policy_scheduler_nominated_pods", "Pods for which room is held while their victims leave.")
	responsive   = describe("policy_scheduler_loop_responsive", "1 if the scheduling loop answered this scrape within 5 seconds.")
	ready        = describe("policy_scheduler_ready", "1 once the cluster's state and the policies have been read.")
	leading      = describe("leader_election_master_status", "1 if this replica schedules, 0 if it stands by.", "name")
	revision     = describe("policy_scheduler_revision_info", "Always 1; the label names the policies in force.", "revision")
	reloads      = describe("policy_scheduler_reloads_total", "Changes to policy sources that were put in force.")
	failures     = describe("policy_scheduler_reload_failures_total", "Changes to policy sources that were refused.")
	broken       = describe("policy_scheduler_broken_sources", "Policy sources whose newest content is not in force.")

	hiddenPods = describe("policy_scheduler_pods_hidden_from_autoscaler",
		"Without --autoscaler, pods that only custom filters refuse.")
	autoscaledPods = describe("policy_scheduler_autoscaler_pods", "Pods that are WaitingForNode or RefusedByPolicy.",
		"reason")
	nodeRequests = describe("policy_scheduler_node_requests", "Placeholder pods, each of which asks for one node.")
	keptNodes    = describe("policy_scheduler_kept_nodes", "Nodes that this scheduler has marked against scale-down.")
)

// Watch adds the gauges. Call it once.
func (m *Metrics) Watch(g Gauges) { m.registry.MustRegister(uncheckedCollector(g.collect)) }

func (g Gauges) collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	gauge(leading, oneIf(g.Leading()), g.Lease)
	gauge(ready, oneIf(g.Loaded()))

	stats := g.Policies()
	if stats.Ready {
		gauge(revision, 1, stats.Revision)
	}
	gauge(broken, stats.Broken)
	out <- prometheus.MustNewConstMetric(reloads, prometheus.CounterValue, float64(stats.Reloads))
	out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(stats.Failures))

	ctx, cancel := context.WithTimeout(context.Background(), censusTimeout)
	defer cancel()
	census, err := g.Census(ctx)
	gauge(responsive, oneIf(err == nil))
	if err != nil {
		return
	}
	for queue, count := range census.Pending {
		gauge(pendingPods, count, queue)
	}
	for key, count := range census.Refused {
		gauge(refusedPods, count, key.Policy, key.Profile)
	}
	gauge(assumedPods, census.Assumed)
	gauge(reservations, census.Reservations)
	gauge(nominated, census.Nominated)
	gauge(hiddenPods, census.Hidden)
	for _, reason := range []string{"WaitingForNode", "RefusedByPolicy"} {
		gauge(autoscaledPods, census.Autoscaled[reason], reason)
	}
	gauge(nodeRequests, census.NodeRequests)
	gauge(keptNodes, census.KeptNodes)
	census.collectMoves(gauge)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// uncheckedCollector describes nothing, so that registering it does not run it.
type uncheckedCollector func(chan<- prometheus.Metric)

func (uncheckedCollector) Describe(chan<- *prometheus.Desc)       {}
func (c uncheckedCollector) Collect(out chan<- prometheus.Metric) { c(out) }

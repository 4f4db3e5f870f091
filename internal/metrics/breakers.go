package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

type breakerFamilies struct {
	trips *prometheus.CounterVec
	open  *prometheus.GaugeVec
}

func (m *Metrics) newBreakerFamilies() breakerFamilies {
	return breakerFamilies{
		trips: m.counter("policy_scheduler_breaker_trips_total",
			"Times that a slow rule's breaker opened.", "policy"),
		open: promauto.With(m.registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: "policy_scheduler_open_breakers", Help: "Breakers that are cutting a slow rule's time short.",
		}, []string{"policy"}),
	}
}

// follow starts the series of the policies in force, and ends those of the policies that no profile has any more.
func (f breakerFamilies) follow(inForce, gone map[PolicyKey]*policySeries) {
	kept := map[string]bool{}
	for key := range inForce {
		kept[key.Policy] = true
		f.trips.WithLabelValues(key.Policy)
		f.open.WithLabelValues(key.Policy)
	}
	for key := range gone {
		if !kept[key.Policy] {
			f.trips.DeleteLabelValues(key.Policy)
			f.open.DeleteLabelValues(key.Policy)
		}
	}
}

// BreakerChanged records a breaker that has opened or closed.
func (m *Metrics) BreakerChanged(change evaluator.BreakerChange) {
	if m == nil {
		return
	}
	open := m.breakers.open.WithLabelValues(change.Policy)
	if !change.Open {
		open.Dec()
		return
	}
	open.Inc()
	m.breakers.trips.WithLabelValues(change.Policy).Inc()
}

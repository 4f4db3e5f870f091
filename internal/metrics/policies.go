package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// PolicyKey names a policy as one profile runs it.
type PolicyKey struct{ Profile, Policy string }

type policyFamilies struct {
	time                                     *prometheus.HistogramVec
	verdicts, hits, refusals, errors, audits *prometheus.CounterVec
	inForce                                  map[PolicyKey]*policySeries
}

type policySeries struct {
	time                                     prometheus.Observer
	verdicts, hits, refusals, errors, audits prometheus.Counter
}

func (m *Metrics) newPolicyFamilies() policyFamilies {
	counter := func(name, help string) *prometheus.CounterVec { return m.counter(name, help, "profile", "policy") }
	return policyFamilies{
		time: m.histogram("policy_scheduler_policy_duration_seconds",
			"Time that a policy took in one decision.", prometheus.ExponentialBuckets(0.00001, 4, 10), "profile", "policy"),
		verdicts: counter("policy_scheduler_policy_verdicts_total", "Verdicts that decisions needed from a policy."),
		hits:     counter("policy_scheduler_policy_cache_hits_total", "Verdicts that were found without running a rule."),
		refusals: counter("policy_scheduler_policy_refusals_total", "Nodes that a policy was the first to refuse."),
		errors:   counter("policy_scheduler_policy_errors_total", "Rules of a policy that failed or timed out, once for each decision."),
		audits:   counter("policy_scheduler_policy_audit_findings_total", "Bound pods that a policy in audit mode would have treated differently."),
		inForce:  map[PolicyKey]*policySeries{},
	}
}

// UsePolicies starts the series of the policies in set, and ends all others.
func (m *Metrics) UsePolicies(set *evaluator.PolicySet) {
	if m == nil {
		return
	}
	f := &m.policies
	gone := f.inForce
	f.inForce = map[PolicyKey]*policySeries{}
	for _, profile := range m.profiles {
		for _, policy := range set.Policies(profile) {
			key := PolicyKey{profile, policy.Name}
			f.inForce[key] = f.series(key.Profile, key.Policy)
			delete(gone, key)
		}
	}
	m.breakers.follow(f.inForce, gone)
	for key := range gone {
		for _, family := range []*prometheus.MetricVec{
			f.time.MetricVec, f.verdicts.MetricVec, f.hits.MetricVec, f.refusals.MetricVec, f.errors.MetricVec, f.audits.MetricVec,
		} {
			family.DeleteLabelValues(key.Profile, key.Policy)
		}
	}
}

func (f *policyFamilies) series(labels ...string) *policySeries {
	return &policySeries{
		time: f.time.WithLabelValues(labels...), verdicts: f.verdicts.WithLabelValues(labels...), hits: f.hits.WithLabelValues(labels...),
		refusals: f.refusals.WithLabelValues(labels...), errors: f.errors.WithLabelValues(labels...), audits: f.audits.WithLabelValues(labels...),
	}
}

// policy returns nil for one that is not in force, so that a late report cannot bring its series back.
func (m *Metrics) policy(profile, name string) *policySeries {
	if m == nil {
		return nil
	}
	return m.policies.inForce[PolicyKey{profile, name}]
}

// InForce reports whether a policy is in the set last given to UsePolicies.
func (m *Metrics) InForce(key PolicyKey) bool { return m.policy(key.Profile, key.Policy) != nil }

// PolicyRan records a policy's part in a decision, except for its errors.
func (m *Metrics) PolicyRan(stats evaluator.PolicyStats) {
	if p := m.policy(stats.Profile, stats.Policy); p != nil {
		p.time.Observe(stats.Time.Seconds())
		p.verdicts.Add(float64(stats.Verdicts))
		p.hits.Add(float64(max(0, stats.Verdicts-stats.Evaluations)))
		p.refusals.Add(float64(stats.Refusals))
	}
}

// PolicyFailed records a rule's error.
func (m *Metrics) PolicyFailed(profile, name string) {
	if p := m.policy(profile, name); p != nil {
		p.errors.Inc()
	}
}

// Audited records a finding of a policy in audit mode.
func (m *Metrics) Audited(profile, name string) {
	if p := m.policy(profile, name); p != nil {
		p.audits.Inc()
	}
}

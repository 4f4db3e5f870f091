package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// SkipReason is why shadow mode gave no verdict on a bind.
type SkipReason string

// The reasons.
const (
	SkippedStarting SkipReason = "starting" // the cluster or the policies had not been read
	SkippedBacklog  SkipReason = "backlog"  // judging had fallen too far behind
	SkippedNode     SkipReason = "node"     // the node did not exist
	SkippedOwner    SkipReason = "owner"    // the pod's owner could not be read
)

// Shadow holds the series of shadow mode. It records nothing if it is nil. Its methods belong to the scheduler's loop.
type Shadow struct {
	binds, refusals, choices, skipped *prometheus.CounterVec
	placements                        prometheus.Counter
	pending                           *prometheus.GaugeVec
	profiles                          []string
	inForce                           map[string]bool
}

// Shadow adds the series of shadow mode, all at 0. Call it at most once.
func (m *Metrics) Shadow() *Shadow {
	if m == nil {
		return nil
	}
	s := &Shadow{
		profiles: m.profiles,
		binds: m.counter("policy_scheduler_shadow_binds_total",
			"Binds by other schedulers, by whether the policies allow them.", "verdict"),
		refusals: m.counter("policy_scheduler_shadow_refusals_total",
			"Binds by other schedulers, under each policy that refuses them.", "policy"),
		choices: m.counter("policy_scheduler_shadow_choices_total",
			"Allowed binds, by whether the node is among those that the policies like best.", "choice"),
		skipped: m.counter("policy_scheduler_shadow_skipped_binds_total",
			"Binds by other schedulers that got no verdict.", "reason"),
		placements: m.counter("policy_scheduler_shadow_placements_total",
			"Pods that another scheduler left pending and that the policies would have placed.").WithLabelValues(),
		pending: promauto.With(m.registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: "policy_scheduler_shadow_pending_pods",
			Help: "Pods that other schedulers leave pending, by whether the policies would place them.",
		}, []string{"verdict"}),
	}
	s.binds.WithLabelValues("allowed")
	s.binds.WithLabelValues("refused")
	s.choices.WithLabelValues("best")
	s.choices.WithLabelValues("other")
	for _, reason := range []SkipReason{SkippedStarting, SkippedBacklog, SkippedNode, SkippedOwner} {
		s.skipped.WithLabelValues(string(reason))
	}
	s.SetPending(0, 0)
	return s
}

// UsePolicies starts the series of the policies in set, and ends all others.
func (s *Shadow) UsePolicies(set *evaluator.PolicySet) {
	if s == nil {
		return
	}
	gone := s.inForce
	s.inForce = map[string]bool{}
	for _, profile := range s.profiles {
		for _, policy := range set.Policies(profile) {
			s.inForce[policy.Name] = true
			s.refusals.WithLabelValues(policy.Name)
			delete(gone, policy.Name)
		}
	}
	for policy := range gone {
		s.refusals.DeleteLabelValues(policy)
	}
}

// Allowed records a bind that no policy refuses.
func (s *Shadow) Allowed() {
	if s != nil {
		s.binds.WithLabelValues("allowed").Inc()
	}
}

// Refused records a bind that these policies refuse.
func (s *Shadow) Refused(policies []string) {
	if s == nil {
		return
	}
	for _, policy := range policies {
		s.refusals.WithLabelValues(policy).Inc()
	}
	s.binds.WithLabelValues("refused").Inc()
}

// Compared records whether the node of an allowed bind had the highest total.
func (s *Shadow) Compared(amongBest bool) {
	if s == nil {
		return
	}
	choice := "other"
	if amongBest {
		choice = "best"
	}
	s.choices.WithLabelValues(choice).Inc()
}

// Skipped records a bind that got no verdict.
func (s *Shadow) Skipped(reason SkipReason) {
	if s != nil {
		s.skipped.WithLabelValues(string(reason)).Inc()
	}
}

// WouldPlace records a pending pod that the policies would have placed.
func (s *Shadow) WouldPlace() {
	if s != nil {
		s.placements.Inc()
	}
}

// SetPending records how many of the pods left pending the policies would place, and how many they refuse too.
func (s *Shadow) SetPending(placeable, refused int) {
	if s != nil {
		s.pending.WithLabelValues("placeable").Set(float64(placeable))
		s.pending.WithLabelValues("refused").Set(float64(refused))
	}
}

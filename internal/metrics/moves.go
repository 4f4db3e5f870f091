package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// MoveResult is a turn in the course of a move.
type MoveResult string

// The turns. A move that has begun later finishes or goes astray.
const (
	MoveBegun    MoveResult = "begun"
	MoveFinished MoveResult = "finished"
	MoveAstray   MoveResult = "astray"
	MoveRefused  MoveResult = "refused" // by the API server, so it did not begin
)

// BlockedMove names a policy, and the sort of thing that keeps pods from the moves that it asks for.
type BlockedMove struct{ Policy, Reason string }

var (
	violations = describe("policy_scheduler_violating_pods",
		"Running pods that break a policy's move rule, or its deny with the setting move.", "policy")
	blockedMoves = describe("policy_scheduler_blocked_moves", "Pods that a policy wants moved, and that stay.",
		"policy", "reason")
	moving = describe("policy_scheduler_moves_under_way", "Moves that count against --max-moves.")
)

// Moved records a turn in a move that a policy has asked for.
func (m *Metrics) Moved(policy string, result MoveResult) {
	if m != nil && slices.Contains(m.movers, policy) {
		m.moves.WithLabelValues(policy, string(result)).Inc()
	}
}

// UseMovers starts the series of the policies that can ask for moves, and ends those of all others.
func (m *Metrics) UseMovers(policies []string) {
	if m == nil {
		return
	}
	for _, policy := range m.movers {
		if !slices.Contains(policies, policy) {
			m.moves.DeletePartialMatch(prometheus.Labels{"policy": policy})
		}
	}
	m.movers = policies
	for _, policy := range policies {
		for _, result := range []MoveResult{MoveBegun, MoveFinished, MoveAstray, MoveRefused} {
			m.moves.WithLabelValues(policy, string(result))
		}
	}
}

func (c Census) collectMoves(gauge func(*prometheus.Desc, int, ...string)) {
	gauge(moving, c.Moving)
	for policy, count := range c.Violations {
		gauge(violations, count, policy)
	}
	for key, count := range c.BlockedMoves {
		gauge(blockedMoves, count, key.Policy, key.Reason)
	}
}

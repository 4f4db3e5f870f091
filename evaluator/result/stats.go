package result

import "time"

// PolicyStats is one policy's part in one decision.
type PolicyStats struct {
	Profile, Policy string
	Time            time.Duration
	// Verdicts were needed: one for each node and rule, and one for each rule that sees only the pod.
	// Evaluations of them ran a rule; the others came from the cache.
	Verdicts, Evaluations int
	// Refusals is the number of nodes that it was the first to refuse.
	Refusals int
	// Errors is the number of its rules that failed.
	Errors int
}

// RuleTime is the CPU time that one rule took for one pod, with that of finding its cached verdicts.
type RuleTime struct {
	Source, Policy, Rule string
	CPU                  time.Duration
}

// FeedEffect says what an update may have changed.
type FeedEffect struct {
	Decisions bool // some rule reads what changed
	Ranks     bool // earlier results of Ranking no longer hold
}

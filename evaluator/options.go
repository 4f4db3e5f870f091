package evaluator

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

// Options tune an Evaluator. The zero value is usable.
// The Observe functions are called on the Evaluator's goroutine, and must be quick.
type Options struct {
	// Seed makes the choice among equally good nodes repeatable. 0 is a seed like any other.
	Seed uint64
	// Plain runs every rule on every node with the stock interpreters, and caches nothing.
	Plain bool
	// Timeout is each policy's CPU time for one decision; the default is 2 s. A single evaluation may
	// take a quarter of it, and a score, a rank or a rule in audit mode half. See also BreakerChange.
	Timeout time.Duration
	// Now is the clock that policies and breakers go by. It defaults to time.Now.
	Now func() time.Time
	// Print keeps what rules print, for Explain.
	Print bool
	// RecordChoice fills in Decision.Choice. It runs no further rule.
	RecordChoice bool
	// Observe, if set, is told of each policy's part in each decision.
	Observe func(PolicyStats)
	// ObserveStage, if set, is told the time of each stage of a decision: Filter, then Score or, for a pod
	// that may preempt, PostFilter. Only PostFilter can fail to help.
	ObserveStage func(profile, stage string, helped bool, took time.Duration)
	// ObserveBreaker, if set, is told when a slow rule's breaker opens or closes.
	ObserveBreaker func(BreakerChange)
	// ObserveTimeout, if set, is told each time that something runs out of time, as in "rule score of policy p".
	ObserveTimeout func(what string)
}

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

// BreakerChange tells that a rule's breaker has opened or closed.
//
// A breaker opens when its rule times out or keeps being slow, and then gives the rule little time for each pod.
// It closes when the rule is edited, or at the first decision after a pause. Each change with Open is followed
// by one without. Two versions of one rule, such as those of profiles with different params, have a breaker each.
type BreakerChange struct {
	Policy string
	// Rule is the kind of rule, such as score.
	Rule string
	Open bool
	// Refuses tells that the rule is part of an enforced filter, so that pods for which it runs out of time
	// stay pending. Otherwise they are placed without it.
	Refuses bool
	// Namespace and Pod name the pod that opened the breaker. They are empty when it closes.
	Namespace, Pod string
	// Message says what happened, in a sentence for an event or a log.
	Message string
}

func (o Options) forEngine() engine.Options {
	opts := engine.Options{
		Seed: o.Seed, Plain: o.Plain, Timeout: o.Timeout, Now: o.Now, Print: o.Print, ObserveStage: o.ObserveStage,
		RecordChoice: o.RecordChoice, ObserveTimeout: o.ObserveTimeout,
	}
	if o.Observe != nil {
		opts.Observe = func(stats engine.PolicyStats) { o.Observe(PolicyStats(stats)) }
	}
	if o.ObserveBreaker != nil {
		opts.ObserveBreaker = func(change engine.BreakerChange) { o.ObserveBreaker(BreakerChange(change)) }
	}
	return opts
}

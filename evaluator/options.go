package evaluator

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/breaker"
)

// Options tune an Evaluator. The zero value is usable.
// The Observe functions are called on the Evaluator's goroutine, and must be quick.
type Options struct {
	// Seed makes the choice among equally good nodes repeatable. 0 is a seed like any other.
	Seed uint64
	// Plain runs every rule on every node with the stock interpreters, and caches nothing.
	Plain bool
	// ScoreAll runs every score on every feasible node, as Plain does. Otherwise one score may skip the nodes that
	// cannot win, which changes no choice but hides its errors there.
	ScoreAll bool
	// Timeout is each policy's CPU time for one decision; the default is 2 s. A single evaluation may
	// take a quarter of it, and a score, a rank or a rule in audit mode half. See also BreakerChange.
	Timeout time.Duration
	// Now is the clock that policies and breakers go by. It defaults to time.Now.
	Now func() time.Time
	// NoBreakers gives every rule its whole time for each pod, however slow it was for others. Explain always does.
	NoBreakers bool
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
	// ObserveCPU, if set, is told the CPU time of each rule that was asked about a pod. It must not keep the slice.
	ObserveCPU func([]RuleTime)
	// CPUSamplePause spares ObserveCPU the pods that come this soon after the last, since reading the clock takes time.
	CPUSamplePause time.Duration
}

// BreakerChange tells that a rule's breaker has opened or closed.
//
// A breaker opens when its rule times out or keeps being slow, and then gives the rule little time for each pod.
// It closes when the rule is edited, or at the first decision after a pause. Each change with Open is followed
// by one without. Two versions of one rule, such as those of profiles with different params, have a breaker each.
// Its fields are:
//
//	Policy, Rule   string // Rule is its kind, such as score
//	Open           bool
//	Refuses        bool   // pods for which it runs out of time stay pending; otherwise they are placed without it
//	Namespace, Pod string // the pod that opened the breaker; empty when it closes
//	Message        string // what happened, in a sentence for an event or a log
type BreakerChange = breaker.Change
